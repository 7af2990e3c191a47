"""Rules for reductions."""

from __future__ import annotations

from irtest.ir import Atom, Call, Constant, dims
from irtest.ir.operand import Operand
from irtest.passes.canonical.attributes import REDUCTIONS
from irtest.passes.canonical.shapes import core, is_writable, reshaped, same_axes, shape_of, vector
from irtest.passes.rewriter import Rewriter, rule

_POSITIONS = ("argmax", "argmin")


@rule(*REDUCTIONS, exact=True)
def reduction_over_nothing(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A reduction over no axes does nothing."""
    x, axes = call.operands
    return x if rewriter.operand(axes).size == 0 else None


@rule(*REDUCTIONS, *_POSITIONS, exact=True, keeps_failures=True)
def reduction_keeps_dims(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A reduction keeps its axes, and a squeeze after it drops them."""
    axes = _axes(rewriter, call)
    if call.attrs["keepdims"] or axes is None or result.shape is None:
        return None
    return rewriter.op.squeeze(rewriter.again(call, keepdims=True), vector(axes))


@rule(*REDUCTIONS, exact=True)
def reduction_over_single_elements(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Axes of size 1 need no reducing, except that a sum turns a lone -0.0 into 0.0."""
    x, axes = call.operands[0], _axes(rewriter, call)
    if axes is None or not call.attrs["keepdims"]:
        return None
    longer = [axis for axis in axes if rewriter.operand(x).dim(axis) != 1]
    if longer == axes or (not longer and call.op.name in ("reduce_sum", "reduce_mean")):
        return None
    return rewriter.again(call, x, vector(longer))


@rule(*REDUCTIONS, *_POSITIONS, exact=True)
def reduction_before_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A reduction moves before a reshape that leaves its axes whole."""
    x, given = call.operands[0], _axes(rewriter, call)
    source = core(rewriter, x)
    if source is x or not given or not is_writable(result.shape):
        return None
    axes = same_axes(shape_of(x), shape_of(source), given)
    if axes is None:
        return None
    if call.op.name in _POSITIONS:
        return reshaped(rewriter, rewriter.again(call, source, axis=axes[0]), result.shape)
    return reshaped(rewriter, rewriter.again(call, source, vector(axes)), result.shape)


@rule("reduce_sum", exact=True)
def sum_of_one_integer(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A sum over copies of one integer, as of a mask that is all ones, is a multiple of a size."""
    x, axes = call.operands[0], _axes(rewriter, call)
    filler = core(rewriter, x, ["expand"])
    if not isinstance(filler, Constant) or filler.data.size != 1 or result.dtype != "int64":
        return None
    if filler is x or not axes or not is_writable(shape_of(x)) or not is_writable(result.shape):
        return None
    total = dims.product([filler.data.item(), *(rewriter.operand(x).dim(axis) for axis in axes)])
    if total is None or abs(filler.data.item()) > 1:
        return None
    return rewriter.op.expand(reshaped(rewriter, vector([total]), []), vector(result.shape))


def _axes(rewriter: Rewriter, call: Call) -> list[int] | None:
    if call.op.name in _POSITIONS:
        return [call.attrs["axis"]]
    return rewriter.operand(call.operands[1]).integers()
