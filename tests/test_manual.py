"""The manual is current, and its examples run. Those of Python, plugins and remote devices run beside their code."""

import re
import shlex

import pytest

from docs.reference import generate
from tests.support.commands import tunebench, write
from tests.support.manual import DOCS, blocks, example_files, validate_suites

README = DOCS.parent / "README.md"
PAGES_WITH_SUITES = [page for page in (README, *sorted(DOCS.rglob("*.md"))) if blocks(page, "yaml")]


@pytest.mark.parametrize("name", generate.PAGES)
def test_the_reference_is_current(name):
    assert (generate.FOLDER / name).read_text() == generate.page_text(name), "run python -m docs.reference.generate"


@pytest.mark.parametrize("page", PAGES_WITH_SUITES, ids=lambda page: page.name)
def test_the_suites_are_valid(page, tmp_path):
    validate_suites(page, tmp_path)


def test_the_tutorial_can_be_followed(tmp_path):
    """The guide to reports goes on with the tutorial's run."""
    (suite,) = blocks("tutorial.md", "yaml")
    write(tmp_path / "first.yaml", suite)
    scripts = blocks("tutorial.md", "sh") + blocks("guides/reports.md", "sh")
    commands = [shlex.split(line) for script in scripts for line in script.splitlines()]
    _, ran, details, _ = (tunebench(*words[1:], cwd=tmp_path).stdout for words in commands if words[0] == "tunebench")

    def wording(text):
        return " ".join(re.sub(r"\d+\.\d+|─", " ", text).split())

    answer, gap = blocks("tutorial.md", "text")
    assert wording(ran).startswith(wording(answer.partition("Ranking")[0])) and wording(gap) in wording(details)
    assert "Ours" in (tmp_path / "table.tex").read_text() and list(tmp_path.glob("figures/*.pdf"))


def test_the_smallest_model_keeps_the_contract(tmp_path):
    plugin = example_files("guides/plugins.md", tmp_path)["most_unrolled"]
    tunebench("models", "check", "most-unrolled", "--plugin", plugin)


def test_the_programs_for_plain_tvm_are_those_that_the_release_tests_run():
    """The first runs in `test_bridges.py`."""
    released = blocks(DOCS.parent / "tests/release/documented/0.2.0.md", "python")
    for block in blocks("guides/tvm.md", "python")[1:] + blocks("guides/tune.md", "python"):
        assert block in released, "a changed example needs a test of its own"


def test_the_readmes_intervals_are_those_of_the_results():
    results = "".join(page.read_text() for page in (DOCS / "results").glob("*.md"))
    figures = re.findall(r"[\d.]+ \([\d.]+ to [\d.]+\)", " ".join(README.read_text().split()))
    assert figures and [figure for figure in figures if figure not in results] == []


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"])
def test_the_pages_outside_the_site_link_to_what_exists(name):
    """MkDocs checks the links of the pages within it."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (DOCS.parent / name).read_text()):
        headings = re.findall(r"^#+ (.*)", (DOCS.parent / path).read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"
