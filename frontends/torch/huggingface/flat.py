"""A module that takes and gives tensors, around one that takes and gives caches."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from attrs import frozen
from torch.utils import _pytree as pytree

from irtest.frontends.torch.huggingface import caches

STATES = "encoder_hidden_states"
_AS_DECODER = {
    "input_ids": "decoder_input_ids",
    "inputs_embeds": "decoder_inputs_embeds",
    "attention_mask": "decoder_attention_mask",
    "position_ids": "decoder_position_ids",
    "encoder_attention_mask": "attention_mask",
}


@frozen(eq=False)
class Plan:
    """How the model is called, and which of its results are kept."""

    cache: str | None = None
    """The argument that takes a cache. It holds a list of layers until the call."""
    paired: bool = False
    presents: Collection[str] = ("key", "value", "decoder", "encoder")
    """The first words of the names within a layer that are outputs."""
    windows: Sequence[int | None] = ()
    """For each layer, the window to which its output is cut."""
    outputs: Collection[str] = ()
    """If the model has all of these, its other outputs are dropped."""


def source_of(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def signature_of(model: Any) -> inspect.Signature:
    source = source_of(model)
    return inspect.signature(source.forward if isinstance(source, torch.nn.Module) else source)


class Flat(torch.nn.Module):
    """It shares the model's own registries, so that weights and layers keep their names."""

    def __init__(self, model: Any, arguments: Mapping[str, Any], plan: Plan) -> None:
        super().__init__()
        source = source_of(model)
        self.training = getattr(source, "training", False)
        if isinstance(source, torch.nn.Module):
            shared = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")
            vars(self).update({name: vars(source)[name] for name in shared})
        leaves, spec = pytree.tree_flatten(dict(arguments))
        fixed = {at: leaf for at, leaf in enumerate(leaves) if not torch.is_tensor(leaf)}
        self.__name__ = getattr(source, "__name__", type(source).__name__)
        self._call = _Call(model, spec, fixed, plan)

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self._call(tensors)


@frozen(eq=False)
class _Call:
    model: Any
    spec: pytree.TreeSpec
    fixed: Mapping[int, Any]
    plan: Plan

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        given, plan = iter(tensors), self.plan
        places = range(self.spec.num_leaves)
        leaves = [self.fixed[at] if at in self.fixed else next(given) for at in places]
        arguments, cache = pytree.tree_unflatten(leaves, self.spec), None
        if caches.is_a(source_of(self.model), "PreTrainedModel"):
            arguments = self._for_decoder(arguments)
        if plan.cache is not None:
            cache = arguments[plan.cache] = caches.make_cache(arguments[plan.cache], plan.paired)
        result = _invoke(self.model, arguments)
        return self._outputs(result, cache, "encoder_outputs" in arguments)

    def _for_decoder(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Exports of a decoder name their inputs as if it stood alone."""
        declared = signature_of(self.model).parameters
        layers = arguments.get(self.plan.cache or "") or [{}]
        has_states = STATES in arguments or "encoder_outputs" in arguments
        if not has_states and (keys := layers[0].get("encoder.key")) is not None:
            # The model attends to the encoder only if it has states, and then reads the cache.
            width = source_of(self.model).config.hidden_size
            arguments[STATES] = keys.new_zeros(keys.shape[0], keys.shape[2], width)
        if STATES not in arguments or STATES in declared or "encoder_outputs" not in declared:
            return arguments
        arguments["encoder_outputs"] = (arguments.pop(STATES),)
        if "decoder_input_ids" in declared and "decoder_input_ids" not in arguments:
            return {_AS_DECODER.get(name, name): value for name, value in arguments.items()}
        return arguments

    def _outputs(self, result: Any, cache: Any, echoes_states: bool) -> Any:
        if isinstance(result, Mapping):
            named = dict(result)
        else:
            items = result if isinstance(result, tuple | list) else [result]
            named = {f"output_{at}": item for at, item in enumerate(items)}
        returned = [name for name, value in named.items() if caches.is_a(value, "Cache")]
        if cache is None and not returned and not isinstance(result, Mapping):
            return result
        if echoes_states:
            named.pop("encoder_last_hidden_state", None)
        wanted = self.plan.outputs if named.keys() >= set(self.plan.outputs) else ()
        outputs = {}
        for name, value in named.items():
            if name in returned[:1]:
                outputs["present"] = self._present(value)
            elif not wanted or name in wanted:
                outputs[name] = value
        if cache is not None and not returned:
            outputs["present"] = self._present(cache)
        return outputs

    def _present(self, cache: Any) -> list[caches.Layer]:
        windows = dict(enumerate(self.plan.windows))

        def kept(name: str, x: torch.Tensor, window: int | None) -> torch.Tensor:
            return x if window is None or name.startswith("encoder") else x[:, :, 1 - window :]

        return [
            {
                name: kept(name, x, windows.get(at))
                for name, x in layer.items()
                if name.partition(".")[0] in self.plan.presents
            }
            for at, layer in enumerate(caches.layers_of(cache))
        ]


def bound(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments by name, in the order given."""
    return {**signature_of(model).bind_partial(*args).arguments, **kwargs}


def _invoke(model: Any, arguments: dict[str, Any]) -> Any:
    """By keyword as far as the signature allows, which is what transformers' decorators expect."""
    declared = list(signature_of(model).parameters.values())
    by_position = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL)
    ends = [at + 1 for at, x in enumerate(declared) if x.kind in by_position and x.name in arguments]
    args: list[Any] = []
    for parameter in declared[: max(ends, default=0)]:
        value = arguments.pop(parameter.name)
        args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
    return model(*args, **arguments)
