"""Gradients by PyTorch's autograd, which knows of a detach or a custom backward as no IR does."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from irtest.base.errors import CannotRun
from irtest.compare import ordinary_inputs
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.original import as_itself
from irtest.frontends.torch.program import CHANGES_NOTE
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.frontends.torch.tracing import capture
from irtest.gradients.compare.weights import Weight
from irtest.ir import Constant, Module
from irtest.ir.dtypes import Array, cast_floats
from irtest.ir.signatures import entry, tensor_type
from irtest.ir.walk import constants_in


def pulled_back(
    outputs: Sequence[Any], cotangents: Sequence[Array], leaves: Sequence[torch.Tensor]
) -> list[Array]:
    """The gradient of each leaf, given one cotangent for each float output."""
    floats = [y for y in map(torch.as_tensor, outputs) if y.is_floating_point()]
    live = [
        (y, to_tensor(cotangent).to(y.device, y.dtype))
        for y, cotangent in zip(floats, cotangents, strict=True)
        if y.requires_grad
    ]
    found: Sequence[torch.Tensor | None] = [None] * len(leaves)
    if live and leaves:
        ends, weights = zip(*live, strict=True)
        found = torch.autograd.grad(ends, leaves, weights, allow_unused=True)
    return [
        to_array(torch.zeros_like(leaf) if gradient is None else gradient.to_dense()).copy()
        for leaf, gradient in zip(leaves, found, strict=True)
    ]


class _WeightFinder(torch.overrides.TorchFunctionMode):
    """Finds the weights that a plain function holds, by watching it run."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[int, torch.Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for x in filter(torch.is_tensor, pytree.tree_leaves((args, kwargs))):
            if isinstance(x, torch.nn.Parameter) or (x.is_leaf and x.requires_grad):
                self.found[id(x)] = x
        return func(*args, **(kwargs or {}))


class TorchSource:
    """`inputs` and `outputs` say where the source's own stand in `module`, as in a `Matching`."""

    def __init__(
        self,
        source: Any,
        example_inputs: Any,
        module: Module,
        inputs: Sequence[int],
        outputs: Sequence[int],
    ) -> None:
        self._module, self._inputs, self._outputs = module, inputs, outputs
        self._held: dict[str, torch.Tensor] = {}
        writes = any(note.startswith(CHANGES_NOTE) for note in module.notes)
        if isinstance(source, str | os.PathLike):
            source, _ = capture(Path(source), example_inputs)
        if writes and not isinstance(source, torch.nn.Module):
            raise CannotRun("a function that writes in place is only traced; pass a module")
        if writes:
            # Each call runs on a fresh copy, whose weights are the ones that get a gradient.
            source = copy.deepcopy(source)
            source.register_forward_pre_hook(lambda copied, _: self._hold(copied))
        self._call = as_itself(source, example_inputs, module)
        if isinstance(source, torch.nn.Module | ExportedProgram):
            self._hold(source)
        elif any(x.name for x in constants_in(entry(module).bindings)):
            with _WeightFinder() as finder:
                self._run(self._tensors(list(ordinary_inputs(module).values())))
            self._held = {f"weight {at}": x for at, x in enumerate(finder.found.values(), 1)}

    def _hold(self, source: Any) -> None:
        named = dict([*source.named_parameters(), *source.named_buffers()])
        # A program lists a tied weight under each of its names.
        first = {id(x): name for name, x in reversed(named.items())}
        self._held = {name: x for name, x in named.items() if first[id(x)] == name}

    def weights(self) -> list[Weight]:
        read = set(constants_in(entry(self._module).bindings))
        return [
            Weight(name, to_array(x), x.requires_grad, Constant(to_array(x)) in read)
            for name, x in self._held.items()
            if x.is_floating_point() and x.layout == torch.strided
        ]

    def _tensors(self, arrays: Sequence[Array]) -> list[torch.Tensor]:
        dtypes = [tensor_type(param).dtype for param in entry(self._module).params]
        return [to_tensor(x) for x in map(cast_floats, arrays, dtypes)]

    def _run(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        try:
            results = self._call(*(tensors[at] for at in self._inputs))
        except Exception as error:
            raise CannotRun(f"PyTorch raised {first_line(error)}") from error
        return [results[at] for at in self._outputs]

    def outputs(self, arrays: Sequence[Array]) -> list[Array]:
        """Those that are floats."""
        results = map(torch.as_tensor, self._run(self._tensors(arrays)))
        return [to_array(y) for y in results if y.is_floating_point()]

    def gradients(
        self, arrays: Sequence[Array], cotangents: Sequence[Array], weights: Sequence[Weight]
    ) -> list[Array]:
        """Those of the float inputs, and then of `weights`. That of a frozen weight is zero."""
        with torch.inference_mode(False), torch.enable_grad():
            tensors = self._tensors(arrays)
            leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]
            outputs = self._run(tensors)
            held = (self._held[weight.name] for weight in weights)
            leaves += [x if x.requires_grad else x.clone().requires_grad_() for x in held]
            try:
                return pulled_back(outputs, cotangents, leaves)
            except Exception as error:
                raise CannotRun(f"autograd raised {first_line(error)}") from error
