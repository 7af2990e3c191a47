"""Rules that replace what is known before any run by a literal."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest.io.paging import paged
from irtest.ir import Atom, Call, CannotRun, Constant, Role, ShapeExpr, TupleExpr, types
from irtest.ir.dtypes import ANY, Array, to_numpy
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import UNPREDICTABLE, Structure
from irtest.ir.operand import Fact, Operand, type_of_fact
from irtest.passes.canonical.shapes import core, is_writable, reshaped, vector
from irtest.passes.rewriter import Rewriter, rule, rules_in

MAX_FOLDED_SIZE = 1 << 22
"""The most elements that folding makes out of fewer."""
# Joining a constant with itself doubles it, and a few dozen such steps would fill any memory.
_MAX_JOINED_SIZE = 1 << 26


def most_folded(operands: Sequence[Array]) -> int:
    """The most elements that a call on these constants may give, if it is to be folded."""
    sizes = [array.size for array in operands]
    return max(MAX_FOLDED_SIZE, *sizes, min(sum(sizes), _MAX_JOINED_SIZE))


@rule(exact=True, keeps_failures=True)
def fold_constants(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """A call on constants is its value, unless that is random, opaque, huge or a failure."""
    arrays = []
    for atom in call.operands:
        known = atom.data if isinstance(atom, Constant) else rewriter.operand(atom).value
        if known is None:
            return None
        arrays.append(known)
    if call.op.role in UNPREDICTABLE:
        return None
    if not _is_small(call, result, most_folded(arrays)):
        return None
    if call not in rewriter.folded:
        try:
            with np.errstate(all="ignore"):
                value = call.op(*arrays, **call.attrs)
        except (CannotRun, MemoryError, *KERNEL_FAILURES):
            return None
        name = rewriter.sources[0] if rewriter.sources else ""
        if isinstance(value, tuple):
            rewriter.folded[call] = TupleExpr(tuple(Constant(paged(item)) for item in value))
        else:
            rewriter.folded[call] = Constant(paged(value), name)
    return rewriter.folded[call]


def _is_small(call: Call, result: Fact, limit: int) -> bool:
    sizes = [leaf.size for leaf in types.leaves(type_of_fact(result))]
    if all(isinstance(size, int) for size in sizes):
        return all(isinstance(size, int) and size <= limit for size in sizes)
    # A size that depends on the data, as in `nonzero`, is bounded by that data.
    return not any(isinstance(domain, Structure) for domain in call.op.domains.values())


@rule(exact=True, keeps_failures=True)
def fold_shape_arithmetic(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Arithmetic on known sizes, which cannot fail if its result is known, is a shape literal."""
    if _is_known(result) and all(_is_known(rewriter.operand(atom)) for atom in call.operands):
        return _literal(rewriter, call, result)
    return None


@rule(exact=True)
def fold_known_sizes(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Sizes that are known although an operand is not, as in `shape_of`, are a shape literal."""
    return _literal(rewriter, call, result) if _is_known(result) else None


@rule(exact=True)
def fold_empty_result(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """A tensor without elements is known from its type."""
    if isinstance(result, tuple) or result.shape is None or 0 not in result.shape:
        return None
    if call.op.role in (Role.OPAQUE, Role.STATE) or result.dtype in (ANY, "string"):
        return None
    zero = Constant(np.zeros((), to_numpy(result.dtype)))
    if not is_writable(result.shape) or (call.op.name == "expand" and call.operands[0] == zero):
        return None
    return rewriter.op.expand(zero, vector(result.shape))


def _is_known(fact: Fact) -> bool:
    if isinstance(fact, tuple):
        return False
    if fact.partial is not None:
        return all(item is not None for item in fact.partial.flat)
    return fact.value is not None


def _literal(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """The spelling of known sizes: a vector, then a cast and a reshape where they are needed."""
    assert isinstance(result, Operand)
    if result.value is not None:
        return Constant(result.value)
    assert result.partial is not None
    # These calls are that spelling already.
    if call.op.name == "cast" and isinstance(call.operands[0], ShapeExpr):
        return None
    if call.op.name == "reshape":
        source = core(rewriter, core(rewriter, call.operands[0]), ["cast"])
        if isinstance(source, ShapeExpr):
            return None
    sizes = vector(list(result.partial.flat))
    if result.dtype != "int64":
        sizes = rewriter.op.cast(sizes, dtype=result.dtype)
    return reshaped(rewriter, sizes, result.partial.shape)


RULES = rules_in(globals())
