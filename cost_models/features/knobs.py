"""`knobs` in place of a model's usual view, as in AutoTVM. Every log has them, even one without the computation."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from cost_models.features.operator_flags import FLAGGED_WIDTH, FLAGS, flagged
from cost_models.programs.batch import Programs
from cost_models.programs.rows import Rows, signed_log

# Tile factors and other decisions have columns of their own, so that they line up between tasks of one kind.
_TILE_COLUMNS = 40
_OTHER_COLUMNS = 23
KNOB_WIDTH = 1 + _TILE_COLUMNS + _OTHER_COLUMNS + FLAGS


class ViewChoice(BaseModel):
    view: Literal["knobs"] | None = None


def chosen_view(settings: Any) -> str | None:
    return settings.view if isinstance(settings, ViewChoice) else None


def knob_rows(programs: Programs) -> Rows:
    """One row a program: its sketch, then the logarithms of its decisions, then the kind of operator."""
    values = np.zeros((len(programs), KNOB_WIDTH - FLAGS), dtype=np.float32)
    if programs.task.origin == "tvm":
        # A log's sketches are numbered as they first appear, which tells nothing.
        values[:, 0] = programs.sketches
    for number in np.unique(programs.sketches):
        rows, knobs = programs.sketches == number, programs.task.sketches[number].knobs
        is_tile = np.array([knob.width > 2 or knob.kind == "tile" for knob in knobs for _ in range(knob.width)], bool)
        decisions = signed_log(programs.decisions[rows, : len(is_tile)])
        tiles, others = decisions[:, is_tile][:, :_TILE_COLUMNS], decisions[:, ~is_tile][:, -_OTHER_COLUMNS:]
        values[rows, 1 : 1 + tiles.shape[1]] = tiles
        values[rows, values.shape[1] - others.shape[1] :] = others
    return flagged(Rows.of(values), programs.task)


def perceptron_width(settings: ViewChoice) -> int:
    return KNOB_WIDTH if settings.view else FLAGGED_WIDTH


def perceptron_rows(programs: Programs, settings: ViewChoice) -> Rows:
    """What the MLPs read."""
    return knob_rows(programs) if settings.view else flagged(programs.statements, programs.task)
