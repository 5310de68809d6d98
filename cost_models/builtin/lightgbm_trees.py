"""TenSet's LightGBM model: pack-sum squared error on statement features and the kind of operator."""

from cost_models import Programs, Rows, TreeModel, register
from cost_models.features.operator_flags import flagged


@register("lightgbm")
class LightGBMModel(TreeModel):
    views = ("statements",)

    def features(self, programs: Programs) -> Rows:
        return flagged(programs.statements, programs.task)
