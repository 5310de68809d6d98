"""ONNX's node tests, from the installed package, as networks of one input."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.networks.check.comparing import error_of, largest_size

FLOAT = onnx.TensorProto.FLOAT


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _is_static_float32(case):
    """It takes and gives only tensors of fixed shapes, its first input is float32, and it has no other floats."""
    graph = case.model.graph
    types = [value.type.tensor_type for value in (*graph.input, *graph.output)]
    floats = {kind.elem_type for kind in types if "FLOAT" in onnx.TensorProto.DataType.Name(kind.elem_type)}
    floats |= {kind.elem_type for kind in types} & {onnx.TensorProto.DOUBLE}
    is_static = all(kind.HasField("shape") and all(d.HasField("dim_value") for d in kind.shape.dim) for kind in types)
    return bool(graph.input) and types[0].elem_type == FLOAT and floats == {FLOAT} and is_static


@cache
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name.removeprefix("test_"): case for case in collect_testcases(None) if _is_static_float32(case)}


def operator_of(name):
    """An expanded case is the function body of another, and counts under that one's operator."""
    plain = name.partition("_expanded")[0]
    return cases().get(plain, cases()[name]).model.graph.node[-1].op_type


def operators_in(name):
    return {node.op_type for node in cases()[name].model.graph.node}


def write_network(name, folder):
    """Its further inputs become constants. A ReLU beside it gives every case a kernel."""
    model = onnx.ModelProto.FromString(cases()[name].model.SerializeToString())
    graph, (first, *others) = model.graph, map(_array, cases()[name].data_sets[0][0])
    graph.initializer.extend(map(numpy_helper.from_array, others, [value.name for value in graph.input[1:]]))
    del graph.input[1:]
    if not any(opset.domain == "" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 18))
    graph.node.append(helper.make_node("Relu", ["beside"], ["rectified"]))
    graph.input.append(helper.make_tensor_value_info("beside", FLOAT, [2]))
    graph.output.append(helper.make_tensor_value_info("rectified", FLOAT, [2]))
    onnx.save(model, folder / "case.onnx")
    np.savez(folder / "case.npz", first, np.ones(2, np.float32))
    return "{onnx: case.onnx, inputs: case.npz}"


def disagreement(name, outputs):
    """The library has matched `outputs`, which must also be what the suite expects."""
    for got, want in zip(outputs, map(_array, cases()[name].data_sets[0][1]), strict=False):
        if (error := error_of(got, want, largest_size(want))) > 1e-3:
            return f"ONNX Runtime itself is off by {error:.2g} from what the suite expects"
    return None
