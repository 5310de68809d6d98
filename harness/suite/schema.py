"""The keys of a suite. Dumping a `Suite` gives a suite that reads back the same, with every default filled in."""

import itertools
import json
import math
import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from cost_models.registry import canonical
from cost_models.resolve import model_label, split_view
from harness.errors import suggest
from harness.suite import networks
from harness.suite.targets import TargetSpec
from harness.suite.values import (
    Count,
    Label,
    Milliseconds,
    Natural,
    Seconds,
    Section,
    as_list,
    key_error,
    snake,
)

Listed = BeforeValidator(as_list)
Name = Annotated[Label, AfterValidator(canonical)]
_RUNTIME_SPELLINGS = {"pytorch": "torch", "ort": "onnxruntime", "onnx-runtime": "onnxruntime"}
_DEFAULT_BASELINES = ["untuned", "torch", "onnxruntime"]
_MOST_COMBINATIONS = 1000
_MOST_CELLS = 100_000


class LatencyTarget(Section):
    ms: Milliseconds | None = None
    reference: Label | None = None
    within: Annotated[float, Field(ge=1)] | None = None
    optimum: Annotated[float, Field(ge=1)] | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, str) and (match := re.fullmatch(r"\{?\s*(\w+)\s*[:= ]\s*(.+?)\s*\}?", data)):
            data = {match[1]: match[2]} if match[1] in cls.model_fields else data
        if isinstance(data, str) and data.endswith(("x", "%")) and data[0].isdigit():
            data = {"within": data}
        if not isinstance(data, dict):
            return data if isinstance(data, cls) else {"ms": data}
        for key in ("within", "optimum"):
            if isinstance(data.get(key), str) and (match := re.fullmatch(r"(\d+\.?\d*) ?([%x])", data[key])):
                data = data | {key: 1 + float(match[1]) / 100 if match[2] == "%" else match[1]}
        return data

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of ms, reference, within and optimum")
        return self

    def __str__(self) -> str:
        if self.ms is not None:
            return f"{self.ms:g} ms"
        if self.reference is not None:
            return f"the median final estimate of {self.reference}"
        if self.optimum is not None:
            return f"{self.optimum:g} times the recorded optimum"
        return f"{self.within:g} times the best model's median final estimate"


class NetworkSpec(Section):
    name: Label
    label: Label
    onnx: str | None = None
    pt2: str | None = None
    python: str | None = None
    hf: str | None = None
    revision: Annotated[str, BeforeValidator(str)] | None = None
    """Of a published model: a branch, a tag or a commit."""
    inputs: str | None = None
    tolerance: Annotated[float, Field(ge=0, lt=1)] | None = None
    shape: dict[str, Any]
    fusion_depth: Count | None = None
    """The most operators in one kernel; by default, as many as TVM will fuse."""
    passes: Annotated[Literal["default", "tvm"], BeforeValidator(lambda word: canonical(str(word)))] = "default"
    """`tvm` leaves out our frontend, passes and kernels."""
    latency_target: LatencyTarget | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        data = networks.from_shorthand(data) if isinstance(data, str) else data
        if not isinstance(data, dict):
            return data
        sources = [key for key in networks.SOURCES if data.get(key) is not None]
        if len(sources) > 1:
            raise key_error(sources[1], f"give only one of {', '.join(sources)}")
        name = data.get("name")
        if data.get("revision") is not None and sources != ["hf"]:
            raise key_error("revision", "only a network from hf: has a revision; remove the key")
        if sources:
            path = PurePath(str(data[sources[0]]).rpartition(":")[2])
            name = name or (path.name or "model" if sources == ["hf"] else path.stem)
            keys: type[Section] = networks.HubShape if sources == ["hf"] else networks.FileShape
        elif isinstance(name, str):
            name = networks.catalogue_name(name)
            keys = networks.SHAPES[name]
        else:
            raise key_error("name", "a network needs a name, such as resnet18, or onnx:, pt2:, python: or hf:")
        own, shape = _split(data, cls, "shape")
        for key in shape:
            if snake(key) not in keys.model_fields:
                known = [*keys.model_fields, *(field for field in cls.model_fields if field != "shape")]
                raise key_error(key, f"unknown key {key!r} for {name}; {suggest(key, known)}")
        shape = keys.model_validate(shape).model_dump()
        return own | {"name": name, "label": data.get("label") or name, "shape": shape}

    @property
    def variant(self) -> dict[str, Any]:
        """All that tells two networks of one name or file apart."""
        return self.shape | self.model_dump(include={"fusion_depth", "passes"}, exclude_defaults=True)

    @property
    def source(self) -> str | None:
        """Which of onnx, pt2, python and hf is given; None for a built-in network."""
        return next((key for key in networks.SOURCES if getattr(self, key) is not None), None)


