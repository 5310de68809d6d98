"""A made-up download in TenSet's layout: tiny tasks, random programs that follow Ansor's rules, and made-up times."""

import hashlib
import json
import math
import pickle
import random
import sys
from types import ModuleType
from unittest.mock import patch

import tvm
from tvm import te, topi

from tests.support.ansor_check import Implied
from tests.support.logs import old_graph

MACHINES = {
    "e5-2673": "llvm -keys=cpu -link-params=0 -mcpu=core-avx2 -model=e5-2673",
    "epyc-7452": "llvm -keys=cpu -link-params=0 -mcpu=core-avx2 -model=epyc-7452",
    "graviton2": "llvm -keys=arm_cpu,cpu -mtriple=aarch64-linux-gnu -mattr=+neon,+v8.2a,+dotprod -model=graviton2",
}
CPU = [8, 64, 64, 0, 0, 0, 0, 0]


def dense(rows, depth, columns):
    data, weights, bias = te.placeholder((rows, depth)), te.placeholder((columns, depth)), te.placeholder((columns,))
    k = te.reduce_axis((0, depth))
    product = te.compute((rows, columns), lambda i, j: te.sum(data[i, k] * weights[j, k], k), "T_dense")
    half = te.compute((), lambda: tvm.tirx.const(0.5, "float32"), "compile_engine_const")
    return [data, weights, bias, te.compute(product.shape, lambda i, j: product[i, j] * half() + bias[j], "T_add")]


def convolution(size, channels, stride=1):
    image, weights = te.placeholder((1, size, size, 4)), te.placeholder((3, 3, 4, channels))
    return [image, weights, topi.nn.conv2d_nhwc(image, weights, stride, 1, 1)]


def softmax(rows, columns):
    return [data := te.placeholder((rows, columns)), topi.nn.softmax(data)]


def old_json(tensors):
    """As TVM 0.8 saved them."""
    nodes, node, other = old_graph()
    numbers, kept = {}, []

    def saved(item):
        if isinstance(item, list | tvm.ir.Array):
            return other("Array", data=list(map(saved, item)))
        if (key := item.__chandle__()) not in numbers:
            kept.append(item)
            numbers[key] = new(item, type(item).__name__)
        return numbers[key]

    def new(item, kind):
        def parts(*names):
            return {name: saved(getattr(item, name)) for name in names}

        if kind == "Call" and item.op.name.endswith("tensor_load"):
            return node("tir.ProducerLoad", producer=saved(item.args[0]), indices=saved(list(item.args)[1:]))
        if kind == "Call":
            return node("tir.Call", op=other("Op", repr_str="tir." + item.op.name.split(".")[-1]), **parts("args"))
        if kind in ("IntImm", "FloatImm"):
            return node(kind, dtype=item.ty.dtype, value=item.value)
        if kind == "Tensor":
            return node(kind, dtype=item.dtype, **parts("op", "shape"))
        if kind == "ComputeOp":
            return node(kind, name=item.name, tag=item.tag, **parts("axis", "body"))
        fields = {"PlaceholderOp": (), "Var": (), "Range": ("min", "extent"), "IterVar": ("dom", "var")}
        fields |= {"Reduce": ("axis", "condition", "combiner", "source"), "CommReducer": ("result",)}
        return node(kind if kind in ("PlaceholderOp", "Range") else f"tir.{kind}", **parts(*fields.get(kind, "ab")))

    return json.dumps({"root": saved(list(tensors)), "nodes": nodes, "attrs": {"tvm_version": "0.8.dev0"}})


def key_of(tensors):
    name = hashlib.md5(str(tensors[-1].op.name).encode()).hexdigest()
    return json.dumps([name, *(int(size) for tensor in tensors for size in tensor.shape)])


def task_file(computations, weights=None, protocol=4):
    """The pickle of these JSON texts by their keys, with the classes and the fields that Ansor gives it."""
    module = ModuleType("tvm.auto_scheduler")

    def instance(name, **state):
        vars(module).setdefault(name, type(name, (), {"__module__": module.__name__}))
        made = getattr(module, name)()
        vars(made).update(state)
        return made

    tasks = [
        instance("SearchTask", compute_dag=instance("ComputeDAG", tensors=text), workload_key=key, target_host=None)
        for key, text in computations.items()
    ]
    with patch.dict(sys.modules, {module.__name__: module}):
        return pickle.dumps(tasks if weights is None else (tasks, list(weights)), protocol)


def _lengths(extent, count, rng):
    lengths = []
    for _ in range(count):
        lengths.append(rng.choice([size for size in range(1, min(extent, 64) + 1) if extent % size == 0]))
        extent //= lengths[-1]
    return lengths[::-1]


def _outer_readers(state, stage):
    readers = [[reader] if not reader.inlined else _outer_readers(state, reader) for reader in state.readers(stage)]
    return list(dict.fromkeys(reader for found in readers for reader in found))


