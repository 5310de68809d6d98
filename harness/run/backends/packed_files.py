"""Files on their way to a worker that shares no file system with us."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec


def moved(path: Path, root: Path) -> Path:
    """Where a file of the packed lies once that is unpacked in `root`. Neighbours stay neighbours."""
    return root.joinpath(*path.parts[1:])


@dataclass(frozen=True)
class PackedFiles:
    files: dict[Path, bytes]

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "PackedFiles":
        """`paths` are absolute. A folder goes whole."""
        files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
        return cls({file: file.read_bytes() for file in files if file.is_file()})

    def unpack(self, root: Path) -> None:
        for path, content in self.files.items():
            moved(path, root).parent.mkdir(parents=True, exist_ok=True)
            moved(path, root).write_bytes(content)


def written_paths(spec: NetworkSpec, source: SuiteFile) -> dict[str, Path]:
    """The network's file, by its spelling in the suite."""
    module = (spec.python or "").rpartition(":")[0]
    written = spec.onnx or spec.pt2 or (module if module.endswith(".py") else None)
    return {written: source.path(written).resolve()} if written else {}


def network_files(spec: NetworkSpec, source: SuiteFile) -> Iterator[Path]:
    """What the baselines load. A function takes along the Python files and packages beside it."""
    named = list(written_paths(spec, source).values())
    if spec.python is None:
        # ONNX keeps large weights in files of its own.
        yield from (other for path in named for other in path.parent.iterdir() if other.name.startswith(path.stem))
        return
    folder = named[0].parent if named else source.folder.resolve()
    packages = {folder / spec.python.partition(".")[0], *(own.parent for own in folder.glob("*/__init__.py"))}
    yield from folder.glob("*.py")
    yield from (file for package in packages for file in package.rglob("*.py"))
