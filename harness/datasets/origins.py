"""What a reader must know of records that another tuner measured."""

from collections.abc import Collection

_TUNERS = {"ansor": "Ansor", "autotvm": "AutoTVM", "metaschedule": "MetaSchedule"}


def search_log_label(origins: Collection[str]) -> str | None:
    """Whose timings these are, as the end of a sentence that starts with "These are". None if no tuner logged them."""
    if tuners := " and ".join(f"{_TUNERS[origin]}'s" for origin in origins if origin in _TUNERS):
        return f"timings of {tuners} builds, from traces of a search, which lean towards fast programs"
    return (
        "timings of Ansor's builds of random programs, from files in TenSet's layout" if "tenset" in origins else None
    )
