"""The arithmetic of distances that all judges share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import field, frozen

from irtest.compare.report import Gap, Problem
from irtest.compare.rounding.jitter import rounding_format, ulp
from irtest.ir.dtypes import Array, holds_floats, name_of
from irtest.ir.op import Value

_SAMPLED = 512

MASK_SIZE = 1e30
"""Masks are made of numbers past this, which say nothing of the size of the others."""


def _no_elements() -> Array:
    return np.zeros(0, np.int64)


@frozen(eq=False)
class Discrepancy:
    """One output on which the two sides differ."""

    output: int
    problem: Problem
    where: Array = field(factory=_no_elements)
    """The flat indices of the elements that count."""
    allowed: Array = field(factory=_no_elements)
    """What rounding explains at each of them."""
    message: str = ""
    gaps: Array = field(factory=_no_elements)
    """The gap that the judge saw at each of them."""


def is_numeric(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OUS"


def flat(value: Array, where: Array | None = None) -> Array:
    """Elements as a vector, with floats as float64."""
    picked = value.reshape(-1) if where is None else value.reshape(-1)[where]
    return picked.astype(np.float64, copy=False) if holds_floats(value.dtype) else picked


def is_finite(values: Array) -> Array:
    return np.isfinite(values) if values.dtype.kind in "fc" else np.ones(values.shape, bool)


def finite_share(value: Value, nonfinite: bool) -> float:
    if nonfinite or not is_numeric(value) or not value.size or not holds_floats(value.dtype):
        return 1.0
    return np.count_nonzero(np.isfinite(value)) / value.size


def distance(p: Array, q: Array) -> Array:
    """|p - q| for two vectors: 0 where they are equal or both NaN, infinite where one is NaN."""
    if p.dtype.kind in "OUS":
        return np.where(p == q, 0.0, 1.0)
    if p.dtype.kind in "iu" and p.itemsize == 8 and p.dtype == q.dtype:
        # Large neighbours would be equal as floats.
        return (np.maximum(p, q) - np.minimum(p, q)).view(np.uint64).astype(np.float64)
    if p.dtype.kind != "c":
        p, q = p.astype(np.float64, copy=False), q.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        gap = np.abs(p - q)
    unclear = np.flatnonzero(np.isnan(gap))
    in_a, in_b = p[unclear], q[unclear]
    gap[unclear] = np.where((in_a == in_b) | (np.isnan(in_a) & np.isnan(in_b)), 0, np.inf)
    return gap


def largest(values: Array) -> float:
    """The largest magnitude that is finite and no mask's."""
    sizes = np.abs(values)
    return float(np.max(sizes, where=sizes < MASK_SIZE, initial=0))


def mean_size(values: Array) -> float:
    """The mean magnitude, where what is not finite counts as 0."""
    return float(np.abs(values[np.isfinite(values)]).sum() / values.size)


def gross_gap(dtype: np.dtype[Any]) -> float:
    """A relative gap that rounding seldom reaches. It steers the search, and clears nothing."""
    if not holds_floats(dtype):
        return 0.0
    return 2.0 ** -(rounding_format(name_of(dtype)).mantissa_bits * 0.55)


def roughly_equal(p: Value, q: Value) -> bool:
    if p is None or q is None or form_mismatch(0, p, q):
        return False
    if not is_numeric(p) or not holds_floats(p.dtype):
        return not isinstance(p, np.ndarray) or bool(np.array_equal(p, q))
    x, y = (v.reshape(-1) if v.itemsize >= 4 else flat(v) for v in (p, q))
    with np.errstate(all="ignore"):
        apart = np.flatnonzero(~(np.abs(x - y) <= gross_gap(p.dtype) * largest(x)))
        x, y = flat(x, apart), flat(y, apart)
        relative = np.where(is_finite(x), np.abs(x), 0) * gross_gap(p.dtype)
        return bool((distance(x, y) <= relative).all())


