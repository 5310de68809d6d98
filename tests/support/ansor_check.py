"""What loops Ansor's steps imply, worked out with intervals, and without any of the lifter's code."""

import math
import operator
from collections import Counter

import numpy as np
import tvm
import tvm_ffi

_KINDS = ["serial", "unrolled", "vectorized", "parallel", "vthread.x", "blockIdx.x", "threadIdx.x"]
_FOR_KINDS = ["serial", "parallel", "vectorized", "unrolled"]
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Min": np.minimum, "Max": np.maximum}
_ARITHMETIC |= {"FloorDiv": operator.floordiv, "FloorMod": operator.mod}


class Loop:
    def __init__(self, reduces, whole=None, parents=()):
        self.reduces, self.whole, self.kind, self.unroll = reduces, whole, "serial", None
        self.family = {self}.union(*(parent.family for parent in parents))


class Stage:
    """`reads` takes an interval for each axis, and gives the stages that it then reads, each with a box."""

    def __init__(self, axes, reads=None):
        self.axes, self.loops, self.relations, self.reads = axes, list(axes), [], reads
        self.at, self.inlined, self.shared, self.copies = None, False, False, {}

    @property
    def shape(self):
        return [axis.whole for axis in self.axes if not axis.reduces]

    def extents(self, of_axes):
        found = dict(zip(self.axes, of_axes, strict=True))
        for old, new, lengths in self.relations:
            if lengths is None:
                found[new[0]] = math.prod(found[loop] for loop in old)
                continue
            left = found[old[0]]
            for part, length in zip(new[:0:-1], lengths[::-1], strict=True):
                is_bound = any(part in loop.family and "." in loop.kind for loop in self.loops)
                found[part], left = length if is_bound else min(length, left), -(-left // length)
            found[new[0]] = left
        return found

    def axis_intervals(self, of_loops, extents):
        found = dict(of_loops)
        for old, new, lengths in reversed(self.relations):
            if lengths is None:
                low, high = found[new[0]]
                for loop in reversed(old):
                    size = extents[loop]
                    found[loop] = (low % size, high % size) if low // size == high // size else (0, size - 1)
                    low, high = low // size, high // size
            else:
                strides = [math.prod(lengths[place:]) for place in range(len(new))]
                low, high = np.array(strides) @ np.array([found[part] for part in new])
                found[old[0]] = (low, min(high, extents[old[0]] - 1))
        return [found[axis] for axis in self.axes]


def _index(node, values):
    kind = type(node).__name__
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](_index(node.a, values), _index(node.b, values))
    return np.array(node.value) if kind == "IntImm" else values[node.__chandle__()]


def _blocks(statement, around=()):
    """Each innermost block, with the loops around it."""
    kind = type(statement).__name__
    if kind == "SeqStmt":
        return [found for part in statement.seq for found in _blocks(part, around)]
    if kind == "For":
        return _blocks(statement.body, (*around, statement))
    return (_blocks(statement.block.body, around) or [(statement.block, around)]) if kind == "SBlockRealize" else []


def _stages_of(module):
    """Ansor lists a stage after those that it reads, in the order in which its formula names them."""
    blocks = {block.body.buffer.__chandle__(): block for block, _ in _blocks(module["main"].body)}
    stages = {}

    def add(buffer):
        if (key := buffer.__chandle__()) in stages:
            return stages[key]
        axes = [Loop(False, int(size)) for size in buffer.shape]
        if key not in blocks:
            return stages.setdefault(key, Stage(axes))
        block, loads = blocks[key], []
        tvm_ffi.structural_walk(block.body.value, (tvm.ir.expr.TensorLoad, loads.append), order="pre")
        loads = [(add(load.source), load.indices) for load in loads if load.source.__chandle__() != key]
        axes += [Loop(True, int(axis.dom.extent)) for axis in block.iter_vars if axis.iter_type == 2]

        def reads(intervals):
            grid = np.ix_(*(np.arange(low, high + 1) for low, high in intervals))
            values = {axis.var.__chandle__(): points for axis, points in zip(block.iter_vars, grid, strict=False)}
            found = [(source, [_index(index, values) for index in indices]) for source, indices in loads]
            return [(source, [(index.min(), index.max()) for index in indices]) for source, indices in found]

        return stages.setdefault(key, Stage(axes, reads))

    add(module["main"].params[-1])
    return list(stages.values())


