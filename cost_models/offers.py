"""Another package adds built-in members here. This file imports nothing, so that doing so costs no time."""

OFFERED: dict[str, dict[str, tuple[str, str]]] = {}
"""For each kind of member, the location and the description of each name."""
