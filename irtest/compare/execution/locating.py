"""From a runtime's wrong or suspect outputs to the part that is to blame, and what it is like."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from attrs import evolve, field, frozen

from irtest.base.errors import Crash, RunError
from irtest.codegen.runtimes import level_of
from irtest.compare.execution.bisection import Effect, Sweep, effect, smallest
from irtest.compare.execution.inspection import Answer, Question
from irtest.compare.execution.judging import rounding_like
from irtest.compare.execution.parts import Bench, Execute, Tried
from irtest.compare.execution.source_graph import SourceGraph, Values
from irtest.compare.report import Culprit, Reproducer, RuntimeFault
from irtest.compare.rounding.distances import describe
from irtest.compare.rounding.outcomes import Agrees

# As shares of an error. Where all parts err a little, the first of those that do most is named.
_MAIN, _MINOR = 1 / 3, 1 / 10
# A part cannot be behind an error this much larger than its own, if that is as small as rounding.
_NEGLIGIBLE, _ROUNDING = 1 / 100, 2e-6
_NOWHERE = (
    "compiled afresh, no part shows it, nor does the whole: "
    "it may lie in a write, or depend on earlier calls or on chance"
)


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

    @property
    def error(self) -> float:
        """That of its outputs, relative to their size."""
        if isinstance(self.observed, RunError):
            return np.inf
        return float(np.linalg.norm(self.graph.errors_in(self.observed)))

    def effect_of(self, tried: Tried) -> Effect:
        if isinstance(self.observed, RunError):
            return Effect(1, True)
        return effect(self.graph, tried, self.observed)


class _Suspect(NamedTuple):
    execution: Execution
    bench: Bench
    tried: Tried
    effect: Effect


def locate(executions: Iterable[Execution], question: Question) -> Answer:
    """Outputs that only stand out have to show a part's very error, and others one of its size."""
    suspects: list[_Suspect] = []
    cleared, parts = [], 0
    for execution in executions:
        negligible = min(_NEGLIGIBLE * execution.error, _ROUNDING) if question.differs else 0
        bench = Bench(execution.graph, execution.execute, question.meter, negligible)
        sweep = Sweep(bench, question)
        wider = sweep.wider(lambda: question.differs and not _some_matter(suspects))
        for tried in (x for x in chain(sweep, wider) if x.symptom == execution.symptom):
            found = execution.effect_of(tried)
            suspects.append(_Suspect(execution, bench, tried, found))
            if found.share >= _MAIN if question.differs else found.is_seen:
                return _answer(suspects[-1], question)
        cleared.append(sweep.is_clear)
        parts += len(bench.tried)
    most = max((x.effect.share for x in suspects), default=0)
    if suspects and (most or not question.differs):
        first = next(x for x in suspects if x.effect.share >= _MAIN * most)
        return evolve(_answer(first, question), is_borne_out=question.differs)
    if question.differs:
        return Answer(notes=[_NOWHERE])
    return Answer(is_clear=bool(cleared) and all(cleared), parts=parts)


def _some_matter(suspects: Sequence[_Suspect]) -> bool:
    return any(x.effect.share >= _MINOR for x in suspects)


def _names(graph: SourceGraph, tried: Tried) -> list[str]:
    return list(dict.fromkeys(name for at in tried.part.core for name in graph.nodes[at].names))


def _answer(suspect: _Suspect, question: Question) -> Answer:
    execution, bench, first, whole = suspect
    graph, tried = execution.graph, smallest(bench, first)

    def matters(other: Tried) -> bool:
        return execution.effect_of(other).share >= _MINOR * whole.share

    if not matters(tried):
        # A harmless deviation lay before the fault. Asking this of every step costs a run each.
        tried = smallest(bench, first, matters)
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
