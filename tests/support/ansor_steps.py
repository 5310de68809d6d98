"""Ansor's steps for a GPU, written and read here without any of the lifter's code."""

import json
import math
import re

CUDA = ("cuda -keys=cuda,gpu -max_num_threads=1024 -thread_warp_size=32", [-1, 16, 64, 49152, 2**31 - 1, 1024, 8, 32])
ROCM = ("rocm -keys=rocm,gpu -mcpu=gfx906 -thread_warp_size=64", [-1, 16, 64, 65536, 2**31 - 1, 1024, 16, 64])
_BOUND = {5: "blockIdx.x", 4: "vthread.x", 6: "threadIdx.x"}


def usual_steps(spatial, reducing, fetches=(1, 1), unroll=0, padded=False):
    """Each tile is all of an axis's factors. `fetches` are the vector lengths for the data and for the weights."""
    s, r, main = len(spatial), len(reducing), 2 + padded
    starts = [5 * axis for axis in range(s)] + [5 * s + 3 * axis for axis in range(r)]
    splits = [
        ["SP", main, at, math.prod(tile), tile[1:], 1] for at, tile in zip(starts, spatial + reducing, strict=True)
    ]
    levels = [(starts[:s], 0), (starts[:s], 1), (starts[:s], 2), (starts[s:], 0), (starts[s:], 1)]
    levels += [(starts[:s], 3), (starts[s:], 2), (starts[:s], 4)]
    steps = [["CHW", main, "local"], *splits, ["RE", main, [at + part for axes, part in levels for at in axes]]]
    steps += [["FSP", main + 1, 4 * axis, 1 + axis, 3] for axis in range(s)]
    steps += [["RE", main + 1, [4 * axis + part for part in range(4) for axis in range(s)]]]
    steps += [["CA", main, main + 1, 3 * s - 1], ["CHR", main - 1, "shared", [main]]]
    steps += [["CA", main, main + 1, 3 * s + r - 1], ["CHR", main - 2, "shared", [main + 1]]]
    steps += [["CA", main - 1, main + 2, 3 * s + r - 1]]
    if padded:
        steps.append(["CI", 1])
    for loop, code in enumerate(_BOUND):
        steps += [["FU", main + 3, list(range(loop, loop + s))], ["AN", main + 3, loop, code]]
    for stage, length in ((main + 1, fetches[1]), (main - 1, fetches[0])):
        steps += [["FU", stage, list(range(s))], ["SP", stage, 0, 64, [length], 1], ["AN", stage, 1, 2]]
        steps += [["FFSP", stage, 0, list(range(s, 0, -1)), 1, 1], ["AN", stage, 1, 6]]
    return [*steps, ["PR", main + 2, 0, f"auto_unroll_max_step${unroll}"]]


def line(key, steps, seconds=1e-3, gpu=CUDA):
    return json.dumps(
        {"i": [[json.dumps(key), *gpu, "", 0, []], [[], steps]], "r": [[seconds], 0, 2.0, 0], "v": "v0.6"}
    )


def product_search(rows):
    """A made-up log of 24 programs, which are faster the more threads they have."""
    tilings = [(a, b, c) for a in (1, 2, 4, 8) for b in (2, 4, 8) for c in (1, 2)]
    return "\n".join(
        line(
            ["matmul_layer", rows, 8, 16],
            usual_steps([[rows // a, 1, a, 1, 1], [16 // b // c, 1, b, c, 1]], [[2, 2, 2]]),
            rows * 1e-4 * (1 + c / 10) / (a * b),
        )
        for a, b, c in tilings
    )


def _bound_extents(steps):
    """Follows the loops of the stage that writes the result, which is the one that has FSP steps."""
    follows = [step for step in steps if step[0] == "FSP"]
    loops, bound = [steps[step[3]][3] for step in follows], {}
    for _, _, loop, source, parts in follows:
        lengths = steps[source][4]
        inner = [*lengths[: parts - 1], math.prod(lengths[parts - 1 :])]
        loops[loop : loop + 1] = [math.ceil(loops[loop] / math.prod(inner)), *inner]
    loops = [loops[place] for place in steps[steps.index(follows[-1]) + 1][2]]
    last = next(step[1] for step in steps if step[0] == "AN" and step[3] == 5)
    for kind, _, *arguments in (step for step in steps if step[0] in ("FU", "AN") and step[1] == last):
        if kind == "FU":
            loops[arguments[0][0] : arguments[0][-1] + 1] = [math.prod(loops[place] for place in arguments[0])]
        else:
            bound[_BOUND[arguments[1]]] = loops[arguments[0]]
    return bound


def _shared_values(key, steps):
    """What one block reads of each operand in one step of the outermost reduction."""
    tile = [math.prod(step[4]) for step in steps if step[0] == "SP" and step[1] == steps[0][1] and len(step[4]) > 1]
    if key[0] == "matmul_layer":
        rows, columns, depth = tile
        return [rows * depth, depth * columns]
    images, channels, height, width, *inputs, rows, columns = tile
    patch = images * ((height - 1) * key[-2] + rows) * ((width - 1) * key[-2] + columns)
    return [patch * (inputs[0] if inputs else channels), channels * math.prod(inputs) * rows * columns]


def implied_launch(text):
    """The blocks, virtual threads, threads and shared values that a line's steps imply."""
    (key, *_), (_, steps) = json.loads(text)["i"]
    return _bound_extents(steps) | {"shared": sorted(_shared_values(json.loads(key), steps))}


def lowered_launch(schedule):
    """The same, of the program that TVM lowers a schedule to."""
    from tvm.s_tir import transform

    module = schedule.mod
    for name in ("LowerInitBlock", "PlanAndUpdateBufferAllocationLocation", "ConvertBlocksToOpaque"):
        module = getattr(transform, name)()(module)
    script = transform.CompactBufferAllocation()(module).script()
    bound = set(re.findall(r'thread_binding\((?:T\.int64\()?(\d+)\)?, thread="([\w.]+)"', script))
    shapes = re.findall(r'alloc_buffer\(\(([\d, ]+)\),[^\n]*scope="shared"', script)
    assert len(bound) == 3, bound
    shared = sorted(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)
    return {tag: int(extent) for extent, tag in bound} | {"shared": shared}
