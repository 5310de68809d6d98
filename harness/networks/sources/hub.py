"""Networks from Hugging Face, or from a folder in its format. A repository's own code is never run."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors, hf_hub_download
from torch import nn
from transformers import AutoConfig, AutoModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from harness.errors import InputError, summary
from harness.networks.sources.decoding import language_network, most_positions
from harness.networks.sources.inputs import read_arrays
from harness.networks.sources.torch_network import TorchNetwork
from harness.suite import NetworkSpec, SuiteFile
from harness.suite.networks import LanguageShape

_SEQUENCE = 128
# What a decoder beside a speech or image encoder is given.
_SHORT_SEQUENCE = 16
_IMAGE_SIZE = 224
_SAMPLES = 16000
_UNUSED_OUTPUTS = ("encoder_last_hidden_state",)
_KEYS_SHOWN = 5


class _Named(nn.Module):
    """Takes tensors by position, and gives the tensors among the model's outputs by name."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        result = self.model(**dict(zip(self.names, tensors, strict=True)), return_dict=True)
        return {
            key: value
            for key, value in result.items()
            if isinstance(value, torch.Tensor) and key not in _UNUSED_OUTPUTS
        }


def _revision(name: str, wanted: str | None) -> str:
    """The commit, from which all other files are then taken."""
    try:
        return Path(hf_hub_download(name, "config.json", revision=wanted)).parent.name
    except errors.GatedRepoError:
        problem = "is gated; accept its terms on its page, and log in with `hf auth login` or HF_TOKEN"
    except errors.RevisionNotFoundError:
        problem = f"has no revision {wanted!r}"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        problem = "is neither a folder nor a model on Hugging Face; check the name, or log in if it is private"
    except errors.LocalEntryNotFoundError as error:
        problem = (
            f"is not in the cache, and Hugging Face did not give it ({summary(error.__cause__ or error)[:160]}); "
            "check the name and the connection, or give a folder"
        )
    except errors.EntryNotFoundError:
        problem = "has no config.json, so it is not a transformers model; for an ONNX file, download it and use onnx:"
    except errors.HfHubHTTPError as error:
        problem = f"could not be fetched: {summary(error)}"
    raise InputError(f"{name} {problem}")


def _model_class(place: str, config: Any) -> Any:
    if not (name := (config.architectures or [""])[0]):
        return AutoModel
    if not hasattr(transformers, name):
        raise InputError(
            f"{place} is a {name}, which transformers does not have, and a bare {config.model_type} model would lack "
            "its head. A repository's own code is never run; export it yourself, and use pt2: or onnx:"
        )
    return getattr(transformers, name)


def _require_weights(place: str, model: Any, report: Mapping[str, Any]) -> None:
    """transformers fills what the checkpoint lacks at random. A pooler that was never trained is dropped instead."""
    lacking = sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})
    if lacking and all(key.startswith("pooler.") for key in lacking):
        model.pooler = None
        return
    # It serves only the masking of speech in training.
    if lacking := [key for key in lacking if not key.endswith("masked_spec_embed")]:
        others = sorted(report["unexpected_keys"])
        raise InputError(
            f"the checkpoint of {place} lacks {len(lacking)} of a {type(model).__name__}'s weights, or has them in "
            f"other shapes: {_some(lacking)}. {f'It has others instead: {_some(others)}. ' if others else ''}"
            "Save it again with the keys that this class expects"
        )


def _some(keys: list[str]) -> str:
    return ", ".join(keys[:_KEYS_SHOWN]) + (f" and {len(keys) - _KEYS_SHOWN} more" if len(keys) > _KEYS_SHOWN else "")


def _load(place: str, revision: str | None, dtype: str, for_export: bool) -> Any:
    fetching = {"revision": revision, "trust_remote_code": False}
    # Plain matrix products become tasks, where PyTorch's fused attention would not.
    attention = {"attn_implementation": "eager"} if for_export else {}
    reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
    try:
        kind = _model_class(place, AutoConfig.from_pretrained(place, **fetching))
        model, report = kind.from_pretrained(place, dtype=getattr(torch, dtype), **fetching, **attention, **reporting)
    except InputError:
        raise
    except (ValueError, OSError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{place} needs code from its repository, which is never run; export it yourself, and use pt2: or onnx:"
            ) from None
        raise InputError(f"transformers cannot load {place}: {summary(error)}") from None
    _require_weights(place, model, report)
    return model.eval()


