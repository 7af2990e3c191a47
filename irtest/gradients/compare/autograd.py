"""Gradients by PyTorch's autograd, which knows of a detach or a custom backward as no IR does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from irtest.base.errors import CannotRun
from irtest.compare.rounding.runs import Meter
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.original import as_itself
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.gradients.compare.sides import GradientSide
from irtest.ir.dtypes import Array, cast_floats
from irtest.ir.expr import Module
from irtest.ir.signatures import entry, tensor_type

# In the units of `Meter`: what a call into PyTorch costs beside its arithmetic.
_PER_RUN = 2_000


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


def parameters_of(source: Any) -> dict[str, torch.Tensor]:
    found = source.named_parameters() if isinstance(source, torch.nn.Module) else ()
    return {name: weight for name, weight in found if weight.requires_grad}


def have_same_parameters(a: Any, b: Any) -> bool:
    """Only then is the gradient of a parameter the same thing on both sides."""
    if not (isinstance(a, torch.nn.Module) and isinstance(b, torch.nn.Module)):
        return False
    in_a, in_b = a.state_dict(), b.state_dict()
    return in_a.keys() == in_b.keys() and all(
        torch.is_tensor(x) and x.dtype == in_b[name].dtype and torch.equal(x, in_b[name])
        for name, x in in_a.items()
    )


class AutogradSide(GradientSide):
    """`inputs` and `outputs` say where the source's own stand in `module`, as in a `Matching`.

    The gradients of `weights` follow those of the inputs.
    """

    by_autograd = True

    def __init__(
        self,
        module: Module,
        meter: Meter,
        source: Any,
        example_inputs: Any,
        inputs: Sequence[int],
        outputs: Sequence[int],
        weights: Sequence[str],
    ) -> None:
        super().__init__(module, meter)
        self._call = as_itself(source, example_inputs, module)
        self._inputs, self._outputs = inputs, outputs
        held: Mapping[str, torch.Tensor] = dict(source.named_parameters()) if weights else {}
        # A weight that has been frozen gets no gradient, as any unused leaf does.
        self._weights = [
            held[name] if name in held and held[name].requires_grad else _unused(source, name)
            for name in weights
        ]

    def gradients(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        dtypes = [tensor_type(param).dtype for param in entry(self.module).params]
        self.meter.spent += _PER_RUN
        try:
            with torch.inference_mode(False), torch.enable_grad():
                tensors = [to_tensor(x) for x in map(cast_floats, arrays, dtypes)]
                leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]
                results = self._call(*(tensors[at] for at in self._inputs))
                chosen = [results[at] for at in self._outputs]
                return pulled_back(chosen, cotangents, [*leaves, *self._weights])
        except Exception as error:
            raise CannotRun(f"autograd raised {first_line(error)}") from error


def _unused(source: Any, name: str) -> torch.Tensor:
    return torch.zeros_like(source.state_dict()[name], requires_grad=True)
