"""Reads signatures, attributes and docstrings as the source writes them, so no library's version changes a page."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

PACKAGES = ("harness", "cost_models")


@dataclass(frozen=True)
class Member:
    name: str
    declaration: str
    description: str
    is_method: bool


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").partition(".")[0] in PACKAGES


def syntax(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def signature(function: ast.FunctionDef, name: str) -> str:
    parameters = ast.unparse(function.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{name}({parameters}){returns}"


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _attributes(body: list[ast.stmt]) -> Iterator[Member]:
    """Annotated attributes, and the other ones that are followed by a docstring."""
    for statement, following in pairwise([*body, ast.Pass()]):
        is_described = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
        description = one_line(following.value.value) if is_described else ""
        if isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target).removeprefix("self.")
            yield Member(name, f"{name}: {ast.unparse(statement.annotation)}", description, is_method=False)
        elif isinstance(statement, ast.Assign) and is_described:
            name = ast.unparse(statement.targets[0]).removeprefix("self.")
            yield Member(name, name, description, is_method=False)


def declared_members(kind: type) -> Iterator[Member]:
    """What the class itself declares: its attributes, and its methods that have a docstring."""
    body = syntax(kind).body
    yield from _attributes(body)
    for function in body:
        if not isinstance(function, ast.FunctionDef):
            continue
        if function.name == "__init__":
            yield from (attribute for attribute in _attributes(function.body) if attribute.description)
        elif description := one_line(ast.get_docstring(function)):
            is_property = any("property" in ast.unparse(decorator) for decorator in function.decorator_list)
            declaration = function.name if is_property else signature(function, function.name)
            yield Member(function.name, declaration, description, is_method=not is_property)


def members(kind: type, skipped_bases: tuple[type, ...] = ()) -> list[Member]:
    """The public members, with inherited ones. One that is declared again without a docstring keeps the earlier one."""
    found: dict[str, Member] = {}
    for base in reversed(kind.__mro__):
        if not is_ours(base) or base in skipped_bases:
            continue
        for member in declared_members(base):
            if not member.name.startswith("_") and (member.description or member.name not in found):
                found[member.name] = member
    return list(found.values())


def classes_named_in(annotation: ast.expr | None, owner: Any) -> Iterator[type]:
    """Our classes that an annotation in the module of `owner` names."""
    namespace = vars(sys.modules[owner.__module__])
    for node in ast.walk(annotation) if annotation else ():
        if isinstance(node, ast.Name):
            named = namespace.get(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            named = getattr(namespace.get(node.value.id), node.attr, None)
        else:
            continue
        if inspect.isclass(named) and is_ours(named):
            yield named


def with_nested_classes(roots: list[type], left_out: tuple[str, ...]) -> list[type]:
    """The classes, and those of their fields at any depth, apart from the modules that are `left_out`."""
    found: list[type] = []
    waiting = list(roots)
    while waiting:
        kind = waiting.pop(0)
        if kind in found or kind.__module__.startswith(left_out):
            continue
        found.append(kind)
        for statement in syntax(kind).body:
            if isinstance(statement, ast.AnnAssign):
                waiting += classes_named_in(statement.annotation, kind)
    return found