def _copy_of(stage):
    return Stage([Loop(False, size) for size in stage.shape], lambda intervals: [(stage, intervals)])


class Implied:
    def __init__(self, module, steps=()):
        self.stages, self.steps = _stages_of(module), []
        self.follow(*steps)

    def follow(self, *steps):
        for kind, number, *arguments in steps:
            getattr(self, f"_{kind.lower()}")(self.stages[number], *arguments)
            self.steps.append([kind, number, *arguments])

    def _relate(self, stage, old, count, lengths):
        new = [Loop(old[0].reduces, parents=old) for _ in range(count)]
        first = stage.loops.index(old[0])
        stage.loops[first : first + len(old)] = new
        stage.relations.append((old, new, lengths))
        for other in self.stages:
            if other.at and other.at[1] in old:
                other.at = stage, new[-1]

    def _sp(self, stage, loop, _extent, lengths, are_inner=1):
        assert are_inner
        self._relate(stage, [stage.loops[loop]], len(lengths) + 1, lengths)

    def _fsp(self, stage, loop, source, count):
        lengths = self.steps[source][4]
        self._sp(stage, loop, None, [*lengths[: count - 1], math.prod(lengths[count - 1 :])])

    def _ffsp(self, stage, loop, sources, level, is_inner):
        self._sp(stage, loop, None, [math.prod(self.steps[source][4][level] for source in sources)], is_inner)

    def _fu(self, stage, loops):
        self._relate(stage, [stage.loops[loop] for loop in loops], 1, None)

    def _re(self, stage, order):
        stage.loops = [stage.loops[loop] for loop in order]

    def _an(self, stage, loop, code):
        stage.loops[loop].kind = _KINDS[code]

    def _pr(self, stage, loop, pragma):
        stage.loops[loop].unroll = int(pragma.removeprefix("auto_unroll_max_step$"))

    def _ca(self, stage, target, loop):
        stage.at = self.stages[target], self.stages[target].loops[loop]

    def _cr(self, stage):
        stage.at = None

    def _ci(self, stage):
        stage.at, stage.inlined = None, True

    def _insert_after(self, stage, new, readers):
        for reader in readers:
            reader.copies[stage] = new
        self.stages.insert(self.stages.index(stage) + 1, new)

    def _chr(self, stage, scope, readers):
        copy = _copy_of(stage)
        copy.shared = scope == "shared"
        self._insert_after(stage, copy, [self.stages[reader] for reader in readers])

    def _chw(self, stage, _scope):
        self._insert_after(stage, _copy_of(stage), self.stages)

    def _rf(self, stage, number, axis):
        extents, factored = stage.extents([loop.whole for loop in stage.axes]), stage.loops[number]
        old = [loop for loop in stage.loops if loop is not factored]
        old.insert(axis, factored)
        partial = Stage(
            [Loop(loop.reduces and loop is not factored, extents[loop]) for loop in old],
            lambda intervals: stage.reads(stage.axis_intervals(zip(old, intervals, strict=True), extents)),
        )
        total = Stage(
            [*(Loop(False, size) for size in stage.shape), Loop(True, extents[factored])],
            lambda intervals: [(partial, [*intervals[:axis], intervals[-1], *intervals[axis:-1]])],
        )
        partial.copies = dict(stage.copies)
        self._insert_after(stage, total, self.stages)
        self.stages[self.stages.index(stage)] = partial

    def read_by(self, reader, intervals=None):
        """The stages that it reads, each with a box."""
        found = []
        for source, box in reader.reads(intervals or [(0, 0)] * len(reader.axes)) if reader.reads else ():
            while source in reader.copies:
                source = reader.copies[source]
            found.append((source, box))
        return found

    def readers(self, stage):
        return [reader for reader in self.stages if any(source is stage for source, _ in self.read_by(reader))]

    def _needed(self, stage, at, is_shared):
        """The box of a stage that is read in the first step of the loop `at`; if it is shared, by all threads."""
        boxes = []
        for reader in self.readers(stage):
            reducing = [(0, axis.whole - 1) for axis in reader.axes if axis.reduces]
            if reader is not at[0]:
                intervals = [*self._needed(reader, at, is_shared), *reducing]
            else:
                extents, depth = self.extents(reader), reader.loops.index(at[1])
                moving = [loop for loop in reader.loops if is_shared and loop.kind in ("vthread.x", "threadIdx.x")]
                moving += reader.loops[depth + 1 :]
                of_loops = {loop: (0, extents[loop] - 1 if loop in moving else 0) for loop in reader.loops}
                intervals = reader.axis_intervals(of_loops, extents)
                for place, (first, last) in enumerate(self._needed(reader, reader.at, is_shared) if reader.at else ()):
                    low, high = intervals[place]
                    intervals[place] = first + low, max(first, last - extents[reader.axes[place]] + 1) + high
            boxes += [box for source, box in self.read_by(reader, intervals) if source is stage]
        return [(min(low for low, _ in spans), max(high for _, high in spans)) for spans in zip(*boxes, strict=True)]

    def extents(self, stage):
        sizes = [axis.whole for axis in stage.axes]
        for place, (low, high) in enumerate(self._needed(stage, stage.at, stage.shared) if stage.at else ()):
            sizes[place] = min(sizes[place], int(high - low + 1))
        return stage.extents(sizes)

    def _path(self, stage, end=None):
        extents = self.extents(stage)
        own = stage.loops[: stage.loops.index(end) + 1] if end else stage.loops
        return [
            *(self._path(*stage.at) if stage.at else ()),
            *((extents[loop], loop.kind, loop.unroll) for loop in own),
        ]

    def nests(self):
        return Counter(_nest(self._path(stage)) for stage in self.stages if stage.reads and not stage.inlined)


