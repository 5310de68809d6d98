"""One module a study. A study with a page has `tables()`, whose keys are the placeholders of its template."""

from pathlib import Path

RESULTS = Path(__file__).parents[1]
DOCS = RESULTS.parent / "docs"
