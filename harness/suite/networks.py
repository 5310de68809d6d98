"""The networks that a suite can name, and the keys of each."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.errors import suggest
from harness.suite.values import Count, Natural, Section, key_error, snake

MOST_TENSOR_BYTES = 8 << 30
_FLOAT_BYTES = 4


def oversize(size: int) -> str | None:
    """Why a tensor of so many bytes is refused, or None."""
    if size <= MOST_TENSOR_BYTES:
        return None
    return f"these sizes make a tensor of {size >> 30:,} GiB or more, and the limit is {MOST_TENSOR_BYTES >> 30} GiB"


class Shape(Section):
    def largest_tensor(self) -> int:
        """How many elements the network's largest tensor has, as far as the keys tell."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if problem := oversize(_FLOAT_BYTES * self.largest_tensor()):
            raise ValueError(problem)
        return self


class BatchedShape(Shape):
    batch: Count = 1
    """How many inputs go through the network at once."""


def _text_elements(batch: int, length: int) -> int:
    """The scores of two heads of attention, or a narrow layer's activations."""
    return batch * length * max(2 * length, 512)


class ImageShape(BatchedShape):
    size: Annotated[Count, Field(ge=32)] = 224
    """The image's height and width in pixels."""

    def largest_tensor(self) -> int:
        return 16 * self.batch * self.size**2


