"""Places the errors and the noise on a logarithmic scale, each relative to its value's size."""

from __future__ import annotations

import math
from itertools import groupby

from attrs import frozen

from irtest.compare.picture_errors import Point, Profile
from irtest.views.html.rendering import fit

WIDTH, HEIGHT = 1080, 280
LEFT, RIGHT, TOP, BOTTOM = 58, 1068, 26, 252

_INSET = 18
# Zero and infinity have no place on the scale, so each gets a line of its own beyond it.
_OFF_SCALE = 24
_MAX_TICKS, _MAX_DECADES = 7, 24
_NAMED_POINTS = 9
_COLUMN = 6.7


@frozen
class Mark:
    point: Point
    x: float
    y: float
    beyond: bool
    """Whether the error is larger than the noise."""


@frozen
class Label:
    x: float
    text: str
    anchor: str


@frozen
class Plot:
    marks: list[Mark]
    line: str
    """SVG path data, as are the next two."""
    noise_line: str
    noise_area: str
    ticks: list[tuple[float, str]]
    labels: list[Label]
    culprit: Label | None


def _relative(amount: float, point: Point) -> float:
    return amount / (point.size or 1)


def plot(profile: Profile) -> Plot:
    points = profile.points
    amounts = [_relative(x, p) for p in points for x in (p.error, p.noise) if x is not None]
    decades = [math.log10(x) for x in amounts if 0 < x < math.inf] or [-7.0]
    high = math.floor(max(decades)) + 1
    low = min(max(math.floor(min(decades)), high - _MAX_DECADES), high - 2)
    stride = math.ceil((high - low) / _MAX_TICKS)
    low = high - stride * math.ceil((high - low) / stride)
    unbounded = math.inf in amounts
    top, bottom = TOP + _OFF_SCALE * unbounded, BOTTOM - _OFF_SCALE

    def height(amount: float) -> float:
        if amount in (0, math.inf):
            return TOP if amount else BOTTOM
        share = max(math.log10(amount) - low, 0) / (high - low)
        return round(bottom - share * (bottom - top), 1)

    span = RIGHT - LEFT - 2 * _INSET
    shares = [at / (len(points) - 1) if len(points) > 1 else 0.5 for at in range(len(points))]
    placed = [(round(LEFT + _INSET + span * s, 1), p) for s, p in zip(shares, points, strict=True)]
    marks = [
        Mark(p, x, height(_relative(p.error, p)), _is_beyond(p))
        for x, p in placed
        if p.error is not None
    ]
    noise = [(x, height(_relative(p.noise, p))) for x, p in placed if p.noise is not None]
    if noise:
        noise = [(noise[0][0] - _INSET, noise[0][1]), *noise, (noise[-1][0] + _INSET, noise[-1][1])]
    ticks = [(height(10.0**d), f"1e{d}" if d else "1") for d in range(low, high + 1, stride)]
    ticks += [(BOTTOM, "0"), *[(TOP, "∞")] * unbounded]
    seen = groupby(placed, key=lambda item: item[1].error is not None)
    stretches = [[(x, height(_relative(p.error or 0, p))) for x, p in run] for on, run in seen if on]
    blamed = [(x, p) for x, p in placed if p.culprit]
    first = next((item for item in blamed if _is_beyond(item[1])), blamed[-1] if blamed else None)
    return Plot(
        marks,
        "".join(map(_path, stretches)),
        _path(noise),
        f"{_path(noise)}V{BOTTOM}H{noise[0][0]:g}z" if noise else "",
        ticks,
        _labels(placed),
        first and _label(first[0], f"culprit {fit(first[1].name, 56)}"),
    )


def _is_beyond(point: Point) -> bool:
    return point.error == math.inf or (point.noise is not None and (point.error or 0) > point.noise)


def _path(corners: list[tuple[float, float]]) -> str:
    return "M" * bool(corners) + "L".join(f"{x:g} {y:g}" for x, y in corners)


def _label(x: float, text: str) -> Label:
    half = len(text) * _COLUMN / 2
    return Label(x, text, "start" if x - half < LEFT else "end" if x + half > RIGHT else "middle")


def _labels(placed: list[tuple[float, Point]]) -> list[Label]:
    """The names below the axis: all of a few points, or an even spread of many."""
    count = len(placed) if len(placed) <= _NAMED_POINTS else 4
    chosen = [placed[round(at * (len(placed) - 1) / max(count - 1, 1))] for at in range(count)]
    room = int((RIGHT - LEFT) / max(count - 1, 1) / _COLUMN * 0.62)
    return [_label(x, fit(point.name, min(room, 40))) for x, point in chosen]
