"""Another try for work that failed through no fault of its own."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")


def retry(work: Callable[[], Result], after: type[Exception], attempts: int = 2) -> Result:
    """Any other failure is raised at once, as is that of the last attempt."""
    for _ in range(attempts - 1):
        with suppress(after):
            return work()
    return work()