@np.errstate(all="ignore")
def typically_equal(p: Value, q: Value) -> bool:
    """Also in their typical elements, whose errors a language model's few huge ones would hide."""
    if not roughly_equal(p, q):
        return False
    if not is_numeric(p) or not holds_floats(p.dtype) or not p.size:
        return True
    some = np.arange(0, p.size, p.size // _SAMPLED | 1)
    x, y = flat(p, some), flat(q, some)
    return bool(
        np.median(distance(x, y)) <= gross_gap(p.dtype) * np.median(np.abs(np.nan_to_num(x)))
    )


@np.errstate(all="ignore")
def is_close(p: Array, q: Array) -> bool:
    """Whether two arrays are a few ulps apart, of the element or of the usual one."""
    if form_mismatch(0, p, q) or not holds_floats(p.dtype) or not p.size:
        return same_objects(p, q)
    x = flat(p)
    usual = np.median(np.abs(np.nan_to_num(x[:: p.size // _SAMPLED | 1])))
    ulps = distance(x, flat(q)) / spacing(np.fmax(np.abs(x), usual), p.dtype)
    return bool(p.itemsize >= 4 and ulps.mean() <= 2 and ulps.max() <= 32) or not ulps.any()


def spacing(values: Array, dtype: np.dtype[Any]) -> Array:
    """One ulp of `dtype` at each value; 0 for dtypes that do not round."""
    if dtype.kind == "c":
        return ulp(np.abs(values).astype(np.float64), rounding_format(f"float{dtype.itemsize * 4}"))
    if not holds_floats(dtype):
        return np.zeros(len(values))
    return ulp(values, rounding_format(name_of(dtype)))


def same_objects(p: Value, q: Value) -> bool:
    """Equality for what is not an array: an opaque runtime's sequences and maps."""
    if isinstance(p, list | tuple) and isinstance(q, list | tuple):
        return len(p) == len(q) and all(map(same_objects, p, q))
    if isinstance(p, np.ndarray) and isinstance(q, np.ndarray):
        return form_mismatch(0, p, q) is None and not distance(flat(p), flat(q)).any()
    return type(p) is type(q) and bool(p == q)


def form_mismatch(output: int, p: Value, q: Value, any_float: bool = False) -> Discrepancy | None:
    """A difference in dtype or shape. With `any_float`, all float dtypes are alike."""
    if not (isinstance(p, np.ndarray) and isinstance(q, np.ndarray)):
        message = "the two values are not the same"
        return None if same_objects(p, q) else Discrepancy(output, "shape", message=message)
    in_a, in_b = name_of(p.dtype), name_of(q.dtype)
    if in_a != in_b and not (any_float and holds_floats(p.dtype) and holds_floats(q.dtype)):
        return Discrepancy(output, "dtype", message=f"{in_a} in a, {in_b} in b")
    if p.shape != q.shape:
        return Discrepancy(
            output, "shape", message=f"shape {list(p.shape)} in a, {list(q.shape)} in b"
        )
    return None


def first_mismatch(
    a: Sequence[Value], b: Sequence[Value], any_float: bool = False
) -> Discrepancy | None:
    pairs = enumerate(zip(a, b, strict=True))
    return next(filter(None, (form_mismatch(at, p, q, any_float) for at, (p, q) in pairs)), None)


def describe(finding: Discrepancy, name: str, p: Value, q: Value) -> Gap | None:
    """The gap between two real outputs, or `None` if they do not bear the finding out."""
    if mismatch := form_mismatch(finding.output, p, q, finding.problem == "tolerance"):
        return Gap(name, mismatch.problem, mismatch.message)
    if not len(finding.where) or not isinstance(p, np.ndarray) or finding.where.max() >= p.size:
        return None
    in_a, in_b = flat(p, finding.where), flat(q, finding.where)
    gaps = distance(in_a, in_b)
    beyond = gaps > finding.allowed
    # A judge may have seen a stand-in for `b`, whose gap the real one has to show too.
    top = np.argmax(finding.gaps) if len(finding.gaps) else None
    if not beyond.any() or (top is not None and gaps[top] < finding.gaps[top] / 2):
        return None
    worst = int(np.argmax(np.where(beyond, gaps, -1)))
    index = [int(at) for at in np.unravel_index(finding.where[worst], p.shape)]
    x, y, allowed = in_a[worst], in_b[worst], float(finding.allowed[worst])
    place = f" at {index}" if index else ""
    if in_a.dtype.kind != "f":
        detail = f"{x} in a, {y} in b{place}"
    elif np.isinf(gaps[worst]):
        detail = f"{x:.7g} in a, {y:.7g} in b{place}"
    else:
        excuse = "the tolerance is" if finding.problem == "tolerance" else "rounding explains"
        detail = f"max error {gaps[worst]:.2g}{place} ({x:.7g} in a, {y:.7g} in b); "
        detail += finding.message or f"{excuse} {allowed:.1g}"
    count = int(beyond.sum())
    detail += f"; {count:,} of {p.size:,} elements differ" if p.size > 1 else ""
    problem: Problem = "nonfinite" if np.isinf(gaps[worst]) else finding.problem
    a_values, b_values = (float(x), float(y)) if in_a.dtype.kind in "fiub" else (None, None)
    detail = finding.message if finding.message and finding.problem == "tolerance" else detail
    return Gap(name, problem, detail, index, a_values, b_values, allowed, count)
