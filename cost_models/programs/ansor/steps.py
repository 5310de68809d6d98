"""Ansor's steps as a sketch and its decisions, and back. It needs no TVM."""

from collections.abc import Mapping, Sequence
from typing import Any

from cost_models.programs.task import ANSOR, Knob, KnobKind, Sketch
from cost_models.programs.traces import LOGGED

Step = list[Any]
"""As in a log: its kind, the number of its stage, and its arguments."""
NAMES = {
    "SP": "Split",
    "FSP": "FollowSplit",
    "FFSP": "FollowFusedSplit",
    "RE": "Reorder",
    "FU": "Fuse",
    "AN": "Annotate",
    "PR": "Pragma",
    "CA": "ComputeAt",
    "CI": "ComputeInline",
    "CR": "ComputeRoot",
    "CHR": "CacheRead",
    "CHW": "CacheWrite",
    "RF": "RFactor",
    "SA": "StorageAlign",
}
_KINDS = {name: kind for kind, name in NAMES.items()}


def numbers_of(step: Step) -> list[int]:
    """What programs of one sketch may vary in a step. With fewer, a task would have hundreds of sketches."""
    match step[0]:
        case "SP":
            return [step[3], *step[4]]
        case "FU":
            return [step[2][0], len(step[2])]
        case "AN":
            return [step[2]]
        case "CA":
            return step[2:]
        case "PR":
            return [int(step[3].partition("$")[2])]
    return []


def _inputs(step: Step, variables: list[str]) -> list[Any]:
    """The step's arguments, with variables in the place of its numbers."""
    match step[0]:
        case "SP":
            return [*step[1:3], *variables, step[5]]
        case "FU" | "CA":
            return [step[1], *variables]
        case "AN":
            return [step[1], *variables, step[3]]
        case "PR":
            return [*step[1:3], *variables, step[3].partition("$")[0]]
    return step[1:]


def _step(kind: str, inputs: list[Any]) -> Step:
    match kind:
        case "SP":
            return [kind, *inputs[:3], inputs[3:-1], inputs[-1]]
        case "FU":
            return [kind, inputs[0], list(range(inputs[1], inputs[1] + inputs[2]))]
        case "PR":
            return [kind, *inputs[:2], f"{inputs[3]}${inputs[2]}"]
    return [kind, *inputs]


def steps_of(sketch: Sketch, decisions: Sequence[int]) -> list[Step]:
    values: dict[str, int] = {}
    for knob in sketch.knobs:
        values |= zip(sketch.instructions[knob.instruction][3], decisions[knob.columns], strict=True)
    return [
        _step(_KINDS[name], [values.get(word, word) if isinstance(word, str) else word for word in inputs])
        for name, inputs, _, _ in sketch.instructions
        if name in _KINDS
    ]


class SketchWriter:
    """Collects the instructions and the knobs of one sketch."""

    def __init__(self) -> None:
        self.instructions: list[Any] = []
        self.knobs: list[Knob] = []
        self.width = 0

    def decide(self, count: int, kind: KnobKind = "logged", extent: int = 0) -> list[str]:
        """Variables for the next `count` decisions."""
        variables = [f"v{self.width + place}" for place in range(count)]
        number = len(self.instructions)
        self.knobs.append(Knob(kind=kind, instruction=number, column=self.width, width=count, extent=extent))
        self.instructions.append([LOGGED, [], [], variables])
        self.width += count
        return variables

    def add(self, step: Step, is_tile: bool) -> None:
        """A tile's decisions are all of its factors, where another split has its extent and the inner ones."""
        count = len(numbers_of(step))
        if is_tile:
            variables = [step[3], *self.decide(count, "tile", step[3])[1:]]
        else:
            variables = self.decide(count) if count else []
        self.instructions.append([NAMES[step[0]], _inputs(step, variables), [], []])

    def add_fixed(self, step: Step) -> None:
        self.instructions.append([NAMES[step[0]], step[1:], [], []])

    def sketch(self, tiling: Mapping[str, Any]) -> Sketch:
        return Sketch(instructions=self.instructions, knobs=tuple(self.knobs), form=ANSOR, **tiling)
