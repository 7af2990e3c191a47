"""Reads the obligations of a pair off the records of its ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

import numpy as np

from irtest import ops
from irtest.base.wording import listed
from irtest.compare.inputs.extents import indexed_sizes
from irtest.compare.inputs.hints import NARROW_LIMITS, attributes
from irtest.compare.inputs.sizes import LARGEST_SIZE, MAX_HINT, PLAIN_SIZE
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.outcomes import Invalid
from irtest.compare.search.obligations import (
    AttributeAsSize,
    GateOutcome,
    NotEmpty,
    Obligation,
    Rows,
    SizeCase,
    Tie,
    TwinCalls,
)
from irtest.compare.solvers.gauge import Gate
from irtest.ir import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    If,
    Loop,
    ShapeExpr,
    Sym,
    Var,
    dims,
    types,
    walk,
)
from irtest.ir.dtypes import Array, is_float, is_integer
from irtest.ir.op import Role, Threshold
from irtest.ir.operand import Condition

_SIDES = {-1: "below", 1: "above"}
_BY_SIZE = "--dim, with a size past it or with those that you use"
_SMALL_CONSTANT = 16


def obligations_of(
    pair: Pair, gating: bool = True, known_to_differ: bool = False
) -> list[Obligation]:
    """With `gating`, the ops before the two sides count too."""
    bindings = (
        pair.bindings if gating else list(dict.fromkeys((*pair.a.bindings, *pair.b.bindings)))
    )
    return _Listing(pair, known_to_differ).of(bindings, by_values=True)


def obligations_under_a_tolerance(pair: Pair) -> list[Obligation]:
    """Inputs are ordinary there, so only branches count, and the sizes of one side alone."""
    listing = _Listing(pair, False)
    in_a, in_b = ({_outline(x) for x in side.bindings} for side in (pair.a, pair.b))
    own = [x for x in pair.differing if walk.bodies_of(x.value) or _outline(x) not in in_a & in_b]
    return listing.of(own, by_values=False)


def _outline(binding: Binding) -> Hashable:
    """Equal for an op and its copy in another float dtype."""
    expr = binding.value
    if not isinstance(expr, Call):
        return type(expr).__name__
    constants = (x.data for x in expr.operands if isinstance(x, Constant))
    numbers = (
        x.tobytes() if x.size <= _SMALL_CONSTANT and x.dtype.kind in "iu" else x.shape
        for x in constants
    )
    return expr.op, expr.attrs.get("payload"), expr.attrs.get("dtype"), *numbers


def _dtype(atom: Atom) -> str:
    return types.leaves(atom.type)[0].dtype


def _number(atom: Atom) -> str:
    is_one = (
        isinstance(atom, Constant) and atom.data.size == 1 and atom.data.dtype.kind not in "OUS"
    )
    return f"{float(atom.data.item()):g}" if is_one else "its threshold"  # type: ignore[union-attr]


class _Listing:
    def __init__(self, pair: Pair, known_to_differ: bool) -> None:
        self.pair, self.graph, self.known_to_differ = pair, pair.graph, known_to_differ
        self.sides = {
            name: {x.var: x.value for x in walk.all_bindings(side.bindings)}
            for name, side in (("a", pair.a), ("b", pair.b))
        }
        self.exprs = {x.var: x.value for x in walk.all_bindings(pair.bindings)}

    def of(self, bindings: Iterable[Binding], by_values: bool) -> list[Obligation]:
        found: list[Obligation] = []
        cases: dict[tuple[Condition, bool], Obligation] = {}
        for top in bindings:
            if top.var not in self.graph.varying and top.var not in self.graph.sized:
                continue
            for binding in walk.all_bindings([top]):
                for case in self._size_cases(binding):
                    cases.setdefault((case.condition, case.holds), case)
                found += self._of_binding(
                    binding, top.var, by_values or top.var in self.graph.sized
                )
        return [*cases.values(), *found]

    def _name(self, var: Var) -> str:
        sides = [name for name, values in self.sides.items() if var in values]
        return listed(var.sources or (var.name,), 2) + (
            f" in {sides[0]}" if len(sides) == 1 else ""
        )

    def _others(self, var: Var) -> list[tuple[Var, Call]]:
        """The calls of the other side, if `var` is a value of one side alone."""
        a, b = self.sides.values()
        other = {} if (var in a) == (var in b) else b if var in a else a
        return [(x, expr) for x, expr in other.items() if isinstance(expr, Call)]

    def _of_binding(self, binding: Binding, top: Var, gates: bool) -> Iterator[Obligation]:
        var, expr = binding.var, binding.value
        name, gate = self._name(var), partial(Gate, var, top)
        if isinstance(expr, If):
            for side, which, body in ((1, "then", expr.then), (-1, "else", expr.otherwise)):
                unreached = f"no trial took the {which} branch"
                yield GateOutcome(
                    name, unreached, gate(expr.condition), side, _fails_in(body), watched=[var]
                )
        elif isinstance(expr, Loop):
            yield from self._of_loop(name, expr, var, top)
        elif isinstance(expr, Call):
            if expr.op.role is Role.OPAQUE:
                yield from self._of_opaque(name, var, expr)
            if gates:
                yield from self._of_call(name, var, top, expr)
        is_own = var is top and (var in self.sides["a"]) != (var in self.sides["b"])
        shape = getattr(var.type, "shape", None) or ()
        if is_own and None in shape and 0 not in shape and not isinstance(expr, Var):
            yield NotEmpty(name, "its result was empty on every trial", watched=[var])

    def _of_loop(self, name: str, loop: Loop, var: Var, top: Var) -> Iterator[Obligation]:
        starts = Gate(var, top, loop.trips, Constant(np.array(0))), Gate(var, top, loop.condition)
        for gate in starts:
            yield GateOutcome(
                name, "no trial entered the loop", gate, 1, _fails_in(loop.body), watched=[var]
            )
        goes_on = next(walk.flatten([loop.body.result]))
        if isinstance(goes_on, Var) and isinstance(self.exprs.get(goes_on), Call):
            for side, words in (
                (-1, "no trial left the loop early"),
                (1, "no trial took a second trip"),
            ):
                yield GateOutcome(name, words, Gate(goes_on, top, goes_on), side, watched=[goes_on])

    def _of_call(self, name: str, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
        by_size = top in self.graph.sized
        for threshold in call.op.thresholds:
            yield from self._of_threshold(name, var, top, call, threshold)
        if call.op is ops.where and isinstance(condition := call.operands[0], Var):
            # A guard against NaN may be idle, since free inputs are finite.
            required = self.known_to_differ or not self._asks_for_nonfinite(condition)
            for side, words in ((1, "held"), (-1, "failed")):
                flag = _BY_SIZE if by_size else "--inputs or --range"
                gate = Gate(var, top, condition)
                yield GateOutcome(
                    name,
                    f"its condition never {words}",
                    gate,
                    side,
                    self._fails_by(condition),
                    watched=[var],
                    required=required,
                    flag=flag,
                )
        if (
            call.op.role is Role.CONVERTS
            and is_float(_dtype(call.operands[0]))
            and is_integer(_dtype(var))
        ):
            step = Threshold(number=1, jumps=True, repeats=True)
            yield from self._of_threshold(name, var, top, call, step)
        counts = call.op is ops.arange or (
            call.op is ops.cast and _dtype(call.operands[0]) != "bool"
        )
        if by_size and counts and (limit := NARROW_LIMITS.get(_dtype(var))):
            gate = Gate(
                var, top, call.operands[call.op is ops.arange], Constant(np.array(limit + 1))
            )
            words = f"no position passed {limit}, where {_dtype(var)} stops counting"
            yield GateOutcome(name, words, gate, 1, watched=[var], flag=_BY_SIZE)
        lengths = indexed_sizes(call) if call.op.picks_rows else ()
        if (
            len(lengths) == 1
            and isinstance(lengths[0], int)
            and not isinstance(call.operands[1], Constant)
        ):
            yield from self._of_table(name, Gate(var, top, call.operands[1]), call, lengths[0])

    def _of_threshold(
        self, name: str, var: Var, top: Var, call: Call, threshold: Threshold
    ) -> Iterator[Obligation]:
        left, at = call.operands[0], threshold.operand
        right = Constant(np.array(threshold.number)) if at is None else call.operands[at]
        floats = is_float(_dtype(left))
        if ("f" if floats else "i") not in threshold.kinds or _dtype(left) == "bool":
            return
        by_size = top in self.graph.sized
        gate, number = Gate(var, top, left, right), _number(right)
        common = {"watched": [var], "flag": _BY_SIZE if by_size else "--inputs or --range"}
        if threshold.repeats:
            # Drawn values cross many steps, but positions may not reach even the first.
            sides = [1] if by_size and threshold.number >= 0 else []
        else:
            sides = [] if call.op is ops.equal else [-1, 1]
        for side in sides:
            words = f"no operand was {_SIDES[side]} {number}"
            yield GateOutcome(name, words, gate, side, self._fails_by(var), **common)  # type: ignore[arg-type]
        if threshold.jumps and not (threshold.repeats and (at is not None or by_size)):
            words, required = f"no operand was at {number}", call.op is ops.equal or not floats
            yield Tie(name, words, gate, 0, exact=not floats, required=required, **common)  # type: ignore[arg-type]

    def _fails_by(self, condition: Var) -> Callable[[Invalid], bool]:
        """An assertion: `a` fails at an op whose operands follow from this condition alone."""

        def excused(outcome: Invalid) -> bool:
            graph, at = self.graph, outcome.refused_at
            if outcome.finite or _dtype(condition) != "bool" or not isinstance(at, Var):
                return bool(outcome.finite)
            cone = graph.cone([at], [condition])
            leaves = {read for x in cone for read in graph.reads[x.var]} - {x.var for x in cone}
            return leaves == {condition}

        return excused

    def _asks_for_nonfinite(self, condition: Var) -> bool:
        for binding in self.graph.cone([condition]) if condition in self.graph.reads else ():
            call = binding.value
            if isinstance(call, Call) and _dtype(binding.var) == "bool":
                constants = (x.data for x in call.operands if isinstance(x, Constant))
                if call.op in (ops.isnan, ops.isinf) or any(map(_is_infinite, constants)):
                    return True
        return False

    def _of_table(self, name: str, gate: Gate, call: Call, length: int) -> Iterator[Obligation]:
        var, table = gate.at, call.operands[0]
        others = [(x, indexed_sizes(x)[0]) for _, x in self._others(var) if indexed_sizes(x)]
        as_short = any(isinstance(size, int) and size <= length for _, size in others)
        if var not in self.sides["a"] and var in self.sides["b"] and not as_short:
            past = Gate(var, gate.top, gate.left, Constant(np.array(length - 1)))
            words = f"no index passed its {length} rows"
            yield GateOutcome(name, words, past, 1, lambda outcome: True, watched=[var])
        is_own = (
            table in self.pair.own_constants
            if isinstance(table, Constant)
            else (table in self.pair.computed_constants and bool(self._others(table)))
        )
        if is_own and call.op is ops.gather:
            missing = np.ones(length, bool)
            for twin, _ in others:
                if (
                    twin.operands[1] == call.operands[1]
                    and twin.attrs == call.attrs
                    and twin.op is call.op
                ):
                    same = _same_rows(table, twin.operands[0], call.attrs["axis"])
                    missing[: len(same)] &= ~same
            yield Rows(name, "", gate, missing, watched=[var])

    def _of_opaque(self, name: str, var: Var, call: Call) -> Iterator[Obligation]:
        own = attributes(call)
        twins = [
            (x, c) for x, c in self._others(var) if c.attrs.get("label") == call.attrs["label"]
        ]
        shapes = [leaf.shape or () for x in (*call.operands, var) for leaf in types.leaves(x.type)]
        symbols = dims.symbols_of(size for shape in shapes for size in shape)
        leading = dims.symbols_of(shapes[0][:1]) if shapes else []
        for key, values in own.values.items():
            number = values[0] if len(values) == 1 else None
            is_size = type(number) is int and PLAIN_SIZE <= number <= MAX_HINT
            known = any(number in shape for shape in shapes)
            shared = any(attributes(twin).values.get(key) == values for _, twin in twins)
            if symbols and is_size and not known and not shared:
                lengths = [symbol for symbol in symbols if symbol not in leading] or symbols
                words = f"no size passed its {key} of {number}"
                yield AttributeAsSize(name, words, number, lengths, flag=_BY_SIZE)  # type: ignore[arg-type]
        for other, twin in twins if var in self.sides["b"] else ():
            if differing := _differing_attributes(call, twin):
                words = f"the calls differ in {listed(differing)}, and no trial made that matter"
                yield TwinCalls(
                    name, words, _numbers_of(call, twin), watched=[var, other], flag="--inputs"
                )

    def _size_cases(self, binding: Binding) -> Iterator[SizeCase]:
        """Each way in which a size of an op that one side alone has is bounded or divided."""
        var, expr = binding.var, binding.value
        if (var in self.sides["a"]) == (var in self.sides["b"]) or isinstance(expr, Var):
            return
        sizes = [size for leaf in types.leaves(var.type) for size in leaf.shape or ()]
        sizes += [
            size for x in walk.operands_of(expr) if isinstance(x, ShapeExpr) for size in x.dims
        ]
        reads_table = (
            isinstance(expr, Call) and expr.op.picks_rows and isinstance(expr.operands[0], Constant)
        )
        for part in (part for size in sizes for part in _applied(size)):
            p, q = part.left, part.right
            conditions = []
            if part.function in ("min", "max"):
                conditions = [Condition("<=", p + 1, q), Condition("<=", q + 1, p)]
                conditions += [Condition("==", p, q)] if reads_table else []
            elif (
                part.function == "floordiv" and isinstance(q, int) and PLAIN_SIZE < q < LARGEST_SIZE
            ):
                conditions = [Condition("<=", q + 1, p)]
            for condition in conditions:
                yield SizeCase(
                    self._name(var), f"no trial had sizes where {condition}", condition, True
                )


def _applied(size: dims.Dim) -> Iterator[dims.Applied]:
    factors = (x for monomial, _ in size.terms for x in monomial) if isinstance(size, Sym) else ()
    for factor in factors:
        if isinstance(factor, dims.Applied):
            yield factor
            yield from (
                inner for operand in (factor.left, factor.right) for inner in _applied(operand)
            )


def _fails_in(body: Body) -> Callable[[Invalid], bool]:
    inner = {binding.var for binding in walk.all_bindings(body.bindings)}
    return lambda outcome: bool(outcome.finite) or outcome.refused_at in inner


def _is_infinite(data: Array) -> bool:
    return data.dtype.kind == "f" and bool(np.isinf(data).any())


def _same_rows(table: Atom, twin: Atom, axis: int) -> Array:
    if not (isinstance(table, Constant) and isinstance(twin, Constant)):
        return np.zeros(0, bool)
    p, q = (np.moveaxis(x.data, axis, 0) for x in (table, twin))
    if p.shape[1:] != q.shape[1:]:
        return np.zeros(0, bool)
    count = min(len(p), len(q))
    return np.asarray((p[:count] == q[:count]).all(axis=tuple(range(1, p.ndim))))


def _differing_attributes(call: Call, twin: Call) -> list[str]:
    """For two calls on the same computed operands. A small constant counts as an attribute."""
    if len(call.operands) != len(twin.operands):
        return []
    found = []
    for at, (p, q) in enumerate(zip(call.operands, twin.operands, strict=True)):
        if p != q and not (isinstance(p, Constant) and isinstance(q, Constant)):
            return []
        found += [f"operand {at + 1}"] if p != q else []
    p_attrs, q_attrs = attributes(call), attributes(twin)
    keys = p_attrs.values.keys() | q_attrs.values.keys()
    if p_attrs.version != q_attrs.version:
        keys = p_attrs.values.keys() & q_attrs.values.keys()
    return found + sorted(key for key in keys if p_attrs.values.get(key) != q_attrs.values.get(key))


def _numbers_of(call: Call, twin: Call) -> tuple[list[float], list[float]]:
    """The numbers in two calls' attributes: those that go with what differs, and all."""
    p, q = attributes(call).values, attributes(twin).values
    kinds = (
        (float,) if is_float(_dtype(call.operands[0] if call.operands else Constant(0))) else (int,)
    )
    pointed: list[object] = []
    for key in p.keys() & q.keys():
        pointed += set(p[key]) ^ set(q[key])
        # Attributes of one length are columns of one table, as the nodes of a tree are.
        places = [at for at, (x, y) in enumerate(zip(p[key], q[key], strict=False)) if x != y]
        pointed += [x[at] for x in p.values() if len(x) == len(p[key]) for at in places[:8]]
    every = [x for side in (p, q) for values in side.values() for x in values]
    first, second = (
        sorted({x for x in found if isinstance(x, kinds) and np.isfinite(x)})
        for found in (pointed, every)
    )
    return first, second
