"""TenSet's LightGBM model: pack-sum squared error on statement features and the kind of operator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import lightgbm
import numpy as np
from pydantic import BaseModel, Field

from cost_models import Context, Programs, register
from cost_models.boosting import BoostedModel, Examples, on_scale_of_base, pack_sum_errors
from cost_models.features.rows import Rows
from cost_models.programs.task import TaskKind


@dataclass(frozen=True)
class LightGBMTrees:
    booster: lightgbm.Booster
    threads: int

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.booster.predict(values, num_threads=self.threads)

    def save(self, path: Path) -> None:
        self.booster.save_model(path)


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


@register("lightgbm")
class LightGBMModel(LightGBMBase):
    views = ("statements",)

    class Settings(BaseModel):
        num_leaves: int = Field(72, ge=2)
        learning_rate: float = Field(0.163, gt=0)
        feature_fraction: float = Field(0.844, gt=0, le=1)
        bagging_fraction: float = Field(0.894, gt=0, le=1)
        bagging_freq: int = Field(4, ge=0)
        min_sum_hessian_in_leaf: float = Field(4, gt=0)
        rounds: int = Field(2000, ge=1)
        patience: int = Field(100, ge=1)

    def features(self, programs: Programs) -> tuple[Rows, np.ndarray]:
        rows = programs.statements
        flags = np.tile([kind == programs.task.kind for kind in get_args(TaskKind)], (len(rows.values), 1))
        return Rows(np.hstack([rows.values, flags]), rows.counts), np.zeros(len(programs))

    def train(self, examples: Examples) -> LightGBMTrees:
        examples = on_scale_of_base(examples)
        values = examples.rows.values
        parameters = self.settings.model_dump(exclude={"rounds", "patience"}) | repeatable(self.context)
        parameters |= {"min_data_in_leaf": 1, "objective": "none"}
        if len(values) * self.settings.bagging_fraction < 1:
            parameters["bagging_freq"] = 0
        booster = lightgbm.Booster(parameters, lightgbm.Dataset(values, params=parameters))
        errors: list[float] = []

        def objective(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            gradient = pack_sum_errors(examples, scores)
            errors.append(round(float(np.sqrt(np.mean(gradient**2))), 4))
            return gradient, np.ones(len(gradient))

        # A search has no records to spare for validation, so patience applies to the training error.
        for done in range(self.settings.rounds if np.ptp(values, axis=0).any() else 0):
            if booster.update(fobj=objective) or done - np.argmin(errors) >= self.settings.patience:
                break
        return LightGBMTrees(booster, self.context.threads)
