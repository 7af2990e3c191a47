"""Applies one op's gradient rule, and does around it what no rule should have to repeat."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.ir import Atom, Call, Error, Role, Var, types, walk
from irtest.ir.dtypes import is_float
from irtest.ir.op import ARITHMETIC, NoGradient, Structure
from irtest.ops.terms import Term, UnknownRank, summed_to, unless_unused


def pull_back(
    call: Call, g: Any, operands: Sequence[Term], result: Any, wanted: Sequence[bool]
) -> list[Term | NoGradient | None]:
    """For each wanted operand its gradient, of its own type; `None` stands for zero."""
    op = call.op
    if isinstance(op.grad, NoGradient):
        return [op.grad if flag else None for flag in wanted]
    given = list(operands)
    if op.role not in (Role.MOVES, Role.CONVERTS):
        # Like the kernels, rules compute narrow floats in float32 and round once.
        g, result = _widened(g), _widened(result)
        for at, operand in enumerate(operands):
            if not isinstance(op.domains.get(at), Structure):
                given[at] = _widened(operand)
    try:
        answer = op.grad(g, *given, result, **call.attrs)
    except UnknownRank as error:
        return [NoGradient(str(error)) if flag else None for flag in wanted]
    entries = list(answer) if isinstance(answer, tuple | list) else [answer]
    if len(entries) > len(operands):
        counts = f"{len(entries)} gradients for {len(operands)} operands"
        raise Error(f"the gradient rule of {op.name} gave {counts}")
    found: list[Term | NoGradient | None] = [None] * len(operands)
    for at, entry in enumerate(entries):
        if not wanted[at] or entry is None or isinstance(entry, NoGradient):
            found[at] = entry if wanted[at] else None
            continue
        if not isinstance(entry, Term):
            raise Error(f"the gradient rule of {op.name} gave {entry!r:.60}, which is no term")
        if op.elementwise:
            values = {term.atom for term in (*given, result) if isinstance(term.atom, Var)}
            if op.role in ARITHMETIC and _reads(entry, values, g.atom):
                entry = unless_unused(entry, g)
            if len(operands) > 1 and not _sets_the_shape(at, operands):
                entry = summed_to(fitted(entry, result), operands[at])
        entry = entry.cast(operands[at].dtype)
        if not types.may_fit(entry.type, operands[at].type):
            mismatch = f"{entry.type} for an operand of {operands[at].type}"
            raise Error(f"the gradient rule of {op.name} gave {mismatch}")
        found[at] = fitted(entry, operands[at])
    return found


def fitted(g: Term, x: Term) -> Term:
    """g, which has the shape of x, with a type that says as much of it as that of x."""
    if types.covers(x.type, g.type):
        return g
    return g.reshape(x.sizes if None in (x.type.shape or ()) else x.shape)


def _widened(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_widened, value))
    if value is None or not is_float(value.dtype) or value.dtype == "float64":
        return value
    return value.cast("float32")


def _sets_the_shape(position: int, operands: Sequence[Term]) -> bool:
    own = operands[position].atom
    return all(other.atom is own or other.type.shape == () for other in operands)


def _reads(entry: Term, values: set[Var], g: Atom) -> bool:
    """Whether what a rule emitted depends on any of the forward values."""
    pending, seen = [entry.atom], {g}
    while pending:
        atom = pending.pop()
        if isinstance(atom, Var) and atom not in seen:
            if atom in values:
                return True
            seen.add(atom)
            expr = entry.builder.definition(atom)
            pending += () if expr is None else walk.operands_of(expr)
    return False
