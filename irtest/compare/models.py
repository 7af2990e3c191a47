"""Compares two models: each lowering, each state and each function of them, and the runtime."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve

from irtest.arrays.samples import read_samples
from irtest.base.errors import Error
from irtest.codegen.runtimes import entry_point_of
from irtest.compare.explain.declarations import with_broken_declarations
from irtest.compare.functions import (
    Elsewhere,
    against_black_box,
    compare_functions,
    interface_report,
    unequal,
)
from irtest.compare.loading import load_pairs
from irtest.compare.options import Options
from irtest.compare.proof.interface import (
    InterfaceMismatch,
    check_names,
    check_ranges,
    match,
    match_functions,
)
from irtest.compare.proof.random_streams import align_streams
from irtest.compare.proof.state import Opened, openings
from irtest.compare.report import Report
from irtest.compare.tracing.pair import InvalidCandidate
from irtest.frontends import load
from irtest.ir import Function, Module, limits, types
from irtest.ir.signatures import output_names
from irtest.ir.structure import StructuralDiff, structural_diff
from irtest.passes.finite import open_idle_bounds
from irtest.passes.state import first_call

_SEVERITY = ("structural", "proved", "tested", None, "witness", "interface")


class Compared(NamedTuple):
    report: Report
    a: Module
    b: Module | None
    """`None` for a black box."""


def compare_models(a: Any, b: Any, settings: Options) -> Compared:
    """The first comparison that is not `equivalent` decides, or else the weakest evidence."""
    passed: list[Compared] = []
    try:
        for pair in load_pairs(a, b, settings):
            compared = Compared(_compare_lowered(*pair), pair.a, pair.b)
            if compared.report.verdict == "different" and pair.b is not None:
                return compared._replace(report=with_broken_declarations(pair.a, compared.report))
            if compared.report.verdict != "equivalent":
                return compared
            passed.append(compared)
    except InvalidCandidate as invalid:
        structure = unequal(structural_diff(invalid.a, invalid.a), "b has none")
        return Compared(interface_report(invalid, structure), invalid.a, None)
    return passed[0]._replace(report=_worst(compared.report for compared in passed))


def _compare_lowered(a: Module, b: Module | None, source: Any, options: Options) -> Report:
    if not options.nonfinite and options.inputs is None:
        a, b = open_idle_bounds(a), b and open_idle_bounds(b)
    if b is None:
        return against_black_box(a, source, options)
    if options.runtime != "numpy":
        entry_point_of(options.runtime.partition(":")[0])
    try:
        graphs = _worst(_compare_opened(opened) for opened in openings(a, b, options))
    except InterfaceMismatch as mismatch:
        return interface_report(mismatch, structural_diff(a, b))
    if options.runtime == "numpy":
        return graphs
    # A runtime's rounding would hide small faults that the graphs show, so those come first.
    if graphs.verdict == "different":
        reason = f"the graphs differ, whatever runs b: {graphs.reason}"
        return evolve(graphs, reason=reason, at_fault="graph")
    return _on_runtime(Opened(first_call(a), first_call(b), options), source, graphs)


def _on_runtime(opened: Opened, source: Any, graphs: Report) -> Report:
    """A tolerance is for both steps together, and a graph that we cannot run is no reference."""
    from irtest.compare.execution.runtime import on_runtime

    options = opened.options
    is_right = graphs.verdict == "equivalent" and not options.lossy
    run = _compare_opened(opened, Elsewhere(partial(on_runtime, source, opened.b), is_right))
    if run.verdict == "different" and graphs.verdict == "equivalent":
        reason = f"the graphs agree, but {options.runtime} does not compute b: {run.reason}"
        return evolve(run, reason=reason, at_fault="runtime")
    return graphs if graphs.open and run.verdict == "equivalent" else run


def _worst(reports: Iterable[Report]) -> Report:
    """Takes no more of them once one is `different`."""
    seen = []
    for report in reports:
        seen.append(report)
        if report.verdict == "different":
            break
    return max(seen, key=lambda report: _SEVERITY.index(report.evidence))


def _compare_opened(opened: Opened, run_b: Elsewhere | None = None) -> Report:
    try:
        pairs = function_pairs(opened.a, opened.b, opened.options)
    except InterfaceMismatch as mismatch:
        return interface_report(mismatch, structural_diff(opened.a, opened.b))
    each = zip(pairs, options_for_each([fa for fa, _ in pairs], opened.options), strict=True)
    reports = [compare_functions(opened, fa, fb, own, run_b) for (fa, fb), own in each]
    return reports[0] if len(reports) == 1 else _combined(pairs, reports)


def compare_structure(a: Any, b: Any, **options: Any) -> StructuralDiff:
    """The structural answer alone, once inputs and outputs are matched."""
    settings = Options.of(options)
    with limits.applied(**settings.limits):
        return _structure(a, b, settings)


def _structure(a: Any, b: Any, settings: Options) -> StructuralDiff:
    in_a, in_b = (load(model, settings.example_inputs) for model in (a, b))
    in_a, in_b, settings, _ = next(openings(in_a, in_b, settings))
    try:
        pairs = function_pairs(in_a, in_b, settings)
        matchings = [match(in_a, fa, in_b, fb, settings) for fa, fb in pairs]
    except InterfaceMismatch as mismatch:
        return unequal(structural_diff(in_a, in_b), str(mismatch))
    found = [structural_diff(m.a, align_streams(m.a, m.b)) for m in matchings]
    return next((structure for structure in found if not structure.equal), found[0])


def function_pairs(a: Module, b: Module, options: Options) -> list[tuple[Function, Function]]:
    pairs = match_functions(a, b)
    check_names(pairs, options)
    check_ranges([param for fa, _ in pairs for param in fa.params], options)
    return [
        pair for pair in pairs if not options.only or set(options.only) & set(output_names(pair[0]))
    ]


def options_for_each(functions: Sequence[Function], options: Options) -> list[Options]:
    """Samples and dims go to the functions that they fit, and have to fit at least one."""
    if len(functions) == 1:
        return [options]
    symbols = [types.symbol_sites(param.type for param in f.params) for f in functions]
    fits = [options.inputs is not None and _accepts(f, options.inputs) for f in functions]
    found = []
    for own, fit in zip(symbols, fits, strict=True):
        elsewhere = {name for other in symbols for name in other} - own.keys()
        dims = {name: size for name, size in options.dims.items() if name not in elsewhere}
        found.append(
            evolve(options, inputs=options.inputs if fit or not any(fits) else None, dims=dims)
        )
    return found


def _accepts(function: Function, inputs: Any) -> bool:
    try:
        return bool(read_samples(inputs, function))
    except Error:
        return False


def _combined(pairs: Sequence[tuple[Function, Function]], reports: Sequence[Report]) -> Report:
    """The report of the function that fares worst, with a line on each of the others."""
    named = {function.name: report for (function, _), report in zip(pairs, reports, strict=True)}
    name, worst = max(named.items(), key=lambda item: _SEVERITY.index(item[1].evidence))
    notes = [f"function {key}: {r.verdict} ({r.reason})" for key, r in named.items()]
    notes += dict.fromkeys(note for report in reports for note in report.notes)
    reason = worst.reason if worst.verdict == "equivalent" else f"in {name}, {worst.reason}"
    changed = next((report for report in (worst, *reports) if not report.structural_equal), worst)
    return evolve(worst, reason=reason, notes=notes, structure=changed.structure, function=name)
