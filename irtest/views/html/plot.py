"""Places the errors and the noise on a logarithmic scale, each relative to its value's size."""

from __future__ import annotations

import math
from itertools import groupby

from attrs import frozen

from irtest.views.html.picture.errors import PlotPoint, Profile
from irtest.views.html.rendering import columns, fit

WIDE, NARROW = 1080, 360

_HEIGHT = 280
_LEFT, _TOP, _BOTTOM = 46, 26, 252
_INSET = 14
# Zero and infinity have no place on the scale, so each gets a line of its own beyond it.
_OFF_SCALE = 28
_MAX_TICKS, _MAX_DECADE = 7, 18
_NAME_COLUMNS = 30
_COLUMN = 6.7


@frozen
class Mark:
    point: PlotPoint
    x: float
    y: float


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
    width: int
    height: int = _HEIGHT
    left: int = _LEFT
    top: int = _TOP
    bottom: int = _BOTTOM


def _relative(amount: float, point: PlotPoint) -> float:
    return amount / (point.size or 1)


def plot(profile: Profile, width: int) -> Plot:
    points = profile.points
    # Relative to a value that is all zeros, no noise means anything.
    levels = {
        at: _relative(p.noise, p) for at, p in enumerate(points) if p.noise is not None and p.size
    }
    amounts = [*levels.values(), *(_relative(p.error or 0, p) for p in points)]
    decades = [math.log10(x) for x in amounts if 0 < x < math.inf] or [-7.0]
    high = min(math.floor(max(decades)) + 1, _MAX_DECADE)
    low = min(max(math.floor(min(decades)), -_MAX_DECADE), high - 3)
    stride = math.ceil((high - low) / _MAX_TICKS)
    low = high - stride * math.ceil((high - low) / stride)
    unbounded = math.inf in amounts
    top, bottom = _TOP + _OFF_SCALE * unbounded, _BOTTOM - _OFF_SCALE

    def height(amount: float) -> float:
        if amount in (0, math.inf):
            return _TOP if amount else _BOTTOM
        share = (min(max(math.log10(amount), low), high) - low) / (high - low)
        return round(bottom - share * (bottom - top), 1)

    def along(at: float) -> float:
        share = at / (len(points) - 1) if len(points) > 1 else 0.5
        return round(_LEFT + _INSET + (width - _LEFT - 2 * _INSET) * share, 1)

    placed = [(along(at), point) for at, point in enumerate(points)]
    marks = [Mark(p, x, height(_relative(p.error, p))) for x, p in placed if p.error is not None]
    noise = [(along(at), height(level)) for at, level in levels.items()]
    if noise:
        noise = [(noise[0][0] - _INSET, noise[0][1]), *noise, (noise[-1][0] + _INSET, noise[-1][1])]
    ticks = [(height(10.0**d), f"1e{d}" if d else "1") for d in range(low, high + 1, stride)]
    ticks += [(_BOTTOM, "0"), *[(_TOP, "∞")] * unbounded]
    seen = groupby(placed, key=lambda item: item[1].error is not None)
    stretches = [
        [(x, height(_relative(p.error or 0, p))) for x, p in run] for on, run in seen if on
    ]
    blamed = profile.culprit
    return Plot(
        marks,
        "".join(map(_path, stretches)),
        _path(noise),
        f"{_path(noise)}V{_BOTTOM}H{noise[0][0]:g}z" if noise else "",
        ticks,
        _labels(placed, width),
        blamed and _label(along(blamed[0]), f"culprit {fit(blamed[1], width // 18)}", width),
        width,
    )


def _path(corners: list[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x:g} {y:g}" for x, y in corners) if corners else ""


def _label(x: float, text: str, width: int) -> Label:
    half = len(text) * _COLUMN / 2
    return Label(x, text, "start" if x - half < _LEFT else "end" if x + half > width else "middle")


def _labels(placed: list[tuple[float, PlotPoint]], width: int) -> list[Label]:
    """The names below the axis: of as many points as there is room for."""
    longest = min(max(columns(fit(p.name, _NAME_COLUMNS)) for _, p in placed), width // 18)
    count = min(len(placed), int((width - _LEFT) / _COLUMN / (1.5 * longest + 4)) + 1, 16)
    chosen = [placed[round(at * (len(placed) - 1) / max(count - 1, 1))] for at in range(count)]
    return [_label(x, fit(point.name, longest), width) for x, point in chosen]
