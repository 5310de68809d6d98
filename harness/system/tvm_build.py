"""Which TVM Python would import, found without importing it."""

import hashlib
import importlib.util
import os
import runpy
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

PINNED = "0.27.0.post1"
"""The release that tunebench installs, and is tested with."""


@dataclass(frozen=True)
class TvmBuild:
    version: str
    """Unless it is a published wheel, this ends in a digest of its files, which changes with every rebuild."""
    commit: str


def _is_published(package: Path) -> bool:
    with suppress(metadata.PackageNotFoundError):
        installed = metadata.distribution("apache-tvm")
        # pip writes this file for whatever did not come from an index.
        is_from_index = installed.read_text("direct_url.json") is None
        return is_from_index and Path(str(installed.locate_file("tvm"))).resolve() == package
    return False


def _digest(package: Path, library_path: str | None) -> str:
    """Of its Python, and of its libraries wherever TVM looks for them."""
    tree = package.parents[1]
    folders = [*([Path(library_path)] if library_path else []), package / "lib", tree / "build/lib", tree / "lib"]
    libraries = [path for folder in folders for path in sorted(folder.glob("libtvm*"))]
    whole = hashlib.sha256()
    for path in (*sorted(package.rglob("*.py")), *libraries):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:12]


def _checked_out(tree: Path) -> str | None:
    if (tree / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(tree), "describe", "--always", "--dirty", "--exclude=*", "--abbrev=9"]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return None


@cache
def tvm_build() -> TvmBuild | None:
    """None if there is no TVM."""
    spec = importlib.util.find_spec("tvm")
    if spec is None or spec.origin is None:
        return None
    package, library_path = Path(spec.origin).resolve().parent, os.environ.get("TVM_LIBRARY_PATH")
    stamped = runpy.run_path(str(path)) if (path := package / "_version.py").exists() else {}
    version, commit = stamped.get("version", "unknown"), (stamped.get("commit_id") or "unknown").removeprefix("g")
    if _is_published(package) and not library_path:
        return TvmBuild(version, commit)
    return TvmBuild(f"{version} ({_digest(package, library_path)})", _checked_out(package.parents[1]) or commit)
