"""The files of LightGBM's trees, and the parameters that make them repeatable."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from cost_models.interface import Context
from cost_models.trees.boosting import BoostedModel


@dataclass(frozen=True)
class LightGBMTrees:
    booster: lightgbm.Booster
    threads: int

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.booster.predict(values, num_threads=self.threads)

    def save(self, path: Path) -> None:
        # The library's own `save_model` takes a full disk for success.
        path.write_text(self.booster.model_to_string())


class LightGBMBase(BoostedModel):
    suffix = ".txt"

    def read_trees(self, path: Path) -> LightGBMTrees:
        text = path.read_text()
        # LightGBM aborts the process on a truncated file.
        if "end of parameters" not in text:
            raise ValueError("the file is truncated, or not a LightGBM model")
        return LightGBMTrees(lightgbm.Booster(model_str=text), self.context.threads)


def repeatable(context: Context) -> dict[str, Any]:
    """Parameters under which one seed gives one model, even from a handful of rows."""
    return {
        "seed": context.seed,
        "num_threads": context.threads,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "min_data_in_bin": 1,
        "verbosity": -1,
    }
