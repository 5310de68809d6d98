"""The manual's tables."""

from collections.abc import Iterable, Iterator

Rows = Iterator[list[str]]
"""The first is the header."""


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.2f} ({low:.2f} to {high:.2f})"


def _are_figures(cells: Iterable[str]) -> bool:
    """A few may be words, such as "missed"."""
    starts = [cell.lstrip("+-")[:1].isdigit() for cell in cells if cell]
    return 2 * sum(starts) >= len(starts)


def markdown(rows: Iterable[list[str]]) -> str:
    header, *body = rows
    _labels, *columns = zip(*body, strict=True)
    sides = ["---", *("--:" if _are_figures(column) else "---" for column in columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, sides, *body))
