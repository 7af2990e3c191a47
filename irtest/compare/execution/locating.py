"""From a runtime's wrong or suspect outputs to the part that is to blame, and what it is like."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from attrs import evolve, field, frozen

from irtest.base.errors import Crash, RunError
from irtest.base.wording import listed
from irtest.codegen.runtimes import level_of
from irtest.compare.execution.bisection import Sweep, is_behind, smallest
from irtest.compare.execution.inspection import Answer, Question
from irtest.compare.execution.judging import rounding_like
from irtest.compare.execution.parts import Bench, Execute, Tried
from irtest.compare.execution.source_graph import SourceGraph, Values
from irtest.compare.report import Culprit, Reproducer, RuntimeFault
from irtest.compare.rounding.distances import describe
from irtest.compare.rounding.outcomes import Agrees

_MOST_PASSED_OVER = 6


@frozen(eq=False)
class Execution:
    """One graph as a runtime ran it."""

    runtime: str
    graph: SourceGraph
    execute: Execute
    observed: Values | RunError
    """Its outputs, or how it failed."""
    safer: Mapping[str, Execute] = field(factory=dict)
    """The same runtime with other settings, the safest first."""

    @property
    def symptom(self) -> str:
        if isinstance(self.observed, RunError):
            return "crash" if isinstance(self.observed, Crash) else "failure"
        return "values"

    def shows(self, tried: Tried, differs: bool) -> bool:
        """Whether what is wrong with a part is what is wrong with the whole."""
        observed = self.observed
        return isinstance(observed, RunError) or is_behind(self.graph, tried, observed, differs)


class _Suspect(NamedTuple):
    execution: Execution
    bench: Bench
    tried: Tried


def locate(executions: Iterable[Execution], question: Question) -> Answer:
    passed_over: list[_Suspect] = []
    cleared, parts = [], 0
    for execution in executions:
        bench = Bench(execution.graph, execution.execute, question.meter)
        sweep = Sweep(bench, question.options.report_progress)
        for tried in chain(sweep, sweep.wider() if question.differs else ()):
            if tried.symptom != execution.symptom:
                continue
            suspect = _Suspect(execution, bench, tried)
            if execution.shows(tried, question.differs):
                return _answer(suspect, question)
            passed_over.append(suspect)
            if question.differs and len(passed_over) == _MOST_PASSED_OVER:
                return _answer(passed_over[0], question)
        cleared.append(sweep.is_clear)
        parts += len(bench.tried)
    if question.differs:
        nowhere = Answer(notes=["no part of the graph shows it when that is run alone"])
        return _answer(passed_over[0], question) if passed_over else nowhere
    return Answer(
        is_clear=bool(cleared) and all(cleared), parts=parts, notes=[*_harmless(passed_over)]
    )


def _harmless(passed_over: Sequence[_Suspect]) -> Iterator[str]:
    for execution, bench, tried in passed_over[:1]:
        names = listed(_names(execution.graph, smallest(bench, tried)), 4)
        yield f"{execution.runtime} gets {names} wrong when cut out, but the outputs do not show it"


def _names(graph: SourceGraph, tried: Tried) -> list[str]:
    return list(dict.fromkeys(name for at in tried.part.core for name in graph.nodes[at].names))


def _answer(suspect: _Suspect, question: Question) -> Answer:
    execution, bench, _ = suspect
    graph, tried = execution.graph, smallest(bench, suspect.tried)
    matters = partial(execution.shows, differs=True)
    if not matters(tried) and matters(suspect.tried):
        # A harmless deviation lay before the fault. Asking this of every step costs a run each.
        tried = smallest(bench, suspect.tried, matters)
    part, found, rounding = tried.part, tried.found, None
    assert found is not None
    detail = found.message
    if tried.symptom == "values":
        expected, result = graph.values[part.outputs[found.output]], tried.results[found.output]
        gap = describe(found, "", expected, result)
        detail = gap.detail if gap else detail
        rounding = rounding_like(*bench.reference(part), tried.results, question.meter)
    saved = graph.saved(part)
    fault = RuntimeFault(
        execution.runtime,
        [graph.nodes[at].op for at in part.core if graph.nodes[at].op],
        detail,
        rounding,
        reproducer=saved and Reproducer(*saved),
    )
    fault = _with_settings(fault, execution, tried, question)
    return Answer(Culprit([], _names(graph, tried)), fault, parts=len(bench.tried))


def _with_settings(
    fault: RuntimeFault, execution: Execution, tried: Tried, question: Question
) -> RuntimeFault:
    """Goes up from the safest setting to the first that shows the fault."""
    avoided_by, lowest = None, execution.runtime
    for setting, execute in execution.safer.items():
        again = Bench(execution.graph, execute, question.meter)(tried.part.core)
        if again.found:
            lowest = setting
            break
        avoided_by = setting if isinstance(again.outcome, Agrees) else avoided_by
    return evolve(fault, level=level_of(lowest), avoided_by=avoided_by)
