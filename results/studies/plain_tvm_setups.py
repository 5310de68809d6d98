"""What the study `plain_tvm` compares, and what it tells each search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT = "default"
"""TVM's own `XGBModel`."""
OURS: dict[str, dict[str, Any]] = {
    "footprint": {"weights": "shipped"},
    "xgboost": {"weights": "shipped"},
    "analytical": {},
}
"""The arguments of `for_tvm`."""


@dataclass(frozen=True)
class Search:
    module: Path
    is_network: bool
    """It is then tuned by `tune_relax`, and otherwise by `tune_tir`."""
    target: dict[str, Any]
    trials: int
    trials_per_round: int = 4
    warm_up: int = 100
    """TVM's own model guesses until it has so many trials."""
