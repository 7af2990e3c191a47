"""Compares `a` with the code that `torch.compile` made of `b`, as a black box."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from attrs import evolve

from irtest.compare.options import Options
from irtest.compare.proof.names import pair_names
from irtest.compare.tracing.inputs import Side
from irtest.compare.tracing.pair import Pair
from irtest.frontends.torch.modules.compiled import CompiledCode
from irtest.frontends.torch.modules.sample import Sample, Shapes
from irtest.ir import Module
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

    def run(*arrays: Array) -> dict[str, Array]:
        given = dict(zip(fa.params, arrays, strict=True))
        outputs, held = code(
            [given[a.params[at]] if x is None else x for at, x in enumerate(spare)]
        )
        results = {names[at]: outputs[place] for at, place in places.items()}
        return results | {state.written_name(name): held[other] for name, other in written.items()}

    opened = evolve(
        state.explicit(fa, (), written), attrs=Attrs({**fa.attrs, "traced": "examples"})
    )
    functions = tuple(opened if x is fa else x for x in a.module.functions)
    module = Module(functions, (*a.module.notes, NOTE))
    taken = [param.name for param in fa.params]
    ranges = {name: ends for name, ends in options.ranges.items() if name in taken}
    options = evolve(options, map={}, ranges=ranges, runtime="numpy")
    if options.inputs is not None:
        samples = [{name: x[name] for name in taken} for x in a.samples(options.inputs)]
        yield Pair(module, None, run, evolve(options, inputs=samples, dims={}))
    else:
        for shapes in tried:
            yield Pair(module, None, run, evolve(options, dims=a.symbols(shapes)))
