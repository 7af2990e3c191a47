"""Looks for a disagreement at sizes that no trace covers, by running both sides there.

`len(x)` or `range(0, n, 128)` fixes a size, and leaves no guard to say where the path changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from attrs import frozen
from torch.utils import _pytree as pytree

from irtest import codegen
from irtest.analysis.size_equations import boundary
from irtest.compare.tracing.inputs import Side
from irtest.frontends.torch.eager.agreement import agree
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.modules.sample import Axis, Sample, Shapes, axes_of, changed
from irtest.frontends.torch.tensors import to_array

# Each lies just past a usual size of a block or a window.
_LADDER = (35, 131, 515, 1027)
_MOST_INPUTS = 1 << 20
_MOST_WORK = 1 << 26
"""The elements of the weights, times how many times larger than the examples the inputs are."""
_TOLERANCE = 1e-3


@frozen(eq=False, slots=False)
class Scout:
    """What it finds is only a lead: the sides are traced there, and compared as usual."""

    samples: Sequence[Sample]
    other: Side | None
    """The side that is not traced, if one is not."""
    traces_a: bool
    is_open: Callable[[Shapes], bool]
    """Whether these sizes are wanted, and not yet compared."""

    def disagreement(self, start: Shapes) -> Shapes | None:
        for axes in _groups(start):
            at, axis = axes[0]
            differs = partial(self._differs_at, start, axes)
            last = start[at][axis]
            for size in (last + 1, *(n for n in _LADDER if n > last + 1)):
                if differs(size):
                    # A loop over an axis is cheapest to trace at the least size that shows it.
                    return self._moved(start, axes, boundary(differs, last, size)[1])
                last = size
        return None

    def _moved(self, start: Shapes, axes: Sequence[Axis], size: int) -> Shapes:
        shapes = changed(start, dict.fromkeys(axes, size))
        return shapes if self.other is None else self.other.following(start, shapes)

    def _differs_at(self, start: Shapes, axes: Sequence[Axis], size: int) -> bool:
        shapes = self._moved(start, axes, size)
        if not self._is_affordable(shapes) or not self.is_open(shapes):
            return False
        runs = [partial(self._eager, sample) for sample in self.samples]
        if self.other is not None:
            if not self.other.declares(shapes):
                return False
            runs.insert(self.traces_a, partial(self._declared, self.other))
        try:
            expected = runs[0](shapes)
        except Exception:
            return False
        try:
            found = runs[-1](shapes)
        except Exception:
            return True
        return not all(map(partial(agree, tolerance=_TOLERANCE), found, expected))

    def _is_affordable(self, shapes: Shapes) -> bool:
        growth = (
            math.prod(new) / max(math.prod(old), 1)
            for new, old in zip(shapes, self.samples[0].shapes, strict=True)
        )
        is_small = sum(map(math.prod, shapes)) <= _MOST_INPUTS
        return is_small and self._weights * max(growth) <= _MOST_WORK

    @cached_property
    def _weights(self) -> int:
        held = Snapshot(self.samples[0].source).values().values()
        return sum(x.numel() for x in held if torch.is_tensor(x))

    def _eager(self, sample: Sample, shapes: Shapes) -> list[Any]:
        return [x for x in pytree.tree_leaves(sample.resized(shapes).run()) if x is not None]

    def _declared(self, side: Side, shapes: Shapes) -> list[Any]:
        tensors = self.samples[0].resized(shapes).tensors
        arrays = {param.name: to_array(tensors[at]) for at, param in side.params.items()}
        return list(self._compiled(**arrays))

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        assert self.other is not None
        return codegen.compile(self.other.module)


def _groups(shapes: Shapes) -> list[tuple[Axis, ...]]:
    """The sets of axes that may have to change together."""
    alike: dict[object, list[Axis]] = {}
    for axis, size in axes_of(shapes).items():
        for key in (size, (axis[1], size)):
            alike.setdefault(key, []).append(axis)
    return list(dict.fromkeys(map(tuple, alike.values())))
