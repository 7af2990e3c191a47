"""What is checked, seen as a function from one flat float64 vector to another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from irtest.base.errors import Error
from irtest.compare.rounding.oracle import is_float_array
from irtest.gradients.vectors import joined, parts, typical_size
from irtest.ir.dtypes import Array, holds_floats, name_of


class BadGradient(Exception):
    """A gradient that is wrong before any number in it is looked at."""


class NoGradientHere(Exception):
    """There is nothing to check, for the reason given."""


class Subject(ABC):
    """A function, its gradient, and the point at which to check them."""

    output_names: Sequence[str] = ()
    always_widens = False
    """Whether a failure in float64 is sure to be one in the declared dtypes too."""

    def __init__(self, names: Sequence[str], arrays: Sequence[Array]) -> None:
        self.names, self.arrays = list(names), list(arrays)
        for name, array in zip(names, arrays, strict=True):
            if array.dtype.kind == "c":
                raise Error(f"{name} is complex; check its real and imaginary parts as two inputs")
        self.wrt = [at for at, array in enumerate(arrays) if holds_floats(array.dtype)]
        self.notes: list[str] = []
        self.runs = 0

    @abstractmethod
    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """All outputs. The float inputs are either as declared or all of one dtype."""

    @abstractmethod
    def gradient(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        """One array for each input in `wrt`, given one cotangent for each float output."""

    def as_declared(self) -> list[Array]:
        """The outputs at the given point, in the function's own dtypes."""
        return self.run(self.arrays)

    def arguments(self) -> list[Any]:
        """What a reference for the function is called with."""
        return list(self.arrays)

    def ways_to_widen(self) -> Iterator[str | None]:
        """Sets up each way to run in float64 in turn, and gives the note that it needs."""
        yield None

    def switches(self, below: Sequence[Array], above: Sequence[Array]) -> bool:
        """Whether an op inside is known to pass a kink between two points."""
        return False

    def choose(self, wanted: str | Sequence[str]) -> None:
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        floats = [
            name for name, x in zip(self.names, self.arrays, strict=True) if is_float_array(x)
        ]
        for name in names:
            if name not in floats:
                known = ", ".join(floats) or "none"
                raise Error(f"wrt: there is no float input {name!r}; there are {known}")
        self.wrt = [at for at, name in enumerate(self.names) if name in names]


def _split(vector: Array, like: Sequence[Array]) -> list[Array]:
    return [part.astype(x.dtype) for part, x in zip(parts(vector, like), like, strict=True)]


def _located(position: int, like: Sequence[Array]) -> tuple[int, list[int]]:
    for at, array in enumerate(like):
        if position < array.size:
            return at, [int(i) for i in np.unravel_index(position, array.shape)]
        position -= array.size
    raise IndexError(position)


def _fits_single(values: Array) -> bool:
    return bool(np.array_equal(values.astype(np.float32), values, equal_nan=True))


def is_long(values: Array) -> Array:
    """What is left of a cancellation has few digits in any dtype, and whole numbers may too."""
    return np.isfinite(values) & (np.frexp(values)[0] * 2**14 % 1 != 0) & (values % 1 != 0)


def has_single_digits(values: Array) -> bool:
    """Whether float64 numbers have all the looks of having been float32."""
    return _fits_single(values) and bool(is_long(values).any())


class Flat:
    """The subject is given its floats as `dtype`, or else as they were declared."""

    def __init__(self, subject: Subject, dtype: str | None) -> None:
        self.subject = subject
        self._arrays = [
            x.astype(dtype) if dtype and is_float_array(x) else x for x in subject.arrays
        ]
        self.inputs = [self._arrays[at] for at in subject.wrt]
        self.x = joined(self.inputs)
        subject.runs += 1
        results = subject.run(self.arrays_at(self.x))
        if any(result.dtype.kind == "c" for result in results):
            raise Error("an output is complex; return its real and imaginary parts as two outputs")
        names = subject.output_names or (
            ["output"] if len(results) == 1 else [f"output_{at}" for at in range(len(results))]
        )
        self._floats = [at for at, result in enumerate(results) if is_float_array(result)]
        self._output_names = [names[at] for at in self._floats]
        self.outputs = [results[at] for at in self._floats]
        self.y = joined(self.outputs)
        self.gradient_dtypes: set[str] = set()

    def arrays_at(self, x: Array) -> list[Array]:
        """Fresh copies, which the subject may write to."""
        moved = dict(zip(self.subject.wrt, _split(x, self.inputs), strict=True))
        return [moved[at] if at in moved else a.copy() for at, a in enumerate(self._arrays)]

    def representable(self, x: Array) -> Array:
        return joined(_split(x, self.inputs))

    def as_cotangent(self, weights: Array) -> Array:
        return joined(_split(weights, self.outputs))

    def __call__(self, x: Array) -> Array:
        """NaN where the function does not accept `x`, or gives other shapes."""
        self.subject.runs += 1
        try:
            results = self.subject.run(self.arrays_at(x))
            found = [results[at] for at in self._floats]
        except Exception:
            return np.full_like(self.y, np.nan)
        same = all(p.shape == q.shape for p, q in zip(found, self.outputs, strict=True))
        return joined(found) if same else np.full_like(self.y, np.nan)

    def gradient(self, x: Array, cotangent: Array) -> Array:
        self.subject.runs += 1
        found = self.subject.gradient(self.arrays_at(x), _split(cotangent, self.outputs))
        for at, given, array in zip(self.subject.wrt, self.inputs, found, strict=True):
            if array.shape != given.shape:
                raise BadGradient(
                    f"the gradient of {self.subject.names[at]} has the shape {list(array.shape)}, "
                    f"and the input has {list(given.shape)}"
                )
        self.gradient_dtypes.update(
            name_of(array.dtype) for array in found if is_float_array(array)
        )
        gradient = joined(found)
        if has_single_digits(gradient) and not _fits_single(cotangent):
            self.gradient_dtypes.add("float32")
        return gradient

    def gradient_if_valid(self, x: Array, cotangent: Array) -> Array:
        """NaN past the edge of a domain that the function enforces."""
        try:
            return self.gradient(x, cotangent)
        except (Error, BadGradient):
            return np.full_like(x, np.nan)

    def typical_sizes(self, x: Array) -> Array:
        """For each element, the median size of those in its input that are not zero."""
        medians = [typical_size(part) for part in parts(x, self.inputs)]
        return np.repeat(medians, [array.size for array in self.inputs])

    def owners(self) -> Array:
        """For each element, the position of its input among the subject's."""
        return np.repeat(self.subject.wrt, [array.size for array in self.inputs])

    def input_at(self, position: int) -> tuple[str, list[int]]:
        at, index = _located(position, self.inputs)
        return self.subject.names[self.subject.wrt[at]], index

    def output_at(self, position: int) -> tuple[str, list[int]]:
        at, index = _located(position, self.outputs)
        return self._output_names[at], index
