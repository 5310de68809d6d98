"""The keys of a suite's target."""

import shlex
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from harness.suite.values import Count, DerivedLabel, Label, Section, key_error, snake


class RpcSpec(Section):
    """A remote device behind a TVM RPC tracker. RPC runs any code that is sent to it, so use a trusted network."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    host: Label
    """The tracker's address."""
    port: Annotated[Count, Field(lt=2**16)] = 9190
    """The tracker's port."""
    key: Label
    """The key under which the device is registered. All devices under one key must be alike."""
    linker: str | None = None
    """A cross-compiler on this machine, such as `aarch64-linux-gnu-g++`. Without it the device links the programs,
    and needs a C compiler."""

    @property
    def tracker(self) -> tuple[str, int, str]:
        return self.host, self.port, self.key


class TargetSpec(Section):
    """The hardware to tune for. The short form is `host`, or a text for the key `tvm`."""

    name: DerivedLabel
    """What reports and a cluster's workers call the target. By default it follows from the other keys. In a replay
    of data with several devices, it picks one."""
    tvm: dict[str, Any] | None = None
    """TVM's target, of the kind `llvm` or `cuda`: a mapping of its options, a tag such as `nvidia/nvidia-h100`, or a
    text such as `llvm -mcpu=nehalem`. The default is this machine's CPU."""
    threads: Count | None = None
    """How many threads a program runs on. The default is one for each fast physical core that the process may use."""
    rpc: RpcSpec | None = None
    """The remote device that times the programs. They are still compiled on this machine."""
    replay: str | None = None
    """A data set that stands in for a device, so that measuring is a look-up: a folder, or a name such as
    `shipped/test` or `public/v100`. It excludes `tvm`, `threads` and `rpc`."""

    @property
    def is_cuda(self) -> bool:
        options = self.tvm or {}
        return options.get("kind") == "cuda" or str(options.get("tag")).startswith("nvidia/")

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"tvm": value} if isinstance(value, str) else value

    @classmethod
    def complete(cls, data: dict[str, Any]) -> dict[str, Any]:
        target = data.get("tvm")
        if isinstance(target, str):
            target = None if snake(target) == "host" else parse_target_string(target)
        name = "replay" if data.get("replay") else "host"
        if isinstance(data.get("rpc"), dict):
            name = str(data["rpc"].get("key", name))
        if isinstance(target, dict):
            target = _options(target)
            name = str(target.get("tag") or target.get("mcpu") or target["kind"]).rpartition("/")[2]
        return data | {"name": data.get("name") or name, "tvm": target}

    @model_validator(mode="after")
    def _replay_stands_alone(self) -> Self:
        for key in ("tvm", "threads", "rpc"):
            if self.replay and getattr(self, key) is not None:
                raise key_error(key, f"a replay's device is the recorded one; remove {key}")
        return self


def parse_target_string(text: str) -> dict[str, Any]:
    """An old-style target such as `llvm -mcpu=skylake -mattr=+avx2,+fma`, as the dict TVM now wants."""
    words = iter(shlex.split(text))
    target: dict[str, Any] = {"kind": next(words, "")}
    for word in words:
        key, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            raise ValueError(f"cannot read {word!r} in the target; write options as -mcpu=NAME")
        if not equals and key in ("mcpu", "mtriple", "mattr", "num-cores", "keys"):
            value = next(words, "")
        if key in ("mattr", "keys", "libs"):
            target[key] = value.split(",")
        else:
            target[key] = int(value) if value.isdigit() else value or True
    return target


def _options(target: dict[str, Any]) -> dict[str, Any]:
    if "/" in str(target.get("kind")):
        target = {"tag" if key == "kind" else key: value for key, value in target.items()}
    if not target.get("tag"):
        target = {"kind": "llvm"} | {key: value for key, value in target.items() if key != "tag"}
    if target.get("kind", "llvm") not in ("llvm", "cuda"):
        problem = f"unsupported target {target['kind']!r}; write host, cuda, a tag, or an llvm target such as"
        raise key_error("tvm", f"{problem} {{kind: llvm, mcpu: nehalem}}")
    if isinstance(target.get("mattr"), str):
        return target | {"mattr": target["mattr"].split(",")}
    return target
