"""Finite differences along one direction, which choose their own step and measure their error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from attrs import frozen

from irtest.gradients.tolerances import SINGLE, Precision
from irtest.gradients.vectors import typical_size
from irtest.ir.dtypes import Array

# How many ulps of error are taken for plain rounding, and how many make an output rough.
_ROUNDING, _ROUGH = 64, 4096


@frozen(eq=False)
class Line:
    """A function of flat vectors, on the line through `x` along `direction`."""

    function: Callable[[Array], Array]
    x: Array
    y: Array
    direction: Array
    precision: Precision


@frozen(eq=False)
class Slope:
    """The derivative of each output along a line."""

    value: Array
    error: Array
    rough: Array
    """Where no step was small enough: at a kink, a jump or the edge of the domain."""
    moved: Array
    rounding: Array
    """The part of the error that the output's own last bit explains."""
    stairs: Array
    """Where fine steps gave another slope than coarse ones, as rounding inside makes them."""


@frozen(eq=False)
class _Level:
    step: float
    central: Array
    bend: Array
    """The forward less the backward difference. It shrinks with the step, except at a kink."""
    rounding: Array
    moved: Array


@frozen(eq=False)
class _Window:
    """What three successive steps say."""

    step: Array | float
    value: Array
    error: Array
    rounding: Array
    kinked: Array
    moved: Array

    @property
    def scatter(self) -> Array:
        """The error in the units of the output."""
        return self.error * self.step


def slope(line: Line, start: float, end: float = 0.0) -> Slope:
    """Tries the steps from `start` up to `end`, three at least, and finer ones while they help."""
    ratio = line.precision.ratio
    levels = [_level(line, start)]
    while len(levels) < 3 or levels[-1].step * ratio <= end:
        levels.append(_level(line, levels[-1].step * ratio))
    windows = [_window(levels[at : at + 3], ratio) for at in range(len(levels) - 2)]
    usual = typical_size(line.y, 0.0)
    unsettled = np.isfinite(line.y) & _is_unsettled(windows[0], line, usual, _ROUNDING)
    while (unsettled & ~windows[0].kinked).any() and levels[0].step > line.precision.finest:
        levels.insert(0, _level(line, levels[0].step / ratio))
        windows.insert(0, _window(levels[:3], ratio))
        finer, coarser = windows[:2]
        is_noise = (finer.scatter <= _hidden_rounding(line)) & ~(finer.error < coarser.error / 2)
        unsettled &= _is_unsettled(finer, line, usual, _ROUNDING) & ~is_noise
    best, stairs = _best(windows, line)
    beyond_noise = best.kinked | ~(best.scatter <= _hidden_rounding(line))
    rough = beyond_noise & _is_unsettled(best, line, usual, _ROUGH)
    rough |= best.kinked & _is_unsettled(best, line, usual, _ROUNDING)
    return Slope(best.value, best.error, rough, best.moved, best.rounding, stairs)


def _level(line: Line, step: float) -> _Level:
    shift = step * line.direction
    ahead, behind = line.function(line.x + shift), line.function(line.x - shift)
    central = (ahead - behind) / (2 * step)
    size = np.maximum(np.maximum(np.abs(ahead), np.abs(behind)), line.precision.tiny)
    # A step that crosses a power of two, or is near the last bit, is not quite the one asked for.
    at = shift != 0
    slips = np.minimum(line.precision.eps * np.abs(line.x[at] / shift[at]), 1) / 4
    rounding = line.precision.eps * size / (2 * step) + slips.max(initial=0) * np.abs(central)
    bend = ((ahead - line.y) - (line.y - behind)) / step
    return _Level(step, central, bend, rounding, (ahead != line.y) | (behind != line.y))


