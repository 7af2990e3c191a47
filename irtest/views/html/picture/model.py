"""What a page draws and plots, as plain data. It is computed after the verdict, and on request."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from attrs import define, evolve, field

from irtest.base import gc_pause
from irtest.compare import Options, Report
from irtest.compare.default_inputs import ordinary_trial
from irtest.compare.execution.black_boxes import black_box
from irtest.compare.execution.runtime import on_runtime
from irtest.compare.loading import load_pairs
from irtest.compare.models import function_pairs, options_for_each
from irtest.compare.problem import Problem, prepare
from irtest.compare.proof.interface import InterfaceMismatch, Matching, match
from irtest.compare.proof.miter import inlined
from irtest.compare.proof.random_streams import align_streams
from irtest.compare.proof.state import openings
from irtest.compare.rounding.runs import Trial
from irtest.ir import Error, Function, Module, structural_equal
from irtest.ir.signatures import entry, output_names
from irtest.passes.state import first_call
from irtest.views.html.picture.drawn_graph import DrawnGraph, Vertex, pair_up
from irtest.views.html.picture.errors import Profile, profile
from irtest.views.html.picture.panels import Panel, differences, places


@define
class Picture:
    places: list[Panel] = field(factory=list)
    around: str = ""
    """What the first place surrounds."""
    undrawn: int = 0
    """How many ops differ and are in none of the places."""
    function: str | None = None
    """Which function is shown, if there are several."""
    profile: Profile | None = None
    measured_on: str = ""
    forward_only: bool = False
    """Whether the verdict is also about gradients, which the profile is not."""
    why_no_places: str = ""
    why_no_profile: str = ""


@gc_pause.paused()
def picture(report: Report, a: Any, b: Any, measure: bool = True, **options: Any) -> Picture:
    """`a`, `b` and `options` are those that gave `report`. Without `measure`, nothing is run.

    If only the drawings or only the profile cannot be made, that part is left out with the reason.
    """
    subject = _Subject(report, a, b, Options.of({**options, "progress": None}), measure)
    found = Picture(
        function=subject.function, around=subject.around, forward_only=subject.options.grad
    )
    try:
        found.places, found.undrawn = places(subject.a, subject.b, subject.focus)
    except Exception as error:
        found.why_no_places = explained(error)
    try:
        if measure:
            problem = subject.problem()
            found.measured_on, trial = _input(problem, report)
            found.profile = profile(problem, trial, report, subject.a, subject.b)
    except Exception as error:
        found.why_no_profile = explained(error)
    return found


def explained(error: Exception) -> str:
    expected = isinstance(error, Error | InterfaceMismatch)
    return str(error) if expected else f"{type(error).__name__}: {error}"


class _Subject:
    """The two functions that a report is about, matched as they were for the verdict."""

    def __init__(self, report: Report, a: Any, b: Any, options: Options, flat: bool) -> None:
        self.report, self.source, self.options = report, b, options
        fed = options if report.witness is None else evolve(options, inputs=report.witness)
        pair = next(load_pairs(a, b, fed))
        self.unseen = pair.b is None
        in_a, in_b, fed = pair.a, pair.b or pair.a, pair.options
        if self.unseen or options.runtime != "numpy":
            in_a, in_b = first_call(in_a), first_call(in_b)
        in_a, in_b, opened, defaults = next(openings(in_a, in_b, fed))
        self.in_b = in_b
        self.options = options = evolve(opened, inputs=options.inputs)
        if self.unseen:
            fa = fb = in_a.main
        else:
            (fa, fb), self.options = _worst_pair(in_a, in_b, report, options)
        self.declared = output_names(fa)
        self.function = fa.name if len(in_a.public) > 1 else None
        self.matching: Matching | None = None
        with suppress(InterfaceMismatch):
            matching = match(
                in_a, fa, in_b, fb, evolve(options, map={}) if self.unseen else options
            )
            p, q = (inlined(side) if flat else side for side in (matching.a, matching.b))
            self.matching = evolve(matching, a=p, b=align_streams(p, q), defaults=defaults)
            fa, fb = entry(self.matching.a), entry(self.matching.b)
        self.a, self.b = DrawnGraph(fa), None if self.unseen else DrawnGraph(fb)
        if self.b is None:
            for vertex in self.a.vertices:
                vertex.state = "same"
        else:
            pair_up(self.a, self.b)
        self.around, self.focus = self._focus()

    def _focus(self) -> tuple[str, list[Vertex]]:
        a, b, culprit, lossy = self.a, self.b, self.report.culprit, self.report.lossy
        if b is not None:
            if culprit and (marked := [*a.mark(culprit.a), *b.mark(culprit.b)]):
                return "the culprit", marked
            if lossy and (jump := [v for v in b.vertices if lossy.largest_jump in v.names]):
                return "the largest jump in error", jump
            if differing := differences([a, b]):
                return "a difference", differing[:1]
        wrong = {gap.output for gap in self.report.gaps}
        return "an output", [v for v in a.outputs if v.name in wrong] or a.outputs[:1]

    def problem(self) -> Problem:
        """The comparison as it was set up for the verdict, with the witness as its given input."""
        if (matching := self.matching) is None:
            raise Error("the inputs or outputs cannot be matched")
        options, fa = self.options, entry(matching.a)
        if (witness := self.report.witness) is not None:
            options = evolve(options, inputs={x.name: witness[x.name] for x in fa.params})
        problem = prepare(matching, options, align=False)
        if self.unseen:
            run_b = black_box(self.source, self.declared, matching, options).run
        elif options.runtime != "numpy":
            run_b = on_runtime(self.source, self.in_b, matching, options).run
        else:
            return problem
        return evolve(problem, black_box=run_b)


def _worst_pair(
    a: Module, b: Module, report: Report, options: Options
) -> tuple[tuple[Function, Function], Options]:
    """The functions that fared worst, or else the first that differ at all; and their options."""
    try:
        pairs = function_pairs(a, b, options)
    except InterfaceMismatch:
        return (entry(a), entry(b)), options
    each = list(zip(pairs, options_for_each([fa for fa, _ in pairs], options), strict=True))
    if len(each) == 1:
        return each[0]
    worst = None if report.verdict == "equivalent" else report.function
    blamed = ((p, own) for p, own in each if p[0].name == worst)
    changed = ((p, own) for p, own in each if not structural_equal(*map(_alone, (a, b), p)))
    return next(blamed, None) or next(changed, each[0])


def _input(problem: Problem, report: Report) -> tuple[str, Trial]:
    """What to call the input to measure on, and that input."""
    if not problem.samples:
        return "an ordinary input", ordinary_trial(problem)
    given = "the first given input" if len(problem.samples) > 1 else "the given input"
    return given if report.witness is None else "the witness", problem.samples[0]


def _alone(module: Module, function: Function) -> Module:
    return Module(tuple(f for f in module.functions if f is function or not f.public))
