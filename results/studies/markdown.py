"""Tables in Markdown."""

from collections.abc import Iterable, Iterator, Mapping

Rows = Iterator[list[str]]
"""A table's rows, of which the first is the header."""


def with_interval(value: float, low: float, high: float, digits: int = 2) -> str:
    return f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def stored_interval(row: Mapping[str, float], column: str) -> str:
    return with_interval(row[column], row[f"{column}_low"], row[f"{column}_high"])


def _are_figures(cells: Iterable[str]) -> bool:
    """A few cells of a column of figures may be words, such as "missed"."""
    starts = [cell.lstrip("+-")[:1].isdigit() for cell in cells if cell]
    return 2 * sum(starts) >= len(starts)


def markdown(rows: Iterable[list[str]]) -> str:
    header, *body = rows
    _labels, *columns = zip(*body, strict=True)
    sides = ["---", *("--:" if _are_figures(column) else "---" for column in columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, sides, *body))
