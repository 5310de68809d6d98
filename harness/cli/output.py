"""How a command prints its result, and how it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING

import typer

from harness.errors import complain

if TYPE_CHECKING:
    from harness.report.tables import Table


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    REGRESSION = 3
    UNDECIDED = 4
    INTERRUPTED = 130


@contextmanager
def interruptible(resume_hint: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        complain(f"Interrupted. {resume_hint}")
        raise typer.Exit(Exit.INTERRUPTED) from None


def show_table(table: "Table") -> None:
    from harness.jobs.output import results_console
    from harness.report.tables import print_table

    print_table(results_console(), table)


def show_json(**content: object) -> None:
    from harness.report.data import to_json

    print(to_json(**content), end="")
