"""A model with the inputs that it is traced on, which can be resized."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from attrs import evolve, field, frozen
from torch.utils import _pytree as pytree

from irtest.frontends.torch.eager.calls import invoke, seeded
from irtest.frontends.torch.eager.undo import preserved
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.tensors import dtype_name, to_tensor
from irtest.ir import Dim, Sym, dims

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
"""One shape for each tensor among the inputs."""
Axis: TypeAlias = tuple[int, int]
"""The position of a tensor among the inputs, and one of its axes."""


@frozen(eq=False)
class Sample:
    model: Any
    inputs: Any
    """A tuple of arguments, or a dict of keyword arguments."""
    names: Sequence[str] = ()
    """Those of the tensors, where PyTorch is not to name them."""
    labels: Mapping[Axis, Dim] = field(factory=dict)
    """The sizes that a convention settles: a number, a symbol, or a sum of symbols."""
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, model: Any, inputs: Any) -> Sample:
        if not isinstance(inputs, Mapping | tuple | list):
            inputs = (inputs,)
        inputs = dict(inputs) if isinstance(inputs, Mapping) else tuple(inputs)
        return cls(model, pytree.tree_map_only(np.ndarray, to_tensor, inputs))

    @property
    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return ((), self.inputs) if isinstance(self.inputs, dict) else (self.inputs, {})

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in pytree.tree_leaves(self.inputs) if torch.is_tensor(leaf)]

    @property
    def shapes(self) -> Shapes:
        return tuple(tuple(tensor.shape) for tensor in self.tensors)

    @property
    def is_resizable(self) -> bool:
        return all(x.layout == torch.strided and not x.is_nested for x in self.tensors)

    @property
    def has_sizes_baked_in(self) -> bool:
        """Whether it is a graph that an earlier trace made at fixed sizes."""
        is_graph = isinstance(self.source, torch.fx.GraphModule)
        nodes = self.source.graph.find_nodes(op="placeholder") if is_graph else []
        recorded = (node.meta.get("val", node.meta.get("example_value")) for node in nodes)
        sizes = [size for x in recorded if torch.is_tensor(x) for size in x.shape]
        return bool(sizes) and all(isinstance(size, int) for size in sizes)

    @property
    def source(self) -> Any:
        """The model, without the wrapper that `torch.compile` puts around a module."""
        return getattr(self.model, "_orig_mod", self.model)

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> Sample:
        given = iter(tensors)
        inputs = pytree.tree_map_only(torch.Tensor, lambda _: next(given), self.inputs)
        return evolve(self, inputs=inputs)

    def in_own_dtype(self) -> Sample:
        """A module after `half()` shares its examples with the original, and cannot take them."""
        weights = self.source.parameters() if isinstance(self.source, torch.nn.Module) else ()
        dtypes = {x.dtype for x in weights if x.is_floating_point()}
        fits = all(x.dtype in dtypes for x in self.tensors if x.is_floating_point())
        if len(dtypes) != 1 or fits or not self.is_resizable or not self.refusals([self.shapes])[0]:
            return self
        (dtype,) = dtypes
        cast = self.with_tensors(
            [x.to(dtype) if x.is_floating_point() else x for x in self.tensors]
        )
        if cast.refusals([self.shapes])[0]:
            return self
        return evolve(cast, notes=[f"its float examples are cast to {dtype_name(dtype)}"])

    def resized(self, shapes: Shapes) -> Sample:
        return self.with_tensors(list(map(_resized, self.tensors, shapes)))

    def labelled(self, shapes: Shapes) -> dict[str, int]:
        """The size of each symbol among the labels."""
        symbols = ((x, axis) for axis, x in self.labels.items() if isinstance(x, Sym) and x.symbol)
        return {str(symbol): shapes[at][axis] for symbol, (at, axis) in symbols}

    def shapes_where(self, shapes: Shapes, sizes: Mapping[str, int]) -> Shapes:
        """`shapes`, with other sizes for some of the symbols among the labels."""
        known = {**self.labelled(shapes), **sizes}
        found = {axis: dims.substitute(label, known) for axis, label in self.labels.items()}
        return changed(shapes, {axis: n for axis, n in found.items() if isinstance(n, int)})

    def dynamic_shapes(self, free: Sequence[Axis]) -> Any:
        """What `torch.export` takes to make these axes dynamic wherever the model lets it."""
        marks, dim = torch.export.ShapesCollection(), torch.export.Dim  # type: ignore[no-untyped-call]
        for at, tensor in enumerate(self.tensors):
            marks[tensor] = [
                dim.AUTO if (at, n) in free else dim.STATIC for n in range(tensor.ndim)
            ]
        function = self.source.forward if isinstance(self.source, torch.nn.Module) else self.source
        try:
            inspect.signature(function)
        except ValueError:
            function = _takes_anything
        return marks.dynamic_shapes(function, *self.arguments)  # type: ignore[no-untyped-call]

    def run(self) -> Any:
        """What the source gives in eager PyTorch. The model and the inputs stay as they are."""
        with preserved(self.source) as (_, backup), backup.watching():
            return self._call(self.shapes)

    def refusals(self, tried: Sequence[Shapes]) -> list[str | None]:
        """What the model raises at each of these sizes, if anything."""
        found: list[str | None] = []
        with preserved(self.source) as (before, backup):
            for shapes in tried:
                try:
                    with backup.watching():
                        self._call(shapes)
                    found.append(None)
                except Exception as error:
                    found.append(first_line(error))
                before.restore()
                backup.restore()
        return found

    def _call(self, shapes: Shapes) -> Any:
        grad_mode = torch.set_grad_enabled(torch.is_grad_enabled())
        with seeded(0), grad_mode, torch.compiler.set_stance("force_eager"):
            return invoke(self.model, *self.resized(shapes).arguments)


def is_python(model: Any) -> bool:
    """Whether it is code that can be traced."""
    scripts = (torch.jit.ScriptFunction, torch.jit.ScriptModule)
    return callable(model) and not isinstance(model, (type, torch.export.ExportedProgram, *scripts))


def axes_of(shapes: Shapes) -> dict[Axis, int]:
    return {(at, axis): n for at, shape in enumerate(shapes) for axis, n in enumerate(shape)}


def changed(shapes: Shapes, sizes: Mapping[Axis, int]) -> Shapes:
    return tuple(
        tuple(sizes.get((at, axis), size) for axis, size in enumerate(shape))
        for at, shape in enumerate(shapes)
    )


def _takes_anything(*args: Any, **kwargs: Any) -> None:
    """Stands for PyTorch's built-in functions, which have no signatures."""


def _resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A new tensor that repeats the elements of this one, which are the likeliest to be valid."""
    if not tensor.numel():
        drawn = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        return drawn.to(tensor) if tensor.is_floating_point() else tensor.new_zeros(shape)
    result = tensor.detach()
    for axis, (old, new) in enumerate(zip(tensor.shape, shape, strict=True)):
        if old != new:
            result = torch.cat([result] * (new // old + 1), axis).narrow(axis, 0, new)
    return result.clone(memory_format=torch.contiguous_format).requires_grad_(tensor.requires_grad)
