"""Chooses the values of `b` to plot, and finds the value of `a` to measure each against."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from irtest.compare.explain import drift
from irtest.compare.proof.miter import Miter, Side
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.pairing import Pairing
from irtest.ir import Atom, Var
from irtest.views.html.picture.drawn_graph import DrawnGraph, Vertex

_MAX_POINTS = 160
_AROUND_CULPRIT = 12


class ValuePair(NamedTuple):
    """A vertex of `b` and its counterpart in `a`, and the values of the miter that they are."""

    vertex: Vertex
    counterpart: Vertex
    in_a: Atom
    in_b: Atom


def vertices_by_value(drawn: DrawnGraph, side: Side, miter: Miter) -> dict[Var, Vertex]:
    """For each value of the miter that depends on an input, the first vertex that holds it."""
    found: dict[Var, Vertex] = {}
    for var, vertex in drawn.by_var.items():
        if isinstance(image := side.images.get(var), Var) and image in miter.graph.varying:
            found.setdefault(image, vertex)
    return found


def pairs_with_itself(a: DrawnGraph, miter: Miter) -> list[ValuePair]:
    """For a `b` that we cannot see into."""
    inner = vertices_by_value(a, miter.a, miter).items()
    values = [*inner, *zip(miter.a.outputs, a.outputs, strict=False)]
    return _worth_plotting([ValuePair(vertex, vertex, x, x) for x, vertex in values])


def value_pairs(
    a: DrawnGraph, b: DrawnGraph, miter: Miter, trial: Trial, lossy: bool
) -> list[ValuePair]:
    """Values are paired as they are for the verdict: by what they hold, never by name."""
    in_a, in_b = vertices_by_value(a, miter.a, miter), vertices_by_value(b, miter.b, miter)
    if lossy:
        partners = {layer.in_b: layer.in_a for layer in drift.layers(miter, trial, Meter())}
    else:
        partners = _equal_values(miter, trial, _culprit_ends(in_a, in_b))
    inner = [
        ValuePair(vertex, in_a[partner], partner, value)
        for value, vertex in in_b.items()
        if (partner := partners.get(value, value)) in in_a
    ]
    outputs = map(ValuePair, b.outputs, a.outputs, miter.a.outputs, miter.b.outputs)
    return _worth_plotting([*inner, *outputs])


def _culprit_ends(in_a: Mapping[Var, Vertex], in_b: Mapping[Var, Vertex]) -> dict[Var, Var]:
    """The culprit's last value in `b`, with the value of `a` that it should have been."""
    blamed_a, blamed_b = ([x for x in side if side[x].culprit] for side in (in_a, in_b))
    return dict(zip(blamed_b[-1:], blamed_a[-1:], strict=False))


def _equal_values(miter: Miter, trial: Trial, repairs: Mapping[Var, Var]) -> dict[Var, Var]:
    """For values of `b`, the values of `a` that they equal once `repairs` are made."""
    pairing = Pairing(miter.graph, miter.a.outputs, miter.b.outputs, [trial], Meter())
    for binding, _ in zip(pairing.in_b, pairing.run(), strict=True):
        if repairs.get(binding.var) in pairing.a_values:
            pairing.merge(repairs[binding.var], binding.var)
    merged = ((binding.var, pairing.graph.resolve(binding.var)) for binding in pairing.in_b)
    return {in_b: in_a for in_b, in_a in merged if isinstance(in_a, Var)}


def _worth_plotting(pairs: list[ValuePair]) -> list[ValuePair]:
    """An even spread of the float values, with the outputs and all that is near the culprit."""
    pairs = [pair for pair in pairs if _is_of_interest(pair.vertex)]
    if len(pairs) <= _MAX_POINTS:
        return pairs
    culprits = [at for at, pair in enumerate(pairs) if pair.vertex.culprit]
    ends = [*culprits[:1], *culprits[-1:]]
    kept = {at + step for at in ends for step in range(-_AROUND_CULPRIT, _AROUND_CULPRIT)}
    outputs = [at for at, pair in enumerate(pairs) if pair.vertex.is_output]
    kept.update(outputs[: _MAX_POINTS // 4])
    kept.update(np.linspace(0, len(pairs) - 1, _MAX_POINTS - len(kept)).astype(int).tolist())
    return [pair for at, pair in enumerate(pairs) if at in kept]


def _is_of_interest(vertex: Vertex) -> bool:
    """An op that only outputs read is left out, since the output's own point shows it."""
    if vertex.expr is not None and all(user.is_output for user in vertex.users):
        return False
    return vertex.holds_floats or vertex.culprit or vertex.is_output
