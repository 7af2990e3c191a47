"""Relates the inputs that were traced to those of either side, and to what the user asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, frozen

from irtest.arrays.samples import read_samples
from irtest.compare.options import Options
from irtest.compare.proof.names import pair_names
from irtest.frontends.torch.modules.sample import Axis, Shapes, changed
from irtest.ir import Dim, Error, Function, Module, Sym, TensorType, Var, dims
from irtest.ir.dtypes import Array
from irtest.ir.signatures import tensor_type
from irtest.passes import state


@frozen(eq=False)
class Side:
    """A lowered model, and for each traced tensor that it takes, its own input."""

    module: Module
    params: Mapping[int, Var]

    @property
    def function(self) -> Function:
        return self.module.main

    @cached_property
    def sizes(self) -> dict[Axis, Dim]:
        shapes = ((at, tensor_type(param).shape or ()) for at, param in self.params.items())
        return {(at, axis): size for at, shape in shapes for axis, size in enumerate(shape)}

    def symbols(self, shapes: Shapes) -> dict[str, int]:
        """The size of each of its symbols."""
        plain = (
            (x, size) for x, size in self.sizes.items() if isinstance(size, Sym) and size.symbol
        )
        return {str(size): shapes[at][axis] for (at, axis), size in plain if axis < len(shapes[at])}

    def names(self) -> dict[str, Axis]:
        """What `dims` may call each axis: by its symbol, or by its input and its number."""
        found = {f"{self.params[at].name}_{axis}": (at, axis) for at, axis in self.sizes}
        own = reversed(self.sizes.items())
        return found | {str(size): x for x, size in own if isinstance(size, Sym) and size.symbol}

    def following(self, old: Shapes, new: Shapes) -> Shapes:
        """`new`, where each axis that it ties to a changed one has changed too."""
        before = self.symbols(old)
        sizes = {
            str(size): new[at][axis]
            for (at, axis), size in self.sizes.items()
            if str(size) in before and axis < len(new[at]) and new[at][axis] != old[at][axis]
        }
        return changed(new, {x: sizes[str(n)] for x, n in self.sizes.items() if str(n) in sizes})

    def declares(self, shapes: Shapes) -> bool:
        symbols = self.symbols(shapes)
        found = {axis: dims.substitute(size, symbols) for axis, size in self.sizes.items()}
        if changed(shapes, {x: n for x, n in found.items() if isinstance(n, int)}) != shapes:
            return False
        return all(
            least <= symbols[name] and (greatest is None or symbols[name] <= greatest)
            for name, least, greatest in self.function.attrs.get("bounds", ())
            if name in symbols
        )

    def shapes_of(self, sample: Mapping[str, Array], otherwise: Shapes) -> Shapes:
        given = {at: sample[param.name].shape for at, param in self.params.items()}
        return tuple(given.get(at, shape) for at, shape in enumerate(otherwise))

    def samples(self, inputs: Any) -> list[dict[str, Array]]:
        """The given inputs, whatever their sizes. State is among them only where it was given."""
        stored = {name: value.data for name, value in state.defaults(self.function).items()}
        opened = state.explicit(self.function, stored, ())
        loose = tuple(evolve(x, type=_any_size(tensor_type(x))) for x in opened.params)
        return [
            {
                name: array
                for name, array in sample.items()
                if name not in stored or not np.array_equal(array, stored[name])
            }
            for sample in read_samples(inputs, evolve(opened, params=loose), None, stored)
        ]


def _any_size(type_: TensorType) -> TensorType:
    return TensorType(type_.dtype, type_.shape and (None,) * len(type_.shape))


def traced_side(module: Module) -> Side:
    return Side(module, dict(enumerate(module.main.params)))


def declared_side(module: Module, traced: Module, is_a: bool, options: Options) -> Side:
    own, others = ([param.name for param in x.main.params] for x in (module, traced))
    places: dict[int, int] = {}
    with suppress(Error):
        if is_a:
            places = {q: p for p, q in pair_names(own, others, options.map, "inputs", []).items()}
        else:
            places = pair_names(others, own, options.map, "inputs", [])
    params = {at: module.main.params[place] for at, place in places.items()}
    return Side(module, {at: x for at, x in params.items() if isinstance(x.type, TensorType)})


def fixed_by(module: Module, shapes: Shapes) -> list[Axis]:
    """The axes that a model declares at the examples' sizes, if its inputs are in their order."""
    declared = [getattr(param.type, "shape", None) for param in module.main.params]
    if [None if shape is None else len(shape) for shape in declared] != list(map(len, shapes)):
        return []
    pairs = enumerate(zip(declared, shapes, strict=True))
    return [
        (at, n) for at, (own, seen) in pairs for n, size in enumerate(own or ()) if size == seen[n]
    ]


@frozen(eq=False)
class Wanted:
    """What `dims` says of the traced axes."""

    given: Mapping[str, Any]
    axes: Mapping[str, Axis]

    @classmethod
    def of(cls, sides: Sequence[Side], given: Mapping[str, Any]) -> Wanted:
        names = {name: x for side in reversed(sides) for name, x in side.names().items()}
        return cls(given, {x: names[x] for x in given if x in names and type(given[x]) is not str})

    @property
    def is_understood(self) -> bool:
        return len(self.axes) == len(self.given)

    def changes(self, shapes: Shapes) -> dict[Axis, int]:
        """The least changes that bring `shapes` to what is wanted."""
        found = {}
        for name, (at, axis) in self.axes.items():
            size = self.given[name]
            low, high = size if isinstance(size, tuple) else (size, size)
            if not low <= shapes[at][axis] <= high:
                found[at, axis] = int(min(max(shapes[at][axis], low), high))
        return found

    def for_pair(self, sides: Sequence[Side], shapes: Shapes) -> dict[str, Any]:
        """`dims` in the symbols of one pair. A size that its traces have fixed needs no saying."""
        found, unmet = {}, self.changes(shapes)
        for name, size in self.given.items():
            axis = self.axes.get(name)
            if axis is None or axis in unmet:
                found[name] = size
            elif own := [x.sizes[axis] for x in sides if isinstance(x.sizes.get(axis), Sym)]:
                found[name if name in map(str, own) else str(own[0])] = size
        return found
