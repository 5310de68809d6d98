"""The examples of the manual. A page is a path under `docs/`, or an absolute one."""

import re
from pathlib import Path

import yaml

from harness.suite import load_suite
from tests.support.commands import write

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def example_files(page, folder):
    """Writes each block that starts with a file's name, and returns the paths by their stems."""
    named = [(re.match(r"# (\w+)\.py\n", block), block) for block in blocks(page, "python")]
    return {name[1]: write(folder / f"{name[1]}.py", block[name.end() :]) for name, block in named if name}


def validate_suites(page, folder):
    """Reads each suite of a page, with stand-ins for the files and the required keys that it lacks."""
    for block in blocks(page, "yaml"):
        suite = {"networks": ["dense"], "models": ["random"], "budget": 8} | yaml.safe_load(block)
        for name in ("model.onnx", "weights/tlp/training.json", "data/test/v100/empty", *suite.get("plugins", ())):
            write(folder / name, "")
        load_suite(write(folder / "suite.yaml", yaml.safe_dump(suite)))
