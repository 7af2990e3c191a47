"""Gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.common import formulas
from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.frontends.torch.rules import views
from irtest.frontends.torch.rules.creation import fitted
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dtypes import is_float

_REDUCTIONS = {
    None: "none",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "max",
    "amin": "min",
}
_FOR_GRADIENT = "scale_grad_by_freq sparse sparse_grad"
"""Arguments that only concern the gradient, as does the `padding_idx` of `embedding`."""


def _vector(n: AtenNode, x: Atom) -> Atom:
    """These ops take a scalar for a vector of one element."""
    return x if n.rank(x) else n.reshape(x, [1])


def _ranked_like(n: AtenNode, result: Atom, like: Atom) -> Atom:
    return result if n.rank(like) else n.reshape(result, [])


def _natural(n: AtenNode, indices: Atom) -> Atom:
    """Some ops refuse negative indices, where ours count from the end."""
    known = n.b.operand(indices).value
    if known is not None and not (known < 0).any():
        return indices
    return n.unless(n.op.less(indices, 0), indices, "an index is negative")


@lowers("embedding", ignores=f"{_FOR_GRADIENT} padding_idx")
def embedding(n: AtenNode, weight: Atom, indices: Atom) -> Atom:
    return n.op.gather(weight, _natural(n, indices))


@lowers("index_select")
def index_select(n: AtenNode, x: Atom, dim: int, index: Atom) -> Atom:
    index = _vector(n, _natural(n, index))
    return _ranked_like(n, n.op.gather(_vector(n, x), index, axis=dim), x)


@lowers("gather", ignores=_FOR_GRADIENT)
def gather(n: AtenNode, x: Atom, dim: int, index: Atom) -> Atom:
    picked = n.op.gather_elements(_vector(n, x), _vector(n, _natural(n, index)), axis=dim)
    return _ranked_like(n, picked, index)


@lowers("masked_select")
def masked_select(n: AtenNode, x: Atom, mask: Atom) -> Atom:
    x = n.op.expand(x, n.op.shape_of(mask))
    return index(n, views.flatten(n, x), [views.flatten(n, n.op.expand(mask, n.op.shape_of(x)))])


@lowers("one_hot")
def one_hot(n: AtenNode, x: Atom, num_classes: Size) -> Atom:
    n.require(num_classes != -1, "the number of classes depends on the data")
    classes = n.arange(num_classes)
    # Looking the class up makes one that is out of range a failure.
    found = n.op.gather(classes, _natural(n, x))
    return n.cast(n.op.equal(n.op.unsqueeze(found, [-1]), classes))


def _by_axis(n: AtenNode, indices: Sequence[Atom | None]) -> dict[int, Atom]:
    """The integer indices of each axis that has some. A mask stands for several."""
    found: dict[int, Atom] = {}
    axis = 0
    for item in indices:
        if item is not None and n.dtype_of(item) in ("bool", "uint8"):
            n.require(n.rank(item), "it is indexed by a scalar mask")
            coordinates = n.op.nonzero(item)
            found |= {axis + row: n.op.gather(coordinates, row) for row in range(n.rank(item))}
            axis += n.rank(item)
        else:
            found |= {} if item is None else {axis: item}
            axis += 1
    n.require(found, "it has no index")
    return found


def _coordinates(n: AtenNode, columns: Sequence[Atom]) -> Atom:
    columns = [n.cast(column, "int64") for column in columns]
    if len(columns) > 1:
        widest = columns[0]
        for column in columns[1:]:
            widest = n.op.expand(widest, n.op.shape_of(column))
        columns = [n.op.expand(column, n.op.shape_of(widest)) for column in columns]
    return formulas.stack(n.op, columns, -1)


def _place(axes: Sequence[int]) -> int:
    """Where the indices' own axes go: in place if they index adjacent axes, else in front."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


@lowers("index _unsafe_index")
def index(n: AtenNode, x: Atom, indices: Sequence[Atom | None]) -> Atom:
    columns = _by_axis(n, indices)
    axes = list(columns)
    if len(axes) == 1:
        return n.op.gather(x, columns[axes[0]], axis=axes[0])
    coordinates = _coordinates(n, list(columns.values()))
    picked = n.op.gather_nd(n.moved(x, axes, 0), coordinates)
    return n.moved(picked, range(n.rank(coordinates) - 1), _place(axes))


@lowers("index_put _unsafe_index_put")
def index_put(
    n: AtenNode, x: Atom, indices: Sequence[Atom | None], values: Atom, accumulate: bool
) -> Atom:
    values, mask = n.cast(values), indices[0]
    is_masked = len(indices) == 1 and mask is not None and n.dtype_of(mask) == "bool"
    if mask is not None and is_masked and n.count(values) == 1 and not accumulate:
        mask = n.reshape(mask, [*n.shape(mask), *[1] * (n.rank(x) - n.rank(mask))])
        return n.op.where(mask, n.reshape(values, []), x)
    columns = _by_axis(n, indices)
    axes, coordinates = list(columns), _coordinates(n, list(columns.values()))
    front = n.moved(x, axes, 0)
    own, rest, place = n.shape(coordinates, 0, -1), n.shape(front, len(axes)), _place(axes)
    values = fitted(n, values, [*rest[:place], *own, *rest[place:]])
    updates = n.moved(values, range(place, place + len(own)), 0)
    result = n.op.scatter_nd(front, coordinates, updates, reduction="add" if accumulate else "none")
    order = [*axes, *(axis for axis in range(n.rank(x)) if axis not in axes)]
    return n.moved(result, [order.index(axis) for axis in range(n.rank(x))], 0)


