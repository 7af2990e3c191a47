"""Rules for comparisons and selection."""

from __future__ import annotations

from irtest.ir import Atom, Call
from irtest.ir.dtypes import is_integer
from irtest.ir.operand import Operand
from irtest.passes.canonical.identities import broadcast_like
from irtest.passes.canonical.shapes import uniform
from irtest.passes.rewriter import Rewriter, rule

_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_LAYOUT = ("reshape", "transpose", "expand", "squeeze", "unsqueeze")
_MAX_LAYOUT_STEPS = 6


@rule(*_MIRRORED, exact=True, keeps_failures=True)
def mirrored_comparison(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`x > y` is `y < x`."""
    return rewriter.call(_MIRRORED[call.op.name], *call.operands[::-1])


@rule("less_equal", exact=True, keeps_failures=True)
def integer_less_equal(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Without NaN, `x <= y` is `not y < x`."""
    if not all(is_integer(rewriter.operand(atom).dtype) for atom in call.operands):
        return None
    return rewriter.op.logical_not(rewriter.op.less(*call.operands[::-1]))


@rule("logical_or", exact=True)
def less_or_equal(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`x < y or x == y` is `x <= y`."""
    for first, second in (call.operands, call.operands[::-1]):
        less, equal = rewriter.producer(first, "less"), rewriter.producer(second, "equal")
        if less and equal and less.operands in (equal.operands, equal.operands[::-1]):
            return rewriter.op.less_equal(*less.operands)
    return None


@rule("equal", "logical_xor", exact=True, keeps_failures=True)
def compared_with_a_truth_value(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`x == true` is `x`; `x == false` and `x xor true` are `not x`."""
    for x, constant in (call.operands, call.operands[::-1]):
        if rewriter.operand(x).dtype == "bool" and (truth := uniform(constant)) is not None:
            kept = bool(truth) == (call.op.name == "equal")
            return broadcast_like(rewriter, x if kept else rewriter.op.logical_not(x), constant)
    return None


@rule("where", exact=True, keeps_failures=True)
def where_not(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`where(not c, x, y)` is `where(c, y, x)`."""
    condition, x, y = call.operands
    plain = negated(rewriter, condition)
    return None if plain is None else rewriter.again(call, plain, y, x)


def negated(rewriter: Rewriter, condition: Atom) -> Atom | None:
    """The `c` of a condition that is `not c`, also from behind layout ops."""
    steps: list[Call] = []
    while len(steps) < _MAX_LAYOUT_STEPS and (step := rewriter.producer(condition, *_LAYOUT)):
        steps.append(step)
        condition = step.operands[0]
    negation = rewriter.producer(condition, "logical_not")
    if negation is None:
        return None
    (plain,) = negation.operands
    for step in reversed(steps):
        plain = rewriter.again(step, plain, *step.operands[1:])
    return plain


@rule("where", exact=True)
def where_without_a_choice(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A `where` on a constant condition, or between equal values, is the value it picks."""
    condition, x, y = call.operands
    if x == y:
        return broadcast_like(rewriter, x, condition)
    truth = uniform(condition)
    if truth is None:
        return None
    return broadcast_like(rewriter, x if truth else y, y if truth else x, condition)


@rule("where", exact=True)
def where_between_truth_values(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`where(c, true, false)` is `c`."""
    condition, x, y = call.operands
    if result.dtype != "bool":
        return None
    then, otherwise = uniform(x), uniform(y)
    if then is None or otherwise is None or then == otherwise:
        return None
    return broadcast_like(rewriter, condition if then else rewriter.op.logical_not(condition), x, y)
