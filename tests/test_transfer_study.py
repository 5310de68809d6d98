from dataclasses import replace

from harness.datasets.logs.importing import import_logs
from results.studies.transfer_methods import train_and_score, transfers
from tests.support import logs
from tests.support.commands import write


def test_a_method_trains_on_its_own_share_and_is_scored_on_held_out_tasks(tmp_path):
    log = write(tmp_path / "a.log", logs.ansor_search(range(8, 72, 8)))
    for device in ("k80", "v100"):
        import_logs([log], device, tmp_path / "data", 0.3, print)
    source, _, _, adapted = (replace(method, subsample=1) for method in transfers("k80", "v100", 0, 0.25))
    first, second = (train_and_score(method, tmp_path) for method in (source, adapted))
    assert first["records"] + first["test_records"] == 8 * 108 and second["records"] == first["records"] / 4
    assert second["pairwise_accuracy"] > 0.8
