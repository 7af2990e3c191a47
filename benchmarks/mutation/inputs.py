"""Inputs for the referee and for the plain check. They share no code with irtest's search."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.random import Generator
from onnx import helper

from benchmarks.editor import Array
from benchmarks.mutation.cases import Case
from benchmarks.mutation.runtime import Feed

Shape = tuple[int, ...]
Draw = Callable[[Generator, Shape], Array]

_SIZES = (1, 2, 3, 4, 5, 9, 13)
_FLOATS: tuple[Draw, ...] = (
    lambda rng, shape: rng.standard_normal(shape),
    lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.integers(-6, 7),
    lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.uniform(-3, 3, shape),
    lambda rng, shape: rng.standard_normal(shape) * 30,
    lambda rng, shape: rng.uniform(0, 3, shape) * rng.choice((-1, 1)),
    lambda rng, shape: rng.integers(-6, 7, shape) / 2,
    lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.1),
)
_INTEGERS: tuple[Draw, ...] = (
    lambda rng, shape: rng.integers(-10, 11, shape),
    lambda rng, shape: rng.integers(-2, 3, shape),
    lambda rng, shape: rng.integers(-300, 301, shape),
    lambda rng, shape: rng.integers(-(2**26), 2**26, shape),
    lambda rng, shape: rng.integers(-(2**34), 2**34, shape),
)


def plain(case: Case) -> Feed:
    """One input as a hand-written check draws it: normal floats, small integers, dims of 2."""
    return _draw(case, case.rng(), _FLOATS[0], _INTEGERS[0], (2,), {})


def varied(case: Case, count: int) -> Iterator[Feed]:
    rng = case.rng()
    for trial in range(count):
        floats, integers = _FLOATS[trial % len(_FLOATS)], _INTEGERS[trial % len(_INTEGERS)]
        yield _for_the_pair(case, _draw(case, rng, floats, integers, _SIZES, {}))


def hinted(case: Case) -> Iterator[Feed]:
    """The inputs that the case's rule or family supplies."""
    rng = case.rng()
    for hint in case.hints:
        feed = _draw(case, rng, _FLOATS[0], _INTEGERS[0], (1,), hint.sizes)
        for name, values in hint.values.items():
            feed[name] = np.full_like(feed[name], values)
        yield _for_the_pair(case, feed)


def _for_the_pair(case: Case, feed: Feed) -> Feed:
    """An input on which the pair itself receives `feed`, whatever stands before it."""
    return case.surroundings.input_that_gives(feed) if case.surroundings else feed


def _draw(
    case: Case, rng: Generator, floats: Draw, integers: Draw, sizes: Shape, fixed: Mapping[str, int]
) -> dict[str, Array]:
    symbols = dict(fixed)
    feed = {}
    for declared in case.a.graph.input:
        tensor = declared.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = tuple(
            dim.dim_value or symbols.setdefault(dim.dim_param, int(rng.choice(sizes)))
            for dim in tensor.shape.dim
        )
        if declared.name in case.ranges:
            values = rng.integers(*case.ranges[declared.name], shape)
        elif dtype.kind == "b":
            values = rng.integers(0, 2, shape)
        else:
            values = (floats if dtype.kind == "f" else integers)(rng, shape)
        feed[declared.name] = values.astype(dtype)
    return feed
