"""The steps of a check: find the precision, screen the point, and go round its kinks."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import evolve

from irtest.base.errors import Error
from irtest.base.wording import counted
from irtest.compare.options import Options
from irtest.gradients import kinks
from irtest.gradients.point import Narrower, Point, Wrong
from irtest.gradients.report import GradReport, GradVerdict, subscripted
from irtest.gradients.screening import Screened, Screening
from irtest.gradients.subject import (
    BadGradient,
    Flat,
    NoGradientHere,
    Subject,
    has_single_digits,
    is_long,
)
from irtest.gradients.tolerances import DOUBLE, PRECISIONS, SINGLE, Precision, precision_of
from irtest.ir.dtypes import Array, holds_floats, name_of

_MAX_NONFINITE_EXAMINED, _MAX_EXAMINED = 3, 64


def check(subject: Subject, options: Options) -> GradReport:
    with np.errstate(all="ignore"):
        return _Check(subject, options).report()


def flattened(subject: Subject, notes: list[str]) -> Flat:
    """The subject in float64 if both it and its gradient run so, or else as declared."""
    if subject.always_widens:
        return Flat(subject, "float64")
    failures = []
    for note in subject.ways_to_widen():
        try:
            flat = Flat(subject, "float64")
            if flat.x.size and flat.y.size and _has_narrow_input(subject):
                flat.gradient(flat.x, np.ones_like(flat.y))
        except (Error, BadGradient) as error:
            failures.append(error)
        else:
            notes += [note] if note else []
            return flat
    if not _has_narrow_input(subject):
        raise failures[0]
    flat = Flat(subject, None)
    flat.gradient(flat.x, np.ones_like(flat.y))
    cause = failures[0].__cause__ or failures[0]
    first_line = str(cause).strip().partition("\n")[0]
    notes.append(f"it does not run in float64 ({type(cause).__name__}: {first_line:.100})")
    return flat


def _has_narrow_input(subject: Subject) -> bool:
    return any(holds_floats(x.dtype) and x.dtype != np.float64 for x in subject.arrays)


def _has_kinks(point: Point, broken: Array) -> bool:
    """Where an output is not finite, its zero cotangent can rightly turn gradients into NaN.

    That is no fault, but leaves an element unchecked if it moves a finite output smoothly.
    """
    slope = point.slope(point.direction(broken, point.own_scale), point.precision.starts[0])
    if (slope.moved & ~slope.rough & point.finite_outputs).any():
        raise NoGradientHere(
            "the gradient is not finite where the function is smooth, which an output that is "
            "not finite may cause; give inputs inside the function's domain"
        )
    return bool((slope.rough & point.finite_outputs).any())


def _unmeasured(name: str) -> NoGradientHere:
    return NoGradientHere(
        f"no derivative with respect to {name} could be measured here, as the function is not "
        "smooth, not finite, or lost in rounding; give other inputs, or leave this one out "
        "with `wrt`"
    )


class _Check:
    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self.options = subject, options
        self.rng = np.random.default_rng(options.seed)
        self.notes = list(subject.notes)
        self.precision = DOUBLE
        self.kinks = 0

    def report(self) -> GradReport:
        try:
            if not self.subject.wrt:
                raise NoGradientHere("there is no float input")
            flat = flattened(self.subject, self.notes)
            if not flat.outputs:
                raise NoGradientHere("there is no float output")
            return self._judged(flat)
        except BadGradient as error:
            return self._finish("failed", str(error))
        except NoGradientHere as error:
            return self._finish("inconclusive", f"it could not be checked: {error}")
        except Wrong as error:
            wrong = error.element
            what = "wrong" if np.isfinite(wrong.analytic) else str(wrong.analytic)
            reason = f"the gradient of {subscripted(wrong.input, wrong.index)} is {what}"
            return self._finish("failed", reason, wrong=wrong)

    def _finish(self, verdict: GradVerdict, reason: str, **fields: Any) -> GradReport:
        subject, notes = self.subject, list(self.notes)
        if self.precision.is_narrow:
            notes.append(
                f"it rounds as {self.precision.dtype} does, so the step and the tolerance are "
                "fitted to that, and a small error can go unseen"
            )
        return GradReport(
            verdict,
            reason,
            elements=sum(subject.arrays[at].size for at in subject.wrt),
            kinks=self.kinks,
            runs=subject.runs,
            dtype=self.precision.dtype,
            notes=notes,
            inputs=dict(zip(subject.names, subject.arrays, strict=True)),
            **fields,
        )

    def _judged(self, flat: Flat) -> GradReport:
        if not flat.x.size or not flat.y.size:
            if flat.gradient(flat.x, np.ones_like(flat.y)).any():
                raise BadGradient("the outputs are empty, but the gradient is not zero")
            self.notes.append("the inputs or the outputs are empty, so there is no number to check")
            return self._finish("passed", "it has the right shapes")
        if not np.isfinite(flat.y).any():
            raise NoGradientHere("no output is finite; give inputs inside the function's domain")
        self.precision = self._visible_precision(flat)
        self._require_repeatable(flat)
        while True:
            try:
                return self._at_one_precision(flat)
            except Narrower as narrower:
                self.precision = narrower.precision

    def _point(self, flat: Flat, x: Array, y: Array) -> Point:
        return Point(flat, x, y, self.precision, self.options, self.rng)

    def _visible_precision(self, flat: Flat) -> Precision:
        """The digits count as well as the dtypes, since a cast can hide float32 arithmetic."""
        arrays = [x for x in (*flat.inputs, *flat.outputs) if x.size]
        declared = max((precision_of(name_of(x.dtype)) for x in arrays), key=PRECISIONS.index)
        if any(x.dtype != np.float64 for x in flat.inputs):
            return declared
        point = self._point(flat, flat.x, flat.y)
        if declared.is_narrow:
            # A narrow output that does not depend on the inputs is no reason to be less strict.
            after = flat(flat.x + point.own_scale * point.random(len(flat.x)) / 16)
            dtypes = np.repeat(
                [name_of(y.dtype) for y in flat.outputs], [y.size for y in flat.outputs]
            )
            moved = map(precision_of, np.unique(dtypes[after != flat.y]))
            if (found := max(moved, key=PRECISIONS.index, default=declared)).is_narrow:
                return found
        shift = point.own_scale * point.random(len(flat.x), 40) * 2.0**-20
        near, far = flat(flat.x + shift), flat(flat.x + 2 * shift)
        moved = (near != far) & np.isfinite(near - far) & is_long(far)
        if not moved.any():
            return DOUBLE
        if has_single_digits(far[moved]):
            return SINGLE
        rounded = flat((flat.x + 2 * shift).astype(np.float32).astype(np.float64))
        resolves = np.abs(near - far) > 2.0**-36 * np.abs(far)
        return SINGLE if (rounded == far)[moved].all() and resolves[moved].any() else DOUBLE

    def _require_repeatable(self, flat: Flat) -> None:
        finite = np.isfinite(flat.y)
        noise = 16 * self.precision.eps * np.abs(flat.y[finite]).max()
        if not (np.abs(flat(flat.x) - flat.y)[finite] <= noise).all():
            raise NoGradientHere(
                "two runs on the same inputs differ; fix the function's seed, and its state"
            )

    def _at_one_precision(self, flat: Flat) -> GradReport:
        point = self._point(flat, flat.x, flat.y)
        cotangent = point.cotangent(point.finite_outputs)
        gradient = flat.gradient(point.x, cotangent)
        screened = [self._screen(point, cotangent, gradient)]
        first = screened[0]
        if first.unexplained or (first.rough and not (first.smooth and first.measured.all())):
            self.kinks = kinks.count_kinks(point, cotangent, gradient)
            screened += [self._beside(point, x, y) for x, y in kinks.nearby(point)]
        point.require_linear(cotangent, gradient)
        if all(found.unexplained for found in screened):
            if not self.precision.is_narrow:
                raise Narrower(SINGLE)
            raise NoGradientHere(
                "a random projection disagrees with finite differences, but no single element "
                "could be shown to; if the function rounds inside, pass rtol"
            )
        measured = np.logical_or.reduce([found.measured for found in screened])
        self._require_measured(point, cotangent, gradient, measured)
        if not any(found.smooth for found in screened):
            if not self.precision.is_narrow:
                raise NoGradientHere("some outputs are not smooth at any step; give other inputs")
            self.notes.append("some outputs were not smooth at any step, and were left out")
        self._note_gaps(point)
        return self._finish("passed", "it agrees with finite differences")

    def _screen(
        self, point: Point, cotangent: Array, gradient: Array, among: Array | bool = True
    ) -> Screened:
        movable = np.isfinite(point.x) & among
        broken = movable & ~np.isfinite(gradient)
        if broken.any() and point.finite_outputs.all():
            first, *others = np.flatnonzero(broken).tolist()
            for position in [first, *self.rng.permutation(others)][:_MAX_NONFINITE_EXAMINED]:
                point.examine(position, cotangent)
        screened = Screening(point, gradient).run(movable & ~broken)
        if broken.any():
            screened.rough |= bool(point.finite_outputs.all()) or _has_kinks(point, broken)
        return screened

    def _beside(self, given: Point, x: Array, y: Array) -> Screened:
        point = self._point(given.flat, x, y)
        cotangent = point.cotangent(point.finite_outputs)
        try:
            return self._screen(point, cotangent, given.flat.gradient(x, cotangent), x != given.x)
        except Wrong as wrong:
            # The user's own point explains it best, if the fault shows there too.
            given.examine(wrong.position, wrong.cotangent * given.finite_outputs)
            wrong.element = evolve(wrong.element, nearby=True)
            raise

    def _require_measured(
        self, point: Point, cotangent: Array, gradient: Array, measured: Array
    ) -> None:
        """What the screening could not see is tried input by input, and then element by element."""
        flat, owners = point.flat, point.flat.owners()
        movable = np.isfinite(point.x)
        if not movable.any():
            raise NoGradientHere("no input is finite")
        for owner in np.unique(owners[movable]):
            own = (owners == owner) & movable
            if (left := own & ~measured).any() and not own.all():
                measured = measured | self._screen(point, cotangent, gradient, left).measured
            if not measured[own].any():
                for position in self.rng.permutation(np.flatnonzero(own))[:2]:
                    point.examine(position, cotangent)
                raise _unmeasured(flat.subject.names[owner])
        left = np.flatnonzero(movable & ~measured & np.isfinite(gradient)).tolist()
        if self.precision.is_narrow and left:
            # With so few bits, nearly every function has some such elements.
            missed = counted(len(left), "element")
            self.notes.append(f"too small or too rough to be measured: {missed}")
            return
        for count, position in enumerate(left):
            if count == _MAX_EXAMINED or point.examine(position, cotangent) == "lost":
                raise _unmeasured(subscripted(*flat.input_at(position)))

    def _note_gaps(self, point: Point) -> None:
        if point.gradient_precision is not self.precision:
            self.notes.append(
                f"the gradient is only as accurate as {point.gradient_precision.dtype}"
            )
        if self.kinks:
            self.notes.append(
                f"at a kink or an edge of the domain, and so checked beside it: "
                f"{counted(self.kinks, 'element')}"
            )
        if lost := int((~point.finite_outputs).sum()):
            self.notes.append(f"not finite, and so left out: {counted(lost, 'output element')}")
