"""Pack-sum XGBoost on statement features, with the settings of MetaSchedule's default cost model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xgboost
from pydantic import Field

from cost_models import Programs, register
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
class XGBoostTrees:
    booster: xgboost.Booster

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.booster.inplace_predict(values)

    def save(self, path: Path) -> None:
        self.booster.save_model(path)


class XGBoostBase(BoostedModel):
    suffix = ".ubj"

    def read_trees(self, path: Path) -> XGBoostTrees:
        return XGBoostTrees(xgboost.Booster({"nthread": self.context.threads}, model_file=path))


@register("xgboost")
class XGBoostModel(XGBoostBase):
    views = ("statements",)

    class Settings(TreeSettings):
        max_depth: int = Field(10, ge=1)
        gamma: float = Field(0.001, ge=0)
        min_child_weight: float = Field(0, ge=0)
        eta: float = Field(0.2, gt=0, le=1)
        rounds: int = Field(10_000, ge=1)
        patience: int = Field(50, ge=1)
        warmup: int = Field(100, ge=0)

    def features(self, programs: Programs) -> tuple[Rows, np.ndarray]:
        return programs.statements, np.zeros(len(programs))

    def is_guessing(self) -> bool:
        return super().is_guessing() or (not self.loaded and len(self.history) < self.settings.warmup)

    def train(self, examples: Examples, validation: Examples | None) -> XGBoostTrees:
        examples = on_scale_of_base(examples)
        # Weighting by throughput spends the trees on telling fast programs apart.
        weights = examples.throughput[examples.rows.owners]
        data = xgboost.DMatrix(examples.rows.values, label=weights, nthread=self.context.threads)
        checks = xgboost.DMatrix(validation.rows.values, nthread=self.context.threads) if validation else data
        parameters = self.settings.library_parameters("rounds", "patience", "warmup") | {
            "seed": self.context.seed,
            "nthread": self.context.threads,
            "base_score": 0 if self.loaded else 0.5,
            "disable_default_eval_metric": True,
        }
        booster = xgboost.train(
            parameters,
            data,
            self.settings.rounds,
            obj=lambda scores, _: (pack_sum_errors(examples, scores) * weights, weights),
            custom_metric=lambda scores, _: ("rmse", pack_sum_rmse(validation or examples, scores)),
            evals=[(checks, "checks")],
            early_stopping_rounds=self.settings.patience,
            verbose_eval=False,
        )
        return XGBoostTrees(booster[: booster.best_iteration + 1] if validation else booster)
