"""Ranks lossy sites by the harm that each does alone: all by estimate, the worst by a run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen

from irtest.base.errors import RunError
from irtest.compare.options import Options
from irtest.compare.rounding.distances import MASK_SIZE
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Trial
from irtest.compare.rounding.tolerance import MAX_SQNR_DB
from irtest.ir import Var
from irtest.ir.dtypes import Array
from irtest.ir.op import Value
from irtest.lossy.program import Program, Run
from irtest.lossy.report import Cause, Harm, SiteKind
from irtest.lossy.sensitivity import Sensitivity, energy, first_order_noise

_PASSES, _SAMPLES_WITH_PASSES = 4, 2
_WORST, _LEAST_MEASURED, _MOST_DOUBTFUL = 3, 5, 7
# A site is run on a third of the samples if its estimate is within the first factor of the third
# worst, and on all of them if it is then within the second.
_DOUBT_OF_ESTIMATES, _DOUBT_OF_SOME = 2.0, 1.4
# The work, in a meter's units, up to which every site is measured.
_CHEAP = 1_500_000
_MOST_KEPT_BYTES = 1 << 30


@frozen(eq=False)
class Site:
    """A place where precision is lost, and the value of the exact program that it changes."""

    var: Var
    kind: SiteKind
    names: tuple[str, ...]


class Loss(NamedTuple):
    """What one site adds to its value on one sample."""

    error: Array
    clipping: Callable[[], tuple[Array, float] | None] = lambda: None
    """Gives the part of the error that clipping makes, and the share of elements clipped."""


Losses = Callable[[Run, Trial], Mapping[Site, Loss]]


@define
class Noise:
    """The noise and the signal of each output, summed over samples."""

    sums: dict[int, Array] = field(factory=dict)

    def add(self, exact: Sequence[Value], lossy: Sequence[Value] | None) -> None:
        """`lossy` is `None` for a run that failed."""
        for at, p in enumerate(exact):
            if not isinstance(p, np.ndarray):
                continue
            is_number = is_float_array(p) or p.dtype.kind == "c"
            signal = energy(p) if is_number else p.size
            if lossy is None or (q := lossy[at]).shape != p.shape:
                noise = math.inf
            elif not is_number:
                noise = int((p != q).sum())
            else:
                with np.errstate(all="ignore"):
                    is_lost = ((np.abs(p) < MASK_SIZE) & ~(np.abs(q) < MASK_SIZE)).any()
                    noise = math.inf if is_lost else energy(q - p)
            self.sums[at] = self.sums.get(at, 0) + np.array([noise, signal], np.float64)

    def merge(self, other: Noise) -> None:
        self.sums |= {at: self.sums.get(at, 0) + sums for at, sums in other.sums.items()}

    @property
    def share(self) -> float:
        shares = (n / s if s else math.inf if n else 0 for n, s in map(tuple, self.sums.values()))
        return float(max(shares, default=0))


def some_of(samples: Sequence[Trial]) -> Sequence[Trial]:
    """The first third, and at least two."""
    return samples[: max(len(samples) // 3, 2)]


def decibels(share: float) -> float:
    return max(min(-10 * math.log10(share), MAX_SQNR_DB), -MAX_SQNR_DB) if share else MAX_SQNR_DB


@define
class _Tally:
    energies: list[float] = field(factory=list)
    """Of its own error, on each sample."""
    estimates: list[float] = field(factory=list)
    gains: list[float] = field(factory=list)
    """The mean square of its cotangents."""
    overflows: bool = False
    runs: list[Noise] = field(factory=list)
    """Its harm on each of the samples that it has been measured on."""
    whole: Noise = field(factory=Noise)
    clipping: Noise | None = None
    rounding: Noise | None = None
    clipped: list[float] = field(factory=list)
    clipping_energy: float = 0.0

    @property
    def estimate(self) -> float:
        """From the first samples to all, by the size of its own error. Infinite if unknown."""
        if self.overflows or not self.estimates:
            return math.inf
        seen, overall = np.mean(self.energies[:_SAMPLES_WITH_PASSES]), np.mean(self.energies)
        gain = np.mean(self.estimates) / seen if seen else np.mean(self.gains)
        return float(np.nan_to_num(gain * overall, nan=np.inf, posinf=np.inf))

    @property
    def share(self) -> float:
        if self.is_measured:
            return self.whole.share
        seen = np.mean(self.energies[: len(self.runs)] or [0])
        return float(self.whole.share * np.mean(self.energies) / seen) if seen else self.estimate

    @property
    def is_measured(self) -> bool:
        return len(self.runs) == len(self.energies)

    @property
    def cause(self) -> Cause:
        if self.overflows:
            return "overflow"
        if self.clipping and self.rounding:
            return "clipping" if self.clipping.share > self.rounding.share else "rounding"
        return "clipping" if 2 * self.clipping_energy > sum(self.energies) else "rounding"


class Ranking:
    def __init__(
        self, program: Program, sites: Sequence[Site], losses: Losses, options: Options
    ) -> None:
        self.program, self.losses, self.options = program, losses, options
        self.tallies = {site: _Tally() for site in sites}
        self._kept: dict[Trial, tuple[Run, Mapping[Site, Loss]]] = {}
        self.references: dict[Trial, Sequence[Value]] = {}
        """The exact outputs on each sample."""
        self._room = _MOST_KEPT_BYTES

    def of(self, samples: Sequence[Trial]) -> dict[Site, Harm]:
        """The sites that lose anything, the worst first."""
        run_cost = self._estimate(samples)
        self.tallies = {
            site: x for site, x in self.tallies.items() if x.overflows or any(x.energies)
        }
        order = self._worst_first()
        is_cheap = run_cost * len(samples) * len(order) <= _CHEAP
        unknown = [site for site in order if math.isinf(self.tallies[site].estimate)]
        self._measure(order if is_cheap else unknown, samples)
        some = some_of(samples)
        self._measure(order[: len(unknown) + _LEAST_MEASURED], some)
        self._settle(some, _DOUBT_OF_ESTIMATES)
        self._settle(samples, _DOUBT_OF_SOME)
        self._split(self._worst_first()[: None if is_cheap else _WORST], samples)
        places = {site: at for at, site in enumerate(self.tallies)}
        return {site: self._harm(site, places[site]) for site in self._worst_first()}

    def _worst_first(self) -> list[Site]:
        return sorted(self.tallies, key=lambda site: -self.tallies[site].share)

    def _settle(self, samples: Sequence[Trial], doubt: float) -> None:
        """Measures the worst three, and a few that are within the factor `doubt` of them."""
        spare = _MOST_DOUBTFUL
        while order := self._worst_first():
            least = self.tallies[order[:_WORST][-1]].share / doubt
            near = (site for site in order if self.tallies[site].share >= least)
            pending = [site for site in near if len(self.tallies[site].runs) < len(samples)]
            worst = [site for site in pending if site in order[:_WORST]]
            if not (chosen := worst or pending[:spare]):
                return
            spare -= len(chosen) - len(worst)
            self._measure(chosen, samples)

    def _on(self, trial: Trial) -> tuple[Run, Mapping[Site, Loss]]:
        if (found := self._kept.get(trial)) is None:
            run = self.program.run(trial)
            found = run, self.losses(run, trial)
            arrays = [
                *(run.env[var] for var in self.program.steps),
                *(x.error for x in found[1].values()),
            ]
            if (size := sum(getattr(array, "nbytes", 0) for array in arrays)) <= self._room:
                self._kept[trial], self._room = found, self._room - size
        return found

    def _estimate(self, samples: Sequence[Trial]) -> float:
        """Gives the work of one run."""
        sensitivity = Sensitivity(self.program, {x.var for x in self.tallies}, self.options.seed)
        passes = _PASSES // min(len(samples), _SAMPLES_WITH_PASSES)
        start = self.program.meter.spent
        for done, trial in enumerate(samples):
            self.options.report_progress("estimating harm", done, len(samples))
            run, losses = self._on(trial)
            self.references[trial] = run.outputs
            for site, loss in losses.items():
                tally = self.tallies[site]
                tally.energies.append(energy(loss.error))
                tally.overflows |= not np.isfinite(loss.error).all()
                if site.kind == "activation":
                    self._note_clipping(tally, loss)
            for cotangents in sensitivity.passes(run, passes * (done < _SAMPLES_WITH_PASSES)):
                for site, loss in losses.items():
                    if (g := cotangents.get(site.var)) is not None and g.shape == loss.error.shape:
                        self.tallies[site].estimates.append(first_order_noise(g, loss.error))
                        self.tallies[site].gains.append(energy(g) / max(g.size, 1))
        return (self.program.meter.spent - start) / len(samples)

    def _note_clipping(self, tally: _Tally, loss: Loss) -> None:
        error, share = loss.clipping() or (np.zeros(0), 0.0)
        tally.clipped.append(share)
        tally.clipping_energy += energy(error)

    def _measure(self, sites: Sequence[Site], samples: Sequence[Trial]) -> None:
        """On those of the first samples that each has not been measured on."""
        for done, trial in enumerate(samples):
            self.options.report_progress("measuring harm", done, len(samples))
            if not (pending := [site for site in sites if len(self.tallies[site].runs) == done]):
                continue
            run, losses = self._on(trial)
            for site in pending:
                tally = self.tallies[site]
                tally.runs.append(noise := Noise())
                noise.add(run.outputs, _outputs_with(run, site, losses[site].error))
                tally.whole.merge(noise)
                if site.kind != "activation":
                    self._note_clipping(tally, losses[site])

    def _split(self, sites: Sequence[Site], samples: Sequence[Trial]) -> None:
        """Measures clipping and rounding apart."""
        clipping = [site for site in sites if any(self.tallies[site].clipped)]
        for done, trial in enumerate(samples if clipping else ()):
            self.options.report_progress("telling clipping from rounding", done, len(samples))
            run, losses = self._on(trial)
            for site in clipping:
                tally, error = self.tallies[site], losses[site].error
                clipped, _ = losses[site].clipping() or (np.zeros_like(error), 0)
                tally.clipping, tally.rounding = (
                    tally.clipping or Noise(),
                    tally.rounding or Noise(),
                )
                tally.clipping.add(run.outputs, _outputs_with(run, site, clipped))
                if clipped.any():
                    tally.rounding.add(run.outputs, _outputs_with(run, site, error - clipped))
                else:
                    tally.rounding.merge(tally.runs[done])

    def _harm(self, site: Site, position: int) -> Harm:
        tally = self.tallies[site]
        only_rounds = not any(tally.clipped) and not tally.overflows
        rounding = tally.whole if only_rounds and tally.is_measured else tally.rounding
        return Harm(
            list(site.names),
            site.kind,
            decibels(tally.share),
            tally.is_measured,
            tally.cause,
            position,
            clipped=float(np.mean(tally.clipped or [0])),
            clipping_sqnr=decibels(tally.clipping.share) if tally.clipping else None,
            rounding_sqnr=decibels(rounding.share) if rounding else None,
        )


def _outputs_with(run: Run, site: Site, error: Array) -> Sequence[Value] | None:
    if not error.any():
        return run.outputs
    value = run.value(site.var)
    try:
        with np.errstate(all="ignore"):
            return run.outputs_with(site.var, np.asarray(value + error, value.dtype))
    except RunError:
        return None
