"""Files on their way to a worker that shares no file system with us."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from cost_models.registry import Entry
from harness.jobs.run.plan.cells import PlannedCell
from harness.suite import NetworkSpec, SuiteFile

Value = TypeVar("Value")
Piece = list[tuple[Path, bytes]]
"""The next bytes of some files."""
# Dask pauses or kills a worker that holds too much, so no network is ever in its memory whole.
_PIECE_BYTES = 16 << 20


def _relocated(value: Any, move: Callable[[Path], Path]) -> Any:
    """A copy in which every path is moved, however deep it lies."""
    if isinstance(value, Path):
        return move(value)
    if isinstance(value, Entry):
        return replace(value, location=str(move(Path(value.location)))) if value.origin == "plugin" else value
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _relocated(getattr(value, field.name), move) for field in fields(value)})
    if type(value) is dict:
        return {key: _relocated(item, move) for key, item in value.items()}
    return type(value)(_relocated(item, move) for item in value) if type(value) in (list, tuple) else value


def pieces(paths: Iterable[Path]) -> Iterator[Piece]:
    """A folder goes whole."""
    files = {file for path in map(Path.resolve, paths) for file in (path.rglob("*") if path.is_dir() else [path])}
    piece: Piece = []
    room = _PIECE_BYTES
    for file in sorted(filter(Path.is_file, files)):
        with file.open("rb") as content:
            while len(part := content.read(room)) == room:
                yield [*piece, (file, part)]
                piece, room = [], _PIECE_BYTES
        piece.append((file, part))
        room -= len(part)
    yield piece


def _below(root: Path, path: Path) -> Path:
    """Neighbours stay neighbours."""
    return root.joinpath(*path.parts[1:])


def write_piece(piece: Piece, root: Path) -> None:
    for path, part in piece:
        _below(root, path).parent.mkdir(parents=True, exist_ok=True)
        with _below(root, path).open("ab") as file:
            file.write(part)


def packed(value: Value) -> Value:
    """A copy that names its files as their pieces do."""
    return _relocated(value, Path.resolve)


def unpacked(value: Value, root: Path) -> Value:
    """A copy that names the files which were written below `root`."""
    return _relocated(value, lambda path: _below(root, path))


def cell_files(cell: PlannedCell) -> list[Path]:
    model = cell.model
    weights = [part.weights for part in model.resolved.with_parts() if part.weights]
    return [*weights, *model.source.files, *model.view_source.files, *cell.group.search_source.files]


def written_paths(spec: NetworkSpec, source: SuiteFile) -> dict[str, Path]:
    """The network's files and folders, by their spelling in the suite."""
    module = (spec.python or "").rpartition(":")[0]
    written = [spec.onnx, spec.pt2, spec.hf, spec.inputs, module if module.endswith(".py") else None]
    return {name: source.path(name).resolve() for name in written if name and source.path(name).exists()}


def _external_data(path: Path) -> set[Path]:
    """ONNX keeps large weights in files of any name."""
    import onnx
    from onnx.external_data_helper import _get_all_tensors

    tensors = _get_all_tensors(onnx.load(path, load_external_data=False))
    entries = [entry for tensor in tensors for entry in tensor.external_data]
    return {path.parent / entry.value for entry in entries if entry.key == "location"}


def network_files(spec: NetworkSpec, source: SuiteFile) -> Iterator[Path]:
    """What the baselines load. A function takes along the Python files and packages beside it."""
    named = written_paths(spec, source)
    yield from named.values()
    if spec.onnx:
        yield from _external_data(named[spec.onnx])
    if spec.python is None:
        return
    file = named.get(spec.python.rpartition(":")[0])
    folder = file.parent if file else source.folder.resolve()
    packages = {folder / spec.python.partition(".")[0], *(marker.parent for marker in folder.glob("*/__init__.py"))}
    yield from folder.glob("*.py")
    yield from (file for package in packages for file in package.rglob("*.py"))