def _tokens(config: Any, batch: int, wanted: int | None, usual: int) -> torch.Tensor:
    most = most_positions(config)
    if wanted and most and wanted > most:
        raise InputError(f"the model takes at most {most} positions; lower sequence")
    return torch.randint(config.vocab_size, (batch, wanted or min(usual, most or usual)))


def _inputs(model: Any, shape: Mapping[str, Any]) -> tuple[dict[str, torch.Tensor], set[str]]:
    """The inputs, and the keys of the suite that they depend on."""
    config, batch, main = model.config, shape["batch"], model.main_input_name
    arguments, encoder = inspect.signature(model.forward).parameters, getattr(config, "encoder", config)
    if main == "input_ids" and "pixel_values" not in arguments:
        inputs, used = {main: _tokens(config, batch, shape["sequence"], _SEQUENCE)}, {"sequence"}
        if "attention_mask" in arguments:
            inputs["attention_mask"] = torch.ones_like(inputs[main])
            # Some padding, so that the check sees the mask at work.
            inputs["attention_mask"][:, inputs[main].shape[1] - inputs[main].shape[1] // 8 :] = 0
    elif main == "pixel_values":
        size = shape["size"] or getattr(encoder, "image_size", None) or _IMAGE_SIZE
        sides = (size, size) if isinstance(size, int) else size
        inputs, used = {main: torch.randn(batch, getattr(encoder, "num_channels", 3), *sides)}, {"size"}
    elif main == "input_features" and hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        inputs, used = {main: torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)}, set()
    elif main == "input_values":
        inputs, used = {main: torch.randn(batch, shape["samples"] or _SAMPLES)}, {"samples"}
    else:
        raise InputError(f"no inputs are known for a {type(model).__name__}; give them, as in inputs: example.npz")
    if config.is_encoder_decoder and "decoder_input_ids" in arguments:
        usual = _SEQUENCE if main == "input_ids" else _SHORT_SEQUENCE
        inputs["decoder_input_ids"] = _tokens(getattr(config, "decoder", config), batch, shape["sequence"], usual)
        used.add("sequence")
    return inputs, used


def _named_inputs(path: Path, model: Any) -> dict[str, torch.Tensor] | None:
    """A file whose arrays are named after the model's arguments says which of those are used."""
    arrays, arguments = read_arrays(path), inspect.signature(model.forward).parameters
    if not arrays.keys() <= arguments.keys() or any(array.dtype.kind not in "biuf" for array in arrays.values()):
        return None
    tensors = {name: torch.from_numpy(arrays[name]) for name in arguments if name in arrays}
    return {name: t if t.is_floating_point() else t.long() for name, t in tensors.items()}


def load_published(spec: NetworkSpec, suite: SuiteFile, for_export: bool) -> TorchNetwork:
    name, shape = spec.hf or "", spec.shape
    transformers.logging.disable_progress_bar()
    is_folder = suite.path(name).is_dir()
    revision = None if is_folder else _revision(name, spec.revision)
    model = _load(str(suite.path(name)) if is_folder else name, revision, shape["dtype"] or "float32", for_export)
    given = {key for key, value in shape.items() if value is not None} - {"batch", "dtype"}
    is_decoder = type(model).__name__ in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
    if is_decoder and not model.config.is_encoder_decoder:
        used = set(LanguageShape.model_fields)
        network = language_network(model, LanguageShape.model_validate({key: shape[key] for key in used}).model_dump())
    else:
        model.config.use_cache = False
        named = _named_inputs(suite.path(spec.inputs), model) if spec.inputs else None
        inputs, used = (named, set()) if named else _inputs(model, shape)
        typed = {key: t.to(model.dtype) if t.is_floating_point() else t for key, t in inputs.items()}
        network = TorchNetwork(_Named(model, list(inputs)).eval(), typed)
    if unused := sorted(given - used):
        raise InputError(f"{unused[0]} does not apply to a {type(model).__name__} with these inputs; remove the key")
    return replace(network, revision=revision)
