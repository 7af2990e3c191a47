"""Pairs the weights of two models, which a pass may have renamed, fused, split or transposed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import field, frozen

from irtest.gradients.vectors import joined, largest_finite, parts, typical_size
from irtest.ir import Constant
from irtest.ir.dtypes import Array

_STEP = 0.125


@frozen(eq=False)
class Weight:
    name: str
    values: Array
    trains: bool
    is_read: bool


@frozen(eq=False)
class PairedWeights:
    """Both lists hold the same numbers. Their first `whole` weights correspond one to one.

    Past those, an element stands for any on the other side with its value.
    """

    a: Sequence[Weight] = ()
    b: Sequence[Weight] = ()
    whole: int = 0
    unpaired: Sequence[str] = ()
    """The weights that one side trains and the other has no copy of."""
    _keys: list[Array] = field(init=False)

    @_keys.default
    def _pooled_values(self) -> list[Array]:
        return [joined([w.values for w in side[self.whole :]]) for side in (self.a, self.b)]

    def order(self, a: Array, b: Array) -> Array:
        """For each element of the gradient `a`, its place in `b`. Both end with their weights'."""
        order, start = np.arange(len(a)), len(a) - len(self._keys[0])
        # Among equal values, sorting by gradient gives the closest match that there is.
        in_a, in_b = (np.lexsort((x[start:], k)) for x, k in zip((a, b), self._keys, strict=True))
        order[start + in_a] = start + in_b
        return order

    @cached_property
    def tied(self) -> list[Array]:
        """For each side, the elements past the whole weights whose value is not theirs alone."""
        found = (np.unique(x, return_inverse=True, return_counts=True) for x in self._keys)
        return [counts[places] > 1 for _, places, counts in found]

    def stepped(self, side: int, gradient: Array) -> dict[str, Array]:
        """The weights of one side after a step of training that moves only tied elements.

        Each moves by the root of its gradient, so that large gradients do not drown small ones.
        """
        pool, values = (self.a, self.b)[side][self.whole :], self._keys[side]
        slopes = np.nan_to_num(gradient[-len(values) :], posinf=0, neginf=0) * self.tied[side]
        steps = np.sign(slopes) * np.sqrt(np.abs(slopes) / (largest_finite(gradient) or 1))
        moved = values + _STEP * steps * np.maximum(np.abs(values), typical_size(values))
        return dict(
            zip((w.name for w in pool), parts(moved, [w.values for w in pool]), strict=True)
        )


def pair_weights(a: Sequence[Weight], b: Sequence[Weight]) -> PairedWeights:
    """By name or by value where that is unambiguous, and the rest element by element."""
    pairs = _whole_pairs(a, b)
    taken = {weight for pair in pairs for weight in pair}
    rest_a, rest_b = ([w for w in side if w.is_read and w not in taken] for side in (a, b))
    pairs = [(p, q) for p, q in pairs if p.trains or q.trains]
    if not any(w.trains for w in rest_a + rest_b) or not _hold_the_same(rest_a, rest_b):
        rest_a, rest_b = ([w for w in side if w.trains] for side in (rest_a, rest_b))
    unpaired = []
    if not _hold_the_same(rest_a, rest_b):
        unpaired = [f"{w.name} in a" for w in rest_a] + [f"{w.name} in b" for w in rest_b]
        rest_a = rest_b = []
        # A bias of zeros keeps its values when a scale is folded into it, but not its gradient.
        pairs = [(p, q) for p, q in pairs if np.unique(p.values).size > 1]
    in_a, in_b = [p for p, _ in pairs], [q for _, q in pairs]
    return PairedWeights(in_a + rest_a, in_b + rest_b, len(pairs), unpaired)


def _hold_the_same(a: Sequence[Weight], b: Sequence[Weight]) -> bool:
    in_a, in_b = (np.sort(joined([w.values for w in side])) for side in (a, b))
    return np.array_equal(in_a, in_b)


def _whole_pairs(a: Sequence[Weight], b: Sequence[Weight]) -> list[tuple[Weight, Weight]]:
    # A model that was cast to fewer bits has the same weights, as far as those bits tell.
    dtypes = [{w.values.dtype for w in side} for side in (a, b)]
    common = min(dtypes[0] ^ dtypes[1], key=lambda dtype: dtype.itemsize, default=None)
    alike: dict[Constant, tuple[dict[str, Weight], dict[str, Weight]]]
    alike = defaultdict(lambda: ({}, {}))
    for side, weights in enumerate((a, b)):
        for w in weights:
            alike[Constant(np.asarray(w.values, common))][side][w.name] = w
    pairs: list[tuple[Weight, Weight]] = []
    for in_a, in_b in alike.values():
        if len(in_a) == len(in_b) == 1:
            pairs += zip(in_a.values(), in_b.values(), strict=True)
        elif in_a.keys() == in_b.keys():
            # Only then are names trusted: removing a layer gives its name to the next one.
            pairs += [(weight, in_b[name]) for name, weight in in_a.items()]
    return pairs
