"""Whenever `tune`, `export` or a report is killed or finds the disk full, what was there before is still whole."""

import json
import os
import random
import shutil
import signal
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from harness.store.folder import RunFolder
from harness.store.trials import read_records
from harness.system.workers import ForkServer, WorkerKilled
from tests.support.commands import tunebench, write
from tests.support.faults import contents, fill_disk_at, kill_at
from tests.support.synthetic import Story, make_run
from tests.support.warm import run_command

SAMPLES = Path(__file__).parents[2] / "samples"
SUITE = "{networks: {name: dense, m: 8, n: 16, k: 16}, models: random, budget: 3, baselines: [], final_timings: 1}"
TUNE = ["tune", "dense", "--set", "m=8", "--set", "n=32", "--set", "k=32", "--threads", 1]


def status_with(fault, *arguments):
    """None if the command was killed."""
    with suppress(WorkerKilled):
        return run_command(list(map(str, arguments)), fault=fault)[0]


def stored_trials(out):
    return max((read_records(log) for log in out.glob("tuning/cells/*/trials.jsonl")), key=len, default=[])


def after_rounds(rounds, action):
    """The action is taken when so many rounds have been stored."""
    append, stored = RunFolder.append_trials, count(1)

    def appending(*arguments):
        append(*arguments)
        if next(stored) == rounds:
            action()

    RunFolder.append_trials = appending


def interrupt():
    signal.default_int_handler(signal.SIGINT, None)


def test_tune_keeps_every_trial_however_often_and_whenever_it_is_stopped(tmp_path):
    out, kept = tmp_path / "out", []
    command = [*TUNE, "--out", out, "--seconds", 600]
    faults = [partial(after_rounds, 2, interrupt)]
    faults += [partial(kill_at, step, out / "tuning/cells") for step in random.Random(0).sample(range(2, 11), 3)]
    faults += [partial(fill_disk_at, 1, out / "tuning/cells")]
    for fault in [*faults, partial(after_rounds, 2, interrupt)]:
        assert status_with(fault, *command) in (None, 1, 130)
        earlier, kept = kept, stored_trials(out)
        assert kept and kept[: len(earlier)] == earlier
    assert len(kept) > len(earlier)


def test_tune_keeps_its_trials_when_its_search_is_killed_or_a_line_is_damaged(tmp_path):
    out = tmp_path / "out"
    command = [*TUNE, "--out", out, "--seconds", 600]

    def kill_the_search():
        shutil.copy(next(out.glob("tuning/cells/*/trials.jsonl")), tmp_path / "before")
        after_rounds(2, interrupt)
        raise WorkerKilled("the process died of SIGKILL")

    assert status_with(partial(after_rounds, 2, kill_the_search), *command) == 130
    before, trials = read_records(tmp_path / "before"), stored_trials(out)
    assert len(before) > 1 and trials[: len(before)] == before

    (log,) = out.glob("tuning/cells/*/trials.jsonl")
    log.write_bytes(b"\xff" + log.read_bytes())
    write(out / "notes.txt", "mine")
    assert status_with(partial(after_rounds, 1, interrupt), *command) == 130
    assert stored_trials(out)[: len(trials) - 1] == trials[1:]


def test_tune_with_fewer_seconds_still_uses_every_trial(tmp_path):
    command = [*TUNE, "--out", tmp_path, "--json", "--seconds"]
    first = json.loads(tunebench(*command, 1).stdout)
    assert status_with(partial(after_rounds, 2, interrupt), *command, 600) == 130
    assert json.loads(tunebench(*command, 1).stdout)["trials"] == len(stored_trials(tmp_path)) > first["trials"]


def test_tune_leaves_a_run_of_the_user_alone(tmp_path):
    before = contents(make_run(tmp_path / "tuning", {"a": [Story()]}))
    assert "made-up" in tunebench(*TUNE, "--out", tmp_path, "--seconds", 1, status=2).stderr
    assert contents(tmp_path / "tuning") == before


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    tunebench("run", write(folder / "s.yaml", SUITE), "--out", folder / "run")
    return folder / "run"


def first_release(out):
    return shutil.copytree(SAMPLES / "export-format-1", out)


def second_release(out):
    """It added `load.py`, and the network's signature."""
    card = json.loads((first_release(out) / "export.json").read_text())
    (out / "export.json").write_text(json.dumps(card | {"revision": None, "inputs": [], "outputs": []}))
    shutil.copy(SAMPLES / "export-format-1-load.txt", out / "load.py")
    return out


def listed_files(out):
    shutil.copy(SAMPLES / "export-format-1-listed.json", second_release(out) / "export.json")
    return out


