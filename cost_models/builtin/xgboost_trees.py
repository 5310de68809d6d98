"""Pack-sum XGBoost on statement features, with the settings of MetaSchedule's default cost model."""

from typing import Any

import xgboost
from pydantic import Field

from cost_models import Use, register
from cost_models.history import Examples
from cost_models.trees.boosting import TreeSettings, on_scale_of_base, pack_sum_errors, pack_sum_rmse
from cost_models.trees.xgboost_base import XGBoostBase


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

    adjustable = tree_settings = Settings.tree_keys()

    @classmethod
    def idle_settings(cls, settings: Any, use: Use) -> dict[str, str]:
        idle = super().idle_settings(settings, use)
        if use.has_weights or use.trains:
            idle["warmup"] = "only a search without weights has a warm-up"
        return idle

    def is_guessing(self) -> bool:
        return super().is_guessing() or (not self.loaded and len(self.history) < self.settings.warmup)

    def train(self, examples: Examples, validation: Examples | None) -> xgboost.Booster:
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
        return booster[: booster.best_iteration + 1] if validation else booster
