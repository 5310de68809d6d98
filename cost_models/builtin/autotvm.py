"""AutoTVM's trees (Chen et al. 2018): XGBoost on loop context and relation features, with its transfer rule."""

from typing import Any, Literal

import numpy as np
import xgboost
from pydantic import Field

from cost_models import Programs, Use, register
from cost_models.features.relations import context_and_relations
from cost_models.history import Examples
from cost_models.programs.rows import Rows
from cost_models.trees.boosting import TreeSettings
from cost_models.trees.xgboost_base import XGBoostBase

_HALF_LIFE = 64
_LEAST_TRUST = 0.05


@register("autotvm")
class AutoTVM(XGBoostBase):
    views = ("loops",)

    class Settings(TreeSettings):
        loss: Literal["rank", "regression"] = "rank"
        max_depth: int = Field(3, ge=1)
        eta: float = Field(0.3, gt=0, le=1)
        gamma: float = Field(1e-4, ge=0)
        min_child_weight: float = Field(1, ge=0)
        rounds: int = Field(8000, ge=1)
        patience: int = Field(20, ge=1)
        global_rounds: int = Field(400, ge=1)

    adjustable = tree_settings = Settings.tree_keys()

    @classmethod
    def idle_settings(cls, settings: Any, use: Use) -> dict[str, str]:
        idle = super().idle_settings(settings, use)
        if not use.trains:
            idle["global_rounds"] = "only offline training reads it"
        return idle

    def features(self, programs: Programs) -> Rows:
        return context_and_relations(programs.loops)

    def trust(self, examples: int) -> float:
        weight = 2 ** (-examples / _HALF_LIFE)
        return weight if weight >= _LEAST_TRUST else 0.0

    def train(self, examples: Examples, validation: Examples | None) -> xgboost.Booster:
        order = np.argsort(examples.tasks, kind="stable")
        data = xgboost.DMatrix(
            examples.rows.values[order],
            examples.throughput[order],
            base_margin=examples.base[order],
            qid=examples.tasks[order],
            nthread=self.context.threads,
        )
        parameters = self.settings.library_parameters("loss", "rounds", "patience", "global_rounds") | {
            "objective": "reg:squarederror",
            "eval_metric": "ndcg",
            "ndcg_exp_gain": False,
            "base_score": 0,
            "seed": self.context.seed,
            "nthread": self.context.threads,
        }
        if self.settings.loss == "rank":
            # One random partner for each program and no rescaling, as XGBoost ranked when the paper was written.
            parameters |= {
                "objective": "rank:pairwise",
                "lambdarank_pair_method": "mean",
                "lambdarank_normalization": False,
                "lambdarank_score_normalization": False,
            }
        if validation:
            return xgboost.train(parameters, data, self.settings.global_rounds)
        stopping = {"evals": [(data, "train")], "early_stopping_rounds": self.settings.patience}
        return xgboost.train(parameters, data, self.settings.rounds, verbose_eval=False, **stopping)
