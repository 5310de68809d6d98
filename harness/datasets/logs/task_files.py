"""Ansor's pickled tasks, as in TenSet's `network_info`: each key's computation, and each network's weights."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.datasets.logs.lines import read_bytes
from harness.datasets.logs.pickles import Instance, plain_data
from harness.errors import InputError

PICKLE_NAME = re.compile(r".*\.pkl(\.gz|\.xz)?$", re.IGNORECASE)
_NETWORK = re.compile(r"\(\((?P<name>[^,]+),\[\((?P<shape>[\d,]+)\)\]\),(?P<kind>\w+)\)")
# A network with one of these inputs goes by its bare name.
_USUAL_INPUTS = ("1,3,224,224", "1,3,299,299", "1,3,64,64", "1,3,112,112,16", "1,128")
_ANY_KIND = ""


class Share(NamedTuple):
    """A task's place in one network."""

    weight: int
    of_tasks: int


@dataclass
class TaskFiles:
    """Both are by a workload's identity, and then by the kind of target that a file is for."""

    computations: dict[str, dict[str, str]] = field(default_factory=dict)
    weights: dict[str, dict[str, dict[str, Share]]] = field(default_factory=dict)

    def computation(self, identity: str, kind: str) -> str:
        """Empty if it is unknown. A key stands for the same computation on every kind of target."""
        known = self.computations.get(identity, {})
        return known.get(kind) or next(iter(known.values()), "")

    def networks(self, identity: str, kind: str) -> dict[str, Share]:
        """By the label of each network that has the task."""
        known = self.weights.get(identity, {})
        return known.get(_ANY_KIND, {}) | known.get(kind, {})

    def only(self, identity: str) -> "TaskFiles":
        return TaskFiles({identity: self.computations.get(identity, {})}, {identity: self.weights.get(identity, {})})


def is_task_file(path: Path) -> bool:
    return bool(PICKLE_NAME.match(path.name)) and ".relay." not in path.name


def _label_and_kind(path: Path) -> tuple[str, str]:
    stem = re.sub(r"(\.tasks?)?\.pkl.*", "", path.name)
    if not (named := _NETWORK.fullmatch(re.sub(r"""[ '"]""", "", stem))):
        return stem, _ANY_KIND
    size = "" if named["shape"] in _USUAL_INPUTS else "-" + named["shape"].replace(",", "x")
    return named["name"] + size, named["kind"]


def _key_and_computation(task: Instance) -> tuple[str, str]:
    key, computation = task.state["workload_key"], task.state["compute_dag"].state["tensors"]
    if not isinstance(json.loads(computation)["nodes"], list):
        raise ValueError("it has a computation that is not TVM's JSON")
    return json.dumps(json.loads(key.arguments[0] if isinstance(key, Instance) else key)), computation


def _tasks_and_weights(path: Path) -> tuple[list[tuple[str, str]], Counter[str]]:
    """A file holds a list of tasks, alone or with a list of their weights."""
    try:
        data: Any = plain_data(read_bytes(path))
        tasks, weights = data if len(data) == 2 and isinstance(data[0], list) else (data, None)
        if not all(isinstance(task, Instance) for task in tasks):
            raise ValueError("it holds other things than tasks")
        found, counts = list(map(_key_and_computation, tasks)), Counter[str]()
        if weights is None:
            return found, counts
        if len(weights) != len(found) or not all(type(weight) is int and 0 < weight < 2**31 for weight in weights):
            raise ValueError("it lacks a positive whole weight for each task")
        for (identity, _), weight in zip(found, weights, strict=True):
            counts[identity] += weight
        return found, counts
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = str(error) if str(error).startswith("it ") else "it is cut or damaged"
        raise InputError(
            f"{path} is in no known format. A pickle must hold Ansor's tasks, and {cause}. Nothing in it was run"
        ) from None


def read_task_files(paths: Iterable[Path]) -> TaskFiles:
    files = TaskFiles()
    networks: dict[tuple[str, str], tuple[Path, Counter[str]]] = {}
    for path in sorted(set(paths)):
        (label, kind), (tasks, weights) = _label_and_kind(path), _tasks_and_weights(path)
        for identity, computation in tasks:
            files.computations.setdefault(identity, {}).setdefault(kind, computation)
        other, earlier = networks.setdefault((label, kind), (path, weights))
        if earlier != weights:
            raise InputError(f"{other} and {path} give the network {label} different tasks; rename one")
        for identity, weight in weights.items():
            files.weights.setdefault(identity, {}).setdefault(kind, {})[label] = Share(weight, len(weights))
    return files