def _nest(path):
    """The loops of more than one step, each with its kind, and the unroll limit that holds in the innermost."""
    limits = [unroll for _, _, unroll in path if unroll is not None]
    return tuple((extent, kind) for extent, kind, _ in path if extent != 1), int(limits[-1]) if limits else None


def lifted_nests(schedule):
    """The same as `Implied.nests`, of a schedule. The loops that only set a reduction's first values are left out."""

    def described(loop):
        binding = loop.thread_binding
        kind = _FOR_KINDS[int(loop.kind)] if binding is None else binding.thread_tag
        return getattr(loop.extent, "value", "varying"), str(kind), loop.annotations.get("pragma_auto_unroll_max_step")

    found = _blocks(schedule.mod["main"].body)
    return Counter(
        _nest(list(map(described, loops))) for block, loops in found if not block.name_hint.endswith("_init")
    )


def computed(module):
    """What a module gives for seeded inputs, on this machine. Its result starts as NaN, so that a gap shows."""
    rng, tensors = np.random.default_rng(0), []
    for buffer in module["main"].params:
        shape = [int(size) for size in buffer.shape]
        # Bennu's depthwise convolution reads past the end of its weights, so what follows them is seeded too.
        values = rng.random(math.prod(shape) + 1024, np.float32) - np.float32(0.4)
        is_result = len(tensors) == len(module["main"].params) - 1
        tensors.append(tvm.runtime.tensor(values * np.float32(np.nan if is_result else 1))._create_view(shape))
    tvm.compile(module, "llvm")(*tensors)
    return [tensor.numpy() for tensor in tensors[:-1]], tensors[-1].numpy()


def is_close(found, wanted):
    return bool(np.abs(found - wanted).max() <= 1e-4 * np.abs(wanted).max())
