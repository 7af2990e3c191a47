"""Rules that drop casts which lose nothing. A cast that rounds is meaning, and stays."""

from __future__ import annotations

from irtest.ir import Atom, Call
from irtest.ir.dtypes import ANY, is_float, is_integer, is_lossless
from irtest.ir.operand import Fact
from irtest.passes.rewriter import Rewriter, rule

_WIDE_FLOATS = ("float16", "float32", "float64")


@rule("cast", exact=True, keeps_failures=True)
def cast_to_the_same_type(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """A cast to its operand's dtype does nothing, unless it saturates infinities."""
    (x,), dtype = call.operands, call.attrs["dtype"]
    if call.attrs["saturate"]:
        return None if is_float(dtype) else rewriter.again(call, saturate=False)
    return x if dtype != ANY and rewriter.operand(x).dtype == dtype else None


@rule("cast", exact=True, keeps_failures=True)
def cast_after_lossless_cast(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """A cast skips a lossless cast before it."""
    source = _widened(rewriter, call.operands[0])
    if source is None or call.attrs["saturate"]:
        return None
    first, last = rewriter.operand(source).dtype, call.attrs["dtype"]
    middle = rewriter.operand(call.operands[0]).dtype
    if is_lossless(first, last) or last in ("bool", *_WIDE_FLOATS):
        return rewriter.again(call, source)
    # A cast out of range is defined only from an integer, which wraps.
    return rewriter.again(call, source) if is_integer(middle) and is_integer(last) else None


@rule("gather", "gather_elements", "gather_nd", exact=True, keeps_failures=True)
def widened_indices(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Indices of 32 bits need no cast to 64."""
    x, indices = call.operands
    source = _widened(rewriter, indices)
    if source is None or rewriter.operand(source).dtype != "int32":
        return None
    return rewriter.again(call, x, source)


def _widened(rewriter: Rewriter, atom: Atom) -> Atom | None:
    """What `atom` is a lossless cast of."""
    cast = rewriter.producer(atom, "cast")
    if cast is None or cast.attrs["saturate"]:
        return None
    (source,) = cast.operands
    return source if is_lossless(rewriter.operand(source).dtype, cast.attrs["dtype"]) else None