def refusal(run, out):
    before = contents(out)
    message = tunebench("export", run, "--out", out, status=2).stderr
    assert contents(out) == before
    return message


@pytest.mark.parametrize("card", ['{"format": 1, "rows": 3}', "[]", "not JSON"])
def test_a_card_of_another_program_makes_no_folder_ours(run, tmp_path, card):
    write(tmp_path / "export.json", card)
    write(tmp_path / "load.py", "mine")
    assert "is not an export" in refusal(run, tmp_path)
    assert "is not an export" in tunebench(*TUNE, "--out", tmp_path, status=2).stderr


@pytest.mark.parametrize("release", [first_release, second_release])
def test_a_loader_of_the_user_in_an_export_of_a_release_stays(run, tmp_path, release):
    write(release(tmp_path / "out") / "load.py", "mine")
    assert "load.py" in refusal(run, tmp_path / "out")


def test_a_stored_card_tells_which_of_its_files_the_user_changed(run, tmp_path):
    write(listed_files(tmp_path / "out") / "module.json", "mine")
    assert "would overwrite module.json in" in refusal(run, tmp_path / "out")


def test_an_export_replaces_only_what_an_export_wrote(run, tmp_path):
    out = second_release(tmp_path / "out")
    card = json.loads((out / "export.json").read_text())
    (out / "export.json").write_text(json.dumps(card | {"library": "network.tar"}))
    (out / "network.so").rename(out / "network.tar")
    write(out / "more/notes.txt", "mine")
    tunebench("export", run, "--out", out)
    assert (out / "more/notes.txt").read_text() == "mine" and not (out / "network.tar").exists()
    tunebench("export", run, "--out", ".", cwd=out)
    write(out / "load.py", (out / "load.py").read_text() + "mine = 1\n")
    assert "load.py" in refusal(run, out)


def test_a_killed_export_leaves_the_old_one_or_the_new(run, tmp_path):
    tunebench("export", run, "--out", tmp_path / "whole")
    out = first_release(tmp_path / "place/out")
    old, names = contents(out), contents(tmp_path / "whole").keys()
    for step in sorted(random.Random(0).sample(range(1, 16), 4)):
        status_with(partial(kill_at, step, out.parent), "export", run, "--out", out)
        found = contents(out)
        assert found == old or (found.keys() == names and all(found[name] != old[name] for name in old))
    tunebench("export", run, "--out", out)
    assert [path.name for path in out.parent.iterdir()] == ["out"]


def test_an_export_to_a_full_disk_leaves_the_old_one(run, tmp_path):
    out = first_release(tmp_path / "out")
    old = contents(out)
    for step in (0, 3, 8):
        assert status_with(partial(fill_disk_at, step, tmp_path), "export", run, "--out", out) == 1
        assert contents(out) == old and [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_database_that_tvm_could_not_write_whole_is_not_exported(run, tmp_path):
    def cut_the_database():
        def call_and_cut(workers, *arguments, call=ForkServer.call, **keywords):
            result = call(workers, *arguments, **keywords)
            for database in workers.scratch.rglob("database_tuning_record.json"):
                os.truncate(database, 100)
            return result

        ForkServer.call = call_and_cut

    assert status_with(cut_the_database, "export", run, "--out", tmp_path / "out") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("fault", [kill_at, fill_disk_at])
def test_a_report_and_its_figures_are_old_or_new(tmp_path, fault):
    run, out = make_run(tmp_path / "run", {"a": [Story()]}), tmp_path / "paper"
    command = ["report", run, "--out", out / "report.md", "--figures", out]
    tunebench(*command)
    new = contents(out)
    for step in random.Random(0).sample(range(2, 12), 2):
        for name in new:
            write(out / name, "old")
        assert status_with(partial(fault, step, out), *command) in (None, 1)
        assert {(out / name).read_text() for name in new} == {"old"}
    tunebench(*command)
    assert contents(out).keys() == new.keys()


def test_a_page_of_the_user_is_not_taken_for_the_default_report(tmp_path):
    runs = [make_run(tmp_path / name, {name: [Story()]}) for name in "ab"]
    page = write(tmp_path / "report.html", "mine")
    assert "--out" in tunebench("report", *runs, cwd=tmp_path, status=2).stderr and page.read_text() == "mine"
    tunebench("report", *runs, "--out", page)
    tunebench("report", *runs, cwd=tmp_path)


def test_a_network_that_was_never_checked_is_not_exported(run, tmp_path):
    shutil.rmtree(shutil.copytree(run, tmp_path / "run") / "finish")
    assert "final timings" in tunebench("export", tmp_path / "run", "--out", tmp_path / "out", status=2).stderr
