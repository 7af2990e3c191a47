"""Loads the two sides of a comparison, each in the light of the other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from irtest.base.errors import Error, InvalidModel
from irtest.compare import runners
from irtest.compare.options import Options
from irtest.compare.tracing.pair import InvalidCandidate, Pair
from irtest.frontends import is_traced, load
from irtest.ir import Module


def load_pairs(a: Any, b: Any, options: Options) -> Iterator[Pair]:
    """The comparisons that all have to pass. Only a traced model makes for more than one."""
    examples = options.example_inputs
    pairs = _pairs(a, b, options, not runners.is_black_box(b, examples))
    try:
        yield next(pairs)
    except Error:
        # Beside PyTorch's examples, only the attempt to trace it tells a function on arrays.
        if not (is_traced(b, examples) and runners.takes_arrays(b, examples)):
            raise
        pairs = _pairs(a, b, options, is_seen=False)
    yield from pairs


def _pairs(a: Any, b: Any, options: Options, is_seen: bool) -> Iterator[Pair]:
    examples = options.example_inputs
    traces_a, traces_b = is_traced(a, examples), is_seen and is_traced(b, examples)
    options.report_progress("loading a", 0, 0)
    in_a = None if traces_a else _load_a(a, examples)
    options.report_progress("loading b", 0, 0)
    try:
        in_b = in_a if b is a else load(b, examples) if is_seen and not traces_b else None
    except InvalidModel as error:
        raise InvalidCandidate(in_a or _load_a(a, examples), f"b is invalid: {error}") from error
    if in_a is not None and not traces_b:
        yield Pair(in_a, in_b, b, options)
        return
    from irtest.compare.tracing.pairs import traced_pairs

    yield from traced_pairs(a, b, in_a or in_b, (traces_a, traces_b), options)


def _load_a(a: Any, example_inputs: Any) -> Module:
    try:
        return load(a, example_inputs)
    except InvalidModel as error:
        raise InvalidModel(f"a is invalid: {error}") from error
