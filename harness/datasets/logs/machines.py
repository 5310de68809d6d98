"""What a log tells of the machine that it was measured on."""

from contextlib import suppress
from typing import Any

from cost_models import Device
from cost_models.programs.gpu_blocks import is_ansor_gpu
from harness.datasets.logs.entries import UnplacedRecord

_KIB, _MIB = 1 << 10, 1 << 20
# Cores as in TenSet's README, vector bytes, vector registers, and data caches. Its records cannot tell: they all repeat
# the parameters of the one machine that drew the programs. Those of its two GPUs do hold.
_TENSET_CPUS = {
    "platinum-8272": (16, 64, 32, (32 * _KIB, _MIB, 36608 * _KIB)),
    "e5-2673": (8, 32, 16, (32 * _KIB, 256 * _KIB, 50 * _MIB)),
    "epyc-7452": (4, 32, 16, (32 * _KIB, 512 * _KIB, 16 * _MIB)),
    "graviton2": (16, 16, 32, (64 * _KIB, _MIB, 32 * _MIB)),
}
Hardware = tuple[str, ...]


def model_of(target: dict[str, Any]) -> str | None:
    """The machine's name, if the target has one."""
    return None if target.get("model", "unknown") == "unknown" else str(target["model"])


def hardware_of(target: dict[str, Any]) -> Hardware:
    return (*(str(target.get(key)) for key in ("kind", "mcpu", "arch", "mtriple")), str(model_of(target)))


def in_words(hardware: Hardware) -> str:
    return " ".join(word for word in hardware if word != "None")


def _for_todays_tvm(target: dict[str, Any], cores: int) -> dict[str, Any]:
    kept = {key: target[key] for key in ("kind", "mcpu", "mtriple", "mattr") if key in target}
    return kept | ({"model": model} if (model := model_of(target)) else {}) | {"num-cores": cores}


def _asking_tvm(device: Device, target: dict[str, Any]) -> Device:
    from cost_models.programs.targets import describe_target

    with suppress(RuntimeError, ValueError, TypeError):
        return describe_target(device.name, target)
    return device


def device_of(name: str, record: UnplacedRecord, is_tenset: bool) -> Device:
    target, workload = record.target, record.workload
    if is_tenset and target["kind"] == "llvm" and (known := _TENSET_CPUS.get(model_of(target) or name)):
        cores, vector_bytes, registers, caches = known
        sizes = {"vector_bytes": vector_bytes, "vector_registers": registers, "cache_bytes": caches}
        return Device.model_validate({"name": name, "target": _for_todays_tvm(target, cores), "threads": cores} | sizes)
    threads, vector_bytes = max(target.get("num-cores", 1), 1), target.get("vector_bytes", 0)
    device = Device(name=name, target=target, threads=threads, vector_bytes=vector_bytes, vector_registers=0)
    if workload.origin != "ansor" and (workload.definition or workload.recipe) and target["kind"] in ("llvm", "cuda"):
        return _asking_tvm(device, target)
    return device


def ready_for_lifting(device: Device, logged: dict[str, Any]) -> Device:
    """`logged` is a record's target. The device's first record may be from before Ansor logged the hardware."""
    if device.vector_registers or is_ansor_gpu(device.target):
        return device
    target = logged | device.target
    if device.is_gpu:
        return device.model_copy(update={"target": target, "vector_bytes": target.get("vector_bytes", 0)})
    # Ansor logs vectors of 64 bytes for every CPU, and options that today's TVM refuses.
    return _asking_tvm(device, _for_todays_tvm(target, max(target.get("num-cores", 1), 1)))
