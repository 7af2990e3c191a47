"""What a search without a witness has still not seen, and so cannot call equivalent."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from irtest.base.errors import CannotRun, Error, LimitExceeded
from irtest.compare.search.pairing import Pairing
from irtest.compare.search.trials import Search
from irtest.ir import keys, limits, types, walk
from irtest.ir.dtypes import ANY, Array, to_numpy
from irtest.ir.expr import Atom, Binding, Body, Constant, If, Loop
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.walk import opaque_calls


def _bodies(bindings: Iterable[Binding]) -> Iterator[tuple[Binding, Body]]:
    for binding in walk.all_bindings(bindings):
        expr = binding.value
        idle = isinstance(expr, Loop) and any(
            isinstance(bound, Constant) and bound.data.item() <= 0
            for bound in (expr.trips, expr.condition)
        )
        yield from ((binding, body) for body in walk.bodies_of(expr) if not idle)


def untaken(search: Search, taken: Collection[Body]) -> list[tuple[str, Binding, Body]]:
    """The branches and loop bodies that no trial entered, and the other side has no copy of."""
    miter = search.miter
    differing = {binding.var for binding in miter.pair.differing}
    in_a, in_b = (
        list(_bodies(x for x in side.bindings if x.var in differing))
        for side in (miter.pair.a, miter.pair.b)
    )
    if all(body in taken for _, body in (*in_a, *in_b)):
        return []
    # What a copy reads from outside may be spelled otherwise, as long as it holds the same.
    sweep = Pairing(miter.graph, miter.a.outputs, miter.b.outputs, search.valid[:3], search.meter)
    for _ in sweep.run():
        pass
    spelled = {
        body: (walk.bodies_of(binding.value).index(body), keys.body_key(body, sweep.graph.resolve))
        for binding, body in (*in_a, *in_b)
    }
    return [
        (name, binding, body)
        for name, own, other in (("a", in_a, in_b), ("b", in_b, in_a))
        for binding, body in own
        if body not in taken and all(spelled[body] != spelled[twin] for _, twin in other)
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
        try:
            call.op(*map(_ones, call.operands), **call.attrs)
        except (LimitExceeded, MemoryError):
            continue
        except CannotRun:
            found[call.attrs["label"]] = None
        except (Error, *KERNEL_FAILURES):
            continue
    return list(found)


def _ones(atom: Atom) -> Array:
    type_ = types.leaves(atom.type)[0]
    shape = [dim if isinstance(dim, int) else 1 for dim in type_.shape or ()]
    limits.check_size(shape)
    return np.ones(shape, to_numpy("float32" if type_.dtype == ANY else type_.dtype))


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
    if search.unfinished:
        return f"{search.unfinished}; --inputs, --range or --dim can keep the trials smaller"
    if search.blocked and any(sample not in search.valid for sample in search.samples):
        return f"not every given input could be run: {search.blocked}"
    if search.blocked and 2 * search.valid_count < search.made:
        count = f"only {search.valid_count} of {search.made} trials could be run"
        return f"{count}: {search.blocked}; --inputs, --range or --dim can keep them smaller"
    if search.miter.a.effects != search.miter.b.effects:
        return "the calls with side effects differ, and no trial can observe them"
    return None
