"""Rules that make a concat flat, with as few parts as it takes."""

from __future__ import annotations

from irtest.ir import Atom, Call, Constant, Dim, ShapeExpr, dims
from irtest.ir.operand import Operand
from irtest.ops.slicing import slice_bounds
from irtest.passes.canonical.slices import Cut, cuts_of, sliced
from irtest.passes.rewriter import Rewriter, rule

# Without a limit, a chain of concats would take quadratic time, and doubling ones exponential.
MAX_PARTS = 256


@rule("concat", exact=True)
def concat_without_empty_parts(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A concat drops its empty parts, and is its part if it has only one."""
    axis = call.attrs["axis"]
    parts = [part for part in call.operands if rewriter.operand(part).dim(axis) != 0]
    if len(parts) <= 1:
        return (parts or call.operands)[0]
    return rewriter.again(call, *parts) if len(parts) < len(call.operands) else None


@rule("concat", exact=True, keeps_failures=True)
def nested_concat(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A concat takes over the parts of concats along the same axis."""
    parts: list[Atom] = []
    for part in call.operands:
        inner = rewriter.producer(part, "concat")
        parts += inner.operands if inner and inner.attrs == call.attrs else [part]
    if len(parts) == len(call.operands) or len(parts) > MAX_PARTS:
        return None
    return rewriter.again(call, *parts)


@rule("concat", exact=True, keeps_failures=True)
def neighbouring_parts(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Neighbours that are literals, or slices that continue each other, are one part."""
    parts = [call.operands[0]]
    for part in call.operands[1:]:
        joined = _joined_slices(rewriter, parts[-1], part, call.attrs["axis"])
        literals = all(isinstance(atom, Constant | ShapeExpr) for atom in (parts[-1], part))
        if literals and len(call.operands) > 2:
            joined = rewriter.again(call, parts[-1], part)
            joined = joined if isinstance(joined, Constant | ShapeExpr) else None
        if joined is None:
            parts.append(part)
        else:
            parts[-1] = joined
    return rewriter.again(call, *parts) if len(parts) < len(call.operands) else None


def _joined_slices(rewriter: Rewriter, p: Atom, q: Atom, axis: int) -> Atom | None:
    left, right = rewriter.producer(p, "slice"), rewriter.producer(q, "slice")
    if left is None or right is None or left.operands[0] is not right.operands[0]:
        return None
    x, front, back = left.operands[0], cuts_of(rewriter, left), cuts_of(rewriter, right)
    if front is None or back is None or axis not in front or axis not in back:
        return None
    first, second = front.pop(axis), back.pop(axis)
    if front != back or first.step != 1 or second.step != 1:
        return None
    size = rewriter.operand(x).dim(axis)
    start, count = slice_bounds(size, first.start, first.stop, 1)
    middle, more = slice_bounds(size, second.start, second.stop, 1)
    stop = dims.add(middle, more)
    if start is None or stop is None or dims.add(start, count) != middle:
        return None
    if not dims.at_most(0, start) or not dims.at_most(0, stop):
        return None
    return sliced(rewriter, x, {**front, axis: Cut(start, stop)})


@rule("slice", exact=True)
def slice_of_concat(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A slice that takes whole parts of a concat, or lies within one, takes it from them."""
    x = call.operands[0]
    concat = rewriter.producer(x, "concat")
    cuts = None if concat is None else cuts_of(rewriter, call)
    if concat is None or cuts is None or (axis := concat.attrs["axis"]) not in cuts:
        return None
    cut = cuts.pop(axis)
    first, count = slice_bounds(rewriter.operand(x).dim(axis), cut.start, cut.stop, cut.step)
    stop = dims.add(first, count)
    if cut.step != 1 or first is None or stop is None:
        return None
    edges: list[Dim] = [0]
    for part in concat.operands:
        edges.append(dims.add(edges[-1], rewriter.operand(part).dim(axis)))
    if first in edges and stop in edges:
        parts = concat.operands[edges.index(first) : edges.index(stop)]
        if 0 < len(parts) < len(concat.operands):
            return sliced(rewriter, rewriter.again(concat, *parts), cuts)
    for part, low, high in zip(concat.operands, edges, edges[1:], strict=False):
        inside = dims.at_most(low, first) and dims.at_most(first, stop) and dims.at_most(stop, high)
        if inside and low is not None:
            return sliced(rewriter, part, {**cuts, axis: Cut(first - low, stop - low)})
    return None