@lowers("scatter scatter_add scatter_reduce")
def scatter(
    n: AtenNode,
    x: Atom,
    dim: int,
    index: Atom,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
    include_self: bool = True,
) -> Atom:
    reduce = "add" if n.name == "scatter_add" else reduce
    n.require(reduce in _REDUCTIONS, f"it reduces by {reduce!r}")
    if n.count(index) == 0:
        return x
    target, index = _vector(n, x), _vector(n, _natural(n, index))
    sizes, axes = n.shape(index), list(range(n.rank(index)))
    updates = n.full(sizes, value) if src is None else _vector(n, src)
    if n.shape(updates) != sizes:
        updates = n.op.slice(updates, [0] * len(axes), n.vector(sizes), axes, [1] * len(axes))

    def combined(into: Atom, terms: Atom, reduction: str) -> Atom:
        return n.op.scatter_elements(into, index, terms, axis=dim, reduction=reduction)

    if not include_self:
        neutral = {"add": 0, "multiply": 1}.get(_REDUCTIONS[reduce])
        target = combined(target, updates if neutral is None else n.full(sizes, neutral), "none")
    result = combined(target, updates, _REDUCTIONS[reduce])
    if reduce == "mean":
        counts = combined(n.full(n.shape(target), int(include_self)), n.full(sizes, 1), "add")
        division = "divide" if is_float(n.dtype) else "floor_divide"
        result = n.b.call(division, result, n.op.maximum(counts, 1))
    return _ranked_like(n, result, x)


def _put_along(n: AtenNode, x: Atom, dim: int, index: Atom, values: Atom) -> Atom:
    indices, add = [*[None] * n.axis(x, dim), _vector(n, index)], n.name == "index_add"
    return _ranked_like(n, index_put(n, _vector(n, x), indices, values, add), x)


@lowers("index_add index_copy")
def index_update(n: AtenNode, x: Atom, dim: int, index: Atom, source: Atom, alpha: Any = 1) -> Atom:
    values = n.scaled(source, alpha)
    return _put_along(n, x, dim, _natural(n, index), values)


@lowers("select_scatter")
def select_scatter(n: AtenNode, x: Atom, src: Atom, dim: int, index: Size) -> Atom:
    return _put_along(n, x, dim, n.cast(index, "int64"), n.op.unsqueeze(src, [dim]))


@lowers("slice_scatter")
def slice_scatter(
    n: AtenNode, x: Atom, src: Atom, dim: int, start: Size, end: Size, step: Size
) -> Atom:
    places = views.slice_(n, n.arange(n.size(x, dim)), 0, start, end, step)
    return _put_along(n, x, dim, places, src)


@lowers("diagonal_scatter")
def diagonal_scatter(n: AtenNode, x: Atom, src: Atom, offset: int, dim1: int, dim2: int) -> Atom:
    places = views.diagonal(n, n.reshape(n.arange(n.count(x)), n.shape(x)), offset, dim1, dim2)
    flat = (views.flatten(n, item) for item in (x, places, n.cast(src)))
    return n.reshape(n.op.scatter_elements(*flat), n.shape(x))


@lowers("masked_scatter")
def masked_scatter(n: AtenNode, x: Atom, mask: Atom, source: Atom) -> Atom:
    x = n.op.expand(x, n.op.shape_of(mask))
    chosen = views.flatten(n, n.expand(mask, n.shape(x)))
    # Position 0 is a spare, for the elements that stay.
    supply = n.op.concat(n.full([1], 0), views.flatten(n, source))
    taken = n.op.gather(supply, n.op.cumsum(n.cast(chosen, "int64"), 0))
    return n.op.where(mask, n.reshape(taken, n.shape(x)), x)


@lowers("_embedding_bag _embedding_bag_forward_only embedding_bag", ignores=_FOR_GRADIENT)
def embedding_bag(
    n: AtenNode,
    weight: Atom,
    indices: Atom,
    offsets: Atom,
    mode: int,
    per_sample_weights: Atom | None,
    include_last_offset: bool,
    padding_idx: int | None = None,
) -> list[Atom | None]:
    n.require(not n.wants(1, 2, 3), "what it keeps for its gradient is read")
    op, bags = n.op, n.size(offsets, 0) - int(include_last_offset)
    positions = op.unsqueeze(n.arange(n.size(indices, 0)), [1])
    begun = op.greater_equal(positions, n.cast(offsets, "int64"))
    owners = op.subtract(op.reduce_sum(n.cast(begun, "int64"), [1]), 1)
    # Padding goes to one more bag, which is then dropped.
    if padding_idx is not None and (padding_idx >= 0 or n.name == "embedding_bag"):
        is_padding = op.equal(indices, n.cast(padding_idx % n.size(weight, 0), n.dtype_of(indices)))
        owners = op.where(is_padding, n.cast(bags, "int64"), owners)
    rows = op.gather(weight, _natural(n, indices))
    if per_sample_weights is not None:
        rows = op.multiply(rows, op.unsqueeze(per_sample_weights, [1]))
    empty = n.full([bags + 1, n.size(weight, 1)], 0)
    places = n.expand(op.unsqueeze(owners, [1]), n.shape(rows))
    pooled = scatter(n, empty, 0, places, rows, None, ("sum", "mean", "amax")[mode], False)
    return [n.cut(pooled, 0, 0, bags), None, None, None]


rule("take", lambda n, x, index: n.op.gather(views.flatten(n, x), index))
rule("nonzero", lambda n, x: n.op.transpose(n.op.nonzero(x), perm=(1, 0)))
rule("index_fill", lambda n, x, dim, index, value: _put_along(n, x, dim, index, n.cast(value)))
