"""What a network is refused with, whichever framework it comes from."""

from harness.errors import InputError

_WAY_OUT = "Replace it, or try the network's other form (onnx, pt2 or python)"


def unsupported(operator: str) -> InputError:
    return InputError(f"TVM lacks the operator {operator}. {_WAY_OUT}")


def data_dependent(operator: str) -> InputError:
    return InputError(
        f"the operator {operator} gives a shape that depends on the data, and only fixed shapes can be tuned. "
        "End the network before it, or put a mask or a fixed top-k in its place"
    )


def not_honoured(operator: str, attribute: str, value: object) -> InputError:
    return InputError(f"the operator {operator} is not supported with {attribute} = {value}. {_WAY_OUT}")


def drawing_at_random(operator: str) -> InputError:
    return InputError(
        f"the operator {operator} draws random numbers, so no result could be checked. Pass them in as an input"
    )
