"""Strided inputs, written as views at the top of a graph.

A target takes these views eagerly and compiles only the rest. So a layout is stored with its
graph, the reducer drops one that does not matter, and the reference needs no notion of strides.
"""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any, TypeAlias

from attrs import evolve, frozen

from irtest import ir
from irtest.fuzz.editing.edit_graph import EditNode, Wire, needed
from irtest.fuzz.editing.ir_graph import IrEditor
from irtest.ir import Dim, Module, Sym, TensorType, types
from irtest.passes.rewriter import Rewriter, Scope

_VIEW_OPS = ("transpose", "slice", "expand")
_VIEWS_PER_INPUT = (0, 1, 1, 1, 2)

Shape: TypeAlias = tuple[Dim, ...]


@frozen
class _View:
    base: Shape
    """The shape of the tensor that it is taken from."""
    take: Callable[[ir.Builder, ir.Atom], ir.Atom]


def _transposed(shape: Shape, rng: Random) -> _View | None:
    axes = list(range(len(shape)))
    if (perm := rng.sample(axes, len(axes))) == axes:
        perm.reverse()
    base = tuple(shape[perm.index(axis)] for axis in axes)
    return _View(base, lambda b, x: b.op.transpose(x, perm=tuple(perm))) if axes[1:] else None


def _sliced(shape: Shape, rng: Random) -> _View | None:
    """Starts at an offset into the storage, or skips elements, or both."""
    if not (fixed := _fixed_axes(shape, least=1)):
        return None
    axis, size = rng.choice(fixed)
    start, step = rng.choice([(1, 1), (3, 1), (0, 2), (1, 2), (2, 3)])
    stop = start + size * step
    base = _with_size(shape, axis, stop + rng.randrange(2))
    return _View(base, lambda b, x: b.op.slice(x, [start], [stop], [axis], [step]))


def _expanded(shape: Shape, rng: Random) -> _View | None:
    if not (fixed := _fixed_axes(shape, least=2)):
        return None
    axis, size = rng.choice(fixed)
    wanted = [size if at == axis else 1 for at in range(len(shape))]
    return _View(_with_size(shape, axis, 1), lambda b, x: b.op.expand(x, wanted))


def _fixed_axes(shape: Shape, least: int) -> list[tuple[int, int]]:
    return [(at, size) for at, size in enumerate(shape) if isinstance(size, int) and size >= least]


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def with_strided_inputs(module: Module, rng: Random) -> Module:
    """The same graph, fed with views of its inputs."""
    b, main = Rewriter(), module.main
    b.functions.update((f.name, f) for f in module.functions if not f.public)
    arguments = [_viewed(b, param, rng) for param in main.params]
    b.function(b.copy_body(main, arguments, Scope(module)), main.name, main.outputs)
    return b.module()


def _viewed(b: Rewriter, param: ir.Var, rng: Random) -> ir.Atom:
    if not isinstance(param.type, TensorType) or param.type.shape is None:
        return b.adopt(param)
    shape, views = param.type.shape, []
    for _ in range(rng.choice(_VIEWS_PER_INPUT)):
        if view := rng.choice([_transposed, _sliced, _expanded])(shape, rng):
            shape = view.base
            views.append(view)
    value: ir.Atom = b.param(param.name, evolve(param.type, shape=shape))
    for view in reversed(views):
        value = view.take(b, value)
    return value


def split_off_views(module: Module) -> tuple[Module, Module]:
    """A graph that takes the views of the inputs, and one that computes the outputs from them."""
    editor = IrEditor(module)
    graph = editor.first
    given: dict[Wire, Any] = dict(graph.inputs)

    def is_view(node: EditNode) -> bool:
        if node.op not in _VIEW_OPS or node.inputs[0] not in given:
            return False
        (result,) = node.outputs
        is_fixed = all(wire in graph.constants for wire in node.inputs[1:])
        keeps_sizes = _free_sizes(graph.types[result]) == _free_sizes(given[node.inputs[0]])
        return is_fixed and keeps_sizes and result not in graph.outputs

    for node in graph.nodes:
        if is_view(node):
            given[node.outputs[0]] = graph.types[node.outputs[0]]
    rest = evolve(graph, nodes=tuple(n for n in graph.nodes if n.outputs[0] not in given))
    # An input that nothing reads may still be where a size comes from.
    passed_on = rest.read | (graph.inputs.keys() - graph.read)
    inputs = {wire: type_ for wire, type_ in given.items() if wire in passed_on}
    views = evolve(graph, nodes=tuple(needed(graph, inputs)[0]), outputs=tuple(inputs))
    return editor.build(views)[0], editor.build(evolve(rest, inputs=inputs))[0]


def _free_sizes(type_: ir.Type) -> set[Sym | None]:
    shapes = (leaf.shape or () for leaf in types.leaves(type_))
    return {size for shape in shapes for size in shape if not isinstance(size, int)}
