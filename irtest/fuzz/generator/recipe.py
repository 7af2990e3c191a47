"""A recipe is a list of steps, each with a seed of its own, so that any can be left out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from attrs import evolve, frozen

from irtest import ir

# Importing a family of motifs puts them in the table.
from irtest.fuzz.generator import (  # noqa: F401
    activations,
    algebra,
    chains,
    control,
    draws,
    layouts,
    named_ops,
    norms,
    products,
    slices,
    windows,
)
from irtest.fuzz.generator.builder import GraphBuilder, Unfit, is_plain
from irtest.fuzz.generator.from_registry import apply_op, ops_for
from irtest.fuzz.generator.steps import MOTIFS, Motif
from irtest.ir import Error, TypeMismatch, walk
from irtest.ir.op import registry

if TYPE_CHECKING:
    import onnx

Format: TypeAlias = Literal["ir", "onnx"]

_OP_WEIGHT = 0.35
_ATTEMPTS = 8
_MAX_RESULT_SIZE = 1024
# A value past these limits feeds no further step, which would be slow or overflow.
_MAX_OPERAND_SIZE, _MAX_MAGNITUDE = 256, 1000


@frozen(eq=False, repr=False)
class Case:
    """A generated graph. `model` is the module itself, or the same function as ONNX."""

    module: ir.Module
    model: ir.Module | onnx.ModelProto
    features: tuple[str, ...]
    """The motifs and ops that were drawn."""

    def __repr__(self) -> str:
        return f"<Case of {', '.join(self.features) or 'nothing'}>\n{self.module}"


def steps_for(format: str) -> Mapping[str, Motif]:
    """Every motif and op that a graph of this format can draw, by name."""
    if format not in ("ir", "onnx"):
        raise Error(f"cannot generate graphs in the format {format!r}: expected 'ir' or 'onnx'")
    return _steps(ops_for(format == "onnx", len(registry())))


@cache
def _steps(ops: tuple[ir.Op, ...]) -> Mapping[str, Motif]:
    singles = {op.name: Motif(partial(apply_op, op), _OP_WEIGHT) for op in ops}
    return {**singles, **dict(sorted(MOTIFS.items()))}


def build(steps: Sequence[tuple[str, int]], finish: int, format: Format) -> Case:
    """Grow a graph from named steps and their seeds. `finish` seeds outputs and spelling."""
    table, g = steps_for(format), GraphBuilder(format == "onnx")
    features: list[str] = []
    made: list[ir.Atom] = []
    with np.errstate(all="ignore"):
        for name, seed in steps:
            g.seed(seed)
            if results := _take(g, table[name]):
                features.append(name)
                made += results
        g.seed(finish)
        module = _finish(g, made or [g.op.negative(g.input("float32", [2]))])
        if format == "ir":
            return Case(module, module, tuple(dict.fromkeys(features)))
        from irtest.fuzz.generator.onnx_form import as_onnx

        return Case(module, as_onnx(g, module), tuple(dict.fromkeys(features)))


def _take(g: GraphBuilder, step: Motif) -> list[ir.Atom]:
    for _ in range(_ATTEMPTS):
        with suppress(Unfit, TypeMismatch), g.tentatively():
            made = step.grow(g)
            results = list(made) if isinstance(made, Sequence) else [made]
            g.require(all(_can_be_output(g, value) for value in results))
            g.pool += [value for value in results if _can_be_operand(g, value)]
            return results
    return []


def _can_be_output(g: GraphBuilder, value: ir.Atom) -> bool:
    if not isinstance(value.type, ir.TensorType) or value.type.shape is None:
        return False
    example = g.example(value)
    return example.size <= _MAX_RESULT_SIZE and bool(np.isfinite(example).all())


def _can_be_operand(g: GraphBuilder, value: ir.Atom) -> bool:
    example, shape = g.example(value), draws.shape_of(value)
    is_small = 0 < example.size <= _MAX_OPERAND_SIZE and len(shape) <= 4
    return is_small and all(map(is_plain, shape)) and bool(np.abs(example).max() <= _MAX_MAGNITUDE)


def _finish(g: GraphBuilder, made: list[ir.Atom]) -> ir.Module:
    """What nothing reads is an output. So, at times, is a value from the middle of a motif."""
    read = g.values_read()
    outputs = list(dict.fromkeys(value for value in made if value not in read)) or made[-1:]
    inner = [item.result for item in g.applied if item.result in read]
    if inner and g.chance(0.35) and _can_be_output(g, shared := g.one(*inner)):
        with suppress(Unfit, TypeMismatch), g.tentatively():
            at, activated = g.one(0, len(outputs)), g.one(False, True)
            outputs.insert(at, draws.activation(g, shared) if activated else shared)
    if g.chance(0.03):
        outputs.append(g.one(*outputs, *g.inputs))
    keeps_dead = g.chance(0.08)
    if keeps_dead and len(outputs) > 1:
        del outputs[g.rng.randrange(len(outputs))]
    names = [f"y{at}" for at in range(len(outputs))]
    main = g.function(outputs[0] if len(outputs) == 1 else tuple(outputs), outputs=names)
    g.functions["main"] = _arranged(g, main, keeps_dead)
    return g.module()


def _arranged(g: GraphBuilder, main: ir.Function, keeps_dead: bool) -> ir.Function:
    """`main`, now and then in dataflow blocks, and mostly without what nothing reads."""
    bindings = list(main.bindings) if keeps_dead else walk.live_bindings(main)
    read: set[ir.Var] = {var for b in bindings for var in walk.free_vars(b.value)}
    read.update(walk.free_vars(main.result))
    params = [param for param in main.params if keeps_dead or param in read]
    in_dataflow = g.chance(0.2)

    def is_dataflow(binding: Any) -> bool:
        value = binding.value
        return in_dataflow and not (walk.bodies_of(value) or isinstance(value, ir.FunctionCall))

    blocks = (ir.Block(tuple(run), dataflow) for dataflow, run in groupby(bindings, is_dataflow))
    return evolve(main, params=tuple(params), blocks=tuple(blocks))
