"""Reads the data out of a pickle of TVM's objects, by walking its opcodes. Nothing is imported, built or called."""

import pickletools
from dataclasses import dataclass
from typing import Any

_TVM_NAMES = {"_new_object", "Object", "String", "Array", "Map", "IntImm", "Target", "TargetKind"}
_TVM_NAMES |= {"SearchTask", "ComputeDAG", "HardwareParams"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}


@dataclass(eq=False)
class Instance:
    """Stands for an object that loading would make."""

    arguments: list[Any]
    state: Any = None


def _name(module: str, name: str) -> str:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise ValueError("it has a name that is no text")
    if module.partition(".")[0] != "tvm" or name not in _TVM_NAMES:
        raise ValueError(f"it would call {module[:50]}.{name[:50]}, which is no part of a task")
    return name


def _set_items(mapping: dict[str, Any], items: list[Any]) -> None:
    if not (isinstance(mapping, dict) and all(isinstance(key, str) for key in items[::2])):
        raise ValueError("it has a key that is no text")
    mapping.update(zip(items[::2], items[1::2], strict=True))


def plain_data(content: bytes) -> Any:
    """Tuples become lists. Anything else than TVM's tasks are made of raises ValueError, as does damage."""
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[int, Any] = {}

    def take(count: int | None) -> list[Any]:
        """The last items, or those since the last mark."""
        nonlocal stack
        if count is not None:
            return [stack.pop() for _ in range(count)][::-1]
        items, stack = stack, outer.pop()
        return items

    for opcode, argument, _ in pickletools.genops(content):
        value: Any = argument
        match opcode.name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                outer.append(stack)
                stack = []
            case name if name in _LITERALS or name in _CONSTANTS:
                stack.append(_CONSTANTS.get(name, value))
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if value is None else value] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[value])
            case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_DICT" as name:
                stack.append({} if name == "EMPTY_DICT" else [])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" as name:
                items = take(int(name[-1]) if name[-1].isdigit() else None)
                stack.append(items)
            case "APPEND" | "APPENDS" as name:
                items = take(1 if name == "APPEND" else None)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS" as name:
                items = take(2 if name == "SETITEM" else None)
                _set_items(stack[-1], items)
            case "GLOBAL":
                stack.append(_name(*value.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(_name(*take(2)))
            case "REDUCE" | "NEWOBJ":
                stack.append(Instance(take(2)[1]))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case name:
                raise ValueError(f"it has the opcode {name}, which no task needs")
    return stack.pop()
