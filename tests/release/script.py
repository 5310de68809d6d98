"""A user's script for release 0.1.0: python script.py SUITE OUT"""

import os
import sys

import numpy as np

import cost_models
from harness import InputError, RunResult, run_suite


def use_tvm():
    from tvm.s_tir import meta_schedule as ms

    class Zeros(ms.cost_model.PyCostModel):
        def __init__(self, depth):
            self.depth = depth

        def predict(self, context, candidates):
            return np.zeros(len(candidates))

    assert issubclass(cost_models.register("zeros")(cost_models.from_tvm(Zeros, depth=3)), cost_models.CostModel)
    assert isinstance(cost_models.for_tvm("zeros"), ms.CostModel)
    assert isinstance(cost_models.for_tvm("footprint", weights="shipped", seed=1, rounds=3), ms.CostModel)


def main(suite, out):
    try:
        run_suite("no-such-suite")
        sys.exit("an unknown suite was accepted")
    except InputError as error:
        assert "no-such-suite" in str(error)
    result = run_suite(suite, out=out, only=None, fresh=False, deadline="1h", scheduler=None)
    assert isinstance(result, RunResult) and os.fspath(result) == str(result.folder) == out
    assert result.ok and result.page.is_file() and result.report["cells"][0]["estimated_ms"] > 0


if __name__ == "__main__":
    main(*sys.argv[1:])
