import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cost_models.programs.task import TaskKind
from harness import InputError
from harness.datasets.catalogue import Catalogue, operator_shapes
from harness.datasets.locking import locked
from harness.datasets.reading import read_data
from harness.datasets.splits import KINDS, Split, split_data
from harness.suite.load import BUNDLED

HELD_OUT = {"resnet18", "resnet50", "resnext50", "mobilenet_v2", "bert_tiny", "bert_base"}
SAMPLE = Path(__file__).parents[2] / "samples/data-format-1"


@pytest.fixture(scope="module")
def data():
    """The sample, and a copy of it under another device's name."""
    sample = read_data([SAMPLE])
    return sample + [replace(r, device=r.device.model_copy(update={"name": "other"})) for r in sample]


def test_a_stored_data_set_of_format_1_opens_whole():
    found = {
        r.task.key: [r.held_out, r.networks, len(r), int(r.vectors.sum()), pytest.approx(r.seconds.sum())]
        for r in read_data([SAMPLE])
    }
    assert json.loads(SAMPLE.with_suffix(".json").read_text()) == found


def test_a_stored_import_of_format_1_opens_whole():
    sample = SAMPLE.with_name("imported-format-1")
    found = {r.name: [r.task.origin, r.vectors.tolist(), r.seconds.tolist()] for r in read_data([sample])}
    assert json.loads(sample.with_suffix(".json").read_text()) == found


@pytest.fixture(scope="module")
def shipped():
    return read_data([Path("shipped"), *(Path("shipped", folder.name) for folder in (BUNDLED / "sets").iterdir())])


def test_no_shipped_training_task_shares_its_shapes_with_any_task_of_a_held_out_network(shipped):
    # That set was drawn after the training records, so only its measured tasks are held out.
    paths = [path for path in BUNDLED.glob("*/**/test/*/catalogue.json.gz") if "tvm-networks" not in path.parts]
    catalogues = [Catalogue.read(path.parent) for path in paths]
    assert {label for catalogue in catalogues for label in catalogue.networks} >= HELD_OUT | {"prefill", "decode"}

    def shapes(task):
        """A softmax of 256 rows of 256 loops as a vector's product does, and is another operator."""
        return task.kind == "softmax", operator_shapes(task)

    reserved = {shapes(task) for catalogue in catalogues for task in catalogue.tasks.values()}
    reserved |= {shapes(records.task) for records in shipped if records.held_out}
    # A copy has a single program, from which no order can be learnt.
    training = {shapes(records.task) for records in shipped if not records.held_out and len(records) > 1}
    assert len(reserved) > 50 and len(training) > 150 and not reserved & training


def test_the_shipped_records_cover_every_kind_of_task_and_stay_small(shipped):
    assert {records.task.kind for records in shipped if not records.held_out} == set(get_args(TaskKind))
    assert sum(path.stat().st_size for root in ("data", "sets") for path in (BUNDLED / root).rglob("*")) < 25e6


def test_the_released_sets_keep_their_records():
    sizes = {"": 20250, "train": 10172, "test": 4078, "second/train": 4680, "second/test": 1320}
    assert {name: sum(map(len, read_data([Path("shipped", name)]))) for name in sizes} == sizes


def test_a_task_that_has_gained_sketches_joins_its_earlier_records():
    old, new = ({r.name: r for r in read_data([Path(name)])} for name in ("shipped/second", "shipped/broad"))
    name = min(shared for shared in old.keys() & new.keys() if old[shared].task.sketches != new[shared].task.sketches)
    (joined,) = (r for r in read_data([Path("shipped/second"), Path("shipped/broad")]) if r.name == name)
    assert len(old[name].task.sketches) < len(new[name].task.sketches) == len(joined.task.sketches)
    assert joined.seconds.tolist() == [*old[name].seconds, *new[name].seconds]


def test_a_data_set_may_hold_another_but_no_other_folder(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "within")
    with locked(tmp_path):
        (tmp_path / "notes").mkdir()
    with pytest.raises(InputError, match="holds other files"), locked(tmp_path):
        pass


def test_naming_a_folder_twice_adds_nothing():
    assert [len(r) for r in read_data([SAMPLE, SAMPLE / "train"])] == [len(r) for r in read_data([SAMPLE])]


@given(st.floats(0, 0.999))
@settings(max_examples=20)
def test_a_shard_cut_anywhere_is_named(tmp_path_factory, share):
    folder = shutil.copytree(SAMPLE, tmp_path_factory.mktemp("cut") / "data")
    shard = min(folder.rglob("*.parquet"))
    shard.write_bytes(shard.read_bytes()[: int(share * shard.stat().st_size)])
    with pytest.raises(InputError, match=f"{shard} is truncated or damaged"):
        read_data([folder])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c | {"format": 3}, "format 3, newer than this tunebench reads"),
        (lambda c: c | {"device": c["device"] | {"name": "other"}}, "not on other"),
        (lambda c: c | {"tasks": {}}, "fits no task of the catalogue"),
        (lambda c: [], "catalogue.json.gz is damaged"),
    ],
)
def test_records_are_never_read_against_another_catalogue(tmp_path, change, message):
    path = min(shutil.copytree(SAMPLE, tmp_path / "data").rglob("catalogue.json.gz"))
    path.write_bytes(gzip.compress(json.dumps(change(json.loads(gzip.decompress(path.read_bytes())))).encode()))
    with pytest.raises(InputError, match=message):
        read_data([tmp_path / "data"])


def programs(side):
    return [(r.name, seconds) for r in side for seconds in r.seconds]


@given(st.sampled_from([kind for kind in KINDS if kind != "tenset"]), st.integers(0, 2**31))
def test_the_sides_of_a_split_never_meet(data, kind, seed):
    train, test = split_data(data, Split(kind), seed)
    assert sorted(programs(train) + programs(test)) == sorted(programs(data)) and train and test
    assert programs(split_data(data, Split(kind), seed)[1]) == programs(test)
    apart = {
        "by-task": lambda r: operator_shapes(r.task),
        "by-network": lambda r: tuple(r.networks),
        "by-target": lambda r: r.device.name,
    }
    if kind in apart:
        assert not set(map(apart[kind], train)) & set(map(apart[kind], test))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("by_target", "leaves the test set empty: the data has too few targets"),
        ("by-network=nope", "the data has no network 'nope'"),
        ("tenset", "the data has no task of bert_base, bert_tiny"),
        ("by-tsk", "did you mean 'by-task'"),
    ],
)
def test_an_impossible_split_is_an_error(text, message):
    with pytest.raises(InputError, match=message):
        split_data(read_data([SAMPLE]), Split.parse(text), 0)


def test_a_second_timing_is_not_another_program():
    data = read_data([SAMPLE])
    assert any(np.isfinite(r.repeated_seconds).any() for r in data)
    assert all(len(np.unique(r.vectors, axis=0)) == len(r) for r in data)
