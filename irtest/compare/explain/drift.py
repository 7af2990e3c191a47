"""How the error of a lossy `b` grows from layer to layer."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from attrs import frozen

from irtest.compare.proof.miter import Miter
from irtest.compare.report import Drift
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.rounding.tolerance import measure
from irtest.compare.search.pairing import sketch
from irtest.compare.search.probes import Probe
from irtest.ir import Var
from irtest.ir.dtypes import Array

_SKETCH = 128
_LASTING = 3
# Values further apart than this, relative to their size, are not versions of each other.
_RELATED = 0.6
# Rounding to float32 alone leaves this much, so a fall from above it is no loss.
_ROUNDING_DB = 130.0


@frozen(eq=False)
class Layer:
    in_a: Var
    in_b: Var
    drift: Drift


def layers(miter: Miter, trial: Trial, meter: Meter) -> list[Layer]:
    """The values of `b` that have a counterpart in `a`: each is the nearest to the other."""
    probe = Probe(miter.graph, trial, meter, miter.graph.bindings.values())
    a_values = {binding.var for binding in miter.pair.a.bindings}
    groups: dict[tuple[int, ...], tuple[list[Var], list[Var]]] = defaultdict(lambda: ([], []))
    for var, value in probe.values.items():
        if var in miter.graph.varying and is_float_array(value) and value.size:
            groups[value.shape][var not in a_values and var not in miter.graph.params].append(var)
    found = []
    for in_a, in_b in filter(all, groups.values()):
        p, q = (np.stack([sketch(probe.values[v], _SKETCH) for v in side]) for side in (in_a, in_b))
        errors = _relative_errors(p, q)
        for column, row in enumerate(errors.argmin(axis=0)):
            if errors[row, column] < _RELATED and errors[row].argmin() == column:
                x, y = in_a[row], in_b[column]
                name = (y.sources or (y.name,))[0]
                found.append(Layer(x, y, measure(name, probe.values[x], probe.values[y])))
    found.sort(key=lambda layer: miter.graph.order[layer.in_b])
    return list({layer.drift.name: layer for layer in found}.values())


def _relative_errors(p: Array, q: Array) -> Array:
    squares = (p * p).sum(1)[:, None]
    gaps = np.maximum(squares + (q * q).sum(1) - 2 * p @ q.T, 0)
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.sqrt(gaps / squares), nan=np.inf, posinf=np.inf)


def largest_jump(found: list[Drift]) -> str | None:
    """The layer at which the noise, as a share of the signal, rises most and stays up.

    A single value, such as a mean near zero, can be all noise and do no harm.
    """
    noise = [10 ** (-drift.sqnr_db / 20) for drift in found]
    jumps, level = [], 10 ** (-_ROUNDING_DB / 20)
    for at in range(len(found)):
        lasting = min(noise[at : at + _LASTING])
        jumps.append(lasting - level)
        level = max(level, lasting)
    return found[int(np.argmax(jumps))].name if found and max(jumps) > 0 else None
