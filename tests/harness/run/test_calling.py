"""An export's `load.call` refuses what the library would get wrong."""

import runpy

import numpy as np
import pytest

from tests.support.commands import tunebench, write

NETWORK = """
import torch

class Scorer(torch.nn.Embedding):
    def forward(self, ids, weight, keep):
        return super().forward(ids) * weight * keep

def make():
    return Scorer(100, 8), (torch.randint(100, (3,)), torch.randn(3, 1), torch.ones(3, 1, dtype=torch.bool))
"""
GOOD = {"ids": [0, 99, 5], "weight": np.ones((3, 1)), "keep": [[1], [0], [1]]}


@pytest.fixture(scope="module")
def call(tmp_path_factory, workers):
    folder = tmp_path_factory.mktemp("calling")
    write(folder / "net.py", NETWORK)
    suite = "{networks: 'net:make', models: random, budget: 4, baselines: [], final_timings: 1}"
    tunebench("run", write(folder / "s.yaml", suite), "--out", folder / "run")
    tunebench("export", folder / "run", "--out", folder / "out")

    def attempt(inputs):
        try:
            return runpy.run_path(folder / "out/load.py")["call"](**inputs)["output"]
        except (TypeError, ValueError) as error:
            return error

    return lambda inputs: workers.call(attempt, inputs)


def test_values_that_the_networks_types_hold_are_converted(call):
    result = call(GOOD)
    assert result[[0, 2]].all() and not result[1].any()
    np.testing.assert_array_equal(call(GOOD | {"ids": np.array([0.0, 99, 5]), "weight": [[1]] * 3}), result)


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        ({"ids": [0, 100, 5]}, ValueError, "ids holds the index 100, outside its table's range of 0 to 99"),
        ({"ids": [0, -1, 5]}, ValueError, "ids holds the index -1"),
        ({"ids": [0, 2**32 + 5, 5]}, ValueError, "ids holds the index 4294967301"),
        ({"ids": [0, 1.5, 5]}, ValueError, "ids holds 1.5"),
        ({"ids": [0, np.nan, 5]}, ValueError, "ids holds nan"),
        ({"ids": np.array([0, 2**63, 5], np.uint64)}, ValueError, "ids holds 9223372036854775808"),
        ({"ids": ["0", "1", "2"]}, TypeError, "ids has the type"),
        ({"ids": [0, 1]}, ValueError, "ids has the shape (2,)"),
        ({"weight": np.full((3, 1), 1e300)}, ValueError, "weight holds 1e+300"),
        ({"weight": np.full((3, 1), 2**24 + 1)}, ValueError, "weight holds 16777217"),
        ({"weight": np.full((3, 1), 1j)}, TypeError, "weight has the type complex128"),
        ({"keep": [[1], [2], [1]]}, ValueError, "keep holds 2"),
        ({"mask": [1]}, TypeError, "no input mask; it takes ids, weight, keep"),
    ],
)
def test_a_bad_input_is_refused_by_name(call, change, kind, cause):
    error = call(GOOD | change)
    assert type(error) is kind and cause in str(error)


def test_a_missing_input_is_named(call):
    assert "also needs the input weight, keep" in str(call({"ids": GOOD["ids"]}))
