"""Which of a target's instructions a CPU lacks. Linux is trusted over LLVM, as a virtual machine can hide some."""

import re
from typing import Any

import tvm
from tvm.target import codegen

from cost_models.programs.targets import extensions

# Beyond `extensions`, LLVM's names for what generated code can use, with those in Linux's cpuinfo.
_LINUX_NAMES = {
    "bmi": "bmi1",
    "gfni": "gfni",
    "bf16": "bf16",
    "complxnum": "fcma",
    "cssc": "cssc",
    "dotprod": "asimddp",
    "fp16fml": "asimdfhm",
    "fptoint": "frint",
    "fullfp16": "asimdhp",
    "lse": "atomics",
    "mops": "mops",
    "rcpc": "lrcpc",
    "rdm": "asimdrdm",
    "sha3": "sha3",
}
_NEVER_LISTED = re.compile(
    r"amx-(?!tile|int8|bf16).*|avx(ifma|neconvert|vnniint8|vnniint16|10\.2)|egpr|ndd|nf|ccmp|ppx|push2pop2|zu|cf"
)


def _plain(name: str) -> str:
    return re.sub(r"[-_.]", "", name)


def is_never_listed(feature: str) -> bool:
    """Linux leaves these out of cpuinfo even where the CPU has them."""
    return bool(_NEVER_LISTED.fullmatch(feature))


def features_used(options: dict[str, Any]) -> set[str]:
    features = map(str, codegen.llvm_get_cpu_features(tvm.target.Target(options)))
    return extensions(options) | {name for name in features if name in _LINUX_NAMES or is_never_listed(name)}


def unlisted(options: dict[str, Any], info: dict[str, str]) -> list[str]:
    """The target's features that this cpuinfo does not show. None, if it shows no features at all."""
    listed = set(map(_plain, (info.get("flags") or info.get("Features") or "").split()))
    used = features_used(options)
    return sorted(name for name in used if listed and not listed & {_plain(name), _LINUX_NAMES.get(name)})
