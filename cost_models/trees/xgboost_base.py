"""What the models on XGBoost share."""

from pathlib import Path

import numpy as np
import xgboost

from cost_models.trees.boosting import BoostedModel


class XGBoostBase(BoostedModel):
    suffix = ".ubj"

    def score_rows(self, trees: xgboost.Booster, values: np.ndarray) -> np.ndarray:
        return trees.inplace_predict(values)

    def write_trees(self, trees: xgboost.Booster, path: Path) -> None:
        path.write_bytes(trees.save_raw("ubj"))

    def read_trees(self, path: Path) -> xgboost.Booster:
        return xgboost.Booster({"nthread": self.context.threads}, model_file=path)
