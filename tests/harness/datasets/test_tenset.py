import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import harness
from cost_models.views.loops import Column
from harness import InputError
from harness.datasets.logs.parts import import_download
from harness.datasets.logs.tenset import find_download
from harness.datasets.reading import read_data
from harness.datasets.sampling import Sample
from harness.datasets.seen import TrainingData
from harness.datasets.splits import Split, split_data
from harness.jobs.offline.progress import Forecast, Step
from harness.store.weights import read_card
from tests.support import logs, tenset
from tests.support.commands import report_of, tunebench, write

PLUGIN = """
    import numpy as np

    from cost_models import CostModel, register

    @register("first-tile")
    class FirstTile(CostModel):
        views = ("tiles",)

        def predict(self, programs):
            return programs.tiles.loops @ (0.7 ** np.arange(programs.tiles.loops.shape[1]))
"""


@pytest.fixture(scope="module")
def download(tmp_path_factory, workers):
    conv, dense = tenset.convolution(8, 8), tenset.dense(8, 12, 16)
    networks = {
        "((resnet_50,[(1,3,224,224)]),llvm)": [(conv, 3), (dense, 1)],
        "((bert_tiny,[(1,128)]),llvm)": [(dense, 5)],
        "((bert_tiny,[(4,128)]),llvm)": [(dense, 100), (tenset.dense(16, 8, 8), 2), (tenset.softmax(6, 12), 1)],
        # This one's convolution has the loops of a test task.
        "((densenet_121,[(1,3,224,224)]),llvm)": [(tenset.convolution(16, 8, 2), 2)],
    }
    folder = tenset.write_download(tmp_path_factory.mktemp("tenset"), networks, 16)
    with tenset.records_path(folder, "e5-2673", key := tenset.key_of(conv)).open("a") as file:
        file.writelines(tenset.line(key, [["CI", stage]], 1e-3) + "\n" for stage in (20, 21))
    shutil.copytree(folder / "measure_records/e5-2673", folder / "to_measure_programs")
    write(folder / "network_info/(resnet_50,[(1,3,224,224)]).relay.pkl", "not read")
    return folder


@pytest.fixture(scope="module")
def imported(download, tmp_path_factory):
    data = tmp_path_factory.mktemp("imported") / "data"
    return data, json.loads(tunebench("import", download, "--out", data, "--json").stdout)


def programs_of(data):
    return {(records.device.name, records.task.key): sorted(records.vectors.tolist()) for records in data}


def test_each_machine_is_a_device_and_all_have_the_same_programs(download, imported):
    folder, found = imported
    lines = sum(len(path.read_text().splitlines()) for path in download.glob("measure_records/*/*"))
    assert (found["devices"], found["records"], found["exact"]) == (list(tenset.MACHINES), lines, lines - 2)
    assert found["causes"] == {"a step names a stage that the computation lacks": 2}
    data = [records for records in read_data([folder]) if records.task.definition]
    sizes = {(r.device.name, r.device.threads, r.device.vector_bytes, r.device.cache_bytes[1] >> 10) for r in data}
    assert sizes == {("e5-2673", 8, 32, 256), ("epyc-7452", 4, 32, 512), ("graviton2", 16, 16, 1024)}
    programs = programs_of(data)
    assert len(programs) == 15 and all(rows == programs["graviton2", key] for (_, key), rows in programs.items())
    assert {"resnet_50": 1, "bert_tiny": 5, "bert_tiny-4x128": 100} in [records.networks for records in data]


