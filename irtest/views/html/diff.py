"""The page of one comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from irtest.compare.report import Report
from irtest.ir import limits
from irtest.ir.dtypes import Array
from irtest.ir.structure import StructuralDiff
from irtest.views import text
from irtest.views.arrays import SHOWN_IN_FULL, summary, type_text
from irtest.views.html import layout
from irtest.views.html.picture.model import Picture, explained, picture
from irtest.views.html.plot import NARROW, WIDE, plot
from irtest.views.html.rendering import render
from irtest.views.json import structure_report

_MAX_INPUTS, _MAX_ELEMENTS, _MAX_LAYERS = 40, 96, 60


@frozen
class _Input:
    name: str
    type: str
    summary: str
    values: str


def diff_page(
    report: Report,
    a: Any = None,
    b: Any = None,
    *,
    names: Sequence[str] = ("a", "b"),
    **diff_options: Any,
) -> str:
    """The page for `report`, as the text of one HTML file.

    `a`, `b` and `diff_options` are what `irtest.diff` was given. Without the models, the graphs
    and the plot are left out. `names` is what to call the two.
    """
    return _page(report, a, b, names, diff_options, structural=False)


def structure_page(
    structure: StructuralDiff,
    a: Any = None,
    b: Any = None,
    *,
    names: Sequence[str] = ("a", "b"),
    **diff_options: Any,
) -> str:
    """The page for the structural answer alone, for which neither model is run."""
    return _page(structure_report(structure), a, b, names, diff_options, structural=True)


def _page(
    report: Report, a: Any, b: Any, names: Sequence[str], options: dict[str, Any], structural: bool
) -> str:
    if a is None or b is None:
        return _rendered(report, Picture(), names, structural)
    try:
        with limits.applied(**{name: options.get(name) for name in limits.NAMES}):
            seen = picture(report, a, b, measure=not structural, **options)
        return _rendered(report, seen, names, structural)
    except Exception as error:
        # The report matters more than its pictures.
        why = explained(error)
        missing = Picture(why_no_places=why, why_no_profile="" if structural else why)
        return _rendered(report, missing, names, structural)


def _rendered(report: Report, seen: Picture, names: Sequence[str], structural: bool) -> str:
    profile, lossy = seen.profile, report.lossy
    witness = list((report.witness or {}).items())
    return render(
        "diff.html",
        report=report,
        structural=structural,
        names=[str(name) for name in names],
        picture=seen,
        drawings=[layout.draw(place) for place in seen.places],
        plots=[plot(profile, width) for width in (WIDE, NARROW) if profile and profile.points],
        coverage=text.coverage_text(report.coverage),
        fault=list(text.fault_lines(report.runtime_fault)),
        margins=list(map(text.margin_text, report.margins)),
        cases=list(text.case_rows(report.cases)),
        outputs=text.folded_outputs(lossy.outputs) if lossy else [],
        layers=text.some_layers(lossy, _MAX_LAYERS) if lossy else [],
        passing=text.passing_flags(lossy) if lossy and lossy.passing else (),
        inputs=[_input(name, array) for name, array in witness[:_MAX_INPUTS]],
        more_inputs=len(witness[_MAX_INPUTS:]),
    )


def _input(name: str, array: Array) -> _Input:
    values = ""
    if array.size > SHOWN_IN_FULL:
        # Of a large array NumPy shows the corners, and with many axes there are too many.
        shown = array if array.size <= _MAX_ELEMENTS or array.ndim <= 4 else array.reshape(-1)
        values = np.array2string(
            shown,
            max_line_width=120,
            separator=", ",
            threshold=_MAX_ELEMENTS,
            edgeitems=3 if shown.ndim < 3 else 2,
        )
    return _Input(name, type_text(array), summary(array), values)
