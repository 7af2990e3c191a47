"""Rules that repeat elements as late as possible, and not at all where an op broadcasts anyway."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from operator import is_

from irtest.ir import Atom, Call, Constant, dims
from irtest.ir.dtypes import is_float
from irtest.ir.operand import Operand
from irtest.ir.types import Shape, padded
from irtest.passes.canonical.shapes import (
    Sizes,
    common_pieces,
    core,
    fitted_shape,
    groups,
    is_known,
    is_regular,
    is_writable,
    reshaped,
    shape_of,
    shrunk,
    vector,
    without_leading_ones,
)
from irtest.passes.rewriter import ELEMENTWISE, Rewriter, rule


def stretches(shape: Shape | None, full: Sizes) -> bool:
    """Whether each size of `shape` is 1 or that of `full`, however the symbols fall."""
    if shape is None or len(shape) > len(full):
        return False
    return all(own in (1, size) for own, size in zip(shape[::-1], full[::-1], strict=False))


@lru_cache(maxsize=4096)
def broadcast_runs(
    shapes: tuple[Shape, ...], full: Sizes
) -> tuple[Sizes, Sequence[Sequence[bool]]]:
    """`full` with the axes merged that all `shapes` treat alike, and which of those each has."""
    columns = zip(*(padded(shape, len(full)) for shape in shapes), strict=True)
    sizes: list[dims.Known] = []
    marks: list[list[bool]] = []
    for size, column in zip(full, columns, strict=True):
        present = [own != 1 for own in column]
        if marks and marks[-1] == present and size != 1:
            sizes[-1] *= size
        elif size != 1:
            sizes.append(size)
            marks.append(present)
    return tuple(sizes), [[mark[at] for mark in marks] for at in range(len(shapes))]


def masked(shape: Shape, runs: Sequence[Sequence[int]], present: Sequence[bool]) -> Shape:
    """`shape` with size 1 on the runs of axes that are not present."""
    kept = {axis for run, has in zip(runs, present, strict=True) if has for axis in run}
    return tuple(size if axis in kept else 1 for axis, size in enumerate(shape))


def unexpanded(rewriter: Rewriter, atom: Atom) -> Atom:
    """What `atom` is a plain expansion of, or else `atom`."""
    call = rewriter.producer(atom, "expand")
    if call is None:
        return atom
    full = shape_of(atom)
    plain = is_writable(full) and stretches(shape_of(call.operands[0]), full)
    return call.operands[0] if plain else atom


def rounds_by_layout(rewriter: Rewriter, call: Call) -> bool:
    """Whether the bits depend on shapes: NumPy turns a broadcast exponent into a square or root."""
    if call.op.name != "power":
        return False
    exponent = rewriter.operand(call.operands[1])
    return is_float(exponent.dtype) and exponent.size != 1


@rule("tile", exact=True)
def tile_as_expand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A tile is an expand: of axes of size 1, or else of new axes between two reshapes."""
    x, repeats = call.operands
    shape, counts = shape_of(x), rewriter.operand(repeats).elements()
    if shape is None or counts is None or None in counts:
        return None
    pairs = list(zip(counts, shape, strict=True))
    if all(1 in pair for pair in pairs):
        return rewriter.op.expand(x, vector(counts))
    full = tuple(size for pair in pairs for size in pair)
    if not is_regular(full) or not is_writable(result.shape):
        return None
    spaced = reshaped(rewriter, x, [size for own in shape for size in (1, own)])
    return reshaped(rewriter, rewriter.op.expand(spaced, vector(full)), result.shape)


@rule("expand", exact=True)
def resolved_expand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An expand names its whole shape and skips one before it; if it repeats nothing, it goes."""
    x, given = call.operands
    full = result.shape
    if not is_writable(full) or not stretches(shape_of(x), full):
        return None
    source = shrunk(x) if isinstance(x, Constant) else unexpanded(rewriter, x)
    shape = padded(shape_of(source) or (), len(full))
    if shape == full:
        return reshaped(rewriter, source, full)
    shape = fitted_shape(rewriter, source, shape)
    if source is x and shape == shape_of(x) and given == vector(full):
        return None
    return rewriter.op.expand(reshaped(rewriter, source, shape), vector(full))


@rule("expand", exact=True)
def expands_across_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Two expands with a reshape between them are one, on axes fine enough for both."""
    x, full = call.operands[0], result.shape
    inner = core(rewriter, x)
    before = shape_of(inner)
    if inner is x or unexpanded(rewriter, inner) is inner or not is_regular(before):
        return None
    if not is_regular(full) or not stretches(shape_of(x), full):
        return None
    sizes, (present,) = broadcast_runs((shape_of(x) or (),), full)
    kept = [run for run, has in enumerate(present) if has]
    pieces = common_pieces(tuple(sizes[run] for run in kept), tuple(n for n in before if n != 1))
    if pieces is None:
        return None
    narrow: list[dims.Known] = []
    wide: list[dims.Known] = []
    for run, size in enumerate(sizes):
        own = [piece for piece, at, _ in pieces if kept[at] == run]
        narrow += own or [1]
        wide += own or [size]
    merged = reshaped(rewriter, inner, narrow)
    if unexpanded(rewriter, merged) is merged:
        return None
    return reshaped(rewriter, rewriter.op.expand(merged, vector(wide)), full)


