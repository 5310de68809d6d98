"""Trains the shipped weights again, and prints what each cost: python cost_models/weights/rebuild.py TRACK [MODEL ...]

Each trains on one core, so that the weights do not depend on how many the machine has. Afterwards, run
`python -m results.studies.marks`, which makes their cards small.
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
import safetensors.numpy

from cost_models.tracks import Track, track_named

DATA: dict[Track, tuple[str, ...]] = {
    "tvm-cpu": ("shipped/tvm-cpu/train",),
    "tunebench-cpu": ("shipped/train", "shipped/second/train", "shipped/broad/train"),
    "gpu": ("public/v100/train",),
}
# Slowest first.
_NETWORKS = ("nltsp", "mtl-tlp", "tlp", "hw-attention", "gnn", "treegru", "pruner", "tenset-mlp")
_TREES = ("autotvm", "tvm-xgb", "lightgbm", "xgboost", "footprint")
TRAINED = (*_NETWORKS, "moses", *_TREES)
# They take two to five minutes on one core of a Zen 5, unless the paper's number is quicker.
_CPU_EPOCHS = {"nltsp": 4, "tlp": 7, "mtl-tlp": 7, "hw-attention": 12, "treegru": 20, "pruner": 20, "moses": 30}
_CPU_EPOCHS |= {"gnn": 30, "tenset-mlp": 50}
_OTHER_DATA = {
    "tvm-cpu/mtl-tlp": (*DATA["tvm-cpu"], "--target-share", "1"),
    "tunebench-cpu/mtl-tlp": (*DATA["tunebench-cpu"], "--target-share", "1"),
    # It only adapts to the device that is named last, so that is the one with the fewest records.
    "tunebench-cpu/moses": DATA["tunebench-cpu"][::-1],
    # Every model gets the same third of the records, since scheduling them all for their views takes hours.
    **{f"gpu/{name}": (*DATA["gpu"], "--target-share", "0.333") for name in TRAINED},
    # The two methods of transfer start from another GPU, as in their papers.
    "gpu/mtl-tlp": ("public/k80/train", "public/v100/train"),
    "gpu/moses": ("public/k80/train", "--target-share", "0.15"),
}
# Better than the published setting on validation tasks; see docs/results/settings.md.
_CPU_SETTINGS = {
    **dict.fromkeys(("tlp", "mtl-tlp"), ("loss=logistic", "rate_decay=true", "alignment=true")),
    "hw-attention": ("loss=logistic", "learning_rate=0.003", "rate_decay=true", "alignment=true"),
    "gnn": ("width=64", "learning_rate=0.003", "rate_decay=true", "alignment=true"),
    "nltsp": ("loss=logistic", "rate_decay=true"),
    "treegru": ("learning_rate=0.004", "rate_decay=true"),
    "tenset-mlp": ("loss=logistic", "learning_rate=0.002", "rate_decay=true"),
    "pruner": ("rate_decay=true",),
    "moses": ("rate_decay=true",),
}
SETTINGS = {
    **{f"{track}/{name}": each for track in ("tvm-cpu", "tunebench-cpu") for name, each in _CPU_SETTINGS.items()},
    "tunebench-cpu/xgboost": ("max_depth=6", "gamma=0.003", "min_child_weight=2"),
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


def _effort(track: Track, model: str) -> list[str]:
    if track == "gpu":
        return gpu_settings(model)
    return [] if model in _TREES else [f"epochs={_CPU_EPOCHS[model]}"]


def shipped_settings(track: Track, model: str) -> list[str]:
    return [*_effort(track, model), *SETTINGS.get(f"{track}/{model}", ())]


def shipped_arguments(track: Track, model: str, seed: int, out: Path) -> list[str]:
    settings = set_options(shipped_settings(track, model))
    data = _OTHER_DATA.get(f"{track}/{model}", DATA[track])
    return [model, "--data", *data, *settings, "--seed", str(seed), "--out", str(out)]


def halve(network: Path) -> None:
    """Its matrices ship in 16 bits, which keeps the wheel small. Loading widens them again."""
    with safetensors.safe_open(network, "numpy") as file:
        header = file.metadata()
    tensors = safetensors.numpy.load_file(network)
    halved = {name: tensor.astype("float16") if tensor.ndim > 1 else tensor for name, tensor in tensors.items()}
    network.write_bytes(safetensors.numpy.save(halved, header))


def main(track: Track, models: list[str]) -> None:
    if unknown := set(models) - set(TRAINED):
        sys.exit(f"{min(unknown)} has no shipped weights; name any of {', '.join(TRAINED)}")
    folder = Path(__file__).parent / track
    is_done = train_side_by_side({name: shipped_arguments(track, name, 0, folder / name) for name in models or TRAINED})
    for network in folder.glob("*/*.safetensors"):
        halve(network)
    sys.exit(0 if is_done else 1)


if __name__ == "__main__":
    main(track_named("".join(sys.argv[1:2])), sys.argv[2:])
