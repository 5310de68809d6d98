"""What the study `plain_tvm` compares, and what it tells each search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODELS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "default": (None, {}),
    "default-short-warm-up": (None, {"num_warmup_samples": 16}),
    "footprint": ("footprint", {"weights": "shipped"}),
    "xgboost": ("xgboost", {"weights": "shipped"}),
    "analytical": ("analytical", {}),
}
"""The arguments of `for_tvm`. Without a name, they are those of TVM's own `XGBModel`."""


@dataclass(frozen=True)
class Search:
    module: Path
    is_network: bool
    """It is then tuned by `tune_relax`, and otherwise by `tune_tir`."""
    target: dict[str, Any]
    trials: int
    trials_per_round: int