class PatchedImageShape(BatchedShape):
    size: Annotated[Count, Field(multiple_of=16)] = 224
    """The image's height and width in pixels, a multiple of the patches' 16."""

    def largest_tensor(self) -> int:
        return _text_elements(self.batch, (self.size // 16) ** 2)


class TextShape(BatchedShape):
    sequence: Count = 128
    """How many tokens an input has."""

    def largest_tensor(self) -> int:
        return _text_elements(self.batch, self.sequence)


Phase = Annotated[Literal["prefill", "decode"], BeforeValidator(lambda word: snake(str(word)))]


def _phase_of(shape: "LanguageShape | HubShape") -> Phase:
    phase = shape.phase or ("decode" if shape.context else "prefill")
    wanted, other = ("sequence", "context") if phase == "prefill" else ("context", "sequence")
    if getattr(shape, other):
        raise key_error(other, f"{other} does not apply to the phase {phase}; use {wanted}")
    return phase


class LanguageShape(BatchedShape):
    phase: Phase | None = None
    """`prefill` reads a prompt, and `decode` adds one token. The default is `prefill`, unless `context` is given."""
    sequence: Count | None = None
    """For `prefill`, how many tokens the prompt has. The default is 128."""
    context: Count | None = None
    """For `decode`, how many tokens the cache can hold. The default is 256."""

    def largest_tensor(self) -> int:
        # The example's cache is filled in one pass.
        return _text_elements(self.batch, self.sequence or self.context or 128)

    @model_validator(mode="after")
    def _one_phase(self) -> Self:
        self.phase = _phase_of(self)
        if self.phase == "prefill":
            self.sequence = self.sequence or 128
        else:
            self.context = self.context or 256
        return self


class HubShape(BatchedShape):
    """The sizes of a model from Hugging Face. Which of them apply depends on the model."""

    sequence: Count | None = None
    """How many tokens a text input has. The default is 128, or 16 for the decoder of a model such as Whisper."""
    size: Count | None = None
    """The image's height and width in pixels. The default is the model's, or 224."""
    samples: Count | None = None
    """How many samples an audio input has. The default is 16,000."""
    phase: Phase | None = None
    """For a language model, `prefill` or `decode`. The default is `prefill`, unless `context` is given."""
    context: Count | None = None
    """For `decode`, how many tokens the cache can hold. The default is 256."""
    dtype: Literal["float32", "float16", "bfloat16", "float64"] | None = None
    """The type that the weights are read as. The default is `float32`."""

    def largest_tensor(self) -> int:
        text = _text_elements(self.batch, self.sequence or self.context or 1)
        return max(text, self.batch * max(3 * (self.size or 0) ** 2, self.samples or 0))

    @model_validator(mode="after")
    def _one_phase(self) -> Self:
        _phase_of(self)
        return self


class DepthwiseShape(BatchedShape):
    size: Count = 28
    """The input's height and width."""
    channels: Count = 128
    """How many channels the input has."""
    kernel: Count = 3
    """The filter's height and width."""
    stride: Count = 1
    """The step between two positions of the filter."""
    padding: Natural | None = None
    """How many zeros are added on each side. The default is half of `kernel`, rounded down."""

    def largest_tensor(self) -> int:
        side = self.size + 2 * (self.kernel // 2 if self.padding is None else self.padding)
        return self.channels * max(self.batch * side**2, self.kernel**2)

    @model_validator(mode="after")
    def _kernel_fits(self) -> Self:
        if self.padding is None:
            self.padding = self.kernel // 2
        if self.kernel > self.size + 2 * self.padding:
            raise key_error("kernel", "the kernel is larger than the padded input; lower it, or add padding")
        return self


class ConvShape(DepthwiseShape):
    filters: Count = 128
    """How many channels the output has."""
    groups: Count = 1
    """Into how many separate groups the channels fall. It must divide both `channels` and `filters`."""

    def largest_tensor(self) -> int:
        output = self.batch * (self.size // self.stride) ** 2
        weights = self.channels // self.groups * self.kernel**2
        return max(super().largest_tensor(), self.filters * max(output, weights))

    @model_validator(mode="after")
    def _groups_divide(self) -> Self:
        if self.channels % self.groups or self.filters % self.groups:
            raise key_error("groups", "groups must divide both channels and filters")
        return self


class DenseShape(Shape):
    m: Count = 128
    """How many rows the product has."""
    n: Count = 128
    """How many columns the product has."""
    k: Count = 128
    """The length of the axis that is summed over."""

    def largest_tensor(self) -> int:
        return max(self.m * self.n, self.m * self.k, self.n * self.k)


class BatchMatmulShape(DenseShape):
    batch: Count = 1
    """How many separate products there are."""

    def largest_tensor(self) -> int:
        return self.batch * super().largest_tensor()


class FileShape(Shape):
    """Sizes for the dynamic dimensions of a network of your own, all of which must be fixed."""

    batch: Count | None = None
    """The size of each input's leading dimension, where that is dynamic."""
    dims: dict[str, Count] = Field(default_factory=dict)
    """The sizes of other dimensions, by name or by position, as in `{sequence: 64, "image[2]": 224}`."""

    def largest_tensor(self) -> int:
        return (self.batch or 1) * max(self.dims.values(), default=1)


BUILT_IN: dict[str, type[Section]] = {
    "resnet18": ImageShape,
    "resnet50": ImageShape,
    "resnext50": ImageShape,
    "mobilenet_v2": ImageShape,
    "bert_tiny": TextShape,
    "bert_base": TextShape,
    "vit_tiny": PatchedImageShape,
    "llama_tiny": LanguageShape,
}
OPERATORS: dict[str, type[Section]] = {
    "conv2d": ConvShape,
    "depthwise": DepthwiseShape,
    "dense": DenseShape,
    "batch_matmul": BatchMatmulShape,
}
SHAPES = BUILT_IN | OPERATORS


def catalogue_name(name: str) -> str:
    """`ResNet-18` and `resnet_18` both mean resnet18."""
    spellings = {known.replace("_", ""): known for known in SHAPES} | {"vit": "vit_tiny", "matmul": "dense"}
    found = spellings.get(snake(name).replace("_", ""))
    if found is None:
        hint = f"{suggest(name, SHAPES)} For a network of your own, add onnx:, pt2:, python: or hf:"
        raise key_error("name", f"unknown network {name!r}; {hint}")
    return found


def from_shorthand(text: str) -> dict[str, Any]:
    suffix = PurePath(text).suffix.removeprefix(".").lower()
    if text.lower().startswith("hf:"):
        return {"hf": text[3:].strip()}
    if suffix in ("onnx", "pt2"):
        return {suffix: text}
    return {"python" if ":" in text else "name": text}
