"""Traces one side or both, at the examples' sizes and then past each limit of those traces."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve, frozen

from irtest import codegen
from irtest.base.wording import listed
from irtest.compare.options import Options
from irtest.compare.proof.interface import InterfaceMismatch, match
from irtest.compare.proof.signature import Signature, joint_signature
from irtest.compare.tracing.compiled import compiled_pairs
from irtest.compare.tracing.inputs import Side, Wanted, declared_side, fixed_by, traced_side
from irtest.compare.tracing.pair import InvalidCandidate, Pair
from irtest.compare.tracing.scouting import Scout
from irtest.frontends import load
from irtest.frontends.torch import sample_of
from irtest.frontends.torch.modules.compiled import is_compiled
from irtest.frontends.torch.modules.sample import Sample, Shapes, axes_of, changed
from irtest.frontends.torch.modules.tracer import Freedom, Region, Tracer
from irtest.frontends.torch.shapes import with_attrs
from irtest.frontends.torch.size_guards import has_guards
from irtest.frontends.torch.tensors import to_array
from irtest.ir import Error, Module, types

_MOST_PAIRS = 8
_MOST_REUSES = 2
"""A guard such as `n % 2 == 0` cuts one trace into endless ranges."""
_SHOWN = 3
_IDS = re.compile("(input|token_type)_ids$")
_LARGEST_ID = 2**31 - 1


def traced_pairs(
    a: Any, b: Any, declared: Module | None, traced: tuple[bool, bool], options: Options
) -> Iterator[Pair]:
    """`declared` is the side that is not `traced`, unless that is a black box."""
    examples = options.example_inputs
    models = [model for model, is_traced in zip((a, b), traced, strict=True) if is_traced]
    other = declared.main if declared is not None and len(declared.public) == 1 else None
    samples = [sample_of(model, examples, other) for model in models[: 2 - (b is a)]]
    if len(samples) == 2 and bool(samples[0].names) != bool(samples[1].names):
        at = bool(samples[1].names)
        samples[at] = sample_of(models[at], examples, load(models[not at], examples).main)
    if samples[0].shapes != samples[-1].shapes:
        return traced_pairs(a, b, load(a, examples), (False, True), options)
    is_static = (
        (declared is None and not all(traced))
        or (declared is not None and (other is None or _is_static(declared)))
        # A runtime is given the model and its examples, and fixes their sizes.
        or (traced[1] and options.runtime != "numpy")
        # Autograd's own graph is traced at fixed sizes.
        or options.grad
        or any(sample.has_sizes_baked_in for sample in samples)
    )
    fixed = [] if declared is None or is_static else fixed_by(declared, samples[0].shapes)
    tracer = Tracer(samples, Freedom.NONE if is_static else Freedom.ALL, fixed)
    return _Search(tracer, declared, traced, b, options).pairs()


def _is_static(module: Module) -> bool:
    return all(x.is_static for param in module.main.params for x in types.leaves(param.type))


@frozen(eq=False)
class _Visit:
    """Some shapes, and for each traced side the region that has them."""

    shapes: Shapes
    regions: Sequence[Region]

    def contains(self, shapes: Shapes) -> bool:
        return all(region.contains(shapes) for region in self.regions)


class _Search:
    """Among the tracer's sides, `a` is the first and `b` the last, where they are traced."""

    def __init__(
        self,
        tracer: Tracer,
        declared: Module | None,
        traced: tuple[bool, bool],
        source: Any,
        options: Options,
    ) -> None:
        self.tracer, self.source, self.options = tracer, source, options
        self.traces_a, self.traces_b = traced
        self.examples, self.declared = tracer.samples[0].shapes, declared
        self.may_resize = bool(tracer.freedom)
        self.first = tracer.traces(self.examples)
        self.other: Side | None = None
        if declared is not None and len(declared.public) == 1:
            self.other = declared_side(declared, self.first[0].module, self.traces_b, options)
        self.sides = self._sides([x.module for x in self.first])
        self.wanted = Wanted.of(self.sides, options.dims)
        self.refused: list[Shapes] = []
        """Where `a` runs and `b` raises."""

    def _sides(self, modules: Sequence[Module]) -> list[Side]:
        """`a` and `b`, or `a` alone where `b` shows no inputs."""
        own = [traced_side(modules[0])] * self.traces_a, [traced_side(modules[-1])] * self.traces_b
        return [*own[0], *([] if self.other is None else [self.other]), *own[1]]

    def pairs(self) -> Iterator[Pair]:
        is_given = self.options.inputs is not None
        inputs = self._by_sample() if is_given else dict.fromkeys(self._explored())
        first, *later = inputs
        others = [self._described(visit.shapes, first.shapes) for visit in later if not is_given]
        note = f"it is traced again, and also compared, around {listed(others, _SHOWN)}"
        pairs = {x: self._pair(x, given, [note] * bool(others)) for x, given in inputs.items()}
        # Formulas among the dims may rule out all the sizes of a later pair.
        kept = [first, *(x for x in later if self.wanted.is_understood or _signature(pairs[x]))]
        yield from (pairs[visit] for visit in kept)
        if not is_given and not self.refused:
            yield from (self._pair(visit, None, ()) for visit in self._scouted(list(inputs)))
        if self.refused:
            raise InvalidCandidate(pairs[first].a, self._refusal(first))
        for visit in kept if self.traces_b and is_compiled(self.tracer.samples[-1]) else ():
            a, b, _, options = pairs[visit]
            assert b is not None
            if not self.traces_a and self.other is None:
                raise Error("a has several public functions, and a compiled b is one")
            sides = self._sides([a, b])
            tried = [visit.shapes, *(self._larger(visit) if visit is first else ())]
            yield from compiled_pairs(sides[0], sides[-1], self.tracer.samples[-1], tried, options)

    def _visit(self, shapes: Shapes) -> _Visit:
        traces = self.tracer.traces(shapes)
        return _Visit(shapes, [self.tracer.region(at, x, shapes) for at, x in enumerate(traces)])

    def _scouted(self, visits: Sequence[_Visit]) -> list[_Visit]:
        """One more visit, where the traces leave sizes out and the sides disagree at one."""
        samples, first = self.tracer.samples, visits[0]
        is_whole = all(region.is_whole for region in first.regions)
        is_alone = len(samples) == 1 and self.other is None
        is_free = self.may_resize and self.wanted.is_understood and not samples[0].labels
        if is_whole or is_alone or not is_free:
            return []

        def is_open(shapes: Shapes) -> bool:
            return not self.wanted.changes(shapes) and not any(x.contains(shapes) for x in visits)

        shapes = Scout(samples, self.other, self.traces_a, is_open).disagreement(first.shapes)
        # What cannot be traced stays outside the sizes that the verdict names.
        with suppress(Error):
            if shapes is not None and self._is_run(shapes):
                return [self._visit(shapes)]
        return []

    def _start(self) -> Shapes:
        """The examples' shapes, moved to the sizes that `dims` asks for if `a` runs there."""
        if not (changes := self.wanted.changes(self.examples)):
            return self.examples
        moved = [x.moved(self.examples, changes) for x in self.first]
        if self.other is not None:
            moved = [self.other.following(self.examples, shapes) for shapes in moved]
        sizes = axes_of(self.examples)
        by_size = {sizes[axis]: size for axis, size in changes.items()}
        alike = {axis: by_size[size] for axis, size in sizes.items() if size in by_size}
        along = {
            axis: size for axis, size in alike.items() if any(axis[1] == n for _, n in changes)
        }
        moved += [changed(self.examples, more | changes) for more in (along, alike)]
        for shapes in moved:
            if all(x.covers(shapes) for x in self.first) or self._is_run(shapes):
                self.refused.clear()
                return shapes
        return self.examples

    def _is_run(self, shapes: Shapes) -> bool:
        """Whether both sides take these sizes. It notes those that only `b` refuses."""
        if self.other is not None and not self.other.declares(shapes):
            return False
        if self.traces_a and self.tracer.refusal(0, shapes):
            return False
        is_guarded = not self.traces_a and self.other is not None and has_guards(self.other.module)
        if is_guarded and not self._is_computed_by_a(shapes):
            return False
        if self.traces_b and self.tracer.refusal(-1, shapes):
            self.refused += [shapes] if self._is_computed_by_a(shapes) else []
            return False
        return True

    def _is_computed_by_a(self, shapes: Shapes) -> bool:
        """Its graph has to run there too: some of PyTorch's kernels do not check their sizes."""
        with suppress(Error):
            a = self.other
            if self.traces_a:
                is_known = self.first[0].covers(shapes)
                a = traced_side(
                    (self.first[0] if is_known else self.tracer.static(0, shapes)).module
                )
            if a is not None:
                tensors = self.tracer.samples[-1].resized(shapes).tensors
                arrays = {param.name: to_array(tensors[at]) for at, param in a.params.items()}
                codegen.compile(a.module)(**arrays)
                return True
        return False

    def _explored(self) -> list[_Visit]:
        visits = [self._visit(self._start())]
        uses = Counter([tuple(region.trace for region in visits[0].regions)])
        for visit in visits:
            for shapes in self._past(visit, is_first=visit is visits[0]):
                if any(x.contains(shapes) for x in visits) or not self._is_run(shapes):
                    continue
                # What cannot be traced stays outside the sizes that the verdict names.
                with suppress(Error):
                    traces = tuple(self.tracer.traces(shapes) if len(visits) < _MOST_PAIRS else ())
                    uses[traces] += 1
                    if traces and uses[traces] <= _MOST_REUSES:
                        visits.append(self._visit(shapes))
        return visits

    def _past(self, visit: _Visit, is_first: bool) -> Iterator[Shapes]:
        """A loop over an axis needs a trace for each size, so only one more is tried."""
        found = [shapes for region in visit.regions for shapes in region.past_guards]
        found += [
            shapes for region in visit.regions if is_first for shapes in region.past_signature
        ]
        if self.traces_b and self.wanted.is_understood:
            found += visit.regions[-1].refused
        for shapes in found:
            tied = shapes if self.other is None else self.other.following(visit.shapes, shapes)
            if not self.wanted.changes(tied):
                yield tied

    def _by_sample(self) -> dict[_Visit, Any]:
        """The given inputs, shared among the traces that hold for them."""
        a = self.sides[0]
        try:
            samples = a.samples(self.options.inputs) if self.traces_a or self.other else []
        except Error:
            # The comparison says what is wrong with them.
            samples = []
        groups: dict[_Visit, list[Any]] = {}
        for sample in samples:
            shapes = a.shapes_of(sample, self.examples)
            visit = next((x for x in groups if x.contains(shapes)), None)
            if visit is None and (
                all(x.covers(shapes) for x in self.first) or self._is_run(shapes)
            ):
                visit = self._visit(shapes)
            if visit is not None or shapes not in self.refused:
                groups.setdefault(visit or self._visit(self.examples), []).append(sample)
        if not groups:
            return {self._visit(self.examples): None if self.refused else self.options.inputs}
        is_whole = len(groups) == 1 and not self.refused
        return dict.fromkeys(groups, self.options.inputs) if is_whole else dict(groups)

    def _pair(self, visit: _Visit, inputs: Any, notes: Sequence[str]) -> Pair:
        modules = [region.lowered(region.is_whole) for region in visit.regions]
        modules[0] = evolve(modules[0], notes=(*modules[0].notes, *notes))
        # Where `b` refuses the sizes of `dims`, the two are first compared at the examples'.
        is_refused = self.refused and self.wanted.changes(visit.shapes)
        dims = {} if is_refused else self.wanted.for_pair(self._sides(modules), visit.shapes)
        options = evolve(self.options, dims=dims, inputs=inputs)
        a = modules[0] if self.traces_a else self.declared
        assert a is not None
        if not self.traces_b:
            return Pair(a, self.declared, self.source, options)
        sample = self.tracer.samples[-1].resized(visit.shapes)
        options = evolve(options, example_inputs=sample.inputs, ranges=self._ranges(sample))
        pair = Pair(a, modules[-1], sample.model, options)
        # `b` may run where its trace does not, by broadcasting, so it is blamed only on evidence.
        if self.refused or (signature := _signature(pair)) is None or signature.of_a is None:
            return pair
        return pair._replace(b=with_attrs(modules[-1], traced="examples"))

    def _ranges(self, sample: Sample) -> dict[str, tuple[float, float]]:
        """ONNX takes a negative index and an embedding does not, but no token has one."""
        params = {} if self.other is None else self.other.params
        ids = (x for at, x in params.items() if sample.names and _IDS.search(sample.names[at]))
        return {param.name: (0, _LARGEST_ID) for param in ids} | dict(self.options.ranges)

    def _larger(self, visit: _Visit) -> list[Shapes]:
        """Other sizes in the same regions, at which a compiler makes code for dynamic shapes."""
        trace = visit.regions[-1].trace
        sizes = trace.read(visit.shapes)
        for count in (len(sizes), 1):
            more = {symbol: size + 1 for symbol, size in list(sizes.items())[-count:]}
            shapes = trace.shapes_at(sizes | more)
            is_new = shapes != visit.shapes and not self.wanted.changes(shapes)
            if is_new and visit.contains(shapes) and self._is_run(shapes):
                return [shapes]
        return []

    def _described(self, shapes: Shapes, usual: Shapes) -> str:
        """The inputs whose shapes are not the `usual` ones."""
        params = self.sides[0].params
        odd = (at for at in params if shapes[at] != usual[at])
        return " with ".join([f"{params[at].name} of shape {list(shapes[at])}" for at in odd][:2])

    def _refusal(self, visit: _Visit) -> str:
        shapes, a = self.refused[0], self.sides[0]
        names = {axis: name for name, axis in a.names().items()}
        sizes = axes_of(visit.shapes)
        odd = [axis for axis, size in axes_of(shapes).items() if size != sizes[axis]]
        flags = " ".join(f"--dim {names[axis]}={sizes[axis]}" for axis in odd if axis in names)
        where, cause = self._described(shapes, visit.shapes), self.tracer.refusal(-1, shapes)
        return (
            f"b accepts fewer sizes: a runs on {where}, and b raises {cause}; "
            f"they agree where both run, as with {flags}"
        )


def _signature(pair: Pair) -> Signature | None:
    """The inputs that both sides accept, if there are any."""
    with suppress(Error, InterfaceMismatch):
        if pair.b is not None:
            matching = match(pair.a, pair.a.main, pair.b, pair.b.main, pair.options)
            return joint_signature(matching.a.main, matching.b.main, pair.options, drawn=True)
    return None
