"""A report as plain text. It reads top down: verdict, evidence, where, how much, how to replay."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from textwrap import shorten

from attrs import evolve

from irtest.analysis.decoders import cache_slot
from irtest.base.wording import Line, counted, listed
from irtest.compare.report import (
    Coverage,
    Culprit,
    Drift,
    Lossy,
    Margin,
    Report,
    RuntimeFault,
    ServingCase,
)
from irtest.compare.rounding.tolerance import worst_of
from irtest.ir.structure import StructuralDiff
from irtest.views.terminal import printable

_STYLES = {"equivalent": "good", "different": "bad", "inconclusive": "unsure"}
_LABEL_WIDTH = 12
_MAX_DIFFERENCES, _MAX_DIFFERENCE_LINES = 4, 2
_MAX_LAYERS, _MAX_OPEN = 10, 4
_MAX_ALIKE, _MAX_ASSUMED, _MAX_NOTES, _MAX_NOTE = 3, 12, 8, 300
_MAX_LINE = 140
# A tolerance that lets less than this pass would let almost any fault pass.
_LEAST_SANE_COSINE = 0.9
_OUTCOMES = {
    "agrees": ("agrees on", "good", ""),
    "differs": ("differs on", "bad", ""),
    "differs at padding": ("differs on", "unsure", " (only at the padded positions)"),
    "refused": ("b refuses", "bad", ""),
}


def report_text(report: Report) -> str:
    return "\n".join(text for _, text in report_lines(report))


def report_lines(report: Report) -> list[Line]:
    verdict = f"{report.verdict.upper()}: {report.reason}"
    lines = [
        _structure_line(report.structure),
        _labelled("semantics", verdict, _STYLES[report.verdict]),
    ]
    explained = report.open or report.culprit or report.lossy or report.cases
    settled = report.verdict == "equivalent" or explained
    sections = [
        [
            *_culprit_lines(report.culprit),
            *(("plain", f"  {line}") for line in fault_lines(report.runtime_fault)),
            *(("plain", f"output {g.output}   {g.detail}") for g in report.gaps),
        ],
        [_labelled(*row) for row in case_rows(report.cases)],
        list(_lossy_lines(report.lossy)) if report.lossy else [],
        [] if settled else list(_difference_lines(report.structure)),
        list(_footer(report)),
    ]
    for section in filter(None, sections):
        lines += [("plain", ""), *section]
    return [(style, printable(text)) for style, text in lines]


def structural_answer(structure: StructuralDiff) -> list[Line]:
    """The structural answer by itself, which has room to say where the modules first part."""
    _, heading = _structure_line(structure)
    if structure.equal:
        return [("good", heading)]
    first = _labelled("first", str(structure.first_mismatch))
    return [("bad", heading), first, *_difference_lines(structure)]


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


def fault_lines(fault: RuntimeFault | None) -> Iterator[str]:
    if fault is None:
        return
    yield f"{fault.runtime} goes wrong on {listed(fault.ops)} alone: {fault.detail}"
    if fault.rounding:
        yield f"that is the size of {fault.rounding} rounding"
    if fault.level:
        yield f"the lowest optimisation level that shows it is {fault.level}"
    if fault.avoided_by:
        yield f"--runtime {fault.avoided_by} gets this part right"


def _measures(drift: Drift) -> str:
    similarity = f"cosine {drift.cosine:.7f}   SQNR {drift.sqnr_db:5.1f} dB"
    return f"{similarity}   max error {drift.max_error:<8.2g}"


def case_rows(cases: Sequence[ServingCase]) -> Iterator[tuple[str, str, str]]:
    """A label, a text and a style for each outcome that some serving case had."""
    for outcome, (label, style, remark) in _OUTCOMES.items():
        if names := [case.name for case in cases if case.outcome == outcome]:
            yield label, ", ".join(names) + remark, style


def folded_outputs(drifts: Sequence[Drift]) -> list[Drift]:
    """The outputs of a cache, or of many layers, share one row that has the worst of each."""
    groups: dict[str, list[Drift]] = {}
    for drift in drifts:
        groups.setdefault("cache" if cache_slot(drift.name) else _pattern(drift.name), []).append(
            drift
        )
    found = []
    for name, group in groups.items():
        worst = evolve(reduce(worst_of, group), name=f"{name} (worst of {len(group)})")
        found += [worst] if len(group) > _MAX_ALIKE else group
    return found


def _pattern(text: str) -> str:
    return re.sub(r"\d+", "*", text)


def _folded(texts: Sequence[str], most: int) -> list[str]:
    """Texts that differ only in their numbers are shown once, and long ones are cut short."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(_pattern(text), []).append(text)
    found = []
    for first, *rest in groups.values():
        is_many = len(rest) >= _MAX_ALIKE
        found += [f"{first} (and {len(rest)} like it)"] if is_many else [first, *rest]
    found = [shorten(x, _MAX_NOTE, placeholder=" ...") if len(x) > _MAX_NOTE else x for x in found]
    more = len(found) - most
    return [*found[:most], f"and {more:,} more, which --json lists"] if more > 1 else found


