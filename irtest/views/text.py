"""A report as plain text. It reads top down: verdict, evidence, where, how much, how to replay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irtest.base.wording import Line, counted, listed
from irtest.compare.report import Coverage, Culprit, Drift, Lossy, Margin, Report
from irtest.ir.structure import StructuralDiff

_STYLES = {"equivalent": "good", "different": "bad", "inconclusive": "unsure"}
_LABEL_WIDTH = 12
_MAX_DIFFERENCES, _MAX_DIFFERENCE_LINES = 4, 2
_MAX_LAYERS, _MAX_OPEN = 10, 5


def report_text(report: Report) -> str:
    return "\n".join(text for _, text in report_lines(report))


def report_lines(report: Report) -> list[Line]:
    lines = [_structure_line(report.structure)]
    lines.append(
        _labelled(
            "semantics", f"{report.verdict.upper()}: {report.reason}", _STYLES[report.verdict]
        )
    )
    settled = report.verdict == "equivalent" or report.open or report.culprit or report.lossy
    sections = [
        [
            *_culprit_lines(report.culprit),
            *(("plain", f"output {g.output}   {g.detail}") for g in report.gaps),
        ],
        list(_lossy_lines(report.lossy)) if report.lossy else [],
        [] if settled else list(_difference_lines(report.structure)),
        list(_footer(report)),
    ]
    for section in filter(None, sections):
        lines += [("plain", ""), *section]
    return [(style, _printable(text)) for style, text in lines]


def structure_lines(structure: StructuralDiff) -> list[Line]:
    """The structural answer alone."""
    lines = [_structure_line(structure), *_difference_lines(structure)]
    return [(style, _printable(text)) for style, text in lines]


def _printable(text: str) -> str:
    """Names from a model must not be able to start a line or move the cursor."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _labelled(label: str, text: str, style: str = "plain") -> Line:
    return style, f"{label:<{_LABEL_WIDTH}}{text}"


def _structure_line(structure: StructuralDiff) -> Line:
    return _labelled("structure", "equal" if structure.equal else f"differs: {structure.summary}")


def _sides(a: Sequence[str], b: Sequence[str]) -> Iterator[Line]:
    yield from (("removed", f"  - {line}") for line in a)
    yield from (("added", f"  + {line}") for line in b)


def _difference_lines(structure: StructuralDiff) -> Iterator[Line]:
    shown = structure.differences[:_MAX_DIFFERENCES]
    for difference in shown:
        yield "dim", difference.kind
        yield from _sides(
            difference.a[:_MAX_DIFFERENCE_LINES], difference.b[:_MAX_DIFFERENCE_LINES]
        )
    if more := len(structure.differences) - len(shown) + structure.omitted:
        yield "dim", f"and {counted(more, 'more structural difference')}"


def _culprit_lines(culprit: Culprit | None) -> Iterator[Line]:
    if culprit is not None:
        in_a = f"   (in a: {listed(culprit.a)})" if culprit.a and culprit.a != culprit.b else ""
        yield "plain", f"first wrong value   {listed(culprit.b)}{in_a}"
        yield from _sides(culprit.a_lines, culprit.b_lines)
        if culprit.tables:
            yield "plain", f"  {culprit.tables}"


def _measures(drift: Drift) -> str:
    similarity = f"cosine {drift.cosine:.7f}   SQNR {drift.sqnr_db:5.1f} dB"
    return f"{similarity}   max error {drift.max_error:<8.2g}"


def _lossy_lines(lossy: Lossy) -> Iterator[Line]:
    width = max((len(drift.name) for drift in lossy.outputs), default=0)
    for drift in lossy.outputs:
        top1 = "" if drift.top1 is None else f" top-1 agreement {drift.top1:.1%}"
        yield "plain", f"output {drift.name:{width}}   {_measures(drift)}{top1}".rstrip()
    if lossy.layers:
        stride = -(-len(lossy.layers) // _MAX_LAYERS)
        shown = [
            drift
            for at, drift in enumerate(lossy.layers, 1 - len(lossy.layers))
            if at % stride == 0 or drift.name == lossy.largest_jump
        ]
        yield "plain", f"drift by layer ({len(shown)} of {len(lossy.layers)})"
        for drift in shown:
            if drift.name == lossy.largest_jump:
                yield "unsure", f"  {_measures(drift)} {drift.name}   <- largest jump"
            else:
                yield "dim", f"  {_measures(drift)} {drift.name}"
    if passing := lossy.passing:
        tolerance = " ".join(
            f"--{name} {passing[name]:g}" for name in ("rtol", "atol") if name in passing
        )
        yield _labelled("would pass", f"{tolerance}, or --min-cosine {passing['min_cosine']:.12g}")


def coverage_text(coverage: Coverage) -> str:
    text = f"{coverage.valid_trials:,} of {counted(coverage.trials, 'trial')} valid; "
    text += f"{counted(coverage.proved_ops, 'op')} proved, {coverage.tested_ops:,} tested"
    if coverage.regions:
        trials = counted(coverage.region_trials, "more trial")
        text += f" in {counted(coverage.regions, 'region')} ({trials})"
    return text


def margin_text(margin: Margin) -> str:
    if not margin.gap:
        return f"no gap at {margin.value}"
    return (
        f"a gap of {margin.gap:.2g} at {margin.value}, where rounding explains {margin.allowed:.2g}"
    )


def _footer(report: Report) -> Iterator[Line]:
    if report.coverage.trials and report.verdict != "different":
        yield _labelled("evidence", coverage_text(report.coverage))
    if report.margins:
        yield _labelled("margin", margin_text(report.margins[0]))
    for obligation in report.open[1:_MAX_OPEN]:
        yield _labelled("also open", str(obligation), "unsure")
    if report.assumed:
        yield _labelled("assumed", "; ".join(report.assumed))
    yield from (_labelled("note", note) for note in report.notes)
    if report.replay:
        yield _labelled("replay", report.replay)
