"""Compares `a` with the code that `torch.compile` made of `b`, as a black box."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from attrs import evolve

from irtest.compare.execution.compiled import inspect_compiled, is_as_eager
from irtest.compare.execution.inspection import Inspectable
from irtest.compare.options import Options
from irtest.compare.proof.names import pair_names
from irtest.compare.tracing.inputs import Side
from irtest.compare.tracing.pair import Pair
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.modules.compiled import CompiledCode
from irtest.frontends.torch.modules.sample import Sample, Shapes
from irtest.frontends.torch.tensors import dtype_name, to_tensor
from irtest.ir import Function, Module, TensorType
from irtest.ir.dtypes import Array
from irtest.ir.op import Attrs
from irtest.ir.signatures import output_names
from irtest.passes import state

NOTE = "b is compiled: its source is compared as a graph, and its compiled code is run"


def compiled_pairs(
    a: Side, b: Side, sample: Sample, tried: Sequence[Shapes], options: Options
) -> Iterator[Pair]:
    """One pair for each of the shapes `tried`: each new size may cost a compilation."""
    fa, fb = a.function, b.function
    code = CompiledCode(sample, [param.name for param in fb.params], state.writes(fb))
    theirs = {param.name: fb.params[at].name for at, param in a.params.items()}
    written = {name: theirs.get(name, options.map.get(name, name)) for name in state.writes(fa)}
    shown = code.shown()
    written = {name: other for name, other in written.items() if other in shown}
    names = output_names(fa)
    explicit = {**{name: name for name in options.only if name in output_names(fb)}, **options.map}
    places = pair_names(names, output_names(fb), explicit, "outputs", [])
    # An input that `a` lacks is one that `b` never reads.
    spare = [
        x.numpy(force=True) if at not in a.params else None for at, x in enumerate(sample.tensors)
    ]

    def run(fed: Mapping[str, torch.Tensor], /, *arrays: Array) -> dict[str, Array]:
        given = dict(zip(fa.params, arrays, strict=False))
        with _holding(list(fed.values()), arrays[len(given) :]):
            outputs, held = code(
                [given[a.params[at]] if x is None else x for at, x in enumerate(spare)]
            )
        results = {names[at]: outputs[place] for at, place in places.items()}
        return results | {state.written_name(name): held[other] for name, other in written.items()}

    def pair(fed: Mapping[str, torch.Tensor], **settings: Any) -> Pair:
        attrs = Attrs({**fa.attrs, "traced": "examples"})
        opened = evolve(state.explicit(fa, fed, written), attrs=attrs)
        functions = tuple(opened if x is fa else x for x in a.module.functions)
        taken = [param.name for param in opened.params]
        ranges = {name: ends for name, ends in options.ranges.items() if name in taken}
        own = evolve(options, map={}, ranges=ranges, runtime="numpy", **settings)
        call = partial(run, fed)
        box = Inspectable(call, partial(inspect_compiled, call), partial(is_as_eager, call))
        return Pair(Module(functions, (*a.module.notes, NOTE)), None, box, own)

    settable = _settable(fa, written, sample)
    if options.inputs is not None:
        start = {name: x.data for name, x in state.defaults(fa).items() if name in settable}
        taken = [*(param.name for param in fa.params), *settable]
        samples = [{name: (start | x)[name] for name in taken} for x in a.samples(options.inputs)]
        yield pair(settable, inputs=samples, dims={})
        return
    yield from (pair({}, dims=a.symbols(shapes)) for shapes in tried)
    if settable:
        # Code that has folded its state is right in the first call, and only there.
        yield pair(settable, dims=a.symbols(tried[0]))


def _settable(fa: Function, written: Mapping[str, str], sample: Sample) -> dict[str, torch.Tensor]:
    """For each piece of `a`'s state that has a fixed shape, the tensor in which `b` keeps it."""
    held = Snapshot(sample.source).values() if written else {}
    stored = state.explicit(fa, state.defaults(fa), ()).params[len(fa.params) :]
    found = ((x, held.get(written[x.name])) for x in stored if x.name in written)
    return {
        param.name: tensor
        for param, tensor in found
        if torch.is_tensor(tensor) and tensor.is_contiguous()
        if param.type == TensorType(dtype_name(tensor.dtype), tuple(tensor.shape))
    }


@contextmanager
def _holding(tensors: Sequence[torch.Tensor], arrays: Sequence[Array]) -> Iterator[None]:
    """The contents are set in place, since compiled code may know a tensor by its identity."""
    saved = [tensor.detach().clone() for tensor in tensors]
    try:
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.data.copy_(to_tensor(array))
        yield
    finally:
        for tensor, contents in zip(tensors, saved, strict=True):
            tensor.data.copy_(contents)
