"""One trace of a model, lowered, with the sizes at which it holds."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy
import torch
from attrs import evolve, frozen
from torch.export import ExportedProgram
from torch.fx.experimental import _config as shape_config

from irtest.frontends.torch.modules import guards
from irtest.frontends.torch.modules.guards import Box, Guard, Origin, Sizes, evaluate
from irtest.frontends.torch.modules.sample import Axis, Sample, Shapes, axes_of, changed
from irtest.frontends.torch.program import lower_program, user_inputs
from irtest.frontends.torch.shapes import name_size, with_attrs
from irtest.frontends.torch.tracing import capture
from irtest.ir import Error, Module, Sym, dims
from irtest.ir.signatures import tensor_type


@frozen(eq=False)
class Trace:
    sample: Sample
    module: Module
    sizes: Mapping[Axis, Any]
    """Each axis of the inputs, as an expression in PyTorch's symbols."""
    guards: Sequence[Guard] = ()
    tied: Collection[Axis] = ()
    """The axes that a convention has tied to others, where the model left them free."""
    inner_shapes: Sequence[Sequence[Any]] = ()

    @cached_property
    def sites(self) -> dict[Any, Axis]:
        """The first axis that has each symbol as its size."""
        return {size: axis for axis, size in reversed(list(self.sizes.items())) if size.is_Symbol}

    def read(self, shapes: Shapes) -> dict[Any, int]:
        return {symbol: shapes[at][axis] for symbol, (at, axis) in self.sites.items()}

    def shapes_at(self, sizes: Sizes) -> Shapes:
        found = {axis: evaluate(size, sizes) or 0 for axis, size in self.sizes.items()}
        return changed(self.sample.shapes, found)

    def moved(self, shapes: Shapes, sizes: Mapping[Axis, int]) -> Shapes:
        """`shapes` with other sizes on some axes, and on those that follow from them."""
        symbols = {self.sizes[axis]: n for axis, n in sizes.items() if self.sizes[axis].is_Symbol}
        return changed(self.shapes_at({**self.read(shapes), **symbols}), sizes)

    def covers(self, shapes: Shapes) -> bool:
        sizes = self.read(shapes)
        return self.shapes_at(sizes) == shapes and all(x.holds(sizes) for x in self.guards)

    def largest_tensor(self, shapes: Shapes) -> int:
        """How many elements the model may need in one tensor at these sizes."""
        sizes = self.read(shapes)
        inner = ([evaluate(n, sizes) or 0 for n in shape] for shape in self.inner_shapes)
        return max(map(math.prod, (*shapes, *inner)))

    def lowered(self, box: Box, traced: str) -> Module:
        """The module, for sizes within `box` only."""
        params, bounds = self.module.main.params, []
        for symbol, (at, axis) in sorted(self.sites.items(), key=operator.itemgetter(1)):
            if box.get(symbol, (0, None)) != (0, None):
                bounds.append((str((tensor_type(params[at]).shape or ())[axis]), *box[symbol]))
        return with_attrs(self.module, bounds=bounds, traced=traced)