def _tile(state, number, rng):
    stage, levels = state.stages[number], rng.randrange(3)
    readers, spatial = _outer_readers(state, stage), len(stage.shape)
    if levels and [[axis.whole for axis in reader.axes] for reader in readers] != [stage.shape]:
        state.follow(["CHW", number, "local"])
    first, starts = len(state.steps), []
    for axis in stage.axes:
        starts.append(stage.loops.index(axis))
        state.follow(["SP", number, starts[-1], axis.whole, _lengths(axis.whole, 1 if axis.reduces else 3, rng), 1])
    outer, inner = starts[:spatial], starts[spatial:]
    parts = [(outer, 0), (outer, 1), (inner, 0), (outer, 2), (inner, 1), (outer, 3)]
    state.follow(["RE", number, [start + part for axes, part in parts for start in axes]])
    if levels:
        target, count = state.stages.index(_outer_readers(state, stage)[0]), levels + 1
        state.follow(*(["FSP", target, count * axis, first + axis, levels] for axis in range(spatial)))
        state.follow(["RE", target, [count * axis + part for part in range(count) for axis in range(spatial)]])
        state.follow(["CA", number, target, levels * spatial - 1])


def _factor(state, number, rng):
    stage = state.stages[number]
    spatial, extent = len(stage.shape), math.prod(axis.whole for axis in stage.axes if axis.reduces)
    if len(stage.axes) > spatial + 1:
        state.follow(["FU", number, list(range(spatial, len(stage.axes)))])
    is_inner = rng.randrange(2)
    state.follow(
        ["SP", number, spatial, extent, _lengths(extent, 1, rng), 1], ["RF", number, spatial + is_inner, spatial]
    )
    if is_inner:
        state.follow(["RE", number, [*range(spatial), spatial + 1, spatial]])


def _place(state, number, rng):
    stage, readers = state.stages[number], _outer_readers(state, state.stages[number])
    if len(readers) == 1 and (choice := rng.randrange(-2, 6)) >= 0:
        choice = min(choice, len(readers[0].loops) - 1)
        state.follow(["CA", number, state.stages.index(readers[0]), choice])
    elif readers and len(stage.axes) == len(stage.shape) and rng.randrange(2):
        state.follow(["CI", number])


def _annotate(state, number, rng):
    stage = state.stages[number]
    held = [other.at[1] for other in state.stages if other.at]
    outer = []
    for loop in stage.loops[: rng.randint(1, 6)] if not stage.at else ():
        if loop.reduces or (outer and stage.loops[outer[-1]] in held):
            break
        outer.append(len(outer))
    if outer:
        state.follow(["FU", number, outer], ["AN", number, 0, 3])
    if len(stage.axes) > len(stage.shape):
        state.follow(["PR", number, 0, f"auto_unroll_max_step${rng.choice([0, 16, 64, 512])}"])
    last = stage.loops[-1]
    if len(stage.loops) > len(outer) + 1 and not last.reduces and last not in held and stage.relations[1:]:
        state.follow(["AN", number, len(stage.loops) - 1, 2])


def random_steps(module, rng):
    """A program for a CPU. A reduction of two operands is tiled, and one of a single operand may be factored."""
    state = Implied(module)
    for number, stage in reversed(list(enumerate(state.stages))):
        operands = [source for source, _ in state.read_by(stage)]
        if len(stage.axes) > len(stage.shape):
            if len(set(operands)) == 2:
                _tile(state, number, rng)
            elif rng.randrange(2):
                _factor(state, number, rng)
        elif stage.reads and state.readers(stage) and (len(operands) != 1 or operands[0].reads):
            state.follow(["CI", number])
    for change in (_place, _annotate):
        for number, stage in reversed(list(enumerate(state.stages))):
            is_tiled = change is _place and (stage.at or len(stage.relations) > 1)
            if stage.reads and not stage.inlined and not is_tiled:
                change(state, number, rng)
    return state.steps


def with_other_lengths(steps, rng):
    """Another program of the same shape, which is far quicker to draw."""
    return [[*step[:4], _lengths(step[3], len(step[4]), rng), 1] if step[0] == "SP" else step for step in steps]


def module_of(tensors):
    return tvm.IRModule({"main": te.create_prim_func(tensors)})


def line(key, steps, seconds, machine="e5-2673"):
    task = [key, MACHINES[machine], CPU, "", 2, []]
    return json.dumps({"i": [task, [[], steps]], "r": [[seconds], 0, 1.5, 1600000000], "v": "v0.6"})


def made_up_seconds(key, steps, machine):
    """Shorter the longer the innermost parts are, with a little noise of the machine's own."""
    width = math.prod(step[4][-1] for step in steps if step[0] == "SP")
    return 1e-3 * (1 + random.Random(f"{key}{steps}{machine}").random() / 5) / width**0.3


def records_path(folder, machine, key):
    name = key.replace(" ", "").replace('"', "")
    return folder / "measure_records" / machine / f"({name},llvm).json"


def write_download(folder, networks, count, machines=MACHINES):
    """`networks` has, by a file's stem, tasks with their weights. Each machine has the programs in another order."""
    tasks = {key_of(tensors): tensors for weighted in networks.values() for tensors, _ in weighted}
    (folder / "network_info").mkdir(parents=True)
    for stem, weighted in networks.items():
        computations = {key_of(tensors): old_json(tensors) for tensors, _ in weighted}
        content = task_file(computations, [weight for _, weight in weighted])
        (folder / "network_info" / f"{stem}.task.pkl").write_bytes(content)
    for key, tensors in tasks.items():
        rng, module = random.Random(key), module_of(tensors)
        programs = list({str(steps): steps for steps in (random_steps(module, rng) for _ in range(count))}.values())
        for machine in machines:
            rng.shuffle(programs)
            (path := records_path(folder, machine, key)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(
                "".join(line(key, steps, made_up_seconds(key, steps, machine), machine) + "\n" for steps in programs)
            )
    return folder
