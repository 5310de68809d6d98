"""From a TVM target to a `Device`."""

import json
import platform
import re
from typing import Any

import tvm
from tvm.target import codegen

from cost_models.programs.task import Device

# The extensions that generated code can use. LLVM's other features are tuning hints or system instructions.
_EXTENSIONS = re.compile(r"ssse3|sse4.*|avx(?!10).*|fma4?|xop|f16c|bmi2?|amx.*|sve2?|sme2?|i8mm")
_SAME_ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}
# MetaSchedule needs these, and every CUDA device offers at least as much.
_CUDA_LIMITS = {"max_threads_per_block": 1024, "max_shared_memory_per_block": 49152}
_CUDA_REGISTERS = 255


def plain_target(target: tvm.target.Target) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return dict(value) if hasattr(value, "keys") else list(value) if hasattr(value, "__len__") else value.value

    options = json.loads(json.dumps(dict(target.export()), default=plain))
    return {key: value for key, value in options.items() if key != "tag" and not key.startswith("feature.")}


def extensions(options: dict[str, Any]) -> set[str]:
    features = codegen.llvm_get_cpu_features(tvm.target.Target(options))
    return {str(name) for name in features if _EXTENSIONS.fullmatch(str(name))}


def architecture(triple: str) -> str:
    name = triple.partition("-")[0].lower()
    return _SAME_ARCHITECTURE.get(name, name)


def describe_target(name: str, options: dict[str, Any], cache_bytes: tuple[int, ...] = ()) -> Device:
    """`options` is an llvm or a cuda target."""
    if options["kind"] == "cuda":
        limited = _CUDA_LIMITS | options
        return Device(name=name, target=limited, threads=1, vector_bytes=16, vector_registers=_CUDA_REGISTERS)
    # TVM's own answer, llvm_get_vector_width, is 512 bits for CPUs that have only AVX2.
    offered = extensions(options)
    vector_bytes = 64 if "avx512f" in offered else 32 if "avx" in offered else 16
    wide_file = vector_bytes == 64 or architecture(options.get("mtriple") or platform.machine()) == "aarch64"
    return Device(
        name=name,
        target=options,
        threads=options.get("num-cores", 1),
        vector_bytes=vector_bytes,
        vector_registers=32 if wide_file else 16,
        cache_bytes=cache_bytes,
    )
