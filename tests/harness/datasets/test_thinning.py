from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.datasets.logs.importing import import_logs
from harness.datasets.reading import read_data
from harness.datasets.thinning import prune, random_share
from harness.jobs.offline.selection import Selection
from tests.support import logs
from tests.support.commands import write


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    failures = [logs.ansor(1e10, code=2, lengths=(16, n, 1, 1)) for n in range(1, 7)]
    for device in ("source", "target"):
        import_logs(
            [write(folder / "a.log", "\n".join([logs.ansor_search(), *failures]))], device, folder / device, 0, print
        )
    return read_data([folder / "source", folder / "target"])


def programs(data):
    return {(records.name, vector.tobytes()) for records in data for vector in records.vectors}


@given(st.floats(0.05, 0.8), st.integers(0, 2**31))
def test_pruning_drops_its_share_failures_first_and_never_a_best(data, share, seed):
    kept, best = (
        prune(data, share, np.random.default_rng(seed)),
        {records.name: records.seconds.min() for records in data},
    )
    assert len(programs(kept)) == pytest.approx((1 - share) * 660, abs=4) and programs(kept) <= programs(data)
    assert all(np.isfinite(records.seconds).all() and records.seconds.min() == best[records.name] for records in kept)


def test_pruning_keeps_more_of_the_heavier_tasks(data):
    kept = sorted(prune(data[:3], 0.6, np.random.default_rng(0)), key=lambda records: records.task.flops)
    assert len(kept[0]) < len(kept[1]) < len(kept[2])


@given(st.integers(0, 2**31))
def test_a_larger_share_holds_a_smaller_one(data, seed):
    small, large = (programs(random_share(data, share, np.random.default_rng(seed))) for share in (0.07, 0.25))
    assert small < large and len(large) == 165


def test_only_the_target_is_thinned_and_its_hidden_labels_leave_no_trace(data):
    chosen, target, share = Selection().select(data, 0.07, 0, print)
    assert (target, share) == ("target", 0.07)
    assert [sum(len(r) for r in chosen if r.device.name == name) for name in ("source", "target")] == [330, 23]
    shown = programs(chosen)
    changed = [
        replace(
            records,
            seconds=np.where([(records.name, g.tobytes()) in shown for g in records.vectors], records.seconds, 1e-9),
        )
        for records in data
    ]
    again = Selection().select(changed, 0.07, 0, print)[0]
    assert [records.seconds.tolist() for records in again] == [records.seconds.tolist() for records in chosen]


def test_a_lone_device_is_not_thinned_unless_asked(data):
    assert Selection().select(data[:3], 0.07, 0, print)[2] == 1
    with pytest.raises(InputError, match="raise --target-share"):
        Selection(target_share=0.001).select(data[:3], 1, 0, print)
    with pytest.raises(InputError, match="did you mean 'target'"):
        Selection(target="targt").select(data, 1, 0, print)
