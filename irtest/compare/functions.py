"""Compares two functions: structure first, then proof, then trials."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve

from irtest.arrays.samples import read_samples
from irtest.base import gc_pause
from irtest.base.errors import Error, LimitExceeded
from irtest.base.wording import listed
from irtest.compare import runners
from irtest.compare.accepted import with_accepted_sizes
from irtest.compare.execution.black_boxes import black_box
from irtest.compare.execution.inspection import BlackBox, Inspectable, Inspector
from irtest.compare.explain.assumptions import conventions
from irtest.compare.explain.culprits import locate_mismatch
from irtest.compare.explain.verdict import tested_report
from irtest.compare.options import Options
from irtest.compare.problem import Problem, prepare
from irtest.compare.proof.interface import InterfaceMismatch, Matching, match, with_itself
from irtest.compare.proof.miter import inlined, output_mismatch
from irtest.compare.proof.random_streams import align_streams, draws
from irtest.compare.proof.state import Opened
from irtest.compare.report import Coverage, Report
from irtest.ir import Function, Module, limits
from irtest.ir.signatures import entry, output_names
from irtest.ir.structure import StructuralDiff, structural_diff
from irtest.ir.walk import opaque_calls
from irtest.passes import state


class Elsewhere(NamedTuple):
    """Runs `b` in the place of its graph."""

    start: Callable[[Matching, Options], BlackBox]
    is_held_to_b: bool = False
    """Whether the reference is `b`'s own graph, on the inputs that `a` accepts."""


def compare_functions(
    opened: Opened, fa: Function, fb: Function, options: Options, run_b: Elsewhere | None = None
) -> Report:
    a, b = opened.a, opened.b
    try:
        matching = evolve(match(a, fa, b, fb, options), defaults=opened.defaults)
    except InterfaceMismatch as mismatch:
        return interface_report(mismatch, structural_diff(a, b))
    with gc_pause.paused():
        structure = structural_diff(matching.a, align_streams(matching.a, matching.b))
    notes = _notes(a, b, matching, options)
    if run_b is not None:
        return _decide(matching, structure, options, notes, run_b)
    report = _decide(matching, structure, options, notes)
    is_witness = report.evidence == "witness"
    if is_witness and align_streams(inlined(matching.a), flat := inlined(matching.b)) is not flat:
        # The alignment was a guess, and the numbering as written may be the right one.
        unaligned = _decide(matching, structure, options, notes, align=False)
        return unaligned if unaligned.verdict == "equivalent" else report
    return report


def against_black_box(a: Module, b: Any, options: Options) -> Report:
    if options.runtime != "numpy":
        raise Error("`runtime` says where to run a model, but b is already run elsewhere")
    function, recorded = a.main, runners.is_recording(b)
    matching = with_itself(a, function, options)
    if recorded and (options.trials or _sample_count(function, options) != 1):
        how = "give their one input with --inputs, and no --trials"
        raise Error(f"{b} holds recorded outputs: {how}")
    is_compiled = isinstance(b, Inspectable)
    what = "a recording" if recorded else "compiled code" if is_compiled else "a callable"
    structure = unequal(structural_diff(a, a), f"b is {what}, and has none")
    notes = [*a.notes, *matching.notes]
    if len(a.public) > 1:
        notes.append(f"only the function {function.name} is compared")
    run_b = Elsewhere(partial(black_box, b, output_names(function)))
    report = _decide(matching, structure, options, notes, run_b)
    if is_compiled and report.verdict == "different":
        reason = f"the sources agree, but the compiled code does not: {report.reason}"
        return evolve(report, reason=reason, at_fault="runtime")
    written = state.writes(function)
    if written and report.verdict == "equivalent" and not (recorded or options.only):
        reason = f"the results agree, but a callable does not show a write to {listed(written, 3)}"
        reason += "; --only compares the results alone"
        return evolve(report, verdict="inconclusive", evidence=None, reason=reason)
    return report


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
    run_b: Elsewhere | None = None,
    align: bool = True,
) -> Report:
    draft = Report("inconclusive", None, "", structure, notes=notes)
    try:
        problem = prepare(matching, options, align)
        draft = evolve(draft, notes=[*notes, *problem.notes])
        if run_b is None:
            return with_accepted_sizes(problem, _on_shared_inputs(problem, draft))
        with closing(run_b.start(matching, options)) as box:
            held = problem.of_b_alone() if run_b.is_held_to_b else problem
            report = _on_shared_inputs(
                evolve(held, black_box=box.run, alibi=box.alibi), draft, box.inspect
            )
            return with_accepted_sizes(evolve(problem, black_box=box.run), report)
    except InterfaceMismatch as mismatch:
        return interface_report(mismatch, structure, notes=draft.notes)
    except (LimitExceeded, MemoryError) as error:
        cause = limits.out_of_memory("a trial") if isinstance(error, MemoryError) else error
        return evolve(draft, reason=str(cause))


def _on_shared_inputs(problem: Problem, draft: Report, inspect: Inspector | None = None) -> Report:
    if problem.black_box is None and draft.structure.equal:
        return draft.decided("structural", "the same graph")
    problem.options.report_progress("proving", 0, 0)
    draft = evolve(draft, assumed=conventions(problem.signature))
    if problem.black_box is None and problem.proof.proved:
        counted = evolve(draft, coverage=Coverage(proved_ops=problem.proof.live_count))
        return counted.decided("proved", "proved, the canonical forms are equal")
    if problem.black_box is not None and draws(entry(problem.matching.a)):
        reason = "a draws random numbers, which a b run elsewhere cannot draw alike"
        return evolve(draft, reason=reason)
    if (output := output_mismatch(problem.miter, problem.options.lossy)) is None:
        return tested_report(problem, draft, inspect)
    p, q = (side.outputs[output].type for side in (problem.miter.a, problem.miter.b))
    cause = f"the output {problem.matching.outputs[output]} is {p} in a and {q} in b"
    culprit = locate_mismatch(problem, output)
    return interface_report(cause, draft.structure, notes=draft.notes, culprit=culprit)


def interface_report(cause: Exception | str, structure: StructuralDiff, **more: Any) -> Report:
    return Report("different", "interface", str(cause), unequal(structure, str(cause)), **more)


def unequal(structure: StructuralDiff, why: str) -> StructuralDiff:
    if not structure.equal:
        return structure
    return evolve(structure, equal=False, summary=why, first_mismatch=why)
