"""The page of `irtest precision`, which plots range and harm along the graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from irtest.ir.dtypes import float_format
from irtest.lossy.report import PrecisionReport
from irtest.views import precision as words
from irtest.views.html.plot import NARROW, WIDE
from irtest.views.html.rendering import render

_LEFT, _TOP, _BOTTOM, _INSET = 52, 16, 232, 14
_MOST_TICKS, _MOST_POINTS = 7, 1500
# Masks and overflows would squeeze all else flat, so they sit on the edge of the scale.
_DECADES, _DECIBELS = (-6, 12), (-20, 140)


class Point(NamedTuple):
    level: float
    title: str
    tone: str


class Chart(NamedTuple):
    width: int
    marks: list[tuple[float, float, Point]]
    ticks: list[tuple[float, str]]
    limit: float | None


def precision_page(report: PrecisionReport, names: Sequence[str] = ()) -> str:
    """`names` are those of the one or two models."""
    tones = {
        x.name: "unsure" if x.harmless or x.kind == "headroom" else "bad" for x in report.findings
    }
    ranges = [
        Point(
            _clamped(math.log10(max(-x.low, x.high, 1e-300)), _DECADES),
            f"{x.name}: {x.low:.3g} to {x.high:.3g}, headroom {x.headroom:.3g}x",
            tones.get(x.name, "unsure" if x.headroom < 1 else ""),
        )
        for x in report.ranges
    ]
    harms = [
        Point(
            -_clamped(x.sqnr, _DECIBELS),
            f"{x.names[0]}: {x.sqnr:.1f} dB, {x.kind}, {words.cause_text(x)}",
            "bad" if x.cause != "rounding" else "good" if x.kind == "weight" else "",
        )
        for x in sorted(report.ranking, key=lambda x: x.position)
    ]
    limit = math.log10(float_format(report.to).largest) if report.to == "float16" else None
    return render(
        "precision.html",
        report=report,
        names=names,
        words=words,
        ranges=[_chart(ranges, width, 1, limit) for width in (WIDE, NARROW) if ranges],
        harms=[_chart(harms, width, 10) for width in (WIDE, NARROW) if harms],
    )


def _clamped(level: float, ends: tuple[int, int]) -> float:
    return min(max(level, ends[0]), ends[1])


def _chart(points: list[Point], width: int, unit: int, limit: float | None = None) -> Chart:
    """A `unit` of 1 is for decades, and one of 10 for decibels, of which the fewest are on top."""
    stride = math.ceil(len(points) / _MOST_POINTS)
    points = [max(points[at : at + stride]) for at in range(0, len(points), stride)]
    levels = [*(point.level for point in points), *([] if limit is None else [limit])]
    low, high = math.floor(min(levels) / unit), math.floor(max(levels) / unit) + 1

    def height(level: float) -> float:
        return round(_BOTTOM - (level / unit - low) / (high - low) * (_BOTTOM - _TOP), 1)

    step = (width - _LEFT - 2 * _INSET) / max(len(points) - 1, 1)
    marks = [
        (round(_LEFT + _INSET + at * step, 1), height(x.level), x) for at, x in enumerate(points)
    ]
    steps = range(low, high + 1, math.ceil((high - low) / _MOST_TICKS))
    ticks = [(height(at * unit), f"1e{at}" if unit == 1 else f"{-at * unit} dB") for at in steps]
    return Chart(width, marks, ticks, None if limit is None else height(limit))
