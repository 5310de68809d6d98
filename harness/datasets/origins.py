"""What a reader must know of records that another tuner measured."""

from collections.abc import Iterable

from cost_models import Task

_TUNERS = {"ansor": "Ansor", "autotvm": "AutoTVM", "metaschedule": "MetaSchedule"}


def origins_of(tasks: Iterable[Task]) -> list[str]:
    return sorted({task.origin for task in tasks} - {"tvm"})


def search_log_label(origins: Iterable[str]) -> str | None:
    """Whose timings these are, as the end of a sentence that starts with "These are". None if no search logged them."""
    tuners = " and ".join(f"{_TUNERS[origin]}'s" for origin in origins if origin in _TUNERS)
    return f"timings of {tuners} builds, from traces of a search, which lean towards fast programs" if tuners else None
