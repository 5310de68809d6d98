"""Finds models, views, spaces, searches, runtimes and log formats by name. Listing them imports none of them."""

import difflib
import importlib.util
import inspect
import pickle
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, cast

import cloudpickle

from cost_models.errors import InputError
from cost_models.offers import OFFERED

Member = TypeVar("Member")
Kind = TypeVar("Kind", bound=type[Any])


@dataclass(frozen=True)
class Entry:
    """A member of a registry, which may not have been imported yet."""

    kind: str
    name: str
    location: str
    """A module, `module:Class`, or the path of a plugin file."""
    description: str = ""
    origin: Literal["built-in", "entry point", "plugin", "caller"] = "built-in"
    pickled: bytes | None = field(default=None, repr=False, compare=False)
    """A class of the calling program, on its way to a worker."""


def canonical(name: str) -> str:
    """Names match whatever their case, and with `_` or a space for `-`."""
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def source_file(member: type) -> Path | None:
    file = getattr(sys.modules.get(member.__module__), "__file__", None)
    return Path(file).resolve() if file and Path(file).is_file() else None


class Registry(Generic[Member]):
    """The subclasses of `base` that can be named. Packages declare theirs in the entry-point group `group`."""

    def __init__(self, kind: str, base: type[Any], group: str, built_in: Mapping[str, tuple[str, str]]) -> None:
        """`built_in` has each name's location and description."""
        self.kind, self._base, self._group = kind, base, group
        self._listed = built_in
        self._members: dict[str, type[Member]] = {}
        _registries.append(self)

    @property
    def _built_in(self) -> dict[str, Entry]:
        listed = {**OFFERED.get(self.kind, {}), **self._listed}
        return {name: Entry(self.kind, name, *about) for name, about in listed.items()}

    def register(self, name: str) -> Callable[[Kind], Kind]:
        """A decorator that makes a class available under `name`."""
        if not isinstance(name, str) or not name.strip():
            raise InputError(f'register needs a name, as in ("my-{canonical(self.kind)}")')
        key = canonical(name)

        def decorate(member: Kind) -> Kind:
            if not (inspect.isclass(member) and issubclass(member, self._base)):
                raise InputError(f"{self.kind} {name!r} must be a subclass of {self._base.__name__}")
            if missing := getattr(member, "__abstractmethods__", None):
                raise InputError(f"{self.kind} {name!r} has no {min(missing)} method")
            if key in self._built_in and self._built_in[key].location.partition(":")[0] != member.__module__:
                raise InputError(f"{name!r} is the name of a built-in {self.kind}; choose another")
            old = self._members.get(key, member)
            # The same class may come twice: from a plugin file, and as a module that another plugin imports.
            if (old.__qualname__, source_file(old)) != (member.__qualname__, source_file(member)):
                raise self._clash(name, old.__qualname__, member.__qualname__)
            self._members[key] = cast(type[Member], member)
            return member

        return decorate

    @property
    def installed(self) -> list[Entry]:
        """The built-in members, then those that installed packages declare."""
        return [*self._built_in.values(), *self._declared]

    @cached_property
    def _declared(self) -> list[Entry]:
        found = []
        for point in metadata.entry_points(group=self._group):
            summary = point.dist.metadata.json.get("summary", "") if point.dist else ""
            found.append(Entry(self.kind, canonical(point.name), point.value, str(summary), "entry point"))
        return found

    def entries(self, plugins: Iterable[Entry] = ()) -> list[Entry]:
        """All that can be named here. `plugins` are of any kind, and another process may have found them."""
        listed = [*self.installed, *(entry for entry in plugins if entry.kind == self.kind)]
        found = [entry for entry in dict.fromkeys(listed) if entry.origin != "caller"]
        taken = {entry.name for entry in found}
        callers = {name: self._entry(name, "caller") for name in self._members if name not in taken}
        callers |= {entry.name: entry for entry in listed if entry.name not in taken}
        return [*found, *callers.values()]

    def has(self, name: str) -> bool:
        return any(entry.name == canonical(name) for entry in self.entries())

    def find(self, name: str, plugins: Iterable[Entry] = ()) -> Entry:
        known = self.entries(plugins)
        matches = [entry for entry in known if entry.name == canonical(name)]
        if len(matches) > 1:
            raise self._clash(name, *(entry.location for entry in matches))
        if matches:
            return matches[0]
        names = [entry.name for entry in known]
        close = difflib.get_close_matches(canonical(name), names, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"a {self.kind} of your own needs its file as a plugin."
        raise InputError(f"unknown {self.kind} {name!r}; {hint} The known ones are: {', '.join(names)}")

    def load(self, entry: Entry) -> type[Member]:
        """The class, imported if need be."""
        if entry.name not in self._members:
            self._import(entry)
        if entry.name not in self._members:
            raise InputError(f"{entry.location} does not register a {self.kind} named {entry.name!r}")
        return self._members[entry.name]

    def __getitem__(self, name: str) -> type[Member]:
        return self._members.get(canonical(name)) or self.load(self.find(name))

    def entry_of(self, member: type[Member]) -> Entry:
        """The entry of a class that has been loaded."""
        name = next(name for name, loaded in self._members.items() if loaded is member)
        entry = self.find(name)
        return replace(entry, pickled=cloudpickle.dumps(member)) if not source_file(member) else entry

    def _import(self, entry: Entry) -> None:
        if entry.origin == "plugin":
            load_plugin(Path(entry.location))
        elif entry.origin == "caller":
            if entry.pickled is None:
                raise InputError(f"{self.kind} {entry.name!r} cannot be sent to a worker; put it in a plugin file")
            self._members[entry.name] = pickle.loads(entry.pickled)
        else:
            try:
                target = metadata.EntryPoint(entry.name, entry.location, self._group).load()
            except Exception as error:
                raise InputError(f"cannot import {self.kind} {entry.name!r} from {entry.location}: {error}") from error
            if callable(target):
                self.register(entry.name)(target)

    def _entry(self, name: str, origin: Literal["plugin", "caller"], path: Path | None = None) -> Entry:
        member = self._members[name]
        summary = (member.__doc__ or "").strip().partition("\n")[0]
        return Entry(self.kind, name, str(path or source_file(member) or ""), summary, origin)

    def _clash(self, name: str, *places: str) -> InputError:
        plural = self.kind + ("es" if self.kind.endswith("h") else "s")
        return InputError(f"two {plural} are named {name!r}: {' and '.join(places)}; rename one")


_registries: list[Registry[Any]] = []


def callers_entries() -> list[Entry]:
    """What the calling program, which may be a notebook, has registered itself, in a form that workers can load."""
    found = []
    for registry in _registries:
        for entry in (entry for entry in registry.entries() if entry.origin == "caller"):
            # A class that cannot travel is an error only once it is used.
            with suppress(Exception):
                entry = replace(entry, pickled=cloudpickle.dumps(registry.load(entry)))
            found.append(entry)
    return found


def load_plugin(path: Path) -> list[Entry]:
    """Run a plugin file, and return all that it registers."""
    if not path.is_file():
        raise InputError(f"{path}: no such plugin file")
    path = path.resolve()
    spec = importlib.util.spec_from_file_location("tunebench_plugin_" + re.sub(r"\W", "_", path.stem), path)
    if spec is None:
        raise InputError(f"{path} is not a Python file; a plugin's name ends in .py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # So that its functions and classes can travel to other workers.
    cloudpickle.register_pickle_by_value(module)
    # Appended, so that a neighbour such as xgboost.py cannot hide a library.
    sys.path.append(str(path.parent))
    before = {member for registry in _registries for member in registry._members.items()}
    try:
        # Compiled afresh: cached bytecode misses an edit that keeps the file's size and second.
        exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        place = f"{path}, line {line}" if line else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    added = [
        registry._entry(name, "plugin", path)
        for registry in _registries
        for name, member in registry._members.items()
        if (name, member) not in before
        # An installed class that the plugin only imports, as a base of its own, is not the plugin's.
        and (member.__module__ == spec.name or name not in {entry.name for entry in registry.installed})
    ]
    if not added:
        raise InputError(f'{path} registers no model or other class; decorate one with @register("name") or the like')
    return added
