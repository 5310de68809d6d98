"""The latency that a suite's models race to."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from harness.suite.values import Label, Milliseconds, Section

Factor = Annotated[float, Field(ge=1)]


class LatencyTarget(Section):
    """The latency that counts as reached. Give exactly one key, or a short form such as `30ms`, `1.1x` or `10%`."""

    ms: Milliseconds | None = None
    """A fixed latency, in milliseconds unless it has a unit."""
    reference: Label | None = None
    """The label of a model. The target is that model's median final estimate."""
    within: Factor | None = None
    """The target is this many times the best model's median final estimate."""
    optimum: Factor | None = None
    """The target is this many times the latency of the best records. Only a replay knows that optimum."""

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        if isinstance(value, str):
            match = re.fullmatch(r"\{?\s*(\w+)\s*[:= ]\s*(.+?)\s*\}?", value)
            if match and match[1] in cls.model_fields:
                return {match[1]: match[2]}
            if value.endswith(("x", "%")) and value[0].isdigit():
                return {"within": value}
        return {"ms": value}

    @classmethod
    def complete(cls, data: dict[str, Any]) -> dict[str, Any]:
        for key in ("within", "optimum"):
            if isinstance(data.get(key), str) and (match := re.fullmatch(r"(\d+\.?\d*) ?([%x])", data[key])):
                data[key] = 1 + float(match[1]) / 100 if match[2] == "%" else match[1]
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
