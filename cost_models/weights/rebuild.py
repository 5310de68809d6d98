"""Trains the shipped weights again, and prints what each cost: python cost_models/weights/rebuild.py [MODEL ...]

`gpu/MODEL` names a model's weights for GPUs. Each trains on one core, so that the weights do not depend on how many the
machine has.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import psutil

CPU_DATA = ("shipped/train", "shipped/second/train", "shipped/broad/train")
_EPOCHS = 5
# Every model gets the same third of the records, since scheduling them all for their views takes hours.
_V100 = ("--data", "public/v100/train", "--target-share", "0.333")
# Slowest first.
_NETWORKS = ("nltsp", "mtl-tlp", "tlp", "hw-attention", "gnn", "treegru", "pruner", "tenset-mlp")
_TREES = ("autotvm", "tvm-xgb", "lightgbm", "xgboost", "footprint")
CPU_MODELS = (*_NETWORKS, "moses", *_TREES)
_DATA = {
    **dict.fromkeys(CPU_MODELS, ("--data", *CPU_DATA)),
    "mtl-tlp": ("--data", *CPU_DATA, "--target-share", "1"),
    # It only adapts to the device that is named last, so that is the one with the fewest records.
    "moses": ("--data", *reversed(CPU_DATA)),
    **{f"gpu/{name}": _V100 for name in (*_NETWORKS, *_TREES)},
    # The two methods of transfer start from another GPU, as in their papers.
    "gpu/mtl-tlp": ("--data", "public/k80/train", "public/v100/train"),
    "gpu/moses": ("--data", "public/k80/train", "--target-share", "0.15"),
}
# Better than the published setting on validation tasks; see docs/results/settings.md.
SETTINGS = {
    "tlp": ("loss=logistic",),
    "tenset-mlp": ("loss=mse",),
    "xgboost": ("max_depth=6", "gamma=0.003", "min_child_weight=2"),
    **dict.fromkeys(("gpu/tlp", "gpu/mtl-tlp", "gpu/hw-attention", "gpu/nltsp"), ("loss=logistic",)),
    "gpu/lightgbm": ("learning_rate=0.05",),
    "gpu/xgboost": ("eta=0.05",),
}


def gpu_settings(name: str, epochs: int = 12) -> list[str]:
    """`mtl-tlp` reads three times the records, so it takes as many steps in a third of the epochs."""
    settings = [f"epochs={epochs // 3 if name == 'mtl-tlp' else epochs}"] if name in _NETWORKS else []
    return [*settings, "rows=40"] if name.endswith("tlp") else settings


def _bytes_in_use(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return sum(member.memory_full_info().pss for member in (process, *process.children(recursive=True)))
    return 0


def _train(label: str, arguments: Sequence[str], cores: SimpleQueue[int]) -> bool:
    core, peak = cores.get(), 0
    command = ["taskset", "-c", str(core), sys.executable, "-m", "harness", "train", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, _bytes_in_use(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
        said = process.communicate()[0].partition("\n")[0] or "Training failed"
    print(f"{label}: {said}; peak memory {peak / 1e9:.1f} GB", flush=True)
    cores.put(core)
    return process.returncode == 0


def train_side_by_side(jobs: Mapping[str, Sequence[str]]) -> bool:
    """Each job is a label and the arguments of `tunebench train`, and gets one core."""
    cores: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        return all(list(pool.map(lambda label: _train(label, jobs[label], cores), jobs)))


def set_options(settings: Iterable[str]) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def shipped_arguments(model: str, seed: int, out: Path) -> list[str]:
    name = model.removeprefix("gpu/")
    cpu_effort = [] if name in _TREES else [f"epochs={_EPOCHS}"]
    effort = cpu_effort if name == model else gpu_settings(name)
    settings = set_options([*effort, *SETTINGS.get(model, ())])
    return [name, *_DATA[model], *settings, "--seed", str(seed), "--out", str(out)]


def main(models: list[str]) -> None:
    if unknown := set(models) - _DATA.keys():
        sys.exit(f"{min(unknown)} has no shipped weights; name any of {', '.join(_DATA)}")
    jobs = {model: shipped_arguments(model, 0, Path(__file__).parent / model) for model in models or _DATA}
    sys.exit(0 if train_side_by_side(jobs) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
