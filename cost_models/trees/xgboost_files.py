"""The files of XGBoost's trees."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xgboost

from cost_models.trees.boosting import BoostedModel


@dataclass(frozen=True)
class XGBoostTrees:
    booster: xgboost.Booster

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.booster.inplace_predict(values)

    def save(self, path: Path) -> None:
        path.write_bytes(self.booster.save_raw("ubj"))


class XGBoostBase(BoostedModel):
    suffix = ".ubj"

    def read_trees(self, path: Path) -> XGBoostTrees:
        return XGBoostTrees(xgboost.Booster({"nthread": self.context.threads}, model_file=path))
