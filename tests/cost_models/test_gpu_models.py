import numpy as np
import pytest

import cost_models
import harness
from cost_models.features.gpu_footprints import FITTED, ROUND, gpu_features
from cost_models.features.pruner import dataflow, draft_seconds
from cost_models.views.paths import ANNOTATIONS, KINDS, LOOPS, ROLES, Column
from harness.datasets.logs.importing import import_logs
from tests.support.ansor_steps import line, product_search, usual_steps
from tests.support.commands import write


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """One product with 2 blocks of 24 threads and 2 virtual threads, and 24 programs of another."""
    folder = tmp_path_factory.mktemp("gpu")
    one = line(["matmul_layer", 24, 12, 16], usual_steps([[2, 1, 3, 2, 2], [1, 2, 8, 1, 1]], [[2, 3, 2]], unroll=64))
    import_logs([write(folder / "log", f"{one}\n{product_search(16)}")], "gpu", folder / "data", 0, print)
    return sorted(harness.load_data(folder / "data"), key=lambda pair: len(pair[1]))


def test_the_draft_worked_on_paper(records):
    # A thread has 4 x 2 results and 12 steps: 192 operations on 48 + 24 + 8 values. Two warps fill 2 of 8 schedulers.
    compute = 48 * 192 * (1 + 1 / (1 + 192 / 80)) / (2 / 12 * 24 / 32)
    # Each block fetches 12 x 6 and 6 x 16 values twice, and all write 24 x 16.
    moved = 2 * 2 * (72 + 96) + 384
    assert draft_seconds(records[0][0].tiles, 3, 10, 2) == pytest.approx([compute / 10 + moved / 2])


def test_the_dataflow_goes_from_global_through_shared_to_local_memory(records):
    (flow,) = dataflow(records[0][0].statements)
    assert flow[:, 1:4].argmax(axis=1).tolist() == [0, 2, 1, 2, 1, 1, 1, 0]
    assert flow[:, 4:7].argmax(axis=1).tolist() == [2, 0, 1, 0, 1, 0, 0, 2]
    assert (flow[:, 0] > 0).tolist() == [True, *[False] * 4, *[True] * 3]


def test_pruner_verifies_only_what_its_analyser_drafts(records):
    programs = records[1][0]
    scores = cost_models.create("pruner", weights="none", share=0.25).predict(programs)
    seconds, order = draft_seconds(programs.tiles, 80, 15_700e9, 900e9), np.argsort(-scores)
    assert seconds[order[:6]].max() <= seconds[order[6:]].min() and (np.diff(seconds[order[6:]]) >= 0).all()


def test_momentum_refits_every_fourth_round_from_weights_that_follow_slowly(records):
    def moves(momentum):
        """How far some weights lie from their start after each round."""
        model = cost_models.create("pruner", weights="none", momentum=momentum, epochs=1, steps_per_round=1)
        model.fit(records[1:], [])
        weights, found = model.network.join[0].weight.detach(), []
        start = weights.clone()
        for _ in range(8):
            model.update(*records[1])
            found.append(float((weights - start).norm()))
        return found

    held, slow, free = moves(1), moves(0.9), moves(0)
    assert slow[:3] == [0, 0, 0] and 0 < slow[3] == slow[6] == free[3]
    assert held[7] < slow[7] < (held[7] + free[7]) / 2


def test_paths_follow_the_loops_to_each_block(records):
    paths = records[0][0].paths[0].reshape(-1, LOOPS, len(Column)).astype(int)
    assert [ROLES[role] for role in paths[:, 0, Column.ROLE]] == ["_init", "_shared", "_shared", "", "_local"]
    main = paths[3, :8]
    assert main[:, Column.EXTENT].tolist() == [2, 2, 24, 2, 3, 2, 2, 2] and not paths[3, 8:].any()
    assert [ANNOTATIONS[code] for code in main[:4, Column.ANNOTATION]] == ["blockIdx", "vthread", "threadIdx", "serial"]
    assert "".join(KINDS[code][0] for code in main[:, Column.KIND]) == "sssrrsrs"
    assert main[:, Column.SPLIT_LEVEL].tolist() == [1, 2, 3, 1, 2, 4, 3, 5]
    assert main[:, Column.FUSED].tolist() == [1] * 3 + [0] * 5 and set(main[:, Column.UNROLL_LIMIT]) == {64}


def test_footprints_weights_keep_the_constants_that_they_were_trained_with(records, tmp_path):
    programs = records[1][0]
    cost_models.create("footprint").save(tmp_path)
    for constants in (FITTED, ROUND):
        scores = cost_models.create("footprint", weights=tmp_path).predict(programs)
        np.testing.assert_allclose(scores, -np.log(gpu_features(programs.tiles, constants)[1]))
        (tmp_path / "gpu.json").unlink(missing_ok=True)
    assert FITTED != ROUND
