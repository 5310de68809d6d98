"""TenSet's LightGBM model: pack-sum squared error on statement features and the kind of operator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from pydantic import Field

from cost_models import Context, Programs, register
from cost_models.features.operator_flags import flagged
from cost_models.programs.rows import Rows
from cost_models.trees.boosting import (
    BoostedModel,
    Examples,
    TreeSettings,
    on_scale_of_base,
    pack_sum_errors,
    pack_sum_rmse,
)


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

    class Settings(TreeSettings):
        num_leaves: int = Field(72, ge=2)
        learning_rate: float = Field(0.163, gt=0)
        feature_fraction: float = Field(0.844, gt=0, le=1)
        bagging_fraction: float = Field(0.894, gt=0, le=1)
        bagging_freq: int = Field(4, ge=0)
        min_sum_hessian_in_leaf: float = Field(4, gt=0)
        rounds: int = Field(2000, ge=1)
        patience: int = Field(100, ge=1)

    def features(self, programs: Programs) -> tuple[Rows, np.ndarray]:
        return flagged(programs.statements, programs.task), np.zeros(len(programs))

    def train(self, examples: Examples, validation: Examples | None) -> LightGBMTrees:
        examples = on_scale_of_base(examples)
        values = examples.rows.values
        parameters = self.settings.library_parameters("rounds", "patience") | repeatable(self.context)
        parameters |= {"min_data_in_leaf": 1, "objective": "none"}
        if len(values) * self.settings.bagging_fraction < 1:
            parameters["bagging_freq"] = 0
        booster = lightgbm.Booster(parameters, lightgbm.Dataset(values, params=parameters))
        errors: list[float] = []
        checked = np.zeros(len(validation.rows.values) if validation else 0)

        def objective(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            # A search has no records to spare for validation, so there patience applies to the training error.
            errors.append(round(pack_sum_rmse(*((validation, checked) if validation else (examples, scores))), 4))
            return pack_sum_errors(examples, scores), np.ones(len(scores))

        for done in range(self.settings.rounds if np.ptp(values, axis=0).any() else 0):
            if booster.update(fobj=objective) or done - np.argmin(errors) >= self.settings.patience:
                break
            if validation:
                checked += booster.predict(validation.rows.values, done, 1, num_threads=self.context.threads)
        if validation and errors:
            booster = lightgbm.Booster(model_str=booster.model_to_string(max(int(np.argmin(errors)), 1)))
        return LightGBMTrees(booster, self.context.threads)
