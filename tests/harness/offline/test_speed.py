from pathlib import Path

import pytest

import harness
from tests.support.commands import write

PLUGIN = """
import time
from pathlib import Path
from cost_models import CostModel, register

@register("steady")
class Steady(CostModel):
    \"""Ten times slower while the machine warms up, which it does once, whichever model comes first.\"""

    def predict(self, programs):
        with (calls := Path(__file__).with_name("calls")).open("a") as file:
            file.write(".")
        time.sleep(0.1 if calls.stat().st_size <= 3 else 0.01)
        return programs.knobs[:, 1]
"""


def test_the_model_that_comes_first_is_not_charged_the_warm_up(tmp_path, workers):
    data, plugin = Path(__file__).parents[2] / "samples/data-format-1/test", write(tmp_path / "steady.py", PLUGIN)
    found = harness.evaluate("a=steady,b=steady", data, plugin=plugin)
    steady = found.programs / found.tasks / 0.01
    assert [model.programs_per_second for model in found.models] == pytest.approx([steady, steady], rel=0.6)
