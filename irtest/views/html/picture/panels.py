"""The pieces of both graphs, as written, that are worth drawing."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import count

from attrs import frozen

from irtest.ir import Attrs, Call, TensorType, Type
from irtest.ir.text.literals import type_text, value_text
from irtest.ir.text.printer import ShortPrinter
from irtest.views.html.picture.drawn_graph import DrawnGraph, State, Vertex

_WHOLE, _EXCERPT = 22, 13
_MAX_PLACES = 3
_MAX_STEPS, _MAX_FAN = 9, 5
_MAX_DETAIL, _MAX_SIZE_TEXT = 200, 20
# What a step to a neighbour costs. Shape arithmetic and values that many ops read cost extra.
_DIFFERING_STEP, _SAME_STEP, _ASIDE_STEP = 1, 2, 4


@frozen
class Box:
    """One input, op or output."""

    op: str
    name: str
    type: str
    details: list[str]
    """Its constants and attributes, first those that its partner lacks."""
    state: State
    """`changed` has a partner with other constants, attributes or operands; `alone` has none."""
    culprit: bool
    operands: list[int | None]
    """The boxes that it reads; `None` for one that is not drawn."""
    read_elsewhere: bool
    partner: int | None
    """The box that stands in its place on the other side."""


@frozen
class Excerpt:
    boxes: list[Box]
    earlier: int
    """How many ops before the boxes are left out."""
    later: int


@frozen
class Panel:
    """The same part of both graphs. `b` is `None` if it has no graph."""

    a: Excerpt
    b: Excerpt | None


def differences(sides: Sequence[DrawnGraph]) -> list[Vertex]:
    """The vertices that differ, first those that are likeliest to matter."""
    found = (vertex for side in sides for vertex in side.vertices if vertex.state != "same")
    return sorted(found, key=lambda v: (not v.holds_floats, v.state == "alone", v.position))


def places(a: DrawnGraph, b: DrawnGraph | None, focus: Sequence[Vertex]) -> tuple[list[Panel], int]:
    """The surroundings of `focus`, then of other differences; and how many differing ops remain."""
    sides = [a] if b is None else [a, b]
    if all(len(side.vertices) <= _WHOLE for side in sides):
        return [_place(a, b, {vertex for side in sides for vertex in side.vertices})], 0
    differing = differences(sides)
    found: list[Panel] = []
    drawn: set[Vertex] = set()
    seeds = list(focus)
    while seeds and len(found) < _MAX_PLACES:
        chosen = _surroundings(seeds, set(a.vertices))
        found.append(_place(a, b, chosen))
        drawn |= chosen
        differing = [vertex for vertex in differing if vertex not in drawn]
        seeds = differing[:1]
    return found, len(differing)


def _surroundings(seeds: Sequence[Vertex], a_values: Collection[Vertex]) -> set[Vertex]:
    """The nearest vertices, each with its partner, so that both sides show the same context."""
    order = count()
    # The last ops of a long culprit come first, since that is where the results differ.
    heap = [(0, next(order), v) for v in sorted(seeds, key=lambda v: -v.position)]
    chosen: set[Vertex] = set()
    sizes: Counter[bool] = Counter()
    while heap:
        steps, _, vertex = heapq.heappop(heap)
        both = [v for v in (vertex, vertex.partner) if v is not None]
        room = _EXCERPT if steps else _WHOLE
        if vertex in chosen or any(sizes[v in a_values] >= room for v in both):
            continue
        for member in both:
            chosen.add(member)
            sizes[member in a_values] += 1
            # The many readers of one value would crowd out all else.
            for near in (*member.operands[:_MAX_FAN], *member.users[:_MAX_FAN]):
                step = _SAME_STEP if near.state == "same" else _DIFFERING_STEP
                aside = member.holds_floats and not near.holds_floats
                step += _ASIDE_STEP * (aside or len(near.users) > _MAX_FAN)
                if near not in chosen and steps + step <= _MAX_STEPS:
                    heapq.heappush(heap, (steps + step, next(order), near))
    return chosen


def _place(a: DrawnGraph, b: DrawnGraph | None, chosen: set[Vertex]) -> Panel:
    shown = [[v for v in side.vertices if v in chosen] for side in (a, b) if side is not None]
    numbers = {vertex: at for side in shown for at, vertex in enumerate(side)}
    return Panel(_excerpt(a, shown[0], numbers), _excerpt(b, shown[1], numbers) if b else None)


def _excerpt(side: DrawnGraph, shown: Sequence[Vertex], numbers: dict[Vertex, int]) -> Excerpt:
    hidden = [v.position for v in side.vertices if v.expr is not None and v not in numbers]
    last = max((vertex.position for vertex in shown if not vertex.is_output), default=-1)
    earlier = sum(position < last for position in hidden)
    return Excerpt([_box(vertex, numbers) for vertex in shown], earlier, len(hidden) - earlier)


def _box(vertex: Vertex, numbers: dict[Vertex, int]) -> Box:
    in_b = dict(_details(vertex.partner)) if vertex.partner else {}
    details = sorted(_details(vertex), key=lambda detail: detail[0] in in_b)
    return Box(
        vertex.op,
        vertex.name,
        type_text(_brief(vertex.atom.type)).replace("None", "?"),
        [text[:_MAX_DETAIL] for _, text in details],
        vertex.state,
        vertex.culprit,
        [numbers.get(operand) for operand in vertex.operands],
        any(user not in numbers for user in vertex.users),
        numbers.get(vertex.partner) if vertex.partner else None,
    )


def _brief(type_: Type) -> Type:
    """`type_` without the sizes that are long formulas, which would hide the others."""
    if not isinstance(type_, TensorType) or type_.shape is None:
        return type_
    sizes = (size if len(str(size)) <= _MAX_SIZE_TEXT else None for size in type_.shape)
    return TensorType(type_.dtype, tuple(sizes))


def _details(vertex: Vertex) -> Iterator[tuple[Hashable, str]]:
    """Each constant and attribute: something to compare it by, and its text."""
    if vertex.within:
        yield vertex.within, f"({vertex.within})"
    for literal in vertex.literals:
        yield literal, ShortPrinter().atom(literal)
    if isinstance(call := vertex.expr, Call):
        other = vertex.partner and vertex.partner.expr
        in_b = other.attrs if isinstance(other, Call) and other.op is call.op else {}
        for name, value in call.attrs.items():
            key = Attrs({name: value})
            usual = name in call.op.defaults and key == Attrs({name: call.op.defaults[name]})
            shared = name not in in_b or key == Attrs({name: in_b[name]})
            if not (usual and shared) and not isinstance(value, bytes):
                yield key, f"{name}={value_text(value)}"
