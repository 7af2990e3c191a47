"""Finds the axes along which a graph treats every position alike, and apart from the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import product

from irtest import ops
from irtest.ir import Atom, Binding, Call, Constant, Sym, TupleExpr, TupleItem, Var, types, walk

Axis = tuple[Var, int]

_FIXED = "fixed"
_REDUCTIONS = (ops.reduce_max, ops.reduce_mean, ops.reduce_min, ops.reduce_prod, ops.reduce_sum)


def free_axes(
    params: Sequence[Var], bindings: Iterable[Binding], paired: Sequence[Atom]
) -> list[list[Axis]] | None:
    """The axes of `params` in groups: cutting one group to some positions cuts the results alike.

    `paired` are the results, which must keep one shape. Gives `None` if a size that may vary, or a
    rank that is not known, lies outside all groups.
    """
    bindings = list(bindings)
    values = (*params, *(binding.var for binding in bindings))
    if any(leaf.shape is None for var in values for leaf in types.leaves(var.type)):
        return None
    links = _Links()
    for binding in bindings:
        links.follow(binding)
    for result in paired[1:]:
        links.align(paired[0], result)
    axes = [(param, at, size) for param in params for at, size in enumerate(_shape(param))]
    for param, at, size in axes:
        if isinstance(size, Sym):
            links.join((param, at), size if size.symbol else _FIXED)
    groups: dict[Hashable, list[Axis]] = defaultdict(list)
    for param, at, size in axes:
        if (root := links.root((param, at))) != links.root(_FIXED):
            groups[root].append((param, at))
        elif not isinstance(size, int):
            return None
    return list(groups.values())


def _shape(atom: Atom) -> Sequence[object]:
    """All the parts of a split share the axes of the first."""
    return types.leaves(atom.type)[0].shape or ()


def _axes_worked_along(call: Call, rank: int) -> Iterable[int] | None:
    """For an op that keeps the rank, and leaves the other axes alone."""
    if call.op in (ops.softmax, ops.log_softmax, ops.split, ops.concat):
        return [call.attrs["axis"]]
    if call.op is ops.layer_norm:
        return range(call.attrs["axis"] % rank, rank)
    if call.op is ops.slice and isinstance(axes := call.operands[3], Constant):
        return axes.data.tolist()
    return None


class _Links:
    """Which axes of which values have to be cut together. Those joined to `_FIXED` never can be."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def root(self, item: Hashable) -> Hashable:
        while (parent := self._parents.get(item, item)) != item:
            item = self._parents[item] = self._parents.get(parent, parent)
        return item

    def join(self, p: Hashable, q: Hashable) -> None:
        self._parents[self.root(p)] = self.root(q)

    def _axis(self, atom: Atom, at: int) -> Hashable:
        return (atom, at % len(_shape(atom))) if isinstance(atom, Var) else _FIXED

    def _link(self, p: Atom, at_p: int, q: Atom, at_q: int) -> None:
        self.join(self._axis(p, at_p), self._axis(q, at_q))

    def _fix(self, atom: Atom, axes: Iterable[int] | None = None) -> None:
        for at in range(len(_shape(atom))) if axes is None else axes:
            self.join(self._axis(atom, at), _FIXED)

    def align(self, result: Atom, operand: Atom, skipped: int = 0) -> None:
        """As broadcasting does, but for the last `skipped` axes."""
        rank = min(len(_shape(result)), len(_shape(operand)))
        for at in range(-rank, -skipped):
            if _shape(operand)[at] != 1:
                self._link(result, at, operand, at)

    def follow(self, binding: Binding) -> None:
        var, expr = binding.var, binding.value
        if isinstance(expr, TupleItem) and not isinstance(expr.value, TupleExpr):
            is_known = len(_shape(var)) == len(_shape(expr.value))
            if is_known:
                for at in range(len(_shape(var))):
                    self._link(var, at, expr.value, at)
        elif isinstance(expr, Var):
            is_known = True
            self.align(var, expr)
        else:
            is_known = isinstance(expr, Call) and self._follow_call(var, expr)
        if not is_known:
            for atom in (var, *walk.free_vars(expr)):
                self._fix(atom)

    def _follow_call(self, var: Var, call: Call) -> bool:
        op, operands = call.op, call.operands
        if not operands:
            return False
        x, rank = operands[0], len(_shape(operands[0]))
        if op.elementwise:
            for operand in operands:
                self.align(var, operand)
        elif op is ops.matmul and min(rank, len(_shape(operands[1]))) > 1:
            for operand, kept, summed in zip(operands, (-2, -1), (-1, -2), strict=True):
                self.align(var, operand, skipped=2)
                self._link(var, kept, operand, kept)
                self._fix(operand, [summed])
        elif op is ops.transpose and len(perm := call.attrs["perm"]) == rank:
            for at, source in enumerate(perm):
                self._link(var, at, x, source)
        elif rank and (worked := _axes_worked_along(call, rank)) is not None:
            parts = operands if op is ops.concat else operands[:1]
            for part, at in product(parts, range(rank)):
                self._link(var, at, part, at)
            self._fix(var, worked)
            for other in operands[len(parts) :]:
                self._fix(other)
        elif op in _REDUCTIONS and isinstance(operands[1], Constant) and rank:
            summed_axes = {int(at) % rank for at in operands[1].data.flat}
            left = [at for at in range(rank) if at not in summed_axes]
            for place, at in enumerate(left):
                self._link(var, at if call.attrs["keepdims"] else place, x, at)
            self._fix(x, summed_axes)
        else:
            return False
        return True