@rule("expand", exact=True, keeps_failures=True)
def expand_of_unknown_sizes(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Whatever the sizes, an expand to ones or to the operand's own shape does nothing."""
    x, given = call.operands
    shape, sizes = shape_of(x), rewriter.operand(given).elements()
    read = rewriter.producer(given, "shape_of")
    if sizes == [] or (read is not None and read.operands[0] is x):
        return x
    if shape is None or sizes is None or None in sizes or len(sizes) > len(shape):
        return None
    pairs = zip(sizes[::-1], shape[::-1], strict=False)
    return x if all(size in (1, own) for size, own in pairs) else None


@rule("reshape", exact=True)
def reshape_before_expand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A reshape moves before an expand, or else takes it on its fewest axes."""
    x = call.operands[0]
    source, full = unexpanded(rewriter, x), shape_of(x)
    if source is x or not is_regular(full) or not is_regular(result.shape):
        return None
    sizes, (present,) = broadcast_runs((shape_of(source) or (),), full)
    if (runs := groups(result.shape, sizes)) is not None:
        narrow = reshaped(rewriter, source, masked(result.shape, runs, present))
        return rewriter.op.expand(narrow, vector(result.shape))
    if sizes == full:
        return None
    return rewriter.op.reshape(reshaped(rewriter, x, sizes), vector(result.shape))


@rule("transpose", exact=True)
def transpose_before_expand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A transpose moves before an expand."""
    (x,) = call.operands
    source = unexpanded(rewriter, x)
    shape = padded(shape_of(source) or (), len(call.attrs["perm"]))
    if source is x or result.shape is None:
        return None
    moved = rewriter.again(call, reshaped(rewriter, source, shape))
    return rewriter.op.expand(moved, vector(result.shape))


@rule(ELEMENTWISE, exact=True, keeps_failures=True)
def elementwise_before_expand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An elementwise op takes its operands, constants too, without what they merely repeat."""
    operands = [
        shrunk(x) if isinstance(x, Constant) else unexpanded(rewriter, x) for x in call.operands
    ]
    if all(map(is_, operands, call.operands)):
        return None
    if not is_writable(result.shape) or not all(is_known(shape_of(x)) for x in call.operands):
        return None
    # An integer division by zero only fails if there is an element to divide.
    may_be_empty = not all(dims.at_most(1, size) for size in result.shape)
    if call.op.domains and not is_float(result.dtype) and may_be_empty:
        return None
    if rounds_by_layout(rewriter, call):
        return None
    return rewriter.op.expand(rewriter.again(call, *operands), vector(result.shape))


@rule(ELEMENTWISE, exact=True, keeps_failures=True)
def smallest_broadcast_constant(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A constant drops the repeats and leading axes that another operand brings anyway."""
    for position, atom in enumerate(call.operands):
        if not isinstance(atom, Constant) or not atom.data.ndim or rounds_by_layout(rewriter, call):
            continue
        if atom.data.shape[0] != 1 and shrunk(atom) is atom:
            continue
        others = [shape_of(x) or () for x in call.operands if not isinstance(x, Constant)]
        rank = atom.data.ndim
        beside = [padded(shape, rank)[-rank:] for shape in others]
        axes = [a for a, size in enumerate(atom.data.shape) if any(s[a] == size for s in beside)]
        data = shrunk(atom, axes).data
        if any(len(shape) >= rank for shape in others):
            data = data.reshape(data.shape[rank - len(without_leading_ones(data.shape)) :])
        if data.shape != atom.data.shape:
            operands = list(call.operands)
            operands[position] = Constant(data, atom.name)
            return rewriter.again(call, *operands)
    return None
