"""The example files of the manual."""

import re
from pathlib import Path

from tests.support.commands import write

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def example_files(page, folder):
    """Writes each block that starts with a file's name, and returns the paths by their stems."""
    named = [(re.match(r"# (\w+)\.py\n", block), block) for block in blocks(page, "python")]
    return {name[1]: write(folder / f"{name[1]}.py", block[name.end() :]) for name, block in named if name}
