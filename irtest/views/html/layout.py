"""Lays both excerpts out in layers, with partners at one height so that the eye can read across."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean, median

from attrs import define, evolve, field, frozen

from irtest.views.html.layers import rows_of
from irtest.views.html.picture.panels import Box, Excerpt, Panel
from irtest.views.html.rendering import columns, fit

# In pixels. A column is the width of a character in the boxes' font.
_COLUMN, _PADDING = 6.65, 10
_SHORT, _TALL = 40, 55
_ROW_GAP, _BOX_GAP, _LANE_GAP, _MARGIN = 26, 16, 12, 20
_STUB, _ARROW, _CORNER, _PORT_GAP, _SNAP = 12, 5, 16, 22, 10
_MAX_STUBS = 3
# By the most boxes in any row: how many columns a box may have.
_COLUMNS = {1: 46, 2: 33, 3: 22}
_LEAST_COLUMNS = 14
_SWEEPS = 8
_BENT = 0.01


@define(eq=False)
class Slot:
    """A box, or a lane in which an edge passes a row."""

    row: int
    box: Box | None = None
    op: str = ""
    type: str = ""
    name: str = ""
    detail: str = ""
    width: float = 0
    height: float = 0
    x: float = 0
    """Of its middle."""
    y: float = 0
    above: list[Slot] = field(factory=list)
    below: list[Slot] = field(factory=list)


Route = list[Slot]


@frozen
class Drawing:
    excerpt: Excerpt
    width: int
    height: int
    slots: list[Slot]
    edges: str
    """SVG path data, as are the next two."""
    stubs: str
    """The loose ends of edges to what is not drawn."""
    arrows: str
    left: int = 0


def draw(place: Panel) -> list[Drawing]:
    sides = [side for side in (place.a, place.b) if side is not None]
    lengths = [len(box.name) for side in sides for box in side.boxes]
    rows = rows_of(sides, 2 if median(lengths or [0]) > _COLUMNS[3] else 3)
    crowd = max(Counter((side, row) for (side, _), row in rows.items()).values(), default=1)
    slots = [
        [_slot(box, rows[side, at], _COLUMNS[crowd]) for at, box in enumerate(excerpt.boxes)]
        for side, excerpt in enumerate(sides)
    ]
    heights = [0.0] * (max(rows.values(), default=0) + 1)
    every = [slot for side in slots for slot in side]
    width = max((slot.width for slot in every), default=0)
    for slot in every:
        slot.width, heights[slot.row] = width, max(heights[slot.row], slot.height)
    drawings = [_drawing(*side, heights) for side in zip(sides, slots, strict=True)]
    # Drawings of equal width shrink alike on a small screen, so their rows stay level.
    widest = max(drawing.width for drawing in drawings)
    return [evolve(d, width=widest, left=(d.width - widest) // 2) for d in drawings]


def _slot(box: Box, row: int, room: int) -> Slot:
    op = fit(box.op, room, keep_end=False)
    left = room - columns(op) - 2
    type_ = fit(box.type, left, keep_end=False) if left >= 4 else ""
    name = fit(box.name, room)
    detail = fit(", ".join(box.details), room, keep_end=False)
    used = max(columns(op) + 2 + columns(type_), columns(name), columns(detail), _LEAST_COLUMNS)
    width = round(min(used, room) * _COLUMN) + 2 * _PADDING
    return Slot(row, box, op, type_, name, detail, width, _TALL if detail else _SHORT)


def _drawing(excerpt: Excerpt, slots: list[Slot], heights: Sequence[float]) -> Drawing:
    rows: list[list[Slot]] = [
        [slot for slot in slots if slot.row == r] for r in range(len(heights))
    ]
    lanes: dict[tuple[int, int], Slot] = {}
    routes: list[list[Route | None]] = []
    for slot, box in zip(slots, excerpt.boxes, strict=True):
        routes.append([])
        for at in box.operands:
            if at is None:
                routes[-1].append(None)
                continue
            # The edges from one value share a lane for as long as they go the same way.
            between = range(slots[at].row + 1, slot.row)
            for row in between:
                if (at, row) not in lanes:
                    rows[row].append(lanes.setdefault((at, row), Slot(row, height=heights[row])))
            route = [slots[at], *(lanes[at, row] for row in between), slot]
            for upper, lower in pairwise(route):
                if lower not in upper.below:
                    upper.below.append(lower)
                    lower.above.append(upper)
            routes[-1].append(route)
    rows = _untangled(rows)
    width = _spread(rows)
    top = float(_MARGIN)
    for level, height in zip(rows, heights, strict=True):
        for slot in level:
            slot.y, slot.height = top, height
        top += height + _ROW_GAP
    return Drawing(excerpt, width, round(top - _ROW_GAP + _MARGIN), slots, *_paths(slots, routes))


def _crossings(rows: Sequence[Sequence[Slot]]) -> int:
    places = {slot: at for row in rows for at, slot in enumerate(row)}
    return sum(
        places[p] > places[q]
        for row in rows
        for left, right in combinations(row, 2)
        for p in left.below
        for q in right.below
    )


def _untangled(rows: list[list[Slot]]) -> list[list[Slot]]:
    """Sort each row by where its neighbours are, down and up in turn, and keep the best order."""
    best = [list(row) for row in rows]
    for sweep in range(_SWEEPS):
        for row in reversed(rows) if sweep % 2 else rows:
            places = {slot: (at + 0.5) / len(r) for r in rows for at, slot in enumerate(r)}
            near = {slot: slot.below if sweep % 2 else slot.above for slot in row}
            row.sort(key={s: fmean(places[n] for n in near[s] or [s]) for s in row}.__getitem__)
        if _crossings(rows) < _crossings(best):
            best = [list(row) for row in rows]
    return best


def _spread(rows: Sequence[Sequence[Slot]]) -> int:
    """Give each slot its x, as near to its neighbours as its row allows. Returns the width."""
    offsets = [_packed(row) for row in rows]
    spans = [o[-1] + row[-1].width / 2 if row else 0 for row, o in zip(rows, offsets, strict=True)]
    room = max(spans) + 2 * _BOX_GAP
    for row, offset, span in zip(rows, offsets, spans, strict=True):
        for slot, x in zip(row, offset, strict=True):
            slot.x = x + (room - span) / 2
    for sweep in range(4 * _SWEEPS):
        for at in sorted(range(len(rows)), reverse=sweep % 2 == 1):
            wishes = [_wish(slot) - x for slot, x in zip(rows[at], offsets[at], strict=True)]
            for slot, x, shift in zip(rows[at], offsets[at], _rising(wishes), strict=True):
                slot.x = x + min(max(shift, 0), room - spans[at])
    for row in rows:
        _straighten(row)
    slots = [slot for row in rows for slot in row]
    left = min((slot.x - slot.width / 2 for slot in slots), default=0) - _LANE_GAP
    for slot in slots:
        slot.x = round(slot.x - left)
    return round(max((slot.x + slot.width / 2 for slot in slots), default=0) + _LANE_GAP)


def _straighten(row: Sequence[Slot]) -> None:
    """Align a box with a box almost above it, and a lane with a lane, where there is room."""
    for slot in row:
        for upper in slot.above:
            like = (upper.box is None) == (slot.box is None) and abs(upper.x - slot.x) <= _SNAP
            gaps = (abs(s.x - upper.x) - (s.width + slot.width) / 2 for s in row if s is not slot)
            if like and min(gaps, default=_SNAP) >= _SNAP * 0.7:
                slot.x = upper.x


def _wish(slot: Slot) -> float:
    """Edges bend where they enter or leave a lane, so that chains and lanes can stay straight."""
    near = [*slot.above, *slot.below] or [slot]
    weights = [1 if (other.box is None) == (slot.box is None) else _BENT for other in near]
    return fmean([other.x for other in near], weights)


def _packed(row: Sequence[Slot]) -> list[float]:
    found = [slot.width / 2 for slot in row[:1]]
    for left, right in pairwise(row):
        gap = _BOX_GAP if left.box or right.box else _LANE_GAP
        found.append(found[-1] + left.width / 2 + gap + right.width / 2)
    return found


def _rising(values: Sequence[float]) -> list[float]:
    """The nearest sequence that never falls, found by pooling neighbours that are out of order."""
    pools: list[list[float]] = []
    for value in values:
        pools.append([value])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return [fmean(pool) for pool in pools for _ in pool]


def _within(slot: Slot, x: float, share: float = 1) -> float:
    reach = (slot.width / 2 - _CORNER) * share
    return min(max(x, slot.x - reach), slot.x + reach)


def _port(slot: Slot, other: Slot) -> float:
    """Where an edge to or from `other` would best meet the box."""
    return _within(slot, other.x, 1 if other.box is None else 0.4)


def _paths(slots: Sequence[Slot], routes: Sequence[Sequence[Route | None]]) -> tuple[str, str, str]:
    edges, stubs, arrows = [], [], []
    for slot, incoming in zip(slots, routes, strict=True):
        drawn = [route for route in incoming if route is not None]
        ends = [*drawn, *[None] * min(len(incoming) - len(drawn), _MAX_STUBS)]
        ends.sort(key=lambda route: route[-2].x if route else slot.x)
        step = min((slot.width - 2 * _CORNER) / max(len(ends), 1), _PORT_GAP)
        ports = (_port(slot, route[-2]) if route else slot.x for route in ends)
        wishes = [port - at * step for at, port in enumerate(ports)]
        for at, (route, wish) in enumerate(zip(ends, _rising(wishes), strict=True)):
            spare = (len(ends) - 1) * step
            x = round(_within(slot, _within(slot, wish + spare) - spare) + at * step)
            arrows.append(f"M{x} {slot.y:g}l-3.5-6h7z")
            if route is None:
                stubs.append(f"M{x} {slot.y - _ARROW:g}v-{_STUB}")
            else:
                edges.append(_edge(route, x))
        if slot.box is not None and slot.box.read_elsewhere:
            x = round(slot.x - 0.7 * (slot.width / 2 - _CORNER) * bool(slot.below))
            stubs.append(f"M{x} {slot.y + slot.height:g}v{_STUB}")
    return "".join(edges), "".join(stubs), "".join(arrows)


def _edge(route: Route, end: float) -> str:
    x, y = round(_port(route[0], route[1])), route[0].y + route[0].height
    path = f"M{x} {y:g}"
    for slot in route[1:]:
        to_x, to_y = (round(end), slot.y - _ARROW) if slot.box else (round(slot.x), slot.y)
        middle = (y + to_y) / 2
        path += f"C{x} {middle:g} {to_x} {middle:g} {to_x} {to_y:g}"
        path += "" if slot.box else f"v{slot.height:g}"
        x, y = to_x, slot.y + slot.height
    return path
