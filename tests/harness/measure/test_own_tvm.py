"""A checkout of TVM before the installed wheel."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tvm

from harness.store.reading import read_run
from harness.system.tvm_build import PINNED, tvm_build
from tests.support.commands import tunebench, write
from tests.support.manual import DOCS
from tests.support.warm import run_command

SUITE = "{networks: {name: dense, m: 4, n: 8, k: 8}, models: random, budget: 2, baselines: [], final_timings: 1}"
VERSION = "from harness.system.machine import versions; print(versions()['apache-tvm'])"


@pytest.fixture
def checkout(tmp_path):
    """Its folder, and the environment that puts it first."""
    installed, tree = Path(tvm.__file__).parent, tmp_path / "tvm"
    shutil.copytree(installed, tree / "python/tvm", ignore=shutil.ignore_patterns("lib", "src"))
    (tree / "build").mkdir()
    (tree / "build/lib").symlink_to(installed / "lib")
    for words in ("init", "-c user.name=A -c user.email=a@example.com commit --allow-empty -m Start"):
        subprocess.run(["git", "-C", tree, *words.split()], check=True, capture_output=True)
    return tree, os.environ | {"PYTHONPATH": os.pathsep.join([str(tree / "python"), str(DOCS.parent)])}


def test_the_pinned_release_is_that_of_the_package_and_of_the_manual():
    needs = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    assert tvm_build().version == PINNED and f"apache-tvm=={PINNED}" in needs
    assert f"apache-tvm=={PINNED} " in (DOCS / "guides/targets.md").read_text()


def test_a_run_records_the_checkout_and_compare_shows_it(checkout, tmp_path):
    (tree, env), suite = checkout, write(tmp_path / "s.yaml", SUITE)
    tunebench("run", suite, "--out", tmp_path / "base")
    tunebench("run", suite, "--out", tmp_path / "new", env=env)
    commit = subprocess.check_output(["git", "-C", tree, "rev-parse", "HEAD"], text=True)[:9]
    base, new = (read_run(tmp_path / name).manifest for name in ("base", "new"))
    assert new.groups[0].toolchain["TVM commit"] == commit and new.groups[0].toolchain["LLVM"].isdigit()
    assert base.cells[0].key != new.cells[0].key
    # With one seed, the verdict depends on the timings.
    words = ["compare", str(tmp_path / "base"), str(tmp_path / "new")]
    printed = run_command(words)[1]
    assert f"Base run: TVM {PINNED}, TVM commit {tvm_build().commit}, LLVM " in printed
    assert f"New run: TVM {new.versions['apache-tvm']}, TVM commit {commit}, LLVM " in printed
    assert json.loads(run_command([*words, "--json"])[1])["new_toolchain"] == new.groups[0].toolchain


def test_an_edit_changes_the_version_and_a_missing_part_is_named(checkout, tmp_path):
    tree, env = checkout
    before = subprocess.check_output([sys.executable, "-c", VERSION], env=env)
    with (tree / "python/tvm/relax/transform/__init__.py").open("a") as file:
        file.write("\ndel FuseTIR\n")
    assert subprocess.check_output([sys.executable, "-c", VERSION], env=env) != before
    said = tunebench("run", write(tmp_path / "s.yaml", SUITE), "--out", tmp_path / "run", env=env, status=2).stderr
    assert said.strip().endswith("it lacks tvm.relax.transform.FuseTIR") and "Importing" not in said
