"""ONNX defines many operators as functions of simpler ones. This finds the function for a node."""

import copy
from collections.abc import Mapping, Sequence

import onnx


def _bound(node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]) -> onnx.NodeProto:
    """A copy, in which each attribute that refers to one of the function's has its value."""
    node = copy.deepcopy(node)
    for attribute in list(node.attribute):
        if attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            node.attribute.remove(attribute)
    return node


def function_for(node: onnx.NodeProto, opset: int, types: Sequence[onnx.TypeProto]) -> onnx.FunctionProto | None:
    """The function, with the node's attributes filled in. `types` are those of the node's inputs."""
    if not onnx.defs.has(node.op_type, opset, node.domain):
        return None
    schema = onnx.defs.get_schema(node.op_type, opset, node.domain)

    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if versions := schema.context_dependent_function_opset_versions:
        written = [kind.SerializeToString() for kind in types]
        text = schema.get_context_dependent_function_with_opset_version(
            nearest(versions), node.SerializeToString(), written
        )
    elif versions := schema.function_opset_versions:
        text = schema.get_function_with_opset_version(nearest(versions))
    else:
        return None
    if not text:
        return None
    function = onnx.FunctionProto.FromString(text)
    given = {name: found.default_value for name, found in schema.attributes.items() if found.default_value.type}
    nodes = [
        _bound(inner, given | {attribute.name: attribute for attribute in node.attribute}) for inner in function.node
    ]
    del function.node[:]
    function.node.extend(nodes)
    return function
