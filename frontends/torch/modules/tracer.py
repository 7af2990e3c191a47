"""Traces models that take the same inputs, as dynamically as all of them allow."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum

from attrs import frozen

from irtest.frontends.torch.modules.guards import Box, Origin
from irtest.frontends.torch.modules.sample import Axis, Sample, Shapes, axes_of, changed
from irtest.frontends.torch.modules.trace import Trace, trace
from irtest.ir import Error, Module, Sym
from irtest.ir.walk import opaque_calls

_MOST_ELEMENTS = 1 << 26
"""No model is run where one of its tensors would be larger."""
_FEW = 4


class Freedom(IntEnum):
    """Which axes are traced as dynamic."""

    NONE = 0
    BATCH = 1
    ALL = 2


@frozen(eq=False)
class Region:
    """The sizes around some shapes at which one trace holds, and what lies just past them."""

    trace: Trace
    box: Box
    refused: Sequence[Shapes]
    past_guards: Sequence[Shapes]
    """Where the model runs, and takes another path."""
    past_signature: Sequence[Shapes]
    """Where the model runs, although the trace has fixed or tied those sizes."""
    is_whole: bool
    """Whether the model was seen to refuse sizes past every limit."""

    def contains(self, shapes: Shapes) -> bool:
        sizes = self.trace.read(shapes)
        return self.trace.covers(shapes) and all(
            low <= sizes[symbol] and (high is None or sizes[symbol] <= high)
            for symbol, (low, high) in self.box.items()
        )

    def lowered(self, is_open: bool) -> Module:
        return self.trace.lowered(self.box, "open" if is_open else "examples")


class Tracer:
    """`fixed` axes are never dynamic. Each `side` is a position in `samples`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        freedom: Freedom = Freedom.ALL,
        fixed: Collection[Axis] = (),
        opaque: bool = True,
    ) -> None:
        self.samples, self._fixed, self._opaque = samples, fixed, opaque
        self.freedom = freedom if all(x.is_resizable for x in samples) else Freedom.NONE
        self._refusals: list[dict[Shapes, str | None]] = [{} for _ in samples]
        self._traces: list[dict[tuple[Shapes, tuple[Axis, ...]], Trace]] = [{} for _ in samples]
        self._accepted: list[list[Trace]] = [[] for _ in samples]

    def refusal(self, side: int, shapes: Shapes) -> str | None:
        """What one side raises at these sizes, if anything."""
        self._run(side, [shapes])
        return self._refusals[side][shapes]

    def _run(self, side: int, tried: Sequence[Shapes]) -> None:
        known = self._refusals[side]
        if new := [shapes for shapes in dict.fromkeys(tried) if shapes not in known]:
            known.update(zip(new, self.samples[side].refusals(new), strict=True))

    def traces(self, shapes: Shapes) -> list[Trace]:
        """One for each side that holds at `shapes`. The sides fall back together, to stay alike."""
        sides = range(len(self.samples))
        while self.freedom:
            with suppress(Error):
                found = [self._dynamic(side, shapes) for side in sides]
                for side in sides:
                    self._accepted[side].append(found[side])
                return found
            # If these fail too, dynamic sizes are not the cause, and their error is clearer.
            for side in sides:
                self.static(side, shapes)
            self.freedom = Freedom(self.freedom - 1)
        return [self.static(side, shapes) for side in sides]

    def static(self, side: int, shapes: Shapes) -> Trace:
        return self._trace(side, shapes, ())

    def _trace(self, side: int, shapes: Shapes, free: tuple[Axis, ...]) -> Trace:
        if (shapes, free) not in self._traces[side]:
            sample = self.samples[side]
            sample = sample if shapes == sample.shapes else sample.resized(shapes)
            self._traces[side][shapes, free] = trace(sample, free, self._opaque)
        return self._traces[side][shapes, free]

    def _dynamic(self, side: int, shapes: Shapes) -> Trace:
        if known := next((x for x in self._accepted[side] if x.covers(shapes)), None):
            return known
        wide = self._widened(shapes)
        found = self._trace(side, wide, self._free(wide))
        if not found.covers(shapes):
            found = self._trace(side, shapes, self._free(shapes))
        count = _opaque_count(found.module)
        if count and count > _opaque_count(self.static(side, shapes).module):
            raise Error("ops that are lowered at fixed sizes are opaque at dynamic ones")
        return found

    def _may_vary(self, axis: Axis) -> bool:
        if (label := self.samples[0].labels.get(axis)) is not None:
            return isinstance(label, Sym)
        return axis not in self._fixed and (self.freedom is Freedom.ALL or axis[1] == 0)

    def _free(self, shapes: Shapes) -> tuple[Axis, ...]:
        return tuple(x for x, size in axes_of(shapes).items() if size > 1 and self._may_vary(x))

    def _widened(self, shapes: Shapes) -> Shapes:
        """Larger sizes in place of 1 where every side takes them: a trace would broadcast a 1."""
        first, spare = self.samples[0], _spare_size(shapes)
        small = [name for name, size in first.labelled(shapes).items() if size < 2]
        shapes = first.shapes_where(shapes, dict.fromkeys(small, spare))
        ones = [
            axis for axis, size in axes_of(shapes).items() if size == 1 and self._may_vary(axis)
        ]
        for group in _groups(shapes, ones):
            wider = changed(shapes, dict.fromkeys(group, spare))
            is_new = all(shapes[at][axis] == 1 for at, axis in group)
            if is_new and not any(self.refusal(side, wider) for side in range(len(self.samples))):
                shapes = wider
        return shapes

    def region(self, side: int, traced: Trace, shapes: Shapes) -> Region:
        """Runs the model just past each limit of the trace, to see if that is the model's own."""
        sizes = traced.read(shapes)
        crossed = {
            guard: list(filter(self._is_tried, map(traced.shapes_at, guard.crossings(sizes))))
            for guard in traced.guards
        }
        others = list(self._past_signature(traced, shapes)) if self.freedom else []
        tried = itertools.chain(*crossed.values(), *others)
        tried_here = [x for x in tried if traced.largest_tensor(x) <= _MOST_ELEMENTS]
        self._run(side, tried_here)
        refused = [x for x in tried_here if self.refusal(side, x)]
        runs = set(tried_here).difference(refused)
        box: Box = {}
        is_whole = bool(self.freedom) and all(x in refused for x in itertools.chain(*others))
        for guard, past in crossed.items():
            is_needed = all(x in refused for x in past)
            is_range = len(guard.symbols) == 1 and not guard.is_periodic
            if is_needed and not is_range and guard.origin is Origin.OP:
                # The lowered op has the same need, but a search solves only a simple one.
                inner = [symbol for symbol in guard.symbols if traced.sites[symbol][1] > 0]
                pinned = inner if guard.is_hard_to_solve and len(inner) > 1 else []
                limits: Box = {symbol: (sizes[symbol], sizes[symbol]) for symbol in pinned}
                is_whole &= not pinned
            else:
                limits = guard.box(sizes)
                is_whole &= is_needed and (is_range or not past)
            for symbol, (low, high) in limits.items():
                least, most = box.get(symbol, (0, None))
                ends = [end for end in (most, high) if end is not None]
                box[symbol] = max(least, low), min(ends, default=None)
        past_guards = [x for x in itertools.chain(*crossed.values()) if x in runs]
        firsts = [x for group in others for x in [x for x in group if x in runs][:1]]
        return Region(traced, box, refused, past_guards, firsts, is_whole)

    def _is_tried(self, shapes: Shapes) -> bool:
        """Of all that can be empty, only a decoder's past is so in ordinary use."""
        first = self.samples[0]
        empty = (axis for axis, size in axes_of(shapes).items() if not size)
        return all(
            str(first.labels.get(x)) == "past" or not first.shapes[x[0]][x[1]] for x in empty
        )

    def _past_signature(self, traced: Trace, shapes: Shapes) -> Iterator[list[Shapes]]:
        """For each size of the inputs: another where it is fixed, or two where axes share it."""
        by_size: dict[object, list[Axis]] = {}
        for axis, size in traced.sizes.items():
            if axis not in self.samples[0].labels and axis not in traced.tied:
                by_size.setdefault(size, []).append(axis)
        for size, axes in by_size.items():
            old, is_symbol = shapes[axes[0][0]][axes[0][1]], size in traced.sites
            others = (_spare_size(shapes),) if old < 2 else (old + 1, 2 * old)[: 2 - is_symbol]
            groups = [x for x in _groups(shapes, axes) if len(x) < len(axes) or not is_symbol]
            # A size of 1 that is left beside the new one would only be broadcast.
            rest = dict.fromkeys(axes, 2) if is_symbol and old < 2 else {}
            pairs = itertools.product(groups, others)
            yield [changed(shapes, rest | dict.fromkeys(group, new)) for group, new in pairs]


def _groups(shapes: Shapes, axes: Sequence[Axis]) -> list[tuple[Axis, ...]]:
    """The sets of these axes that may have to change together, the largest first."""
    if len(axes) <= _FEW:
        counts = range(len(axes), 0, -1)
        return [group for count in counts for group in itertools.combinations(axes, count)]
    alike: dict[object, list[Axis]] = {"all": list(axes)}
    for at, axis in axes:
        for key in (axis, (axis, shapes[at])):
            alike.setdefault(key, []).append((at, axis))
    return sorted(dict.fromkeys(map(tuple, alike.values())), key=len, reverse=True)


def _spare_size(shapes: Shapes) -> int:
    """A size that no axis has, so that none matches it by chance."""
    taken = set(axes_of(shapes).values())
    return next(size for size in itertools.count(3, 2) if size not in taken)


def _opaque_count(module: Module) -> int:
    return len(list(opaque_calls(x for function in module.functions for x in function.bindings)))
