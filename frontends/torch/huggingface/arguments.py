"""Makes the arguments of a transformers model from its config, and from a model to match."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import torch

from irtest.base.wording import listed
from irtest.frontends.torch.huggingface.flat import STATES, signature_of
from irtest.frontends.torch.tensors import torch_dtype
from irtest.ir import Error, Function, TensorType
from irtest.ir.dtypes import is_float
from irtest.ir.signatures import tensor_type

SIZES = {"batch": 2, "seq": 3, "past": 5, "encoder_seq": 7}
CACHE_ARGUMENTS = ("past_key_values", "cache")
_IMAGE_SIZE = 224
_OTHER_MEDIA = ("pixel_values", "input_features", "input_values")
_BY_WORD = {"mask": "attention_mask", "pos": "position_ids", "type|segment": "token_type_ids"}


def is_cache(name: str, type_: TensorType) -> bool:
    """Whether an input or output of the other model holds keys or values."""
    if re.search("mask|pixel|attentions|hidden_state", name):
        return False
    return type_.rank == 4 or (type_.rank is None and bool(re.search("past|present|cache", name)))


def cache_argument(model: Any) -> str | None:
    """The argument by which a decoder takes its past. Encoders that could decode declare it too."""
    flags = (getattr(x, flag, 0) for x in model.modules() for flag in ("is_causal", "is_decoder"))
    declared = (name for name in CACHE_ARGUMENTS if name in signature_of(model).parameters)
    return next(declared, None) if any(flag is True for flag in flags) else None


def by_default(model: Any) -> dict[str, Any]:
    """Arguments that reach all of the model, with an empty past if it takes one."""
    declared, main = signature_of(model).parameters, model.main_input_name
    main = main if main in declared or "input_ids" not in declared else "input_ids"
    if media := [name for name in _OTHER_MEDIA if name in declared and name != main]:
        raise Error(f"{type(model).__name__} also takes {listed(media)}; pass example_inputs")
    past = cache_argument(model)
    names = [main, "attention_mask"] if main == "input_ids" else [main]
    if "decoder_input_ids" in declared:
        names.append("decoder_input_ids")
    elif past and _attends_to_encoder(model):
        names.append(STATES)
    elif past:
        names.append("position_ids")
    elif getattr(model.config, "type_vocab_size", 0) > 1:
        names.append("token_type_ids")
    arguments = {name: made(model, name) for name in names if name in declared or name == STATES}
    return {**arguments, past: []} if past else arguments


def _attends_to_encoder(model: Any) -> bool:
    names = (name for name, _ in model.named_modules())
    return any(re.search("encoder_attn|cross_?att|EncDecAttention", name) for name in names)


def like(model: Any, other: Function) -> dict[str, Any]:
    """Arguments for the inputs that `other` has, in their order, with an empty past for its own."""
    arguments: dict[str, Any] = {}
    past = cache_argument(model)
    for param in other.params:
        type_ = tensor_type(param)
        if past and is_cache(param.name, type_):
            arguments[past] = []
        elif (name := _role(model, param.name, type_, arguments)) is not None:
            arguments[name] = made(model, name, type_)
    if not arguments.keys() - {past}:
        given = listed([param.name for param in other.params])
        raise Error(f"{type(model).__name__} takes none of {given}; pass example_inputs")
    return arguments


def _role(model: Any, name: str, type_: TensorType, taken: Mapping[str, Any]) -> str | None:
    declared = signature_of(model).parameters
    if name in declared or name in ("input_ids", STATES, "encoder_attention_mask"):
        return name
    guesses = [role for word, role in _BY_WORD.items() if re.search(word, name.lower())]
    if is_float(type_.dtype) == (model.main_input_name != "input_ids") and type_.rank:
        guesses.append(model.main_input_name)
    return next((role for role in guesses if role in declared and role not in taken), None)


def made(model: Any, name: str, other: TensorType | None = None) -> torch.Tensor:
    """A tensor that suits one argument. What it holds is of no account."""
    shape = _shape(model, name)
    if shape is None and (other is None or other.shape is None):
        raise Error(f"cannot tell the shape of {name} from the config; pass example_inputs")
    declared = [] if other is None or other.shape is None else list(other.shape)
    if shape is None or (declared and len(declared) != len(shape)):
        shape = [SIZES["batch"], *[SIZES["seq"]] * (len(declared) - 1)][: len(declared)]
    generator = torch.Generator().manual_seed(0)
    if name in _OTHER_MEDIA or name == STATES or name.endswith("embeds"):
        widths = [n if isinstance(n, int) else own for n, own in zip(declared, shape, strict=False)]
        shape = [shape[0], *widths[1:]] if widths and name in _OTHER_MEDIA else shape
        return torch.randn(shape, generator=generator).to(model.device, model.dtype)
    if "mask" in name:
        values = torch.ones(shape)
    elif "position" in name:
        values = torch.arange(shape[-1]).expand(shape).clone()
    else:
        count = getattr(model.config.get_text_config(), "vocab_size", 1)
        values = torch.randint(
            count if name.endswith("input_ids") else 1, shape, generator=generator
        )
    return values.to(model.device, torch.int64 if other is None else torch_dtype(other.dtype))


def _shape(model: Any, name: str) -> list[int] | None:
    config, batch, seq = model.config, SIZES["batch"], SIZES["seq"]
    if name in (STATES, "encoder_attention_mask"):
        return [batch, SIZES["encoder_seq"], config.hidden_size][: 2 + (name == STATES)]
    if name.endswith(("_ids", "attention_mask")):
        return [batch, seq]
    if name.endswith("embeds"):
        return [batch, seq, config.get_text_config().hidden_size]
    if name == "cache_position":
        return [seq]
    if name == "pixel_values":
        size = getattr(config, "image_size", _IMAGE_SIZE)
        sides = [size, size] if isinstance(size, int) else size
        return [batch, getattr(config, "num_channels", 3), *sides]
    if name == "input_features" and hasattr(config, "num_mel_bins"):
        # Whisper's convolutions halve the frames.
        return [batch, config.num_mel_bins, 2 * config.max_source_positions]
    return None
