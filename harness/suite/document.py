"""Reads YAML as plain data, remembering the line of every value. Nothing in it is ever executed."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cost_models.errors import Place
from harness.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 20_000
_MAX_DEPTH = 20
_TAG = "tag:yaml.org,2002:"
_TEXT_KEYS = ("name", "label", "reference", "revision")


class _Loader(yaml.SafeLoader):
    """PyYAML decodes the bytes: as UTF-16 after a byte-order mark, and otherwise as UTF-8."""

    def __init__(self, content: bytes | str) -> None:
        super().__init__(content)
        # Text pasted from a web page indents with no-break spaces.
        self.buffer = self.buffer.replace("\u00a0", " ")


# YAML 1.1 reads 1e3 as text.
_Loader.add_implicit_resolver(_TAG + "float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789"))


@dataclass
class Document:
    name: str
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    def locate(self, place: Place) -> str:
        """A place in words, as in `suite.yaml, line 4, models[1].label`."""
        # A single value may stand where a list goes, so the index may be missing from the file.
        spellings = (place, tuple(part for part in place if part != 0))
        known = [p[:n] for p in spellings for n in range(1, len(p) + 1) if p[:n] in self.lines]
        nearest = max(known, key=lambda found: (sum(part != 0 for part in found), len(found)), default=None)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        parts = [self.name, nearest and f"line {self.lines[nearest]}", path.removeprefix(".")]
        return ", ".join(part for part in parts if part)


class _Reader:
    def __init__(self, document: Document, loader: _Loader) -> None:
        self.document = document
        self.loader = loader
        self.values = 0

    def fail(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self.document.name}, line {node.start_mark.line + 1}: {problem}")

    def read(self, node: yaml.Node, place: Place, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            key = place[0] if place else "<<"
            raise self.fail(node, f"with {key} and any aliases, the suite has over {MAX_VALUES:,} values, the limit")
        if depth > _MAX_DEPTH:
            raise self.fail(node, f"with any aliases, the suite is nested too deeply; the limit is {_MAX_DEPTH} levels")
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        kind = node.tag.removeprefix(_TAG)
        self._require_text(node)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self._mapping(node, place, depth + 1)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return [self.read(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode) and kind in ("str", "timestamp", "int", "float", "bool", "null"):
            return self._scalar(node, kind, place)
        raise self.fail(node, f"the tag {node.tag.replace(_TAG, '!!')} is not allowed; a suite is plain data")

    def _require_text(self, node: yaml.Node) -> None:
        if isinstance(node.value, str) and re.search("[\ud800-\udfff]", node.value):
            raise self.fail(node, "an escape here is half of a surrogate pair; write the character itself")

    def _scalar(self, node: yaml.ScalarNode, kind: str, place: Place) -> Any:
        # A label such as 1.10 or `no` is text, whatever YAML 1.1 makes of it.
        if kind in ("str", "timestamp") or (kind != "null" and place and place[-1] in _TEXT_KEYS):
            return node.value
        try:
            if kind == "int" and node.value.isdigit():
                return int(node.value)  # Not octal, despite a leading zero.
            return self.loader.construct_object(node)
        except (ValueError, KeyError, IndexError):
            raise self.fail(node, f"{node.value[:40]!r} is not a valid {kind}") from None

    def _mapping(self, node: yaml.MappingNode, place: Place, depth: int) -> dict[str, Any]:
        written: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.fail(key, "a key must be a plain name")
            self._require_text(key)
            name = key.value
            if name in first_lines:
                raise self.fail(key, f"duplicate key {name!r}, first given on line {first_lines[name]}; keep one")
            first_lines[name] = key.start_mark.line + 1
            if key.tag != _TAG + "merge":
                self.document.lines[*place, name] = first_lines[name]
                written[name] = self.read(value, (*place, name), depth)
                continue
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise self.fail(key, "<< merges mappings only")
                merged = self.read(source, place, depth) | merged
        return merged | written


def parse_document(content: bytes | str, name: str) -> Document:
    document = Document(name)
    try:
        loader = _Loader(content)
        if (root := loader.get_single_node()) is not None:
            document.data = _Reader(document, loader).read(root, ())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else "check brackets and indentation"
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{name}, line {line}: not valid YAML: {problem}; {fix}") from None
    except yaml.reader.ReaderError as error:
        line = len(content[: error.position + 1].splitlines())
        problem = f"this is not UTF-8 text, or it holds a control character (#x{error.character:02x})"
        raise InputError(f"{name}, line {line}: {problem}; save it as plain UTF-8") from None
    except RecursionError:
        raise InputError(f"{name}: the suite is nested too deeply") from None
    return document


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the suite: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: the file is over 1 MB, which is too large for a suite")
    return parse_document(raw, str(path))
