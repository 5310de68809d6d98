"""A suite's search, and how much it may spend."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from cost_models.registry import canonical
from harness.suite.values import Count, Label, Seconds, Section, Share, snake

Name = Annotated[Label, AfterValidator(canonical)]


class Budget(Section):
    """A cell ends with the round in which it reaches either limit. A bare number is trials, and a duration seconds."""

    trials: Annotated[Count, Field(le=10**12)] | None = None
    """How many programs a cell may measure. Every task needs at least one."""
    seconds: Seconds | None = None
    """How long a cell may search, as in `90`, `10m` or `1h 30m`."""

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        is_duration = isinstance(value, str) and re.search(r"[smhd][a-z]*\s*$", value.lower())
        return {"seconds" if is_duration else "trials": value}

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.trials is None and self.seconds is None:
            raise ValueError("a budget needs trials, seconds or both, as in {trials: 512, seconds: 15m}")
        return self

    def __str__(self) -> str:
        limits = [self.trials and f"{self.trials} trials", self.seconds and f"{self.seconds:g} s"]
        return " or ".join(limit for limit in limits if limit)


class Effort(Section):
    """How much a model may score for each trial."""

    candidates_per_trial: Annotated[Count, Field(le=10**6)] | None = None
    """How many candidates a model scores for each trial, so a slow model pays in seconds. A search's default is 40.
    Under a model, this replaces the search's effort for that model."""
    seconds_per_trial: Seconds | None = None
    """In place of `candidates_per_trial`: how long proposing and scoring may take for each trial, so a slow model
    pays in candidates."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.candidates_per_trial and self.seconds_per_trial:
            raise ValueError("give candidates_per_trial or seconds_per_trial, not both")
        return self

    @property
    def effort(self) -> str | None:
        """The effort in words, or None for a model that follows the search's."""
        if self.seconds_per_trial:
            return f"{self.seconds_per_trial:g} s a trial"
        return f"{self.candidates_per_trial} candidates a trial" if self.candidates_per_trial else None


class SearchSpec(Effort):
    """How candidates are proposed to the models. The short form is a name."""

    name: Name = "evolution"
    """`evolution`; `annealing`, as in AutoTVM; `descent`; `metaschedule`, which is TVM's own; or a plugin's search."""
    space: Name | None = None
    """The programs to search: `default`; `tvm`, which has all of TVM's choices; or a plugin's space. Without this
    key, `metaschedule` searches `tvm` and the other built-in searches `default`."""
    trials_per_round: Annotated[Count, Field(le=10**4)] = 8
    """How many programs of a task are measured between two updates of the model. Without this key, `collect` takes
    more on a machine with more builders."""
    exploration: Share = 0.05
    """The share of trials that are chosen at random, not by the model."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings of the named search, such as `patience` for `descent`. They may also stand beside `name`."""

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @classmethod
    def complete(cls, data: dict[str, Any]) -> dict[str, Any]:
        data = cls.gather_unknown_keys(data, under="settings")
        return data | {"settings": {snake(key): value for key, value in data["settings"].items() if value is not None}}

    @model_validator(mode="after")
    def _usual_effort(self) -> Self:
        if not self.effort:
            self.candidates_per_trial = 40
        return self

    def with_effort_of(self, other: Effort) -> Self:
        return self.model_copy(update=other.model_dump(include=set(Effort.model_fields))) if other.effort else self

    def __str__(self) -> str:
        return self.describe()

    def describe(self, effort: str | None = None) -> str:
        """The search in words, with a model's `effort` in place of its own."""
        details = [
            f"{key} {format(value, 'g' if type(value) is float else '')}" for key, value in self.settings.items()
        ]
        if self.space not in (None, "default"):
            details.append(f"the space {self.space}")
        name = f"{self.name} with {' and '.join(details)}" if details else self.name
        return f"{name}, {effort or self.effort}"
