"""Tiny real tasks, for trying a model without a network."""

import tvm
from tvm import te, topi

from cost_models.programs.sketching import make_task
from cost_models.programs.task import GENERIC_CPU, Device, Task


def _task(name: str, tensors: list[te.Tensor], device: Device) -> Task:
    return make_task(tvm.IRModule({"main": te.create_prim_func(tensors)}), name, 1, device)


def conv_task(device: Device = GENERIC_CPU) -> Task:
    image, weights = te.placeholder((1, 6, 6, 4)), te.placeholder((3, 3, 4, 8))
    return _task("conv2d", [image, weights, topi.nn.conv2d_nhwc(image, weights, 1, 1, 1)], device)


def dense_task(device: Device = GENERIC_CPU) -> Task:
    left, right = te.placeholder((12, 16)), te.placeholder((16, 24))
    return _task("matmul", [left, right, topi.nn.matmul(left, right)], device)


def softmax_task(device: Device = GENERIC_CPU) -> Task:
    logits = te.placeholder((4, 32))
    return _task("softmax", [logits, topi.nn.softmax(logits)], device)


def storeless_task(device: Device = GENERIC_CPU) -> Task:
    """A kernel that does nothing, so that its programs have neither decisions nor statements."""
    function = tvm.tirx.PrimFunc([], tvm.tirx.Evaluate(0))
    return make_task(tvm.IRModule({"main": function}), "nothing", 1, device)
