"""Gives one part of a graph to a runtime, and judges what comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve, frozen

from irtest.base import deadline
from irtest.base.errors import Crash, Error, RunError
from irtest.compare.execution.ir_graph import Reference
from irtest.compare.execution.judging import all_errors, judged
from irtest.compare.execution.source_graph import Part, SourceGraph
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import Discrepancy, is_close
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.outcomes import Agrees, Differs, Invalid, Outcome
from irtest.compare.rounding.runs import Meter, Trial
from irtest.frontends import load
from irtest.ir.dtypes import Array
from irtest.passes.state import first_call

Execute: TypeAlias = Callable[[Any, Any, Sequence[Array]], Sequence[Array]]
"""Runs a model, which may come with example inputs, on some arrays."""


@frozen(eq=False)
class Tried:
    part: Part
    outcome: Outcome
    results: Sequence[Array] = ()
    """What the runtime gave."""
    crashed: bool = False

    @property
    def found(self) -> Discrepancy | None:
        return self.outcome.discrepancy if isinstance(self.outcome, Differs) else None

    @property
    def symptom(self) -> str | None:
        """A part only stands for a fault if it goes wrong in the same way."""
        if self.found is None:
            return None
        return "crash" if self.crashed else "failure" if self.found.problem == "fails" else "values"


class Bench:
    """Each part is run once. One whose relative error is `negligible` or less is not judged."""

    def __init__(
        self, graph: SourceGraph, execute: Execute, meter: Meter, negligible: float = 0
    ) -> None:
        self._negligible = negligible
        self.graph, self._execute, self._meter = graph, execute, meter
        self.tried: dict[tuple[int, ...], Tried] = {}

    def __call__(self, core: Iterable[int]) -> Tried:
        key = tuple(sorted(core))
        if key not in self.tried:
            deadline.check()
            tried = self._try(self.graph.part(key))
            self.tried[key] = tried if tried.found else evolve(tried, results=())
        return self.tried[key]

    def _try(self, part: Part) -> Tried:
        values = self.graph.values
        if not part.outputs or not all(key in values for key in part.inputs):
            return Tried(part, Invalid("it takes or gives what is no tensor"))
        model, examples = self.graph.model(part)
        try:
            try:
                results = self._execute(model, examples, [values[key] for key in part.inputs])
            except RunError as error:
                # The reference has to run where the runtime does not.
                pair, trial = self.reference(part)
                Judge(pair, self._meter).reference(trial)
                found = Discrepancy(0, "fails", message=str(error))
                return Tried(part, Differs(found), crashed=isinstance(error, Crash))
            expected = [values[key] for key in part.outputs]
            # Most parts are so close that lowering them and measuring their noise would be wasted.
            is_tiny = np.linalg.norm(all_errors(expected, results)) < self._negligible
            if is_tiny or all(map(is_close, expected, results)):
                return Tried(part, Agrees())
            return Tried(part, judged(*self.reference(part), results, self._meter), results)
        except Error as error:
            return Tried(part, Invalid(str(error)))

    def reference(self, part: Part) -> tuple[Pair, Trial]:
        """The part in our IR, against itself, and its input."""
        function = first_call(load(*self.graph.model(part))).main
        own = Reference(function, [self.graph.values[key] for key in part.inputs], self._meter)
        return own.graph.pair(own.outputs, own.outputs), own.trial
