"""How many of the public records are lifted, and whether their programs launch as Ansor's did."""

import lzma
import random

import numpy as np
import pytest

from cost_models import Programs
from harness.datasets.logs.importing import import_logs
from harness.datasets.public.sources import public_sets
from harness.datasets.reading import read_data, read_folder
from tests.support.ansor_steps import implied_launch, lowered_launch
from tests.support.logs import PUBLIC, needs_public_logs

pytestmark = needs_public_logs
CHECKED_A_TASK = 3


def imported(paths, out, record, name):
    totals = import_logs(paths, "device", out, 0, print)
    found, data = totals.fidelity, read_data([out])
    assert not totals.skipped_lines
    valid = [(bool(part.task.definition), np.isfinite(part.seconds).sum()) for part in data]
    share = sum(count for is_lifted, count in valid if is_lifted) / sum(count for _, count in valid)
    record(**{name: f"{len(data)} tasks; {share:.1%} of the valid programs lifted; {found}"})
    return data, share


@pytest.mark.parametrize("gpu", ["v100", "k80", "mi50"])
def test_ansor(benchmark, record, tmp_path, gpu):
    paths = [
        PUBLIC / file.mirrored for public in public_sets() if public.name == f"public/{gpu}" for file in public.files
    ]
    data, share = benchmark.pedantic(imported, (paths, tmp_path, record, gpu), rounds=1)
    assert share >= 0.9
    rng, checked = random.Random(0), []
    for path in paths:
        lines = lzma.decompress(path.read_bytes()).splitlines()
        drawn, out = rng.sample(lines, CHECKED_A_TASK), tmp_path.with_name(f"{gpu}-{path.stem}")
        (log := tmp_path.with_name("one.log")).write_bytes(b"\n".join(drawn))
        import_logs([log], "device", out, 0, print)
        # Some tasks have only failures, which `read_data` would refuse.
        catalogue, records = read_folder(out / "train/device")
        (task,) = catalogue.tasks.values()
        programs = Programs.of(
            task, catalogue.device, np.array([[record.sketch, *record.decisions] for record in records])
        )
        assert list(map(lowered_launch, programs.schedules)) == list(map(implied_launch, drawn)), path.name
        checked.append(task.key)
    assert set(checked) == {part.task.key for part in data}
    record(**{f"{gpu}, programs checked": CHECKED_A_TASK * len(checked)})


@pytest.mark.parametrize("name", ["bennu-a100-resnet34", "mlc-llm-sm86", "bennu-llvm-reduce"])
def test_older_metaschedule(benchmark, record, tmp_path, name):
    data, _ = benchmark.pedantic(imported, ([PUBLIC / "metaschedule" / name], tmp_path, record, name), rounds=1)
    for records in (part.valid() for part in data if part.task.definition):
        assert records.programs()[:CHECKED_A_TASK].statements.counts.all(), records.task.name
