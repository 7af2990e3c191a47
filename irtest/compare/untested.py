"""What a search without a witness has still not seen, and so cannot call equivalent."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator

import numpy as np

from irtest.compare.graph import Pair, opaque_calls
from irtest.compare.search import Search
from irtest.ir import types, walk
from irtest.ir.dtypes import ANY, to_numpy
from irtest.ir.errors import CannotRun, Error
from irtest.ir.expr import Atom, Binding, Body, Call, If, Var
from irtest.ir.inference import KERNEL_FAILURES


def _spelling(body: Body, shared: Collection[Var], places: dict[Atom, Hashable]) -> Hashable:
    """Equal for bodies that do the same to what they read."""

    def place(atom: Atom) -> Hashable:
        if isinstance(atom, Var) and atom not in shared:
            return places.setdefault(atom, len(places))
        return atom

    steps: list[object] = [tuple(map(place, body.params))]
    for binding in body.bindings:
        expr = binding.value
        head = (
            (expr.op, expr.attrs) if isinstance(expr, Call) else getattr(expr, "index", type(expr))
        )
        inner = tuple(_spelling(nested, shared, places) for nested in walk.bodies_of(expr))
        steps.append(
            (head, inner, *map(place, walk.flatten(walk.operands_of(expr))), place(binding.var))
        )
    return (*steps, *map(place, walk.flatten([body.result])))


def _bodies(bindings: Iterable[Binding]) -> Iterator[tuple[Binding, Body]]:
    for binding in walk.all_bindings(bindings):
        yield from ((binding, body) for body in walk.bodies_of(binding.value))


def untaken(pair: Pair, taken: Collection[Body]) -> list[tuple[str, Binding, Body]]:
    """The branches and loop bodies that no trial entered, and the other side has no copy of."""
    in_a = {binding.var for binding in pair.a.bindings}
    shared = {*pair.params, *(x.var for x in pair.b.bindings if x.var in in_a)}
    mine, theirs = (
        [
            (x, body, _spelling(body, shared, {}))
            for x, body in _bodies(y for y in side.bindings if y.var not in shared)
        ]
        for side in (pair.a, pair.b)
    )
    return [
        (name, binding, body)
        for name, own, other in (("a", mine, theirs), ("b", theirs, mine))
        for binding, body, spelling in own
        if body not in taken and all(spelling != twin for _, _, twin in other)
    ]


def describe_untaken(side: str, binding: Binding, body: Body) -> str:
    expr, where = binding.value, ", ".join(binding.var.sources) or binding.var.name
    if isinstance(expr, If):
        return f"the {'then' if body is expr.then else 'else'} branch of {where} in {side}"
    return f"the body of the loop {where} in {side}"


def unrunnable(bindings: Iterable[Binding]) -> list[str]:
    """The opaque ops that nothing can run, found by trying each on ones."""
    found: dict[str, None] = {}
    for call in {call.attrs: call for call in opaque_calls(bindings)}.values():
        operands = []
        for type_ in (types.leaves(atom.type)[0] for atom in call.operands):
            shape = [dim if isinstance(dim, int) else 1 for dim in type_.shape or ()]
            operands.append(
                np.ones(shape, to_numpy("float32" if type_.dtype == ANY else type_.dtype))
            )
        try:
            call.op(*operands, **call.attrs)
        except CannotRun:
            found[call.attrs["label"]] = None
        except (Error, *KERNEL_FAILURES):
            continue
    return list(found)


def why_inconclusive(search: Search) -> str | None:
    """What the trials lack, with the flag that would help; `None` if they lack nothing."""
    if search.valid_count == 0 and search.blocked:
        if missing := unrunnable(search.miter.graph.bindings.values()):
            return f"nothing can run {', '.join(missing)}, and the graphs differ ({search.blocked})"
        return f"no trial could be run: {search.blocked}; --inputs or --dim can make them smaller"
    if search.valid_count == 0:
        if search.samples:
            return f"a does not accept the given inputs: {search.refusal}; check --inputs"
        if not search.generates:
            return "no trial was made; raise --trials or give --inputs"
        cause = search.refusal or "no sizes satisfy its shapes"
        return f"no valid input was found ({cause}); try --inputs, --range or --dim"
    if search.blocked and (missing := unrunnable(search.miter.graph.bindings.values())):
        return f"some trials reach {', '.join(missing)}, which nothing can run"
    if blank := [
        name for name, seen in zip(search.outputs, search.seen_finite, strict=True) if not seen
    ]:
        return f"a never gave a finite {', '.join(blank)}; try --inputs, --range or --only"
    if search.miter.a.effects != search.miter.b.effects:
        return "the calls with side effects differ, and no trial can observe them"
    return None
