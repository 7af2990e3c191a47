"""Compares two models: structure first, then proof, then trials."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve

from irtest.arrays.samples import read_samples
from irtest.base import gc_pause
from irtest.base.errors import Error, LimitExceeded
from irtest.compare import runners
from irtest.compare.explain.culprits import locate_mismatch
from irtest.compare.explain.verdict import tested_report
from irtest.compare.loading import InvalidCandidate, load_pairs
from irtest.compare.options import Options
from irtest.compare.problem import prepare
from irtest.compare.proof.interface import (
    InterfaceMismatch,
    Matching,
    check_names,
    check_ranges,
    match,
    match_functions,
    with_itself,
)
from irtest.compare.proof.miter import inlined, output_mismatch
from irtest.compare.proof.random_streams import align_streams, draws
from irtest.compare.report import Coverage, Report
from irtest.compare.rounding.judge import Runner
from irtest.frontends import load
from irtest.ir import Function, Module, limits, types
from irtest.ir.signatures import entry, output_names
from irtest.ir.structure import StructuralDiff, structural_diff
from irtest.ir.walk import opaque_calls

_SEVERITY = ("structural", "proved", "tested", None, "witness", "interface")


class Compared(NamedTuple):
    report: Report
    a: Module
    b: Module | None
    """`None` for a black box."""
    pairs: Sequence[tuple[Function, Function]] = ()


def compare_models(a: Any, b: Any, settings: Options) -> Compared:
    """The first pair of lowerings that is not `equivalent` decides, or else the first of all."""
    passed = []
    try:
        for in_a, in_b in load_pairs(a, b, settings.example_inputs):
            compared = _compare_lowered(in_a, in_b, b, settings)
            if compared.report.verdict != "equivalent":
                return compared
            passed.append(compared)
    except InvalidCandidate as invalid:
        structure = _unequal(structural_diff(invalid.a, invalid.a), "b has none")
        return Compared(Report("different", "interface", str(invalid), structure), invalid.a, None)
    return passed[0]


def _compare_lowered(in_a: Module, in_b: Module | None, b: Any, settings: Options) -> Compared:
    if in_b is None:
        return Compared(_against_black_box(in_a, b, settings), in_a, None)
    try:
        pairs = function_pairs(in_a, in_b, settings)
    except InterfaceMismatch as mismatch:
        return Compared(_interface_report(mismatch, structural_diff(in_a, in_b)), in_a, in_b)
    each = zip(pairs, options_for_each([fa for fa, _ in pairs], settings), strict=True)
    reports = [_compare(in_a, fa, in_b, fb, b, own) for (fa, fb), own in each]
    forward = reports[0] if len(reports) == 1 else _combined(pairs, reports)
    return Compared(forward, in_a, in_b, pairs)


def compare_structure(a: Any, b: Any, **options: Any) -> StructuralDiff:
    """The structural answer alone, once inputs and outputs are matched."""
    settings = Options.of(options)
    with limits.applied(**settings.limits):
        return _structure(a, b, settings)


def _structure(a: Any, b: Any, settings: Options) -> StructuralDiff:
    in_a, in_b = (load(model, settings.example_inputs) for model in (a, b))
    try:
        pairs = function_pairs(in_a, in_b, settings)
        matchings = [match(in_a, fa, in_b, fb, settings) for fa, fb in pairs]
    except InterfaceMismatch as mismatch:
        return _unequal(structural_diff(in_a, in_b), str(mismatch))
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


def _unequal(structure: StructuralDiff, why: str) -> StructuralDiff:
    if not structure.equal:
        return structure
    return evolve(structure, equal=False, summary=why, first_mismatch=why)


def _interface_report(cause: InterfaceMismatch, structure: StructuralDiff, **more: Any) -> Report:
    return Report("different", "interface", str(cause), _unequal(structure, str(cause)), **more)


def _compare(
    a: Module, fa: Function, b: Module, fb: Function, source: Any, options: Options
) -> Report:
    try:
        matching = match(a, fa, b, fb, options)
    except InterfaceMismatch as mismatch:
        return _interface_report(mismatch, structural_diff(a, b))
    with gc_pause.paused():
        structure = structural_diff(matching.a, align_streams(matching.a, matching.b))
    notes = _notes(a, b, matching, options)
    if options.runtime == "numpy":
        return _by_graphs(matching, structure, options, notes)
    # A runtime's rounding would hide small faults that the graphs show, so those come first.
    run_b = runners.on_runtime(source, matching, options)
    graphs = _by_graphs(matching, structure, options, notes)
    if graphs.verdict == "different":
        return evolve(graphs, notes=[*graphs.notes, "the graphs differ, whatever runs b"])
    run = _decide(matching, structure, options, notes, lambda: run_b)
    return graphs if graphs.open and run.verdict == "equivalent" else run


def _by_graphs(
    matching: Matching, structure: StructuralDiff, options: Options, notes: list[str]
) -> Report:
    report = _decide(matching, structure, options, notes)
    is_witness = report.evidence == "witness"
    if is_witness and align_streams(inlined(matching.a), b := inlined(matching.b)) is not b:
        # The alignment was a guess, and the numbering as written may be the right one.
        unaligned = _decide(matching, structure, options, notes, align=False)
        return unaligned if unaligned.verdict == "equivalent" else report
    return report


def _against_black_box(a: Module, b: Any, options: Options) -> Report:
    if options.runtime != "numpy":
        raise Error("`runtime` says where to run a model, but b is already run elsewhere")
    function, recorded = a.main, runners.is_recording(b)
    matching = with_itself(a, function, options)
    if recorded and (options.trials or _sample_count(function, options) != 1):
        how = "give their one input with --inputs, and no --trials"
        raise Error(f"{b} holds recorded outputs: {how}")
    what = "a recording" if recorded else "a callable"
    structure = _unequal(structural_diff(a, a), f"b is {what}, and has none")
    notes = [*a.notes, *matching.notes]
    if len(a.public) > 1:
        notes.append(f"only the function {function.name} is compared")
    run_b = partial(runners.black_box, b, output_names(function), matching, options)
    return _decide(matching, structure, options, notes, run_b)


def _sample_count(function: Function, options: Options) -> int:
    return 0 if options.inputs is None else len(read_samples(options.inputs, function))


def _notes(a: Module, b: Module, matching: Matching, options: Options) -> list[str]:
    notes = [f"{side}: {note}" for side, module in (("a", a), ("b", b)) for note in module.notes]
    if options.runtime != "numpy":
        notes.append(f"b is run by {options.runtime}")
    for side, module in (("a", matching.a), ("b", matching.b)):
        calls = opaque_calls(x for function in module.functions for x in function.bindings)
        if labels := dict.fromkeys(call.attrs["label"] for call in calls):
            notes.append(
                f"{side} has opaque ops, which their own runtime runs: {', '.join(labels)}"
            )
    return [*notes, *matching.notes]


def _decide(
    matching: Matching,
    structure: StructuralDiff,
    options: Options,
    notes: list[str],
    black_box: Callable[[], Runner] | None = None,
    align: bool = True,
) -> Report:
    draft = Report("inconclusive", None, "", structure, notes=notes)
    try:
        problem = prepare(matching, options, align)
        draft = evolve(draft, notes=[*notes, *problem.notes])
        if black_box is not None:
            problem = evolve(problem, black_box=black_box())
            if draws(entry(problem.matching.a)):
                reason = "a draws random numbers, which a b run elsewhere cannot draw alike"
                return evolve(draft, reason=reason)
        elif structure.equal:
            return draft.decided("structural", "the same graph")
        elif problem.proof.proved:
            counted = evolve(draft, coverage=Coverage(proved_ops=problem.proof.live_count))
            return counted.decided("proved", "proved, the canonical forms are equal")
        if (output := output_mismatch(problem.miter, options.lossy)) is not None:
            p, q = (side.outputs[output].type for side in (problem.miter.a, problem.miter.b))
            draft = evolve(draft, culprit=locate_mismatch(problem, output))
            raise InterfaceMismatch(
                f"the output {matching.outputs[output]} is {p} in a and {q} in b"
            )
        return tested_report(problem, draft)
    except InterfaceMismatch as mismatch:
        return _interface_report(mismatch, structure, notes=draft.notes, culprit=draft.culprit)
    except (LimitExceeded, MemoryError) as error:
        cause = limits.out_of_memory("a trial") if isinstance(error, MemoryError) else error
        return evolve(draft, reason=str(cause))


def _combined(pairs: Sequence[tuple[Function, Function]], reports: Sequence[Report]) -> Report:
    """The report of the function that fares worst, with a line on each of the others."""
    named = {function.name: report for (function, _), report in zip(pairs, reports, strict=True)}
    name, worst = max(named.items(), key=lambda item: _SEVERITY.index(item[1].evidence))
    notes = [f"function {key}: {r.verdict} ({r.reason})" for key, r in named.items()]
    notes += dict.fromkeys(note for report in reports for note in report.notes)
    reason = worst.reason if worst.verdict == "equivalent" else f"in {name}, {worst.reason}"
    unequal = next((report for report in (worst, *reports) if not report.structural_equal), worst)
    return evolve(worst, reason=reason, notes=notes, structure=unequal.structure, function=name)