def _window(levels: Sequence[_Level], ratio: int) -> _Window:
    """Richardson extrapolation to a step of zero, of the slope and of the jump in slope."""
    pairs = list(pairwise(levels))
    fine, coarse = ((ratio**2 * p.central - q.central) / (ratio**2 - 1) for p, q in pairs)
    near, far = ((ratio * p.bend - q.bend) / (ratio - 1) for p, q in pairs)
    jump = np.abs(ratio**3 * near - far) / (ratio**3 - 1)
    rounding = levels[0].rounding
    error = np.abs(fine - coarse) + jump / 4 + rounding
    kinked = (jump > 16 * rounding) & (np.abs(near - far) < jump / 64 + 4 * rounding)
    return _Window(
        levels[0].step,
        np.where(np.isfinite(error), fine, 0),
        np.where(np.isfinite(error), error, np.inf),
        rounding,
        kinked,
        levels[0].moved,
    )


def _is_unsettled(window: _Window, line: Line, usual: float, ulps: int) -> Array:
    """An output that is small by cancellation is as noisy as the others."""
    precision = line.precision
    noise = window.rounding + precision.eps * usual / window.step
    ulps = ulps // 16 if precision.is_narrow else ulps
    good = (window.error <= ulps * noise) | (window.error <= precision.goal * np.abs(window.value))
    return ~(good & np.isfinite(window.error))


def _hidden_rounding(line: Line) -> Array:
    """What terms of about 1 that cancel would leave, as in 1 - cos(x) or log(1 + exp(x))."""
    ulps = 2 if line.precision.is_narrow else _ROUNDING
    return ulps * line.precision.eps * np.maximum(np.abs(line.y), 1)


def _best(windows: Sequence[_Window], line: Line) -> tuple[_Window, Array]:
    """For each output, the most accurate window that agrees with the finer ones."""
    errors = _honest_errors(windows, line)
    first, stair = windows[0], SINGLE.eps * np.maximum(np.abs(line.y), 1)
    value, error, rounding = first.value, errors[0], first.rounding
    step, kinked, moved = np.full(value.shape, first.step), first.kinked, first.moved
    stairs = np.zeros(value.shape, bool)
    for window, own in zip(windows[1:], errors[1:], strict=True):
        agrees = np.abs(window.value - value) <= 4 * (own + error)
        # Where a sound estimate contradicts a finer one, that one fell within a stair of rounding.
        overrules = (own < np.abs(window.value) / 8) & (own * window.step < stair)
        better = np.where(agrees, own < error, overrules)
        stairs |= better & ~agrees
        value, error = np.where(better, window.value, value), np.where(better, own, error)
        step = np.where(better, window.step, step)
        rounding = np.where(better, window.rounding, rounding)
        kinked = np.where(better, window.kinked, kinked)
        moved = moved | (better & window.moved)
    return _Window(step, value, error, rounding, kinked, moved), stairs


def _honest_errors(windows: Sequence[_Window], line: Line) -> list[Array]:
    """One window's error can be small by luck, or because its steps fall within one stair."""
    hidden, cliff = _hidden_rounding(line), 64 * line.precision.ratio**5
    # An output that stands still may have lost the step to rounding, in terms of any size.
    still = line.precision.eps * np.maximum(np.abs(line.y), 1)
    scatters = [w.scatter for w in windows]
    stairs = [np.zeros_like(hidden)] * len(windows)
    for at in reversed(range(len(windows) - 1)):
        above = scatters[at + 1]
        is_stair = (above <= hidden) & (scatters[at] * cliff < above)
        # A window shows the whole height of a stair only once its finest step crosses one.
        height = np.minimum(np.fmax.reduce(scatters[at + 1 : at + 4]), hidden)
        for below in range(min(at + 3, len(windows))) if is_stair.any() else ():
            stairs[below] = np.maximum(stairs[below], np.where(is_stair, height, 0))
    # Noise that shows at a fine step is there at the coarser ones too.
    noises = np.maximum.accumulate(np.nan_to_num(scatters, posinf=0))
    return [
        np.maximum(w.error, np.maximum(np.maximum(noise, stair), still * ~w.moved) / w.step)
        for w, noise, stair in zip(windows, noises, stairs, strict=True)
    ]