def trace(sample: Sample, free: Sequence[Axis] = (), opaque: bool = True) -> Trace:
    """Trace at the sample's sizes, with the `free` axes dynamic wherever the model lets them be."""
    if not free:
        program, notes = capture(sample.model, sample.inputs)
        fixed = {axis: sympy.Integer(size) for axis, size in axes_of(sample.shapes).items()}
        return Trace(sample, _lower(sample, program, notes, opaque), fixed)
    sample = sample.resized(sample.shapes)
    try:
        marks = sample.dynamic_shapes(free)
    except (TypeError, ValueError) as error:
        raise Error(f"example_inputs do not suit the model: {error}") from error
    # By default PyTorch takes each dynamic size to be 2 or more, and simplifies by that.
    with shape_config.patch(backed_size_oblivious=True), guards.recording() as branches:  # type: ignore[attr-defined]
        program, notes = capture(sample.model, sample.inputs, marks)
    names = user_inputs(program)
    nodes = [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    env = nodes[0].meta["val"].fake_mode.shape_env
    found = guards.guards_of(env, branches)
    untied = _sizes(nodes)
    ties = _tie(nodes, sample, found)
    sizes = {axis: _expr(size) for axis, size in _sizes(nodes).items()}
    symbols = {size for size in sizes.values() if size.is_Symbol}
    if any(size.free_symbols - symbols for size in sizes.values()):
        raise Error("PyTorch traced a size that is not that of any input")
    found = [evolve(guard, expr=guard.expr.xreplace(ties)) for guard in found]
    tied = [axis for axis, size in untied.items() if _expr(size) in ties]
    kept = [
        guard for guard in dict.fromkeys(found) if guard.symbols and set(guard.symbols) <= symbols
    ]
    # The guards become bounds, and so need no note.
    program._guards_code = []
    module = _lower(sample, program, notes, opaque)
    return Trace(sample, module, sizes, kept, tied, _inner_shapes(program, ties, symbols))


def _lower(sample: Sample, program: ExportedProgram, notes: list[str], opaque: bool) -> Module:
    return lower_program(program, [*notes, *sample.notes], opaque, input_names=sample.names)


def _expr(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def _sizes(nodes: Sequence[torch.fx.Node]) -> dict[Axis, Any]:
    return axes_of(tuple(tuple(node.meta["val"].shape) for node in nodes))


def _tie(nodes: Sequence[torch.fx.Node], sample: Sample, found: Sequence[Guard]) -> dict[Any, Any]:
    """Give the inputs the sizes that a convention asks for. Returns the symbols so replaced."""
    sizes = _sizes(nodes)
    wanted = _by_labels(sizes, sample) or _by_mask(sizes, found)
    ties = {
        _expr(sizes[axis]): size
        for axis, size in wanted.items()
        if _expr(sizes[axis]).is_Symbol and _expr(sizes[axis]) != _expr(size)
    }
    for node in nodes:
        old = node.meta["val"]
        if any(_expr(size) in ties for size in old.shape):
            with old.fake_mode:
                node.meta["val"] = old.new_empty([ties.get(_expr(n), n) for n in old.shape])
    return {symbol: _expr(size) for symbol, size in ties.items()}


def _by_labels(sizes: Mapping[Axis, Any], sample: Sample) -> dict[Axis, Any]:
    labels = {axis: label for axis, label in sample.labels.items() if isinstance(label, Sym)}
    named: dict[str, Any] = {}
    for axis, label in labels.items():
        if label.symbol and (str(label) not in named or _expr(sizes[axis]).is_Integer):
            named[str(label)] = sizes[axis]
    for name, size in named.items():
        name_size(size, name)
    return {axis: sum(named[name] for name in dims.symbols_of([x])) for axis, x in labels.items()}


def _by_mask(sizes: Mapping[Axis, Any], found: Sequence[Guard]) -> dict[Axis, Any]:
    """transformers pads or cuts a mask that is not as long as the past and the new tokens."""
    by_symbol = {_expr(size): size for size in sizes.values() if _expr(size).is_Symbol}
    for guard in found:
        if guard.origin is Origin.TRANSFORMERS and isinstance(guard.expr, sympy.Le | sympy.Ge):
            terms = (guard.expr.gts - guard.expr.lts).as_coefficients_dict()
            whole, parts = ([x for x, times in terms.items() if times == sign] for sign in (1, -1))
            if len(whole) == 1 and parts and {*whole, *parts} == terms.keys() <= by_symbol.keys():
                total: Any = sum(by_symbol[part] for part in parts)
                if total.node.hint == by_symbol[whole[0]].node.hint:
                    return {axis: total for axis, n in sizes.items() if _expr(n) == whole[0]}
    return {}


def _inner_shapes(
    program: ExportedProgram, ties: Mapping[Any, Any], symbols: set[Any]
) -> list[Any]:
    def shapes() -> Iterator[tuple[Any, ...]]:
        for node in program.graph.nodes:
            if torch.is_tensor(value := node.meta.get("val")):
                yield tuple(map(_expr, value.shape))

    tied = ([size.xreplace(ties) for size in shape] for shape in set(shapes()))
    return [
        shape for shape in tied if set() < set().union(*(n.free_symbols for n in shape)) <= symbols
    ]
