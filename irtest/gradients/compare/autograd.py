"""Gradients by PyTorch's autograd, which knows of a detach or a custom backward as no IR does."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from attrs import evolve
from torch.export import ExportedProgram
from torch.fx.experimental import _config as tracing_config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from irtest.base.errors import CannotRun, Error
from irtest.compare import ordinary_inputs
from irtest.frontends.torch import load_like
from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.original import as_itself
from irtest.frontends.torch.program import writes_in_place
from irtest.frontends.torch.tensors import to_array, to_tensor, torch_dtype
from irtest.frontends.torch.tracing import capture, twin
from irtest.gradients.compare.weights import Weight
from irtest.ir import Constant, Module, TensorType, Var, dims, types
from irtest.ir.dtypes import Array, cast_floats, is_float
from irtest.ir.signatures import entry, tensor_type
from irtest.ir.types import Shape
from irtest.ir.walk import constants_in

Call = Callable[..., Sequence[Any]]


def pulled_back(
    outputs: Sequence[Any], cotangents: Sequence[torch.Tensor], leaves: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """The gradient of each leaf, given one cotangent for each float output."""
    floats = [y for y in map(torch.as_tensor, outputs) if y.is_floating_point()]
    live = [(y, g.to(y)) for y, g in zip(floats, cotangents, strict=True) if y.requires_grad]
    found: Sequence[torch.Tensor | None] = [None] * len(leaves)
    if live and leaves:
        ends, weights = zip(*live, strict=True)
        for y, g in live:
            for size, other in zip(y.shape, g.shape, strict=True):
                # Tracing cannot find this out where the values decide a size.
                torch._check(size == other)  # type: ignore[no-untyped-call]
        found = torch.autograd.grad(ends, leaves, weights, allow_unused=True)
    return [
        torch.zeros_like(leaf) if gradient is None else gradient.to_dense().clone()
        for leaf, gradient in zip(leaves, found, strict=True)
    ]


class _Operands(torch.overrides.TorchFunctionMode):
    """Passes each tensor that an op is given through `visit`."""

    def __init__(self, visit: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.visit = visit

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = pytree.tree_map_only(torch.Tensor, self.visit, (args, kwargs or {}))
        return func(*args, **kwargs)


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
        if isinstance(source, str | os.PathLike):
            source, _ = capture(Path(source), example_inputs)
        writes = writes_in_place(capture(source, example_inputs)[0])
        if writes and not isinstance(source, torch.nn.Module):
            raise CannotRun("a function that writes in place is only traced; pass a module")
        if writes:
            # Each call runs on a fresh copy, whose weights are the ones that get a gradient.
            source = copy.deepcopy(source)
            source.register_forward_pre_hook(lambda copied, _: self._hold(copied))
        self._source, self._example_inputs = source, example_inputs
        self._call = as_itself(source, example_inputs, writes)
        if isinstance(source, torch.nn.Module | ExportedProgram):
            self._hold(source)
        elif any(x.name for x in constants_in(entry(module).bindings)):
            # A plain function shows the weights that it holds only by using them.
            with _Operands(self._hold_if_weight):
                self._run(self._call, self._tensors(list(ordinary_inputs(module).values())))

    def _hold_if_weight(self, x: torch.Tensor) -> torch.Tensor:
        is_weight = isinstance(x, torch.nn.Parameter) or (x.is_leaf and x.requires_grad)
        if is_weight and all(x is not held for held in self._held.values()):
            self._held[f"weight {len(self._held) + 1}"] = x
        return x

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

    def _run(self, call: Call, tensors: Sequence[torch.Tensor]) -> list[Any]:
        try:
            results = call(*(tensors[at] for at in self._inputs))
        except Exception as error:
            raise CannotRun(f"PyTorch raised {first_line(error)}") from error
        return [results[at] for at in self._outputs]

    def accepts(self, arrays: Sequence[Array]) -> bool:
        """PyTorch refuses some of what its graph accepts, such as a negative token."""
        try:
            self.outputs(arrays, {})
        except CannotRun:
            return False
        return True

    def outputs(self, arrays: Sequence[Array], changed: Mapping[str, Array]) -> list[Array]:
        """Those that are floats, if the weights that `changed` names had those values."""
        tensors = {name: to_tensor(x).to(self._held[name]) for name, x in changed.items()}

        def in_its_place(x: torch.Tensor) -> torch.Tensor:
            return next((new for name, new in tensors.items() if self._held[name] is x), x)

        with _Operands(in_its_place):
            results = self._run(self._call, self._tensors(arrays))
        return [to_array(y) for y in map(torch.as_tensor, results) if y.is_floating_point()]

    def gradients(
        self, arrays: Sequence[Array], cotangents: Sequence[Array], weights: Sequence[Weight]
    ) -> list[Array]:
        """Those of the float inputs, and then of `weights`. That of a frozen weight is zero."""
        with torch.inference_mode(False):
            tensors = [*self._tensors(arrays), *map(to_tensor, cotangents)]
            return list(map(to_array, self._gradients(self._call, tensors, weights)))

    def _gradients(
        self, call: Call, tensors: Sequence[torch.Tensor], weights: Sequence[Weight]
    ) -> list[torch.Tensor]:
        """`tensors` are the inputs, and then the cotangents."""
        count = len(entry(self._module).params)
        with torch.enable_grad():
            leaves = [x.requires_grad_() for x in tensors[:count] if x.is_floating_point()]
            outputs = self._run(call, tensors)
            held = (self._held[weight.name] for weight in weights)
            leaves += [x if x.requires_grad else x.clone().requires_grad_() for x in held]
            try:
                return pulled_back(outputs, tensors[count:], leaves)
            except Exception as error:
                raise CannotRun(f"autograd raised {first_line(error)}") from error

    def traced(
        self, weights: Sequence[Weight], shapes: Sequence[Shape | None], sizes: Mapping[str, int]
    ) -> Module:
        """`gradients` as a graph, with its custom backwards and hooks. Raises `Error`.

        `shapes` are those of the inputs and then the outputs, and the model must run at `sizes`.
        """
        function = entry(self._module)
        own = [*map(tensor_type, function.params), *types.leaves(function.result.type)]
        params = [
            Var(f"input_{at}", TensorType(type_.dtype, shape))
            for at, (type_, shape) in enumerate(zip(own, shapes, strict=True))
            if at < len(function.params) or is_float(type_.dtype)
        ]
        call = self._call
        if isinstance(self._source, torch.nn.Module):
            # Tracing writes to no tensor, but may leave its stand-ins in a module's caches.
            call = as_itself(twin(self._source), self._example_inputs, writes=False)
        is_static = all(tensor_type(var).is_static for var in params)
        # These tensors hold no values, so code that reads one fails, and is not traced wrongly.
        trace = make_fx(
            lambda *tensors: self._gradients(call, tensors, weights),
            tracing_mode="fake" if is_static else "symbolic",
            _allow_non_fake_inputs=True,
        )
        # By default, sizes that are equal in the example are traced as one.
        apart = tracing_config.patch(use_duck_shape=False)  # type: ignore[attr-defined]
        try:
            with quietly(), torch.inference_mode(False), apart:
                graph = trace(*(_example(tensor_type(var), sizes) for var in params))
        except Exception as error:
            raise Error(first_line(error.__cause__ or error)) from error
        return load_like(graph, evolve(function, params=tuple(params), outputs=()))


def _example(type_: TensorType, sizes: Mapping[str, int]) -> torch.Tensor:
    """Any size above 1 will do for one that only a run tells."""
    shape = (dims.substitute(dim, sizes) for dim in type_.shape or ())
    known = [size if isinstance(size, int) else 2 for size in shape]
    return torch.zeros(known, dtype=torch_dtype(type_.dtype))
