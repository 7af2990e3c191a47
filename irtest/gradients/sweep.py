"""The error of plain central differences against their step, to show what a step does."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from irtest.base.wording import Line
from irtest.gradients.checking import flattened
from irtest.gradients.subject import Flat, Subject
from irtest.ir.dtypes import Array, name_of

STEPS = tuple(10.0**power for power in range(4, -6, -1))

# Each element costs forty runs, so larger inputs get fewer.
_MOST_ELEMENTS, _FEWEST_ELEMENTS, _ROOM = 32, 2, 1 << 14


@frozen
class SweepRow:
    """The largest error over a sample of elements, as a share of their largest gradient."""

    step: float
    float32: float
    """NaN where the function does not run, or is not finite, so far from the point."""
    float64: float


def sweep(subject: Subject, seed: int) -> list[SweepRow]:
    """`subject` must have passed or failed a check, so that it has a gradient."""
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        flat = flattened(subject, [])
        finite = np.isfinite(flat.y)
        cotangent = flat.as_cotangent(rng.choice([-1.0, 1.0], len(flat.y)) * finite)
        gradient = flat.gradient(flat.x, cotangent)
        count = min(max(_ROOM // max(len(flat.x), 1), _FEWEST_ELEMENTS), _MOST_ELEMENTS)
        # Elements with a gradient come first: a zero has no relative error.
        usable = rng.permutation(np.flatnonzero(np.isfinite(gradient) & np.isfinite(flat.x)))
        sample = usable[np.argsort(gradient[usable] == 0, kind="stable")][:count]
        columns = [
            [_error(side, step, sample, cotangent, gradient) for step in STEPS]
            for side in (_in_dtype(subject, "float32"), _in_dtype(subject, "float64"))
        ]
    return [SweepRow(*row) for row in zip(STEPS, *columns, strict=True)]


def _in_dtype(subject: Subject, dtype: str) -> Flat | None:
    try:
        flat = Flat(subject, dtype)
    except Exception:
        return None
    return flat if any(name_of(y.dtype) == dtype for y in flat.outputs) else None


def _error(
    flat: Flat | None, step: float, sample: Array, cotangent: Array, gradient: Array
) -> float:
    if flat is None or not len(sample):
        return np.nan
    used, errors = cotangent != 0, []
    for position in sample:
        shift = np.zeros_like(flat.x)
        shift[position] = step
        change = flat(flat.x + shift) - flat(flat.x - shift)
        errors.append(abs(cotangent[used] @ change[used] / (2 * step) - gradient[position]))
    return float(np.max(errors) / (np.abs(gradient[sample]).max() or 1))


def sweep_lines(rows: list[SweepRow]) -> list[Line]:
    def cell(error: float) -> str:
        return f"{error:>12.1e}" if np.isfinite(error) else f"{'-':>12}"

    return [
        ("dim", "relative error of central differences"),
        ("dim", f"{'step':<8}{'float32':>12}{'float64':>12}"),
        *(("plain", f"{row.step:<8.0e}{cell(row.float32)}{cell(row.float64)}") for row in rows),
    ]
