"""Lays both excerpts out in layers, with partners at one height so that the eye can read across."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from statistics import fmean

from attrs import define, field, frozen

from irtest.compare.picture_graphs import Box, Excerpt, Place
from irtest.views.html.rendering import columns, fit

# In pixels. A column is the width of a character in the boxes' font.
_COLUMN, _PADDING = 6.65, 10
_SHORT, _TALL = 40, 55
_ROW_GAP, _BOX_GAP, _LANE_GAP, _MARGIN = 24, 16, 12, 22
_STUB, _ARROW = 13, 5
# By the most boxes in any row: how many columns a box may have.
_COLUMNS = {1: 48, 2: 33, 3: 22}
_LEAST_COLUMNS = 14
_SWEEPS = 8

Key = tuple[int, int]
"""A side, and the number of a box on it."""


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


def draw(place: Place) -> list[Drawing]:
    sides = [side for side in (place.a, place.b) if side is not None]
    rows = _rows(sides)
    crowd = max(Counter((side, row) for (side, _), row in rows.items()).values(), default=1)
    slots = [
        [_slot(box, rows[side, at], _COLUMNS[crowd]) for at, box in enumerate(excerpt.boxes)]
        for side, excerpt in enumerate(sides)
    ]
    heights = [0.0] * (max(rows.values(), default=0) + 1)
    for slot in (slot for side in slots for slot in side):
        heights[slot.row] = max(heights[slot.row], slot.height)
    return [_drawing(*side, heights) for side in zip(sides, slots, strict=True)]


def _slot(box: Box, row: int, room: int) -> Slot:
    op = fit(box.op, room, keep_end=False)
    left = room - columns(op) - 2
    type_ = fit(box.type, left, keep_end=False) if left >= 4 else ""
    name = fit(box.name, room)
    detail = fit(", ".join(box.details), room, keep_end=False)
    used = max(columns(op) + 2 + columns(type_), columns(name), columns(detail), _LEAST_COLUMNS)
    width = round(min(used, room) * _COLUMN) + 2 * _PADDING
    return Slot(row, box, op, type_, name, detail, width, _TALL if detail else _SHORT)


def _rows(sides: Sequence[Excerpt]) -> dict[Key, int]:
    """The row of each box: below its operands, near its readers, and in no crowded row."""
    boxes = {(s, at): box for s, side in enumerate(sides) for at, box in enumerate(side.boxes)}
    leaders = {key: key for key in boxes}

    def operands() -> dict[Key, list[Key]]:
        found: dict[Key, list[Key]] = {leader: [] for leader in leaders.values()}
        for key, box in boxes.items():
            found[leaders[key]] += [leaders[key[0], at] for at in box.operands if at is not None]
        return found

    for key, box in boxes.items():
        if key[0] == 1 and box.partner is not None:
            leaders[key] = (0, box.partner)
            try:
                TopologicalSorter(operands()).prepare()
            except CycleError:
                # The two sides have these ops in opposite orders.
                leaders[key] = key
    reads = operands()
    members = {leader: [k[0] for k in boxes if leaders[k] == leader] for leader in reads}
    rows: dict[Key, int] = {}

    def has_room(key: Key, row: int) -> bool:
        taken = Counter(s for other, at in rows.items() if at == row for s in members[other])
        return all(taken[side] < max(_COLUMNS) for side in members[key])

    order = list(TopologicalSorter(reads).static_order())
    for key in order:
        row = max((rows[operand] + 1 for operand in reads[key]), default=0)
        while not has_room(key, row):
            row += 1
        rows[key] = row
    for key in reversed(order):
        readers = [rows[other] for other in order for operand in reads[other] if operand == key]
        if readers and len(readers) >= len(reads[key]):
            lower = range(min(readers) - 1, rows[key], -1)
            rows[key] = next((row for row in lower if has_room(key, row)), rows[key])
    used = sorted(set(rows.values()))
    return {key: used.index(rows[leader]) for key, leader in leaders.items()}


def _drawing(excerpt: Excerpt, slots: list[Slot], heights: Sequence[float]) -> Drawing:
    rows: list[list[Slot]] = [[slot for slot in slots if slot.row == r] for r in range(len(heights))]
    lanes: dict[tuple[int, int], Slot] = {}
    routes: list[list[list[Slot] | None]] = []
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
    for row, height in zip(rows, heights, strict=True):
        for slot in row:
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
        for row in rows[:: -1 if sweep % 2 else 1]:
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
        for at in range(len(rows))[:: -1 if sweep % 2 else 1]:
            wishes = [
                fmean(other.x for other in [*slot.above, *slot.below] or [slot]) - offset
                for slot, offset in zip(rows[at], offsets[at], strict=True)
            ]
            for slot, offset, shift in zip(rows[at], offsets[at], _rising(wishes), strict=True):
                slot.x = offset + min(max(shift, 0), room - spans[at])
    slots = [slot for row in rows for slot in row]
    left = min((slot.x - slot.width / 2 for slot in slots), default=0) - _LANE_GAP
    for slot in slots:
        slot.x = round(slot.x - left)
    return round(max((slot.x + slot.width / 2 for slot in slots), default=0) + _LANE_GAP)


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


def _paths(slots: Sequence[Slot], routes: Sequence[Sequence[list[Slot] | None]]) -> list[str]:
    edges, stubs, arrows = [], [], []
    for slot, incoming in zip(slots, routes, strict=True):
        drawn = sorted(filter(None, incoming), key=lambda route: route[-2].x)
        ports: list[list[Slot] | None] = [*drawn, *[None] * min(len(incoming) - len(drawn), 3)]
        step = min(slot.width / (len(ports) + 1), 36)
        for at, route in enumerate(ports):
            x, y = round(slot.x + (at - (len(ports) - 1) / 2) * step), slot.y - _ARROW
            arrows.append(f"M{x} {slot.y:g}l-3.5-6h7z")
            if route is None:
                stubs.append(f"M{x} {y:g}v-{_STUB}")
                continue
            path = f"M{route[0].x:g} {route[0].y + route[0].height:g}"
            for upper, lower in pairwise(route):
                end_x, end_y = (x, y) if lower is slot else (lower.x, lower.y)
                middle = (upper.y + upper.height + end_y) / 2
                path += f"C{upper.x:g} {middle:g} {end_x:g} {middle:g} {end_x:g} {end_y:g}"
                path += "" if lower is slot else f"v{lower.height:g}"
            edges.append(path)
        if slot.box is not None and slot.box.read_elsewhere:
            x = round(slot.x + (slot.width / 2 - 16) * bool(slot.below))
            stubs.append(f"M{x} {slot.y + slot.height:g}v{_STUB}")
    return ["".join(parts) for parts in (edges, stubs, arrows)]
