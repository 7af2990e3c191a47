"""Runs that keep their inner values, for pairing and for looking inside."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Sequence

import numpy as np

from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.ir import Atom, Binding, Var
from irtest.ir.op import Value
from irtest.ops.evaluator import Env

_KEPT_FOR_GOOD = 1 << 16


class Probe:
    """The values of some bindings on one trial. A value whose op failed is missing."""

    def __init__(
        self, graph: Graph, trial: Trial, meter: Meter, bindings: Iterable[Binding] = ()
    ) -> None:
        self.trial = trial
        self.values: Env = dict(zip(graph.params, trial.arrays, strict=True))
        self._evaluator = PlainRun(meter)
        for binding in bindings:
            self.compute(binding)

    def value(self, atom: Atom, values: Env | None = None) -> Value:
        values = self.values if values is None else values
        try:
            return self._evaluator.atom(atom, values, self.trial.sizes)
        except KeyError:
            return None

    def compute(self, binding: Binding, values: Env | None = None) -> None:
        values = self.values if values is None else values
        try:
            with np.errstate(all="ignore"):
                values[binding.var] = self._evaluator.evaluate(
                    binding.var, binding.value, values, self.trial.sizes
                )
        except (RunError, CannotRun, KeyError):
            values.pop(binding.var, None)

    def reach(self, wanted: Iterable[Var]) -> bool:
        """Makes sure of the values at and after `wanted`. Says whether any were not there yet."""
        return False

    def alias(self, var: Var, source: Var) -> None:
        self.compute(Binding(var, source))

    def leave(self, var: Var) -> None:
        """Says that `var` has been looked at."""


def _bytes(value: Value) -> int:
    return sum(map(_bytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


class SlidingProbe(Probe):
    """Holds only the values around the place that was last asked for, so it can be asked in order.

    A large value that is left behind is missing from then on, as one whose op failed is.
    """

    def __init__(
        self, graph: Graph, trial: Trial, meter: Meter, results: Sequence[Atom], room: int
    ) -> None:
        super().__init__(graph, trial, meter)
        self._graph, self._room = graph, room
        self._to_run = deque(graph.cone(results))
        self._readers = Counter(x for binding in self._to_run for x in graph.reads[binding.var])
        self._readers.update(atom for atom in results if isinstance(atom, Var))
        self._ahead: deque[Var] = deque()
        self._ahead_bytes = 0
        self._behind: dict[Var, int] = {}
        """The large values that have been passed, the oldest first, with their bytes."""
        self._aliases: dict[Var, list[Var]] = {}

    def reach(self, wanted: Iterable[Var]) -> bool:
        order, left = self._graph.order, len(self._to_run)
        place = max((order[var] for var in wanted), default=0)
        while True:
            while self._ahead and order[self._ahead[0]] <= place:
                self._ahead_bytes -= _bytes(self.values.get(var := self._ahead.popleft()))
                self.leave(var)
            is_due = self._to_run and order[self._to_run[0].var] <= place
            if not self._to_run or (self._ahead_bytes >= self._room and not is_due):
                return len(self._to_run) < left
            self._run(self._to_run.popleft())

    def _run(self, binding: Binding) -> None:
        self.compute(binding)
        self._readers.subtract(self._graph.reads[binding.var])
        self._ahead.append(binding.var)
        self._ahead_bytes += _bytes(self.values.get(binding.var))
        for var in self._aliases.get(binding.var, ()):
            super().alias(var, binding.var)

    def alias(self, var: Var, source: Var) -> None:
        self._aliases.setdefault(source, []).append(var)
        self._behind.pop(var, None)
        super().alias(var, source)

    def leave(self, var: Var) -> None:
        """`var` may go once there is no room for it, and nothing that is still to run reads it."""
        if (size := _bytes(self.values.get(var))) <= _KEPT_FOR_GOOD:
            return
        self._behind[var] = size
        excess = sum(self._behind.values()) - self._room
        for oldest in list(self._behind) if excess > 0 else ():
            if excess > 0 and oldest is not var and self._readers[oldest] <= 0:
                excess -= self._behind.pop(oldest)
                for name in (oldest, *self._aliases.pop(oldest, ())):
                    self.values.pop(name, None)
