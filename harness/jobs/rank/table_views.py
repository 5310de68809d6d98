"""The costly views of a track's tables. The built-in ones ship with a CPU's tables, since they take minutes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cost_models import Programs, Rows, ScheduleView
from cost_models.programs.batch import Executor
from cost_models.registry import Entry
from cost_models.tracks import Track
from cost_models.views import VIEWS
from harness.datasets.reading import TaskRecords
from harness.measure.clock import Clock
from harness.measure.replay import Recording
from harness.scoring.view_cache import CachingExecutor

FOLDER = Path(__file__).with_name("shipped")


def view_file(track: Track, view: Entry) -> Path:
    return FOLDER / track / f"{view.name}.npz"


def is_shipped(track: Track, view: Entry) -> bool:
    return view.origin == "built-in" and view_file(track, view).exists()


def ship_view(track: Track, view: Entry, rows: dict[str, Rows]) -> None:
    """`rows` is by the table's name. They compress better column by column."""
    arrays = {f"{name} values": rows[name].values.T.copy() for name in rows}
    arrays |= {f"{name} counts": rows[name].counts for name in rows}
    np.savez_compressed(view_file(track, view), allow_pickle=False, **arrays)


class TableViews(CachingExecutor):
    """Holds each view of a whole table, once any of its programs has been asked for. The tables are of one device."""

    def __init__(self, track: Track, tables: Sequence[TaskRecords], inner: Executor) -> None:
        super().__init__(inner, Clock())
        self._track = track
        self._tables = {table.task.key: table for table in tables}
        self._recordings = {table.task.key: Recording(table.vectors, table.seconds, table.costs) for table in tables}
        self._held: dict[tuple[type[ScheduleView], str], Rows] = {}

    def cached_rows(self, view: ScheduleView, programs: Programs) -> Rows:
        table, recording = self._tables.get(programs.task.key), self._recordings.get(programs.task.key)
        places = [recording.rows.get(vector.tobytes()) for vector in programs.vectors] if recording else []
        if table is None or None in places:
            # A model may look at programs of its own making, such as a candidate's neighbours.
            return super().cached_rows(view, programs)
        if (place := (type(view), table.task.key)) not in self._held:
            self._held[place] = self._whole(view, table)
        return self._held[place].take(np.array(places, dtype=np.int64))

    def _whole(self, view: ScheduleView, table: TaskRecords) -> Rows:
        if is_shipped(self._track, entry := VIEWS.entry_of(type(view))):
            with np.load(view_file(self._track, entry)) as arrays:
                if f"{table.name} values" in arrays:
                    return Rows(arrays[f"{table.name} values"].T.copy(), arrays[f"{table.name} counts"])
        return super().cached_rows(view, table.programs(self))
