"""Turns a `Cache` into nested dicts of tensors, whose keys are its ONNX names, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import torch

from irtest.ir import Error

Layer: TypeAlias = dict[str, torch.Tensor]
"""`key` and `value`, or with an encoder `decoder.key` and the like. An empty part is left out."""

_KINDS = ("key", "value")
_GROWING = ("DynamicLayer", "DynamicSlidingWindowLayer", "WholePast")


def is_a(value: Any, name: str) -> bool:
    """Whether it is an instance of this class of transformers."""
    kinds = type(value).__mro__
    return any(x.__name__ == name and x.__module__.startswith("transformers.") for x in kinds)


def is_paired(past: Any) -> bool:
    """Whether it has a part for the encoder's states."""
    if isinstance(past, tuple | list):
        return any(len(layer) == 4 for layer in past)
    return is_a(past, "EncoderDecoderCache")


def _parts(past: Any) -> dict[str, Any]:
    if is_paired(past):
        return {"decoder.": past.self_attention_cache, "encoder.": past.cross_attention_cache}
    return {"": past}


def layers_of(past: Any) -> list[Layer]:
    """`past` is a cache, or the tuples of tensors that came before caches."""
    if isinstance(past, tuple | list):
        parts = ("decoder.", "encoder.") if is_paired(past) else ("",)
        names = [part + kind for part in parts for kind in _KINDS]
        return [dict(zip(names, layer, strict=False)) for layer in past]
    layers: dict[int, Layer] = {}
    for part, held in _parts(past).items():
        for at, layer in enumerate(held.layers):
            if type(layer).__name__ not in _GROWING:
                raise Error(
                    f"the cache has a {type(layer).__name__}, and only layers that append keys and "
                    "values are supported, as those of a DynamicCache do; pass one, or a module "
                    "that takes tensors and makes this cache of them"
                )
            if layer.keys is not None and layer.keys.ndim > 1:
                tensors = {f"{part}key": layer.keys, f"{part}value": layer.values}
                layers.setdefault(at, {}).update(tensors)
    return list(layers.values())


def whole_past(past: Any) -> list[Layer]:
    """As `layers_of`, with zeros for the tokens that a window has dropped, which nothing sees."""
    layers = layers_of(past)
    length = 0 if isinstance(past, tuple | list) else past.get_seq_length()

    def padded(name: str, x: torch.Tensor) -> torch.Tensor:
        missing = 0 if name.startswith("encoder") else max(length - x.shape[-2], 0)
        return torch.nn.functional.pad(x.detach(), (0, 0, missing, 0))

    return [{name: padded(name, x) for name, x in layer.items()} for layer in layers]


def windows_of(past: Any) -> list[int | None]:
    """The window of each layer."""
    own = [] if isinstance(past, tuple | list) else next(iter(_parts(past).values())).layers
    return [getattr(layer, "sliding_window", None) for layer in own]


def as_configured(config: Any) -> Any:
    """The empty cache that a model makes for itself."""
    return import_module("transformers").DynamicCache(config=config)


@cache
def _layer_class() -> type:
    def get_seq_length(self: Any) -> Any:
        # The library tests for an empty past here, which a trace would then exclude.
        return self.keys.shape[-2]

    base = import_module("transformers.cache_utils").DynamicLayer
    return type("WholePast", (base,), {"get_seq_length": get_seq_length})


def make_cache(layers: Sequence[Mapping[str, torch.Tensor]], paired: bool) -> Any:
    """A cache that keeps every token. The model's masks apply its windows all the same."""
    transformers = import_module("transformers")

    def make(part: str) -> Any:
        made = transformers.DynamicCache()
        for tensors in (layer for layer in layers if f"{part}key" in layer):
            layer, (keys, values) = _layer_class()(), (tensors[part + kind] for kind in _KINDS)
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            made.layers.append(layer)
        return made

    if paired:
        return transformers.EncoderDecoderCache(make("decoder."), make("encoder."))
    return make("")
