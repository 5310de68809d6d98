"""Files on their way to a worker that shares no file system with us."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from cost_models.registry import Entry
from harness.run.plan.cells import PlannedCell
from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec

Value = TypeVar("Value")


def _relocated(value: Any, move: Callable[[Path], Path]) -> Any:
    """A copy in which every path is moved, however deep it lies."""
    if isinstance(value, Path):
        return move(value)
    if isinstance(value, Entry):
        return replace(value, location=str(move(Path(value.location)))) if value.origin == "plugin" else value
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{own.name: _relocated(getattr(value, own.name), move) for own in fields(value)})
    if type(value) is dict:
        return {key: _relocated(own, move) for key, own in value.items()}
    return type(value)(_relocated(own, move) for own in value) if type(value) in (list, tuple) else value


@dataclass(frozen=True)
class Packed(Generic[Value]):
    """An object, with the files that it names."""

    value: Value
    files: dict[Path, bytes]

    @classmethod
    def of(cls, value: Value, paths: Iterable[Path]) -> "Packed[Value]":
        """A folder goes whole."""
        files = (file for path in map(Path.resolve, paths) for file in (path.rglob("*") if path.is_dir() else [path]))
        return cls(_relocated(value, Path.resolve), {file: file.read_bytes() for file in files if file.is_file()})

    def unpack(self, root: Path) -> Value:
        """The object, with its files written below `root`. Neighbours stay neighbours."""

        def move(path: Path) -> Path:
            return root.joinpath(*path.parts[1:])

        for path, content in self.files.items():
            move(path).parent.mkdir(parents=True, exist_ok=True)
            move(path).write_bytes(content)
        return _relocated(self.value, move)


def cell_files(cell: PlannedCell) -> list[Path]:
    model = cell.model
    weights = [own.weights for own in model.resolved.with_parts() if own.weights]
    return [*weights, *model.source.files, *model.view_source.files, *cell.group.search_source.files]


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