def test_an_interrupted_import_of_one_machine_carries_on(download, imported, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    machine, out = download / "measure_records/epyc-7452", tmp_path / "data"
    with pytest.raises(KeyboardInterrupt):
        import_download(find_download([machine]), None, out, 0, False, print, interrupt)
    (kept,) = read_data([out])
    done = tunebench("import", machine, "--out", out, "--json")
    assert "4 task(s) to read" in done.stderr and "1 were imported before" in done.stderr
    found = json.loads(done.stdout)
    assert found["added"] == found["records"] - len(kept) and found["exact"] == found["records"]
    assert programs_of(read_data([out])) == programs_of(read_data([imported[0] / "train/epyc-7452"]))
    next(out.rglob("*.parquet")).unlink()
    assert "1 task(s) to read" in tunebench("import", machine, "--out", out).stderr
    assert sum(map(len, read_data([out]))) == found["records"]


def test_a_lost_task_is_refused_until_it_is_imported_again_or_given_up(download, imported, tmp_path):
    data = shutil.copytree(imported[0], tmp_path / "data")
    machine = data / "train/graviton2"
    lost = next(machine.glob("*/import.json")).parent
    shutil.rmtree(lost)
    for named in (data, machine):
        with pytest.raises(InputError, match=f"has lost {lost.name}.*import the same"):
            read_data([named])
    (machine / "tasks" / f"{lost.name}.listed").unlink()
    assert len(read_data([machine])) == 4
    harness.import_logs(download, out=data)
    assert len(read_data([machine])) == 5


def test_machines_are_never_pooled_and_a_damaged_task_file_is_named(download, tmp_path):
    with pytest.raises(InputError, match="leave --device out"):
        harness.import_logs(download, tmp_path / "data", device="one")
    with pytest.raises(InputError, match="give it a name with --device"):
        harness.import_logs(write(tmp_path / "a.log", logs.ansor()), out=tmp_path / "data")
    log = write(tmp_path / "b.log", "\n".join(logs.ansor(target=target) for target in tenset.MACHINES.values()))
    assert harness.import_logs(log, out=tmp_path / "named").devices == list(tenset.MACHINES)
    copy = shutil.copytree(download, tmp_path / "copy")
    write(copy / "network_info/all_tasks.pkl", "cut")
    with pytest.raises(InputError, match=r"all_tasks\.pkl"):
        harness.import_logs(copy / "measure_records/graviton2", out=tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_the_papers_split_holds_out_their_networks_and_weighs_by_them_alone(imported, tmp_path):
    train, test = split_data(read_data([imported[0] / "train/e5-2673"]), Split.parse("tenset"), 0)
    assert len(train) == 3 and all(records.task.definition for records in train)
    assert sorted(sum(records.networks.values()) for records in test) == [3, 6]
    for split, seed in (("by-network=resnet_50", 0), *(("by-task", seed) for seed in range(8))):
        sides = split_data(read_data([imported[0] / "train/e5-2673"]), Split.parse(split), seed)
        assert set.isdisjoint(*({records.task.key[:16] for records in side} for side in sides))
    options = ("--models", "first-tile", "--plugin", write(tmp_path / "p.py", PLUGIN), "--split", "tenset")
    (found,) = json.loads(tunebench("evaluate", *options, "--data", imported[0], "--json").stdout)["models"]
    best, picked = 0, 0
    for records in test:
        loops, weight = records.programs().tiles.loops, sum(records.networks.values())
        best += weight * records.seconds.min()
        picked += weight * records.seconds[np.argmax(loops @ 0.7 ** np.arange(loops.shape[1]))]
    assert found["devices"]["e5-2673"]["top1"] == pytest.approx(best / picked) != found["top1"]
    printed = " ".join(tunebench("evaluate", *options, "--data", imported[0]).stdout.split())
    assert f"{best / picked:.4f} /" in printed and "resnext_50, bert_base are missing" in printed
    assert "random programs" in printed


def test_a_network_that_lacks_tasks_is_not_passed_off_as_the_papers(download, imported, tmp_path):
    log = tenset.records_path(download, "graviton2", tenset.key_of(tenset.dense(8, 12, 16)))
    tunebench("import", log, "--out", tmp_path / "data")
    command = ("evaluate", "--models", "random", "--split", "tenset", "--data")
    assert "some tasks of resnet_50 are missing" in " ".join(tunebench(*command, tmp_path / "data").stdout.split())
    assert json.loads(tunebench(*command, imported[0], "--json").stdout)["partial_networks"] == []


def test_records_that_were_not_lifted_stop_no_model(imported, tmp_path):
    machine = imported[0] / "train/e5-2673"
    found = harness.evaluate("analytical,random", machine)
    assert ([model.status for model in found.models], found.tasks, found.unlifted_tasks) == (["ok", "ok"], 5, 1)
    assert harness.evaluate("random", machine).tasks == 6
    done = harness.train("xgboost", machine, tmp_path / "w", records_per_task=4, set={"rounds": 2})
    assert (done.tasks, done.records, read_card(done.folder).syllabus["records_per_task"]) == (5, 20, 4)


def test_a_sample_is_seeded_nested_and_the_same_on_every_machine(imported):
    def sample(**options):
        return read_data([imported[0] / "train/epyc-7452", imported[0] / "train/graviton2"], Sample(**options))

    small, large, other = (programs_of(sample(tasks=3, records=n, seed=s)) for n, s in ((4, 0), (8, 0), (4, 1)))
    assert len(small) == 6 and small == programs_of(sample(tasks=3, records=4)) != other
    for (device, key), rows in small.items():
        assert len(rows) == 4 and rows == small["graviton2", key] and all(row in large[device, key] for row in rows)
    assert all(map(TrainingData.of(sample(records=2)).has_seen, sample(records=2, seed=1)))
    assert {len(records) for records in sample(records=7)} == {7}
    assert len(sample(tasks=1, networks=frozenset({"resnet_50"}))) == 6
    with pytest.raises(InputError, match="--records-per-task: 1 is not"):
        harness.evaluate("random", imported[0], records_per_task=1)


def test_memory_does_not_grow_with_the_records_that_are_skipped(tmp_path):
    def peak(count, sample):
        log = write(tmp_path / "a.log", "\n".join(logs.ansor(lengths=(n, 1, 1, 1)) for n in range(1, count)))
        data = harness.import_logs(log, tmp_path / str(count), device="gpu")
        tracemalloc.start()
        read_data([data.folder], sample)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12_000, Sample(records=10)) < 1.3 * peak(4000, Sample(records=10))


def test_a_replay_takes_the_recorded_networks(imported, tmp_path):
    suite = {"networks": ["resnet50", "densenet_121"], "models": ["analytical"], "budget": {"trials": 4}}
    suite["targets"] = [{"name": "e5-2673", "replay": str(imported[0])}]
    tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", tmp_path / "run")
    cells = report_of(tmp_path / "run")["cells"]
    assert {(cell["network"], cell["status"]) for cell in cells} == {("resnet50", "ok"), ("densenet_121", "ok")}
    for network, error in (("densenet_122", "only of bert_tiny"), ({"name": "resnet50", "batch": 4}, "other keys")):
        wrong = write(tmp_path / "s.yaml", json.dumps(suite | {"networks": [network]}))
        assert error in tunebench("run", wrong, "--out", tmp_path / "other", status=2).stderr


def test_the_sample_of_format_2_gives_the_programs_that_it_gave():
    sample = Path(__file__).parents[2] / "samples/imported-format-2"
    found = {
        records.name: {
            "networks": records.networks,
            "knobs": records.vectors.tolist(),
            "seconds": records.seconds.tolist(),
            "extents": [records.programs().loops[row][:, Column.EXTENT].tolist() for row in range(len(records))],
        }
        for records in read_data([sample])
    }
    assert found == json.loads(sample.with_suffix(".json").read_text())


def test_a_long_job_says_early_how_long_it_will_take():
    forecast = Forecast(0, 0)
    said = [forecast.update(Step("views", done, 1000), now) for done, now in ((5, 5), (10, 10), (20, 20), (21, 30))]
    assert said == [None, "16 min", None, "2.7 hours"]
    assert Forecast(0, 0).update(Step("views", 500, 1000), 10) is None
