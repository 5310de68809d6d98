"""Keeps the costly views of recorded programs on disk, so that each is computed once."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

import cost_models
from cost_models import Programs
from cost_models.features.rows import Rows
from harness.run.executor import PoolExecutor
from harness.store.folder import write_atomically
from harness.store.records import digest

# The code that a cached view depends on, within cost_models.
_SOURCES = ("features/statements.py", "features/loops.py", "programs/loop_trees.py", "programs/blocks.py")


@cache
def _folder() -> Path:
    sources = [(Path(cost_models.__file__).parent / name).read_text() for name in _SOURCES]
    root = Path(os.environ.get("TUNEBENCH_CACHE") or user_cache_path("tunebench"))
    return root / "views" / digest(metadata.version("apache-tvm"), sources)


def _read(path: Path) -> tuple[np.ndarray, Rows] | None:
    try:
        with np.load(path) as arrays:
            return arrays["genomes"], Rows(arrays["values"], arrays["counts"])
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error):
        return None


class CachingExecutor(PoolExecutor):
    def costly_view(self, name: str, programs: Programs, compute: Callable[[Programs], Rows]) -> Rows:
        task = programs.task
        path = _folder() / f"{name}-{task.key}-{digest(programs.device.target, task.sketches)}.npz"
        genomes, rows = _read(path) or (programs.knobs[:0], compute(programs[:0]))
        known = {genome.tobytes() for genome in genomes}
        if missing := [index for index, genome in enumerate(programs.knobs) if genome.tobytes() not in known]:
            genomes = np.concatenate([genomes, programs.knobs[missing]])
            rows = Rows.join([rows, compute(programs[missing])])
            packed = io.BytesIO()
            np.savez_compressed(packed, genomes=genomes, values=rows.values, counts=rows.counts)
            # A cache that cannot be written only costs time.
            with suppress(OSError):
                write_atomically(path, packed.getvalue())
        places = {genome.tobytes(): place for place, genome in enumerate(genomes)}
        return rows.take(np.array([places[genome.tobytes()] for genome in programs.knobs], dtype=np.int64))
