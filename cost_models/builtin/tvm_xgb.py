"""TVM's own `XGBModel`, unchanged. It is handed the features that it would extract, so that they use all cores."""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tvm
import xgboost
from tvm.s_tir import meta_schedule as ms

from cost_models import Context, CostModel, Programs, register
from cost_models.bridges.from_tvm import runner_results
from cost_models.history import task_name
from cost_models.interface import Measured
from cost_models.programs.rows import FEATURELESS_SCORE
from cost_models.weight_files import reading, tree_files, write_tree_index

_FEATURES_VERSION = 1


@register("tvm-xgb")
class TvmXGB(CostModel):
    """TVM stores its history as a pickle, and retrains from it. So only trees are saved, and loaded ones stay."""

    views = ("statements",)

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._handle = ms.cost_model.XGBModel(num_tuning_cores=context.threads)
        self._model, self._is_loaded = self._handle._inst, False
        self._model.extractor = SimpleNamespace(extract_from=lambda _, batch: list(map(tvm.runtime.tensor, batch)))

    def predict(self, programs: Programs) -> np.ndarray:
        if self.is_guessing():
            return self._model.predict(None, [None] * len(programs))
        rows = programs.statements
        scores = np.full(len(programs), FEATURELESS_SCORE)
        if rows.counts.any():
            scores[rows.counts > 0] = self._model.predict(None, [matrix for matrix in rows if len(matrix)])
        return scores

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        if not self._is_loaded:
            # It groups its history by a hash of this.
            group = SimpleNamespace(mod=tvm.runtime.convert([task_name(programs)]))
            self._model.update(group, list(programs.statements), runner_results(seconds))

    def fit(self, train: Measured, validation: Measured) -> None:
        """It stops on its training error, so it has no use for `validation`. It trains once, after the last task."""
        self._is_loaded = False
        for left, (programs, seconds) in zip(reversed(range(len(train))), train, strict=True):
            self._model.last_train_size = math.inf if left else 0
            self.update(programs, seconds)

    def save(self, folder: Path) -> None:
        if not self.is_guessing():
            (Path(folder) / "trees-0.ubj").write_bytes(self._model.booster.save_raw("ubj"))
        write_tree_index(folder, self, _FEATURES_VERSION, int(not self.is_guessing()))

    def load(self, folder: Path) -> None:
        paths = tree_files(folder, self, _FEATURES_VERSION, ".ubj")
        self._is_loaded = bool(paths)
        for path in paths:
            with reading(path):
                self._model.booster = xgboost.Booster({"nthread": self.context.threads}, model_file=path)
            self._model.data_size = self._model.num_warmup_samples

    def is_guessing(self) -> bool:
        return self._model.booster is None or self._model.data_size < self._model.num_warmup_samples

    def has_updated(self) -> bool:
        return not (self._is_loaded or self.is_guessing())
