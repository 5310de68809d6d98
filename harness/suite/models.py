"""One entry of a suite's models, and its sweep."""

import itertools
import json
import math
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, model_validator

from cost_models.resolve import model_label, split_view
from harness.suite.search import Effort
from harness.suite.values import DerivedLabel, Label, Listed, key_error

_MOST_COMBINATIONS = 1000


class ModelSpec(Effort):
    """A cost model to compare. The short form is a name."""

    name: Label
    """A built-in model or a plugin's. A view may follow in brackets, as in `xgboost[knobs]`."""
    label: DerivedLabel
    """What reports call the model; by default its name. Labels let a suite use one model twice."""
    weights: str | None = None
    """The weights to start from: a folder that `tunebench train` wrote, `shipped`, or `none` for an untrained model.
    Without this key, each model follows its own default."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings of the named model, such as `max_depth`. They may also stand directly beside `name`."""
    sweep: dict[str, Annotated[list[Any], Listed]] | None = Field(default=None, exclude=True)
    """Lists of values for some settings, for `weights` or for the effort. Each combination, up to 1,000, becomes a
    model with a label such as `lightgbm num_leaves=15`."""
    _position: int | None = PrivateAttr(default=None)

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @classmethod
    def complete(cls, data: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(data.get("name"), str):
            raise key_error("name", "a model needs a name, as in {name: xgboost, label: mine}")
        data = cls.gather_unknown_keys(data, under="settings")
        if not isinstance(data.get("sweep"), dict | None):
            # It may be a plugin's own setting.
            data["settings"]["sweep"] = data.pop("sweep")
        name, implied = split_view(data["name"])
        settings = implied | data["settings"]
        return data | {"name": name, "label": data.get("label") or model_label(name, settings), "settings": settings}

    @model_validator(mode="after")
    def _sweep_is_usable(self) -> Self:
        for key, values in (self.sweep or {}).items():
            if not values:
                raise key_error("sweep", f"{key} has no values; list them, as in {key}: [1, 2]")
            if key in self.settings or (key in ("weights", *Effort.model_fields) and getattr(self, key)):
                raise key_error("sweep", f"{key} is both set and swept; keep one")
        if (count := self.combination_count) > _MOST_COMBINATIONS:
            raise key_error("sweep", f"it has {count:,} combinations; at most {_MOST_COMBINATIONS:,} are allowed")
        return self

    @property
    def position(self) -> int | None:
        """In a suite with a sweep, the index of the entry that this model came from."""
        return self._position

    @property
    def combination_count(self) -> int:
        return math.prod(map(len, (self.sweep or {}).values()))

    def combinations(self, position: int) -> list["ModelSpec"]:
        """A labelled model for each combination of the swept values."""
        sweep = self.sweep or {}
        models = []
        for values in itertools.product(*sweep.values()):
            chosen = dict(zip(sweep, values, strict=True))
            words = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in chosen.items()]
            # Commas separate labels on the command line.
            label = " ".join([self.label, *(word.replace(",", "") for word in words)])
            models.append(ModelSpec.model_validate(self.model_dump(exclude_none=True) | {"label": label} | chosen))
            models[-1]._position = position
        return models