def _split(data: dict[str, Any], section: type[Section], nested: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A section's own keys, and all others together with those already under `nested`."""
    given = data.get(nested) or {}
    if not isinstance(given, dict):
        raise key_error(nested, f"{nested} must be a mapping of keys to values")
    others = {key: value for key, value in data.items() if key not in section.model_fields}
    if twice := others.keys() & given.keys():
        raise key_error(min(twice), f"duplicate key {min(twice)!r}, also given under {nested}; keep one")
    return {key: value for key, value in data.items() if key not in others}, given | others


class Effort(Section):
    """How much a model may score for each trial."""

    candidates_per_trial: Annotated[Count, Field(le=10**6)] | None = None
    seconds_per_trial: Seconds | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.candidates_per_trial and self.seconds_per_trial:
            raise ValueError("give candidates_per_trial or seconds_per_trial, not both")
        return self

    @property
    def effort(self) -> str | None:
        """In words. None for a model that has the search's."""
        candidates, seconds = self.candidates_per_trial, self.seconds_per_trial
        return f"{seconds:g} s a trial" if seconds else f"{candidates} candidates a trial" if candidates else None


class ModelSpec(Effort):
    name: Label
    label: Label
    weights: str | None = None
    settings: dict[str, Any]
    sweep: dict[str, Annotated[list[Any], Listed]] | None = Field(default=None, exclude=True)
    _position: int | None = PrivateAttr(default=None)

    @classmethod
    def expand(cls, data: Any) -> Any:
        data = {"name": data} if isinstance(data, str) else data
        if not isinstance(data, dict):
            return data
        if not isinstance(data.get("name"), str):
            raise key_error("name", "a model needs a name, as in {name: xgboost, label: mine}")
        own, settings = _split(data, cls, "settings")
        if not isinstance(own.get("sweep"), dict | None):
            # It may be a plugin's own setting.
            settings["sweep"] = own.pop("sweep")
        name, implied = split_view(data["name"])
        settings = implied | settings
        return own | {"name": name, "label": data.get("label") or model_label(name, settings), "settings": settings}

    @model_validator(mode="after")
    def _sweep_is_usable(self) -> Self:
        sweep = self.sweep or {}
        for key, values in sweep.items():
            if not values:
                raise key_error("sweep", f"{key} has no values; list them, as in {key}: [1, 2]")
            if key in self.settings or (key in ("weights", *Effort.model_fields) and getattr(self, key)):
                raise key_error("sweep", f"{key} is both set and swept; keep one")
        if (count := math.prod(map(len, sweep.values()))) > _MOST_COMBINATIONS:
            raise key_error("sweep", f"it has {count:,} combinations; at most {_MOST_COMBINATIONS:,} are allowed")
        return self

    @property
    def position(self) -> int | None:
        """In a suite with a sweep, the entry that it came from."""
        return self._position

    def combinations(self, position: int) -> list["ModelSpec"]:
        """A labelled model for each combination of the swept values."""
        sweep, models = self.sweep or {}, []
        for values in itertools.product(*sweep.values()):
            chosen = dict(zip(sweep, values, strict=True))
            words = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in chosen.items()]
            # Commas separate labels on the command line.
            label = " ".join([self.label, *(word.replace(",", "") for word in words)])
            models.append(ModelSpec.model_validate(self.model_dump(exclude_none=True) | {"label": label} | chosen))
            models[-1]._position = position
        return models


