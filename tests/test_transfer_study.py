from dataclasses import replace
from pathlib import Path

from harness.datasets.logs.importing import import_logs
from results.transfer import methods, tables
from tests.support import logs
from tests.support.commands import write


def test_the_manual_shows_the_committed_figures(capsys):
    tables.main()
    printed = [block for block in capsys.readouterr().out.split("\n\n") if block.startswith("|")]
    page = (Path(__file__).parents[1] / "docs/transfer.md").read_text()
    assert len(printed) == 5 and [table for table in printed if table not in page] == []


def test_a_method_trains_on_its_own_share_and_is_scored_on_held_out_tasks(tmp_path):
    log = write(tmp_path / "a.log", logs.ansor_search(range(8, 72, 8)))
    for device in ("k80", "v100"):
        import_logs([log], device, tmp_path / "data", 0.3, print)
    source, _, _, adapted = (replace(own, subsample=1) for own in methods.transfers("k80", "v100", 0, 0.25))
    first, second = (methods.train_and_score(own, tmp_path) for own in (source, adapted))
    assert first["records"] + first["test_records"] == 8 * 108 and second["records"] == first["records"] / 4
    assert second["pairwise_accuracy"] > 0.8
