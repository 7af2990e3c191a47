"""Finds the first wrong one among the inner values that a device recorded, whatever their names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from attrs import evolve

from irtest.base import deadline
from irtest.base.wording import counted
from irtest.compare import budgets
from irtest.compare.execution.inspection import Answer, Question
from irtest.compare.execution.ir_graph import Reference, names_of, op_of
from irtest.compare.execution.judging import errors, judged, rounding_like
from irtest.compare.proof.graph import Pair
from irtest.compare.report import Culprit, RuntimeFault
from irtest.compare.rounding.distances import Discrepancy, describe, is_numeric
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.outcomes import Differs
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.pairing import sketch
from irtest.ir import Function, Var
from irtest.ir.dtypes import Array

_SKETCH = 128
# As shares of a value's norm: a dump further off is no version of it, and one nearer is that value.
_RELATED, _SAME = 0.6, 1e-3
_CLOSER, _FAR_OFF, _FEW = 0.9, 30, 8
_MOST_GUESSES = 64
_REACH = 150
"""How many ops after a guess a dump has to bear it out."""


def inspect_dumps(
    function: Function, outputs: Sequence[Array], dumps: Mapping[str, Array], question: Question
) -> Answer:
    reference = Reference(function, question.arrays, question.meter)
    return _Dumps(reference, outputs, dumps).answer(question)


def _error(expected: Array | None, dump: Array) -> float:
    return 1.0 if expected is None else float(np.linalg.norm(errors(expected, dump)))


def _forms(dump: Array, like: Array) -> Iterator[Array]:
    """A device may keep a value flat, in another dtype, or with its channels last."""
    if not is_numeric(dump) or (dump.dtype.kind == "c") != (like.dtype.kind == "c"):
        return
    axes = [size for size in dump.shape if size != 1]
    with np.errstate(all="ignore"):
        if len(axes) <= 1 or axes == [size for size in like.shape if size != 1]:
            yield dump.reshape(like.shape).astype(like.dtype, copy=False)
        last = np.moveaxis(like, 1, -1).shape if like.ndim == 4 else None
        if last and (len(axes) <= 1 or dump.shape == last):
            yield np.moveaxis(dump.reshape(last), -1, 1).astype(like.dtype, copy=False)


class _Dumps:
    """Each dump is judged from the dumps before it, so that errors do not pile up."""

    def __init__(
        self, reference: Reference, outputs: Sequence[Array], dumps: Mapping[str, Array]
    ) -> None:
        self.reference, self.graph, self.dumps = reference, reference.graph, dumps
        self.expected = {x: y for x, y in reference.run({}).items() if is_numeric(y) and y.size}
        self.paired: dict[Var, tuple[str, Array]] = self._nearest()
        ends = zip(reference.outputs, outputs, strict=True)
        self.ends = {x: y for x, y in ends if isinstance(x, Var) and x in self.expected}
        self.paired.update((var, ("an output", y)) for var, y in self.ends.items())
        right = {x: y[0] for x, y in self.paired.items() if _error(self.expected[x], y[1]) < _SAME}
        self.unexplained = {name: x for name, x in dumps.items() if name not in right.values()}
        self.before_right = self.graph.sources(right)
        self.known = {
            param: self.expected[param] for param in self.graph.params if param in self.expected
        }

    def _nearest(self) -> dict[Var, tuple[str, Array]]:
        """Of values that hold the same, a dump goes with the one of its name, or else the first."""
        by_size = defaultdict(list)
        for var, value in self.expected.items():
            if var in self.graph.varying:
                by_size[value.size].append((var, value, sketch(value, _SKETCH)))
        near = []
        for name, dump in self.dumps.items():
            forms: dict[object, list[tuple[Array, Array]]] = {}
            best = []
            for var, value, few in by_size[dump.size]:
                if (kind := (value.shape, value.dtype)) not in forms:
                    forms[kind] = [(x, sketch(x, _SKETCH)) for x in _forms(dump, value)]
                for form, own in forms[kind]:
                    gap = np.linalg.norm(own - few) / (np.linalg.norm(few) or 1)
                    best.append(((gap, name not in var.sources, self.graph.order[var]), var, form))
            near += [(*min(best, key=lambda row: row[0]), name)] if best else []
        near.sort(key=lambda row: row[0], reverse=True)
        return {var: (name, form) for rank, var, form, name in near if rank[0] < _RELATED}

    def answer(self, question: Question) -> Answer:
        """Where all dumps are a little off, as in float16, one that is far off is sought first."""
        may_guess = self.reference.meter.allowing(budgets.DEFAULT.aiming)
        usual, own_errors = self._own_errors()
        lesser: Answer | None = None
        for var in self.graph.bindings:
            deadline.check()
            if var in self.paired:
                name, dump = self.paired[var]
                is_far = own_errors[var] > _FAR_OFF * usual
                is_asked = is_far or not (lesser or var in self.ends)
                is_wrong = is_asked and self._discrepancy(var, dump) is not None
                is_own = is_wrong and (var in self.ends or self._is_carried_on(var, dump))
                if is_own:
                    # Under the user's tolerance, a wrong value may be a harmless one.
                    is_plain = is_far and question.differs and not question.options.lossy
                    matters = is_plain or self._reaches_the_outputs(var, dump)
                    if matters and is_far:
                        return self._blame(var, name, dump)
                    if lesser is None and (matters or is_far):
                        lesser = evolve(self._blame(var, name, dump), is_borne_out=matters)
                if is_own or not (is_wrong and is_far):
                    self.known[var] = dump
                    continue
            if question.differs and may_guess() and (guessed := self._guessed(var)):
                return guessed
        used = len(self.paired) - len(self.ends)
        count = counted(len(self.dumps), "recorded inner value")
        return lesser or Answer(parts=used, notes=[f"{used} of {count} matched the graph"])

    def _own_errors(self) -> tuple[float, dict[Var, float]]:
        """That of each dump against what the dumps before it give, and the usual one."""
        probe, found = self.reference.probe, {}
        values = dict(probe.values)
        for var, binding in self.graph.bindings.items():
            probe.compute(binding, values)
            if var in self.paired:
                dump = self.paired[var][1]
                found[var], values[var] = _error(values[var], dump) if var in values else 1, dump
        # A few dumps do not tell what is usual, and one that only moves a value has no error.
        errors = [x for x in found.values() if x]
        return float(np.median(errors)) if 2 * len(errors) > max(len(found), _FEW) else 0, found

    def _latest_place(self, var: Var, dump: Array) -> Var:
        """Not a number spoils all that follows, so such a dump fits several places in a row."""
        for later, value in islice(
            self._downstream(var, dump), _FEW if np.isnan(dump).any() else 0
        ):
            if later in self.paired or value.shape != dump.shape:
                break
            var = later
        return var

    def _region(self, var: Var) -> tuple[Pair, Trial]:
        """The ops between the dumps that are known to be right and `var`."""
        cone = self.graph.cone([var], self.known)
        read = (x for binding in cone for x in self.graph.reads[binding.var] if x in self.known)
        frontier = list(dict.fromkeys(read))
        arrays = tuple(self.known[x] for x in frontier)
        trial = Trial(arrays, self.reference.trial.sizes, "the recorded values", given=True)
        return self.graph.pair([var], [var], frontier, frontier), trial

    def _discrepancy(self, var: Var, dump: Array) -> Discrepancy | None:
        outcome = judged(*self._region(var), [dump], self.reference.meter)
        return outcome.discrepancy if isinstance(outcome, Differs) else None

    def _downstream(self, var: Var, dump: Array) -> Iterator[tuple[Var, Array]]:
        """The values that follow if `var` holds `dump`."""
        probe = self.reference.probe
        values, changed = {**probe.values, var: dump}, {var}
        for later, binding in self.graph.bindings.items():
            if not changed.isdisjoint(self.graph.reads[later]):
                changed.add(later)
                probe.compute(binding, values)
                if later in values and later in self.expected:
                    yield later, values[later]

    def _is_closer(self, var: Var, value: Array) -> bool:
        dump = self.paired[var][1]
        return _error(value, dump) < _CLOSER * _error(self.expected[var], dump)

    def _is_carried_on(self, var: Var, dump: Array) -> bool:
        """A device also has values that the graph has not, and one may just be near to `var`."""
        after = ((x, y) for x, y in self._downstream(var, dump) if x in self.paired)
        is_closer = any(self._is_closer(*pair) for pair in islice(after, 3))
        return is_closer or self._gives_another_dump(var, dump)

    def _reaches_the_outputs(self, var: Var, dump: Array) -> bool:
        after = self._downstream(var, dump)
        return var in self.ends or any(self._is_closer(x, y) for x, y in after if x in self.ends)

    def _guessed(self, var: Var) -> Answer | None:
        """A grossly wrong dump is like no value, and only what follows from it tells its place."""
        if var not in self.expected or var not in self.graph.varying or var in self.before_right:
            return None
        value = self.expected[var]
        fitting = ((name, x) for name, x in self.unexplained.items() if x.size == value.size)
        found = [(name, form) for name, dump in fitting for form in _forms(dump, value)]
        for name, dump in sorted(found, key=lambda pair: _error(value, pair[1]))[:_MOST_GUESSES]:
            if self._gives_another_dump(var, dump) and self._discrepancy(var, dump):
                return self._blame(self._latest_place(var, dump), name, dump)
        return None

    def _gives_another_dump(self, var: Var, dump: Array) -> bool:
        for later, value in islice(self._downstream(var, dump), _REACH):
            few = sketch(value, _SKETCH)
            ends = [self.ends[later]] if later in self.ends else []
            others = (x for x in (*self.unexplained.values(), *ends) if x.size == value.size)
            for other in (form for x in others for form in _forms(x, value)):
                if np.linalg.norm(sketch(other, _SKETCH) - few) > _SAME * np.linalg.norm(few):
                    continue
                # A copy of the dump itself, or what the reference gives too, bears nothing out.
                is_copy = other.size == dump.size and np.array_equal(
                    np.sort(other, None), np.sort(dump, None)
                )
                if not is_copy and _error(value, other) < _error(self.expected[later], other) / 16:
                    return True
        return False

    def _blame(self, var: Var, name: str, dump: Array) -> Answer:
        pair, trial = self._region(var)
        found = self._discrepancy(var, dump)
        assert found is not None
        ops = [x for x in pair.a.bindings if x.var in self.graph.varying]
        names = list(dict.fromkeys(name for x in reversed(ops) for name in names_of(x.var)))
        _, (value,) = Judge(pair, self.reference.meter).reference(trial)
        gap = describe(found, name, value, dump)
        detail = f"recorded as {name}: {gap.detail if gap else found.message}"
        rounding = rounding_like(pair, trial, [dump], self.reference.meter)
        fault = RuntimeFault("the device", list(filter(None, map(op_of, ops))), detail, rounding)
        return Answer(Culprit([], names), fault)
