"""Narrows a culprit down: into branches and loops, and to the ops whose results are wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, RunError
from irtest.base.wording import counted
from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.distances import is_numeric, same_objects
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.compare.search.localise import Site, localise
from irtest.compare.search.probes import Probe
from irtest.ir import Atom, Binding, Body, Constant, If, Loop, TupleItem, Var, walk
from irtest.ir.op import Value

_MOST_TRIPS = 256
_MOST_OPS = 48


def refined(site: Site, graph: Graph, trial: Trial, meter: Meter) -> Site:
    if not site.a or not site.b or len(site.a) + len(site.b) > _MOST_OPS:
        return site
    if len(site.b) == 1 and not walk.bodies_of(site.b[0].value):
        return site
    probe = Probe(graph, trial, meter, graph.cone(x.var for x in (*site.a, *site.b)))
    held = [probe.value(x.var) for x in site.a]
    right = {
        x.var for x in site.b[:-1] if any(_is_copy(probe.value(x.var), value) for value in held)
    }
    site = evolve(site, b=[x for x in site.b if x.var not in right])
    p, q = ([x for x in side if walk.bodies_of(x.value)] for side in (site.a, site.b))
    only_control = all(x in q or isinstance(x.value, TupleItem) for x in site.b)
    if len(p) == len(q) == 1 and only_control:
        try:
            return _inside(p[0], q[0], probe, meter) or site
        except (RunError, CannotRun, KeyError):
            return site
    return site


def _is_copy(p: Value, q: Value) -> bool:
    return is_numeric(p) and is_numeric(q) and same_objects(p, q)


def _inside(in_a: Binding, in_b: Binding, probe: Probe, meter: Meter) -> Site | None:
    """The culprit in the branch that both take, or on the first trip that they disagree on."""
    p, q = in_a.value, in_b.value
    starts = [list(map(probe.value, walk.operands_of(expr))) for expr in (p, q)]
    outer = list(dict.fromkeys((*walk.free_vars(p), *walk.free_vars(q))))
    if type(p) is not type(q) or not same_objects(*starts):
        return None
    values = [probe.values[var] for var in outer]
    if isinstance(p, If) and isinstance(q, If):
        bodies = (p.then, q.then) if starts[0][0] else (p.otherwise, q.otherwise)
        return _in_bodies(*bodies, outer, evolve(probe.trial, arrays=tuple(values)), meter)
    assert isinstance(p, Loop) and isinstance(q, Loop)
    trips, _, *state = starts[0]
    step = evolve(p.body, params=(*outer, *p.body.params))
    for trip in range(min(int(trips), _MOST_TRIPS)):
        arrays = (*values, np.array(trip), *state)
        if site := _in_bodies(p.body, q.body, outer, evolve(probe.trial, arrays=arrays), meter):
            return site
        goes_on, *results = PlainRun(meter).run(step, arrays, probe.trial.sizes)
        if not goes_on:
            break
        state = results[: len(state)]
    return None


def _in_bodies(p: Body, q: Body, outer: Sequence[Var], trial: Trial, meter: Meter) -> Site | None:
    shared = [Binding(y, x) for x, y in zip(p.params, q.params, strict=True) if x is not y]
    bindings = dict.fromkeys((*p.bindings, *shared, *q.bindings))
    graph = Graph([*outer, *p.params], bindings)
    probe = Probe(graph, trial, meter, bindings)
    for x, y in zip(walk.flatten([p.result]), walk.flatten([q.result]), strict=False):
        if not same_objects(probe.value(x), probe.value(y)):
            site = refined(localise(graph, x, y, None, [trial], meter), graph, trial, meter)
            computing = [binding for binding in site.b if binding not in shared]
            if computing or site.reader:
                return evolve(site, b=computing, region=None)
            raise KeyError(y)
    return None


def differing_tables(site: Site) -> str:
    """Says where two constants of one shape differ, which the text of their ops cannot show."""

    def tables(value: Atom, ops: Sequence[Binding | None]) -> list[Constant]:
        found = walk.constants_in(filter(None, ops), [value])
        return [x for x in found if x.data.size > 1 and is_numeric(x.data)]

    in_a, in_b = (
        tables(site.in_a, [*site.a, site.a_reader]),
        tables(site.in_b, [*site.b, site.reader]),
    )
    for q in (table for table in in_b if table not in in_a):
        for p in (table for table in in_a if table.type == q.type and table not in in_b):
            if len(where := np.argwhere(p.data != q.data)):
                with np.errstate(all="ignore"):
                    gaps = np.abs(p.data.astype(np.complex128) - q.data.astype(np.complex128))
                worst = [int(at) for at in np.unravel_index(np.argmax(gaps), gaps.shape)]
                name = q.name or p.name or str(q.type)
                count = counted(len(where), "number")
                return f"the two versions of {name} differ in {count}, most at {worst}"
    return ""
