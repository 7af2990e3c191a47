"""`precision`: where a narrow float breaks a model, and what a quantised one loses where."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from attrs import evolve

from irtest.base.errors import Error
from irtest.compare.loading import load_pairs
from irtest.compare.options import Options
from irtest.compare.problem import prepare
from irtest.compare.proof.interface import (
    InterfaceMismatch,
    check_names,
    check_ranges,
    match,
    with_itself,
)
from irtest.compare.rounding.narrow import NARROW
from irtest.compare.tracing.pair import InvalidCandidate, Pair
from irtest.ir import limits
from irtest.lossy.onnx_source import OnnxSource
from irtest.lossy.report import PrecisionReport
from irtest.passes.state import first_call

__all__ = ["PrecisionReport", "precision"]

_DEFAULT_COSINE = 0.999
_ONLY_FOR_DIFF = {"grad", "nonfinite", "runtime", "timeout"}


def precision(
    a: Any, b: Any = None, *, to: str | None = None, headroom: float | None = None, **options: Any
) -> PrecisionReport:
    """With `to`, what of `a` must stay in float32. With `b`, which of its layers do most harm.

    `to` is "float16" or "bfloat16", and `headroom` is the factor by which a narrowed value may
    still grow. The options are those of `diff` that choose inputs and measures: `example_inputs`,
    `inputs`, `dims`, `ranges`, `trials`, `seed`, `rtol`, `atol`, `min_cosine`, `map`, `only`,
    and the limits.
    """
    _check_request(b, to, headroom, options)
    settings = Options.of(options)
    with limits.applied(**settings.limits):
        try:
            if to is None:
                return _of_pair(a, b, settings)
            settings = settings if settings.lossy else evolve(settings, min_cosine=_DEFAULT_COSINE)
            return _of_model(a, to, headroom, settings)
        except (InterfaceMismatch, InvalidCandidate) as error:
            raise Error(f"b is no lossy form of a: {error}") from None
        except MemoryError as error:
            raise limits.out_of_memory("the analysis") from error


def _check_request(b: Any, to: str | None, headroom: Any, options: dict[str, Any]) -> None:
    if (b is None) == (to is None):
        raise Error("give one model and a dtype to narrow it --to, or two models and no dtype")
    if to is not None and to not in NARROW:
        raise Error(f"to must be {' or '.join(NARROW)}, not {to!r}")
    if headroom is not None and to is None:
        raise Error("headroom is for narrowing one model, with --to")
    if headroom is not None and not (
        isinstance(headroom, Real) and 1 <= float(headroom) < math.inf
    ):
        raise Error(f"headroom must be a factor of at least 1, not {headroom!r}")
    if unusable := sorted(
        _ONLY_FOR_DIFF & options.keys() | ({"map"} if to and options.get("map") else set())
    ):
        raise Error(f"{unusable[0]} is an option of diff, and has no meaning here")


def _loaded(a: Any, b: Any, options: Options) -> tuple[Pair, list[str]]:
    pairs = load_pairs(a, b, options)
    pair = next(pairs)
    if options.inputs is not None and any(other.options.inputs for other in pairs):
        raise Error("the model takes different paths on these inputs; give those of one at a time")
    several = len(pair.a.public) > 1
    return pair, [*pair.a.notes, *[f"only the function {pair.a.main.name} is run"] * several]


def _of_model(model: Any, to: str, headroom: float | None, options: Options) -> PrecisionReport:
    from irtest.lossy.narrowing import narrowing_report

    pair, notes = _loaded(model, model, options)
    problem = prepare(with_itself(pair.a, pair.a.main, pair.options), pair.options)
    report = narrowing_report(problem, OnnxSource.of(model), to, headroom)
    return evolve(report, notes=[*report.notes, *problem.matching.notes, *problem.notes, *notes])


def _of_pair(a: Any, b: Any, options: Options) -> PrecisionReport:
    from irtest.lossy.harm import harm_report

    pair, notes = _loaded(a, b, options)
    if pair.b is None:
        raise Error("b has no layers to look into; `irtest diff --min-cosine` measures its outputs")
    in_a, in_b = first_call(pair.a), first_call(pair.b)
    check_names([(in_a.main, in_b.main)], pair.options)
    check_ranges(in_a.main.params, pair.options)
    # A measure tells the engine that the dtypes of the sides may differ. This one always holds.
    lossy = pair.options if options.lossy else evolve(pair.options, min_cosine=-1)
    problem = prepare(match(in_a, in_a.main, in_b, in_b.main, lossy), lossy)
    report = harm_report(problem, OnnxSource.of(a), has_measure=options.lossy)
    return evolve(report, notes=[*report.notes, *problem.matching.notes, *problem.notes, *notes])