def _joined(texts: Sequence[str]) -> list[str]:
    lines: list[str] = []
    for text in texts:
        fits = lines and len(lines[-1]) + len(text) < _MAX_LINE
        lines[len(lines) - bool(fits) :] = [f"{lines[-1]}; {text}" if fits else text]
    return lines


def output_lines(drifts: Sequence[Drift]) -> Iterator[Line]:
    outputs = folded_outputs(drifts)
    width = max((len(drift.name) for drift in outputs), default=0)
    for drift in outputs:
        top1 = "" if drift.top1 is None else f" top-1 agreement {drift.top1:.1%}"
        top1 += "" if drift.kl is None else f"   KL {drift.kl:.2g}"
        yield "plain", f"output {drift.name:{width}}   {_measures(drift)}{top1}".rstrip()


def _lossy_lines(lossy: Lossy) -> Iterator[Line]:
    yield from output_lines(lossy.outputs)
    if lossy.layers:
        shown = some_layers(lossy, _MAX_LAYERS)
        yield "plain", f"drift by layer ({len(shown)} of {len(lossy.layers)})"
        for drift in shown:
            if drift.name == lossy.largest_jump:
                yield "unsure", f"  {_measures(drift)} {drift.name}   <- largest jump"
            else:
                yield "dim", f"  {_measures(drift)} {drift.name}"
    if flags := passing_flags(lossy):
        yield _labelled("would pass", ", or ".join(flags))


def some_layers(lossy: Lossy, most: int) -> list[Drift]:
    """An even spread that ends with the last layer, and has that of the largest jump."""
    stride = math.ceil(len(lossy.layers) / most)
    return [
        drift
        for at, drift in enumerate(lossy.layers, 1 - len(lossy.layers))
        if at % stride == 0 or drift.name == lossy.largest_jump
    ]


def passing_flags(lossy: Lossy) -> tuple[str, ...]:
    """Two sets of flags, with either of which the comparison would pass, if they are sane."""
    passing = lossy.passing
    if passing.get("min_cosine", -1) < _LEAST_SANE_COSINE:
        return ()
    tolerances = (f"--{name} {passing[name]:g}" for name in ("rtol", "atol") if name in passing)
    return " ".join(tolerances), f"--min-cosine {passing['min_cosine']:.12g}"


def coverage_text(coverage: Coverage) -> str:
    text = f"{coverage.valid_trials:,} of {counted(coverage.trials, 'trial')} valid; "
    text += f"{counted(coverage.proved_ops, 'op')} proved, {coverage.tested_ops:,} tested"
    if coverage.regions:
        text += f" in {counted(coverage.regions, 'region')}"
    if coverage.region_trials:
        text += f" ({counted(coverage.region_trials, 'more trial')})"
    return text


def margin_text(margin: Margin) -> str:
    if not margin.gap:
        return f"no gap at {margin.value}"
    gap, allowed = f"{margin.gap:.2g}", f"{margin.allowed:.2g}"
    return f"a gap of {gap} at {margin.value}, where rounding explains {allowed}"


def _footer(report: Report) -> Iterator[Line]:
    if report.coverage.trials and report.verdict != "different":
        yield _labelled("evidence", coverage_text(report.coverage))
    if report.margins:
        yield _labelled("margin", margin_text(report.margins[0]))
    # The verdict's own line usually names the first.
    others = [text for text in map(str, report.open) if text not in report.reason]
    yield from (_labelled("also open", text, "unsure") for text in others[:_MAX_OPEN])
    if more := len(others[_MAX_OPEN:]):
        yield _labelled("", f"and {more:,} more, which --json lists", "dim")
    for at, line in enumerate(_joined(_folded(report.assumed, _MAX_ASSUMED))):
        yield _labelled("" if at else "assumed", line)
    yield from (_labelled("note", note) for note in _folded(report.notes, _MAX_NOTES))
    if report.accept:
        yield _labelled("to accept", report.accept)
    if report.replay:
        yield _labelled("replay", report.replay)
