"""One writer at a time for a data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.datasets.catalogue import FILE, SIDES
from harness.store.atomic import recover
from harness.store.folder import exclusive


@contextmanager
def locked(out: Path) -> Iterator[None]:
    def holds_others() -> bool:
        others = (path for path in out.glob("[!.]*") if path.name not in (*SIDES.values(), "README.md"))
        # One data set may lie within another, as the shipped ones do.
        return not all(any(path.glob(f"*/*/{FILE}")) for path in others)

    recover(out)
    with exclusive(out, "collection or import", "a data set", holds_others):
        yield
