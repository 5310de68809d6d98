"""Lines in other tuners' formats, with made-up times."""

import base64
import json
import os
from pathlib import Path

import pytest

PUBLIC = Path(os.environ.get("TUNEBENCH_PUBLIC_LOGS") or Path(__file__).parents[3] / "shared/data")
needs_public_logs = pytest.mark.skipif(
    not PUBLIC.is_dir(), reason="the public logs are not here; TUNEBENCH_PUBLIC_LOGS names their folder"
)
GPU = "cuda -keys=cuda,gpu -max_num_threads=1024"
HARDWARE = [-1, 16, 64, 49152, 2147483647, 1024, 8, 32]


def ansor(seconds=1e-3, *, size=64, lengths=(2, 4, 1, 1), code=0, version=6, target=GPU, inline=False):
    task = [json.dumps(["matmul", size, 32]), target, HARDWARE, "", 0, []][: {2: 2, 3: 3, 4: 3, 5: 5, 6: 6}[version]]
    steps = [["CHW", 2, "local"], ["SP", 2, 0, size, list(lengths), 1], ["SP", 2, 5, 32, [4, 2], 1]]
    steps += [["RE", 2, [0, 5, 1]], ["CA", 2, 3, 5], ["PR", 2, 0, "auto_unroll_max_step$16"]]
    if inline:
        steps += [["CI", 1], ["SP", 1, 0, 18, [4], 1]]
    return json.dumps({"i": [task, [[], steps]], "r": [[seconds], code, 1.5, 1700000000], "v": f"v0.{version}"})


def autotvm(seconds=1e-3, *, code=0, version=0.2):
    knobs = [["tile_x", "sp", [-1, 2, 8]], ["order", "re", [1, 0]], ["ann", "an", ["vec"]], ["unroll", "ot", True]]
    head, result = [GPU, "dense.gpu", [["TENSOR", [16, 16], "float32"]], {}], [[seconds], code, 0.5, 1.7e9]
    if version == 0.1:
        return json.dumps({"i": [*head, ["dense"], {"i": 3, "c": None, "e": knobs, "t": ""}], "r": result, "v": 0.1})
    return json.dumps({"input": head, "config": {"index": 3, "entity": knobs}, "result": result, "version": 0.2})


def metaschedule(seconds=1e-3, *, workload=0, choice=1):
    steps = [
        ["GetBlock", [], ["conv", "main"], ["b0"]],
        ["GetLoops", ["b0"], [], ["l1"]],
        ["SamplePerfectTile", ["l1"], [2, 64], ["v2", "v3"]],
        ["Split", ["l1", "v2", "v3"], [1], ["l4", "l5"]],
        ["SampleCategorical", [], [[0, 16], [0.5, 0.5]], ["v6"]],
        ["Annotate", ["b0", "v6"], ["meta_schedule.unroll_explicit"], []],
        ["EnterPostproc", [], [], []],
        ["Vectorize", ["l5"], [], []],
    ]
    return json.dumps([workload, [[steps, [[2, [4, 8]], [4, choice]]], [seconds], {"kind": "llvm"}, []]])


def old_graph():
    """The nodes of an old TVM's JSON, and two functions that add one: with attributes, or with other content."""
    nodes = [{"type_key": ""}]

    def node(kind, **attributes):
        nodes.append({"type_key": kind, "attrs": {name: str(value) for name, value in attributes.items()}})
        return len(nodes) - 1

    def other(kind, **content):
        nodes.append({"type_key": kind, **content})
        return len(nodes) - 1

    return nodes, node, other


def old_workload(number):
    return json.dumps([str(number), base64.b64encode(bytes(8) + b'{"root": 1, "tvm_version": "0.16"}').decode()])


def ansor_search(sizes=(64, 128, 256), slowness=1):
    """108 programs a task, which are faster the more threads they have."""
    tilings = [(a, b, c, d) for a in (1, 2, 4) for b in (1, 2, 4, 8) for c in (1, 2, 4) for d in (1, 2, 4)]
    lines = (ansor(slowness * n * 1e-5 * (1 + sum(t) / 50) / t[1], size=n, lengths=t) for n in sizes for t in tilings)
    return "\n".join(lines)
