"""The keys of a suite's target."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from harness.suite.values import Count, Label, Section, key_error, parse_target_string, snake


class RpcSpec(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    host: Label
    port: Annotated[Count, Field(lt=2**16)] = 9190
    key: Label
    linker: str | None = None
    """A cross-compiler on this machine, for a device that has no C compiler of its own."""

    @property
    def tracker(self) -> tuple[str, int, str]:
        return self.host, self.port, self.key


class TargetSpec(Section):
    name: Label
    tvm: dict[str, Any] | None = None
    """None means this machine's own CPU."""
    threads: Count | None = None
    rpc: RpcSpec | None = None
    replay: str | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"name": "host"} if snake(data) == "host" else {"tvm": data}
        if not isinstance(data, dict):
            return data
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


def _options(target: dict[str, Any]) -> dict[str, Any]:
    if "/" in str(target.get("kind")):
        target = {"tag" if key == "kind" else key: value for key, value in target.items()}
    if not target.get("tag"):
        target = {"kind": "llvm"} | {key: value for key, value in target.items() if key != "tag"}
    if target.get("kind", "llvm") not in ("llvm", "cuda"):
        problem = f"unsupported target {target['kind']!r}; write host, cuda, a tag, or an llvm target such as"
        raise key_error("tvm", f"{problem} {{kind: llvm, mcpu: nehalem}}")
    return target | {"mattr": target["mattr"].split(",")} if isinstance(target.get("mattr"), str) else target
