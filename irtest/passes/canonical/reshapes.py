"""Rules that turn any chain of reshapes, squeezes and unsqueezes into one reshape or none."""

from __future__ import annotations

from irtest.ir import Atom, Call, Dim, dims
from irtest.ir.operand import Operand
from irtest.passes.canonical.shapes import core, is_known, is_writable, shape_of, vector
from irtest.passes.rewriter import Rewriter, rule

_RESHAPES = ("reshape", "squeeze", "unsqueeze")


@rule("squeeze", "unsqueeze", exact=True)
def squeeze_as_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A squeeze or an unsqueeze is a reshape, where the sizes are known."""
    x = call.operands[0]
    if not is_known(shape_of(x)) or not is_writable(result.shape):
        return None
    return rewriter.op.reshape(x, vector(result.shape))


@rule("squeeze", "unsqueeze", exact=True)
def squeezes_combined(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Whatever the sizes, squeezes and unsqueezes merge, and undo each other."""
    x, given = call.operands
    axes = rewriter.operand(given).integers()
    if axes == []:
        return x
    inner = rewriter.producer(x, "squeeze", "unsqueeze")
    before = None if inner is None else rewriter.operand(inner.operands[1]).integers()
    if inner is None or axes is None or before is None:
        return None
    source = inner.operands[0]
    if inner.op is not call.op:
        return source if sorted(axes) == sorted(before) else None
    wide = shape_of(source) if call.op.name == "squeeze" else result.shape
    if not wide or min(axes + before) < 0:
        return None
    first, second = (before, axes) if call.op.name == "squeeze" else (axes, before)
    others = [axis for axis in range(len(wide)) if axis not in first]
    return rewriter.again(call, source, vector(sorted(first + [others[axis] for axis in second])))


@rule("reshape", exact=True, keeps_failures=True)
def resolved_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A reshape names its sizes outright, skips one before it, and goes if it changes nothing."""
    x, given = call.operands
    source, shape = core(rewriter, x, _RESHAPES), result.shape
    if not is_known(shape):
        return None
    if shape_of(source) == shape:
        return source
    sizes: list[Dim] = list(shape)
    if not is_writable(shape):
        # A size that might be negative would mean something else in the target.
        sizes = [size if dims.at_most(1, size) else -1 for size in shape]
        if sizes.count(-1) != 1 or rewriter.operand(source).size != dims.product(shape):
            return None
    target = vector(sizes)
    if source is x and given == target and not call.attrs["zero_copies"]:
        return None
    return rewriter.op.reshape(source, target)


@rule("reshape", exact=True, keeps_failures=True)
def reshape_of_unknown_sizes(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """What holds of a reshape whatever the sizes are."""
    x, given = call.operands
    sizes, zero_copies = rewriter.operand(given).elements(), call.attrs["zero_copies"]
    read = rewriter.producer(given, "shape_of")
    if read is not None and read.operands[0] is x:
        return x
    if sizes is not None and _keeps_shape(rewriter.operand(x), sizes, zero_copies):
        return x
    if zero_copies:
        never_zero = sizes is not None and all(dims.differ(size, 0) for size in sizes)
        return rewriter.again(call, zero_copies=False) if never_zero else None
    source = core(rewriter, x, _RESHAPES)
    return None if source is x else rewriter.again(call, source, given)


def _keeps_shape(x: Operand, sizes: list[Dim], zero_copies: bool) -> bool:
    if x.shape is None or len(x.shape) != len(sizes):
        return False
    pairs = [(own, size) for own, size in zip(x.shape, sizes, strict=True) if size != -1]
    if len(pairs) < len(sizes) and not all(dims.at_most(1, own) for own, _ in pairs):
        return False
    return all(
        (zero_copies and size == 0) or (own == size and own is not None) for own, size in pairs
    )
