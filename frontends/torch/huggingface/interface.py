"""Gives a transformers model the flat inputs and outputs that an export of it has."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from attrs import evolve
from torch.utils import _pytree as pytree

from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.huggingface import arguments as making
from irtest.frontends.torch.huggingface import caches
from irtest.frontends.torch.huggingface.flat import STATES, Flat, Plan, bound, source_of
from irtest.frontends.torch.modules.sample import Axis, Sample
from irtest.ir import Dim, Error, Function, TensorType, dims, types
from irtest.ir.signatures import output_names, symbols_in, tensor_type

PAST = "past_key_values"
_BATCH, _SEQ, _PAST, _ENCODER_SEQ = map(dims.symbol, making.SIZES)
_LONG = 1 << 24


def is_pretrained(model: Any) -> bool:
    return caches.is_a(source_of(model), "PreTrainedModel")


def holds_cache(nested: Any) -> bool:
    return any(caches.is_a(leaf, "Cache") for leaf in pytree.tree_leaves(nested))


def needs_flattening(sample: Sample) -> bool:
    """Whether it is a transformers model, or takes a cache, or hands on that of a model inside."""
    if is_pretrained(sample.model) or holds_cache(sample.inputs):
        return True
    parts = sample.model.modules() if isinstance(sample.model, torch.nn.Module) else ()
    if not any(is_pretrained(part) and making.cache_argument(part) for part in parts):
        return False
    try:
        return holds_cache(sample.run())
    except Exception:
        return False


def flattened(model: Any, given: Sample | None, other: Function | None) -> Sample:
    """The model on tensors. `other` is what it is compared with, and settles what is left open."""
    source = source_of(model)
    if given is not None:
        try:
            arguments = bound(model, *given.arguments)
        except TypeError as error:
            raise Error(f"example_inputs do not suit {type(source).__name__}: {error}") from error
    else:
        arguments = making.by_default(source) if other is None else making.like(source, other)
    plan = _with_past(model, arguments, other)
    if given is None and other is not None:
        named = [name for name, type_ in _outputs(other) if not making.is_cache(name, type_)]
        plan = evolve(plan, outputs={name.partition(".")[0] for name in named})
    sample = _sample(model, arguments, plan)
    sizes = dict(making.SIZES) if given is None else {}
    sizes |= {} if other is None else _fixed_sizes(sample, other)
    return sample.resized(sample.shapes_where(sample.shapes, sizes))


def _outputs(function: Function) -> list[tuple[str, TensorType]]:
    return list(zip(output_names(function), types.leaves(function.result.type), strict=True))


def _with_past(model: Any, arguments: dict[str, Any], other: Function | None) -> Plan:
    """Put layers of tensors in place of the cache among the `arguments`."""
    source, is_own = source_of(model), is_pretrained(model)
    name = next((key for key, value in arguments.items() if caches.is_a(value, "Cache")), None)
    taken = [] if other is None else [(param.name, tensor_type(param)) for param in other.params]
    pasts, presents = (
        [(key, type_) for key, type_ in declared if making.is_cache(key, type_)]
        for declared in (taken, [] if other is None else _outputs(other))
    )
    plan = Plan() if other is None or presents else Plan(presents=())
    if name is None and is_own:
        tuples = (x for x in making.CACHE_ARGUMENTS if isinstance(arguments.get(x), tuple | list))
        name = next(tuples, making.cache_argument(source) if presents else None)
    if name is None:
        return plan
    past = arguments.get(name)
    layers, past = ([], ()) if past is None else (caches.whole_past(past), past)
    has_encoder = is_own and (source.config.is_encoder_decoder or STATES in arguments)
    plan = evolve(plan, cache=name, paired=caches.is_paired(past) or has_encoder)
    if is_own and "use_cache" not in arguments:
        arguments["use_cache"] = True
    if not layers and (other is None or pasts):
        takes_encoder = any(re.search("encoder|cross", key) for key, _ in pasts)
        layers = _empty_past(model, {**arguments, name: []}, plan, takes_encoder)
    arguments[name] = layers
    windows = caches.windows_of(past)
    if other is None:
        gives_encoder = not any("encoder.key" in layer for layer in layers)
    else:
        windows = caches.windows_of(caches.as_configured(source.config)) if is_own else windows
        windows = windows if _crops(other, presents, windows) else []
        gives_encoder = any(re.search("encoder|cross", key) for key, _ in presents)
    kept = [word for word in plan.presents if word != "encoder" or gives_encoder]
    return evolve(plan, windows=windows, presents=kept)


def _crops(
    other: Function, presents: Sequence[tuple[str, TensorType]], windows: Sequence[int | None]
) -> bool:
    """Whether `other` keeps only a window of the past. Either form of the cache is right."""
    long = dict.fromkeys(symbols_in(other.params), _LONG)
    lengths = {dims.substitute(type_.shape[2], long) for _, type_ in presents if type_.shape}
    return any(window is not None and window - 1 in lengths for window in windows)


def _empty_past(
    model: Any, arguments: dict[str, Any], plan: Plan, with_encoder: bool
) -> list[caches.Layer]:
    """Layers of no tokens. One call shows their shapes, which no config states in one way."""
    if is_pretrained(model):
        caches.layers_of(caches.as_configured(source_of(model).config))
        if with_encoder and not arguments.keys() & {STATES, "encoder_outputs", "decoder_input_ids"}:
            arguments[STATES] = making.made(source_of(model), STATES)
    try:
        layers = _sample(model, arguments, Plan(plan.cache, plan.paired)).run()["present"]
    except Exception as error:
        name = type(source_of(model)).__name__
        raise Error(f"{name} does not run with an empty cache: {first_line(error)}") from error
    return [
        {
            name: x if name.startswith("encoder") else x[..., :0, :]
            for name, x in layer.items()
            if with_encoder or not name.startswith("encoder")
        }
        for layer in layers
    ]


def _sample(model: Any, arguments: Mapping[str, Any], plan: Plan) -> Sample:
    named: dict[str, torch.Tensor] = {}
    notes = []
    for path, leaf in pytree.tree_flatten_with_path(dict(arguments))[0]:
        first, *rest = (str(getattr(key, "key", getattr(key, "idx", key))) for key in path)
        name = ".".join([PAST, *rest]) if first == plan.cache else "_".join([first, *rest])
        if torch.is_tensor(leaf):
            is_states = first == "encoder_outputs" and STATES not in named
            named[STATES if is_states else name] = leaf
        elif leaf is not None and name != "use_cache":
            notes.append(f"the PyTorch model was traced with {name}={leaf!r}")
    labels = dict(_labels(named)) if is_pretrained(model) or plan.cache else {}
    return Sample(Flat(model, arguments, plan), tuple(named.values()), list(named), labels, notes)


def _labels(named: Mapping[str, torch.Tensor]) -> Iterator[tuple[Axis, Dim]]:
    """What each axis is by convention, where the example agrees."""
    has_decoder = any(name.startswith("decoder_input") for name in named)
    has_past = any(name.startswith(PAST) for name in named)
    labels = {
        (at, axis): (label, x.shape[axis])
        for at, (name, x) in enumerate(named.items())
        for axis, label in enumerate(_convention(name, x, has_decoder, _PAST if has_past else 0))
    }
    sizes = {str(label): size for label, size in reversed(labels.values())}
    for axis, (label, size) in labels.items():
        if dims.substitute(label, sizes) == size:
            yield axis, label


def _convention(name: str, x: torch.Tensor, has_decoder: bool, past: Dim) -> Sequence[Dim]:
    if name.startswith(PAST) and x.ndim == 4:
        return _BATCH, x.shape[1], _ENCODER_SEQ if ".encoder." in name else _PAST, x.shape[3]
    is_encoders = name.startswith("encoder") or (has_decoder and not name.startswith("decoder"))
    length = _ENCODER_SEQ if is_encoders else _SEQ
    if name == "cache_position":
        return (_SEQ,)[: x.ndim]
    if x.ndim == 2 and "mask" in name:
        return _BATCH, length if is_encoders else dims.add(past, length)
    if x.ndim == 2 and not x.is_floating_point():
        return _BATCH, length
    if x.ndim == 3 and (name == STATES or name.endswith("embeds")):
        return _BATCH, length, x.shape[2]
    return (_BATCH,)[: x.ndim]


def _fixed_sizes(sample: Sample, other: Function) -> dict[str, int]:
    """The sizes that `other` fixes. Its inputs go by name, or else by position."""
    by_name = {param.name: param for param in other.params}
    by_place = dict(enumerate(other.params if len(other.params) == len(sample.names) else ()))
    found = {}
    for (at, axis), label in sample.labels.items():
        param = by_name.get(sample.names[at], by_place.get(at))
        shape = () if param is None else tensor_type(param).shape or ()
        if len(shape) == len(sample.shapes[at]) and isinstance(size := shape[axis], int):
            found[str(label)] = size
    return found