class Budget(Section):
    trials: Annotated[Count, Field(le=10**12)] | None = None
    seconds: Seconds | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict | cls):
            return data
        is_duration = isinstance(data, str) and re.search(r"[smhd][a-z]*\s*$", data.lower())
        return {"seconds" if is_duration else "trials": data}

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.trials is None and self.seconds is None:
            raise ValueError("a budget needs trials, seconds or both, as in {trials: 512, seconds: 15m}")
        return self

    def __str__(self) -> str:
        limits = [self.trials and f"{self.trials} trials", self.seconds and f"{self.seconds:g} s"]
        return " or ".join(limit for limit in limits if limit)


class SearchSpec(Effort):
    name: Name = "evolution"
    space: Name | None = None
    """By default, the search's usual one."""
    trials_per_round: Annotated[Count, Field(le=10**4)] = 8
    exploration: float = Field(default=0.05, ge=0, le=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    """The search's own."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        data = {"name": data} if isinstance(data, str) else data
        if not isinstance(data, dict):
            return data
        own, settings = _split(data, cls, "settings")
        return own | {"settings": {snake(key): value for key, value in settings.items() if value is not None}}

    @model_validator(mode="after")
    def _usual_effort(self) -> Self:
        if not self.effort:
            self.candidates_per_trial = 40
        return self

    def with_effort_of(self, other: Effort) -> Self:
        own = {key: getattr(other, key) for key in Effort.model_fields}
        return self.model_copy(update=own) if other.effort else self

    def __str__(self) -> str:
        return self.describe()

    def describe(self, effort: str | None = None) -> str:
        """`effort` is a model's own."""
        own = [f"{key} {value:g}" if type(value) is float else f"{key} {value}" for key, value in self.settings.items()]
        own += [f"the space {self.space}"] if self.space not in (None, "default") else []
        name = f"{self.name} with {' and '.join(own)}" if own else self.name
        return f"{name}, {effort or self.effort}"


class Timeouts(Section):
    build: Seconds = 20
    run: Seconds = 10
    model: Seconds = 180
    device: Seconds = 600


class CollectSpec(Section):
    held_out: Annotated[list[Label], Listed] = Field(default_factory=list)
    held_out_tasks: Count | None = None
    """Of each held-out network, only so many of the heaviest."""
    held_out_share: float = Field(default=0.3, gt=0, lt=1)
    random_share: float = Field(default=0.5, ge=0, le=1)
    repeat_share: float = Field(default=0.03, ge=0, le=1)
    tvm_share: float = Field(default=0.5, ge=0, le=1)
    """Of the random programs, where the suite's space has sketches of our own."""
    tasks: dict[Label, Annotated[list[str], Listed]] = Field(default_factory=dict)
    """For some networks, the names of the only tasks to measure."""
    turns: Annotated[Count, Field(le=100)] = 1
    """Above 1, tasks go one after another, and each ends with all of its programs timed so often, in turns."""


def _runtime(name: Any) -> Any:
    return _RUNTIME_SPELLINGS.get(canonical(name), canonical(name)) if isinstance(name, str) else name


class Suite(Section):
    name: Label = "suite"
    plugins: Annotated[list[str], Listed] = Field(default_factory=list)
    networks: Annotated[list[NetworkSpec], Listed] = Field(default_factory=list)
    targets: Annotated[list[TargetSpec], Listed] = Field(default_factory=lambda: [TargetSpec(name="host")])
    models: Annotated[list[ModelSpec], Listed]
    budget: Budget
    seeds: Annotated[list[Annotated[Natural, Field(lt=2**31)]], Listed] = Field(default_factory=lambda: [0])
    latency_target: LatencyTarget = Field(default_factory=lambda: LatencyTarget(within=1.1))
    search: SearchSpec = Field(default_factory=SearchSpec)
    timeouts: Timeouts = Field(default_factory=Timeouts)
    final_timings: Annotated[Count, Field(le=1000)] = 7
    collect: CollectSpec = Field(default_factory=CollectSpec)
    baselines: Annotated[list[Annotated[Label, BeforeValidator(_runtime)]], Listed] = Field(
        default_factory=_DEFAULT_BASELINES.copy
    )

    def for_model(self, model: ModelSpec) -> Self:
        """As that model's cells follow it."""
        return self.model_copy(update={"search": self.search.with_effort_of(model)})

    @field_validator("models")
    @classmethod
    def _swept(cls, models: list[ModelSpec]) -> list[ModelSpec]:
        if not any(model.sweep for model in models):
            return models
        if sum(math.prod(map(len, (model.sweep or {}).values())) for model in models) > _MOST_CELLS:
            raise ValueError(f"the sweeps make more than {_MOST_CELLS:,} cells, the limit")
        return [own for position, model in enumerate(models) for own in model.combinations(position)]

    @field_validator("networks", "targets", "models", "seeds", "baselines")
    @classmethod
    def _distinct(cls, items: list[Any], info: Any) -> list[Any]:
        if not items and info.field_name not in ("baselines", "networks"):
            raise ValueError("the list is empty; give at least one")
        key = {"networks": "label", "models": "label", "targets": "name"}.get(info.field_name)
        seen = set()
        for name in (getattr(item, key) if key else item for item in items):
            if name in seen:
                raise ValueError(f"{name!r} is listed twice; " + (f"give each its own {key}" if key else "keep one"))
            seen.add(name)
        return items

    @model_validator(mode="after")
    def _not_too_many_cells(self) -> Self:
        sizes = max(len(self.networks), 1), len(self.targets), len(self.models), len(self.seeds)
        if math.prod(sizes) > _MOST_CELLS:
            raise ValueError(
                f"networks x targets x models x seeds make {math.prod(sizes):,} cells, and the limit is {_MOST_CELLS:,}"
            )
        return self

    @model_validator(mode="after")
    def _live_targets_have_work(self) -> Self:
        if any(target.replay is None for target in self.targets):
            if "networks" not in self.model_fields_set:
                raise ValueError("the key 'networks' is missing; add it")
            if not self.networks:
                raise key_error("networks", "the list is empty; give at least one")
            rules = [network.latency_target or self.latency_target for network in self.networks]
            if any(rule.optimum for rule in rules):
                raise key_error("latency_target", "only a replay has a known optimum; use within, ms or reference")
        return self

    @model_validator(mode="after")
    def _references_exist(self) -> Self:
        labels = [model.label for model in self.models]
        rules = [("latency_target", self.latency_target), *(("networks", n.latency_target) for n in self.networks)]
        for key, rule in rules:
            if rule and rule.reference:
                label = match_label(rule.reference, labels)
                if label is None:
                    hint = suggest(rule.reference, labels)
                    raise key_error(key, f"the reference {rule.reference!r} is not a model of this suite; {hint}")
                rule.reference = label
        return self

    @model_validator(mode="after")
    def _collected_networks_exist(self) -> Self:
        labels = [network.label for network in self.networks]
        for index, word in enumerate(self.collect.held_out):
            if (label := match_label(word, labels)) is None:
                raise key_error(
                    "collect", f"the held-out {word!r} is not a network of this suite; {suggest(word, labels)}"
                )
            self.collect.held_out[index] = label
        for word in list(self.collect.tasks):
            if (label := match_label(word, labels)) is None:
                raise key_error("collect", f"tasks: {word!r} is not a network of this suite; {suggest(word, labels)}")
            self.collect.tasks[label] = self.collect.tasks.pop(word)
        return self


def match_label(word: str, labels: list[str]) -> str | None:
    """The label that `word` spells: exactly, or else as model names are matched."""
    if word in labels:
        return word
    return next((label for label in labels if canonical(label) == canonical(word)), None)
