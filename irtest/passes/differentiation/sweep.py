"""The backward sweep over a body: sums of cotangents, tuples, branches and loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from irtest.ir import (
    Atom,
    Body,
    Call,
    Expr,
    If,
    Loop,
    Module,
    TensorType,
    TupleExpr,
    TupleItem,
    TupleType,
    Type,
    Var,
    types,
    walk,
)
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.expr import ATOMS
from irtest.ir.op import NoGradient, Role
from irtest.ops.control import flatten
from irtest.ops.terms import Term, Unguarded, ir, terms_of
from irtest.passes.differentiation.calls import fitted, pull_back
from irtest.passes.rewriter import Rewriter, Scope

Tree: TypeAlias = Any
"""The cotangent of a value: a term, a tuple of trees, or `None` for zero."""
Cotangents: TypeAlias = dict[Var, Tree]

_BLOCKED: Any = object()
"""The cotangent behind an op without a gradient. It travels on, so that all such ops are found."""


def float_leaves(type_: Type) -> list[TensorType]:
    return [leaf for leaf in types.leaves(type_) if is_float(leaf.dtype)]


class _UnguardedRewriter(Rewriter, Unguarded):
    pass


class BackwardSweep:
    """Emits bodies, each followed by its gradient. The module has no function calls left."""

    def __init__(self, module: Module, inputs: Iterable[Var], guarded: bool = True) -> None:
        self.builder = (Rewriter if guarded else _UnguardedRewriter)(forward=True)
        self.builder.keep_blocks = False
        self.obstacles: dict[tuple[str, str], dict[str, None]] = {}
        self.passed: dict[Var, Term] = {}
        """The cotangent of each inner tensor that the sweep has passed."""
        self._scope = Scope(module)
        self._varying = set(inputs)
        _spread(module.main, self._varying)

    def term(self, atom: Atom) -> Any:
        return terms_of(self.builder, atom)

    def through(self, body: Body, arguments: Sequence[Atom], seed: Tree) -> Cotangents:
        """The cotangents of what `body` takes and reads, given that of its result."""
        self.builder.copy_body(body, arguments, self._scope)
        found: Cotangents = {}
        self._credit(found, body.result, seed)
        for binding in reversed(list(body.bindings)):
            if (g := found.pop(binding.var, None)) is not None:
                if isinstance(g, Term):
                    self.passed[binding.var] = g
                with self.builder.source(*binding.var.sources):
                    for atom, share in self._shares(binding.var, binding.value, g):
                        self._credit(found, atom, share)
        return found

    def dense(self, g: Tree, value: Atom) -> list[Term]:
        """One term for each float tensor in an emitted value, zeros included."""
        return [term for term in flatten([_filled(g, self.term(value))]) if term is not None]

    def _value(self, atom: Atom) -> Atom:
        return self.builder.copy_atom(atom, self._scope)

    def _varies(self, atom: Atom) -> bool:
        return any(var in self._varying for var in walk.free_vars(atom))

    def _credit(self, found: Cotangents, atom: Atom, g: Tree) -> None:
        if g is None:
            return
        if isinstance(atom, TupleExpr):
            for at, item in enumerate(atom.fields):
                self._credit(found, item, _field(g, at))
        elif isinstance(atom, Var) and atom in self._varying:
            found[atom] = _sum(found.get(atom), g)

    def _refuse(self, what: str, reason: str, var: Var) -> None:
        self.obstacles.setdefault((what, reason), {})[var.place] = None

    def _shares(self, var: Var, expr: Expr, g: Tree) -> Iterable[tuple[Atom, Tree]]:
        if isinstance(expr, Call):
            return zip(expr.operands, self._call(var, expr, g), strict=True)
        if isinstance(expr, TupleItem):
            assert isinstance(expr.value.type, TupleType)
            fields = range(len(expr.value.type.fields))
            return [(expr.value, tuple(g if at == expr.index else None for at in fields))]
        if isinstance(expr, ATOMS):
            return [(expr, g)]
        assert isinstance(expr, If | Loop)
        inner = [atom for body in walk.bodies_of(expr) for atom in walk.outer_reads(body)]
        read = [x for x in dict.fromkeys(inner) if isinstance(x, Var) and x in self._varying]
        if walk.has_effects(expr):
            self._refuse(type(expr).__name__.lower(), "its side effects cannot be run again", var)
        if isinstance(expr, If):
            return zip(read, self._branch(expr, g, read), strict=True)
        return self._loop(var, expr, g, read)

    def _call(self, var: Var, call: Call, g: Tree) -> list[Tree]:
        wanted = list(map(self._varies, call.operands))
        what = call.attrs["label"] if call.op.role is Role.OPAQUE else call.op.name
        if isinstance(call.op.grad, NoGradient):
            self._refuse(what, call.op.grad.reason, var)
        elif not float_leaves(var.type):
            self._refuse(what, f"its result is {var.type}, and not a float", var)
        elif g is not _BLOCKED:
            operands = [self.term(self._value(atom)) for atom in call.operands]
            result = self.term(self._value(var))
            found = pull_back(call, _filled(g, result), operands, result, wanted)
            for entry in found:
                if isinstance(entry, NoGradient):
                    self._refuse(what, entry.reason, var)
            return [_BLOCKED if isinstance(entry, NoGradient) else entry for entry in found]
        return [_BLOCKED] * len(wanted)

    def _packed(self, found: Cotangents, variables: Sequence[Var]) -> list[Term]:
        return [term for var in variables for term in self.dense(found.get(var), self._value(var))]

    def _branch(self, branch: If, g: Tree, read: Sequence[Var]) -> list[Tree]:
        """The side that was taken runs again, since its values are not kept."""

        def side(body: Body) -> tuple[Atom, ...]:
            return tuple(term.atom for term in self._packed(self.through(body, (), g), read))

        condition = self._value(branch.condition)
        then, otherwise = partial(side, branch.then), partial(side, branch.otherwise)
        found = self.builder.if_(condition, then, otherwise)
        return _unpacked(self.term(found), read)

    def _loop(
        self, var: Var, loop: Loop, g: Tree, read: Sequence[Var]
    ) -> Iterable[tuple[Atom, Tree]]:
        """A second loop takes the trips backwards; each runs again from the state it began with."""
        b, params = self.builder, loop.body.params[1:]
        carried = [at for at, param in enumerate(params) if param in self._varying]
        moving = [params[at] for at in carried]
        assert isinstance(var.type, TupleType)
        scanned = [_field(g, at) for at in range(len(params), len(var.type.fields))]
        # States of changing shape cannot be stacked, so each is computed anew from the start.
        stacks = all(_has_one_shape(param.type) for param in params)
        count, *record = self._rerun(loop, self._value(loop.trips), stacks)
        final, history = record[: len(params)], record[len(params) :]
        start = [term for at in carried for term in self.dense(_field(g, at), final[at])]
        totals = self._packed({}, read)

        def trip(step: Atom, *state: Atom) -> tuple[Any, ...]:
            at = self.term(count) - 1 - self.term(step)
            if stacks:
                rows = (ir.gather(self.term(stack), at) for stack in history)
                pairs = zip(rows, final, strict=True)
                before = [fitted(row, self.term(like)).atom for row, like in pairs]
            else:
                before = self._rerun(loop, at.atom, False)[1:]
            terms = list(map(self.term, state))
            after = dict(zip(carried, _unpacked(terms, moving), strict=True))
            rows = (ir.gather(item, at) if isinstance(item, Term) else item for item in scanned)
            seed = (None, *map(after.get, range(len(params))), *rows)
            found = self.through(loop.body, [at.atom, *before], seed)
            sums = map(_sum, terms[len(start) :], self._packed(found, read))
            return True, *(term.atom for term in (*self._packed(found, moving), *sums))

        found = b.loop(count, True, [term.atom for term in (*start, *totals)], trip)
        targets = [*(loop.state[at] for at in carried), *read]
        return zip(targets, _unpacked(self.term(found), [*moving, *read]), strict=True)

    def _rerun(self, loop: Loop, trips: Atom, stacks: bool) -> list[Atom]:
        """The number of trips taken, the final state and, with `stacks`, the state before each."""
        b = self.builder

        def trip(number: Atom, _: Atom, *state: Atom) -> tuple[Atom, ...]:
            results = b.items(b.copy_body(loop.body, [number, *state], self._scope))
            return results[0], b.op.add(number, 1), *results[1 : len(state) + 1], *state * stacks

        initial = [np.array(0, np.int64), *map(self._value, loop.state)]
        return b.items(b.loop(trips, self._value(loop.condition), initial, trip))


def _spread(body: Body, varying: set[Var]) -> None:
    """Add the values of `body` that change smoothly with those in `varying`."""

    def varies(atom: Atom) -> bool:
        return not varying.isdisjoint(walk.free_vars(atom))

    for binding in body.bindings:
        expr, bodies = binding.value, walk.bodies_of(binding.value)
        if isinstance(expr, Loop):
            result, known = expr.body.result, -1
            while known < len(varying):
                known = len(varying)
                for at, param in enumerate(expr.body.params[1:]):
                    after = result.fields[at + 1] if isinstance(result, TupleExpr) else result
                    if _is_smooth(param.type) and (varies(expr.state[at]) or varies(after)):
                        varying.add(param)
                _spread(expr.body, varying)
        else:
            for inner in bodies:
                _spread(inner, varying)
        sources = (*walk.operands_of(expr), *(inner.result for inner in bodies))
        if _is_smooth(binding.var.type) and any(map(varies, sources)):
            varying.add(binding.var)


def _is_smooth(type_: Type) -> bool:
    dtypes = (leaf.dtype for leaf in types.leaves(type_))
    return not all(is_integer(dtype) or dtype in ("bool", "string") for dtype in dtypes)


def _has_one_shape(type_: Type) -> bool:
    return isinstance(type_, TensorType) and type_.shape is not None and None not in type_.shape


def _field(g: Tree, index: int) -> Tree:
    return g[index] if isinstance(g, tuple) else g


def _sum(p: Tree, q: Tree) -> Tree:
    if p is None or q is None:
        return q if p is None else p
    if p is _BLOCKED or q is _BLOCKED:
        return _BLOCKED
    return tuple(map(_sum, p, q)) if isinstance(p, tuple) else p + q


def _filled(g: Tree, value: Any) -> Tree:
    """g with a term for each float tensor of `value`, and for nothing else."""
    if isinstance(value, tuple):
        return tuple(_filled(_field(g, at), item) for at, item in enumerate(value))
    if not is_float(value.dtype):
        return None
    return fitted(g, value) if isinstance(g, Term) else value.full(0)


def _unpacked(terms: Iterable[Term], variables: Sequence[Var]) -> list[Tree]:
    """The trees whose float tensors are the first of `terms`, in order."""
    pending = iter(terms)

    def take(type_: Type) -> Tree:
        if isinstance(type_, TupleType):
            return tuple(map(take, type_.fields))
        if is_float(type_.dtype):
            return next(pending)
        return _BLOCKED if _is_smooth(type_) else None

    return [take(var.type) for var in variables]
