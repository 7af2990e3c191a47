"""Steps that know of an op only what its record says: its samples, domains and attributes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import Application, GraphBuilder
from irtest.fuzz.generator.draws import constant, dtype_of, kind_of, rank_of, shape_of
from irtest.fuzz.generator.portable import is_portable
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom, Constant, Error, Op, TupleType, Var, symbol
from irtest.ir.dtypes import Array, name_of
from irtest.ir.op import IndexInto, Interval, Sample, Structure, registry

_NEVER_VARIED = ("stream", "equation")
_FLAGS = ("transA", "transB")


@cache
def samples_of(op: Op) -> tuple[Sample, ...]:
    return tuple(op.samples(np.random.default_rng(0)))


def _kind(array: Array) -> str:
    return kind_of(name_of(array.dtype))


def apply_op(op: Op, g: GraphBuilder) -> Made:
    """One of the op's samples, moved onto the graph's values, often with something changed."""
    samples = samples_of(op)
    on_floats = [s for s in samples if s.operands and _kind(s.operands[-1]) == "f"]
    sample = g.one(*(on_floats if on_floats and g.chance(0.6) else samples))
    operands = (_broadcast_operands if op.elementwise else _shaped_operands)(g, op, sample)
    attrs = dict(op.complete(sample.attrs))
    attrs.pop("stream", None)
    for _ in range(g.one(0, 1, 1, 2)):
        attrs = with_other_attribute(g, op.name, operands[0], attrs) if operands else attrs
    result = g.call(op, *operands, **attrs)
    if g.chance(0.4) and not isinstance(result.type, TupleType):
        # An op after its own kind is what most peephole rules look for.
        with suppress(Error), g.tentatively():
            first = within(g, result, op.domains.get(0))
            attrs = with_other_attribute(g, op.name, first, attrs) if g.chance(0.5) else attrs
            return unpacked(g, g.call(op, first, *operands[1:], **attrs))
    return unpacked(g, result)


def unpacked(g: GraphBuilder, result: Atom) -> list[Atom]:
    return g.items(result) if isinstance(result.type, TupleType) else [result]


def _broadcast_operands(g: GraphBuilder, op: Op, sample: Sample) -> list[Atom]:
    leaders: dict[str, Atom] = {}
    operands: list[Atom] = []
    for at, array in enumerate(sample.operands):
        kind, domain = _kind(array), op.domains.get(at)
        if kind in leaders and kind == "i" and isinstance(domain, Interval):
            allowed = [n for n in draws.INTEGERS if n > 0 and domain.low <= n <= domain.high]
            operands.append(draws.tempting(g, leaders[kind], allowed))
            continue
        if kind in leaders:
            value = draws.partner(g, leaders[kind])
        elif operands:
            value = leaders[kind] = g.input(draws.some_dtype(g, kind), shape_of(operands[0]))
        else:
            value = leaders[kind] = draws.operand(g, kind, (0, 1, 1, 2, 2, 2, 3, 3, 4))
        operands.append(within(g, value, domain))
    return operands


def _shaped_operands(g: GraphBuilder, op: Op, sample: Sample) -> list[Atom]:
    leaders: dict[str, Atom] = {}
    operands: list[Atom] = []
    for at, array in enumerate(sample.operands):
        kind, domain = _kind(array), op.domains.get(at)
        value: Atom = Constant(array)
        if isinstance(domain, IndexInto) and g.chance(0.4):
            value = g.input(name_of(array.dtype), array.shape, array, "index")
        elif isinstance(domain, Structure | IndexInto):
            pass
        elif kind not in leaders:
            value = leaders[kind] = _leader(g, array)
        elif domain is not None or g.chance(0.6):
            value = constant(leaders[kind], array)
        else:
            value = draws.sibling(g, leaders[kind], array.shape)
        operands.append(within(g, value, domain))
    return operands


def _leader(g: GraphBuilder, array: Array) -> Atom:
    """The first operand. Only the sample's own shape is sure to suit the others."""
    if g.chance(0.4):
        return draws.operand(g, _kind(array), [array.ndim])
    shape: list[Any] = list(array.shape)
    if shape and g.chance(0.2):
        shape[0] = symbol("n")
    return g.input(draws.some_dtype(g, _kind(array)), shape)


def within(g: GraphBuilder, x: Atom, domain: object) -> Atom:
    """`x`, brought into the interval in which an op is finite as a model would do it."""
    if not isinstance(domain, Interval):
        return x
    values = g.example(x)
    inside = (values >= domain.low) & (values <= domain.high)
    if domain.nonzero:
        inside &= values != 0
    is_float = kind_of(dtype_of(x)) == "f"
    if inside.all() and (is_float or isinstance(x, Constant)):
        return x
    low = max(domain.low, 0) + (0.5 if is_float else 1)
    if isinstance(x, Constant):
        return constant(x, np.where(inside, values, min(low, domain.high)))
    if np.isfinite(domain.high):
        margin = 0.125 if is_float else 0
        return g.op.clip(x, max(domain.low, -100) + margin, domain.high - margin)
    return g.op.maximum(x, low) if g.chance(0.3) else g.op.add(g.op.absolute(x), low)


def with_other_attribute(
    g: GraphBuilder, name: str, x: Atom, attrs: Mapping[str, Any]
) -> dict[str, Any]:
    """`attrs` with one of them changed. Whether the op takes that is for its type rule to say."""
    names = [key for key in attrs if key not in _NEVER_VARIED]
    if not names:
        return dict(attrs)
    key = g.one(*names)
    return {**attrs, key: _other_value(g, name, x, key, attrs[key])}


def _other_value(g: GraphBuilder, name: str, x: Atom, key: str, value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if key in _FLAGS:
        return 1 - value
    if key == "axis" and rank_of(x):
        return g.one(*[a for a in range(rank_of(x)) if a != value % rank_of(x)] or [value])
    if key == "dtype":
        return g.one(*draws.DTYPES[kind_of(value)][-3:])
    if key == "perm":
        return draws.permutation(g, len(value))
    if isinstance(value, float):
        return float(np.float32(value * g.one(0.5, 2.0, 10.0, 1.01)))
    if isinstance(value, int):
        return max(value + g.one(-1, 1), 0)
    if isinstance(value, tuple) and value and key != "axes":
        if len(set(value)) > 1 and g.chance(0.4):
            return value[::-1]
        at = g.rng.randrange(len(value))
        return (*value[:at], value[at] + (1 if value[at] < 2 else -1), *value[at + 1 :])
    op = registry().get(name)
    seen = [op.complete(sample.attrs)[key] for sample in samples_of(op)] if op else []
    return g.one(*[other for other in seen if other != value] or [value])


def _other_constant(g: GraphBuilder, original: Constant) -> Constant:
    """A constant that a careless comparison takes for the original."""
    data = original.data.copy()
    g.require(data.size)
    if _kind(data) == "f" and data.ndim and g.chance(0.2):
        return Constant(data.reshape(data.shape[::-1] if data.ndim > 1 else (-1, 1)))
    at = g.one(-1, g.rng.randrange(data.size))
    number = data.flat[at].item()
    if _kind(data) == "f":
        data.flat[at] = g.one(-number, number * 1.001, number + 1e-9, number * 2, number + 1)
    else:
        data.flat[at] = number ^ 1
    return Constant(data)


def _twin_of(g: GraphBuilder, first: Application, change: str) -> Var:
    operands, attrs = list(first.operands), dict(first.attrs)
    assert operands[0] is not None
    if change == "attribute":
        attrs = with_other_attribute(g, first.name, operands[0], attrs)
        g.require(attrs != dict(first.attrs))
    elif change == "constant":
        at, original = g.one(*[(at, x) for at, x in enumerate(operands) if isinstance(x, Constant)])
        operands[at] = _other_constant(g, original)
    elif change == "order":
        operands[-2:] = operands[:-3:-1]
    attrs.pop("stream", None)
    return g.call(first.name, *operands, **attrs)


def _can_change(application: Application, change: str) -> bool:
    name, operands = application.name, application.operands
    op = registry().get(name)
    if not operands or name == "ConstantOfShape":
        return False
    if change == "attribute":
        return any(key not in _NEVER_VARIED for key in application.attrs)
    if change == "constant":
        return op is not None and any(isinstance(x, Constant) for x in operands)
    if change == "order":
        is_plain = op is not None and not any(
            not isinstance(domain, Interval) or kind_of(dtype_of(application.result)) == "i"
            for domain in op.domains.values()
        )
        return is_plain and len(operands) > 1 and operands[-1] is not operands[-2]
    return True


@motif("attribute", weight=10)
@motif("constant", "order", "nothing", weight=2)
def twin(g: GraphBuilder, change: str) -> Made:
    """Two calls that differ in one thing, or in none: work for whatever shares subexpressions."""
    known = len(g.applied)
    found = [item for item in g.applied if _can_change(item, change)]
    if not found or g.chance(0.6):
        ops = [op for op in usable_ops(g) if change != "attribute" or op.attr_names]
        if change == "order":
            ops = [op for op in ops if len(op.operand_names) > 1 or op.variadic]
        made = apply_op(g.one(*ops), g)
        found = [item for item in g.applied[known:][-1:] if _can_change(item, change)]
        g.require(found)
        firsts = [made] if isinstance(made, Var) else list(made)  # type: ignore[arg-type]
        first = found[0]
    else:
        first = g.one(*found)
        firsts = unpacked(g, first.result)
    seconds = unpacked(g, _twin_of(g, first, change))
    p, q = firsts[-1], seconds[-1]
    if p.type == q.type and dtype_of(p) != "bool" and g.chance(0.6):
        return [*firsts[:-1], *seconds[:-1], g.call(g.one("subtract", "add"), q, p)]
    return [*firsts, *seconds]


@motif(weight=3)
def on_constants(g: GraphBuilder) -> Made:
    """An op that can be folded, and a use of its result."""
    pool, g.pool, g.constants_only = g.pool, [], True
    try:
        *_, folded = apply_op(g.one(*usable_ops(g)), g)  # type: ignore[misc]
    finally:
        g.pool, g.constants_only = pool, False
    g.require(None not in shape_of(folded))
    op = "logical_xor" if dtype_of(folded) == "bool" else g.one("add", "multiply")
    return folded if g.chance(0.15) else draws.commuted(g, op, draws.sibling(g, folded), folded)


def usable_ops(g: GraphBuilder) -> tuple[Op, ...]:
    return ops_for(g.for_onnx, len(registry()))


@cache
def ops_for(for_onnx: bool, registered: int) -> tuple[Op, ...]:
    """The ops with samples. `registered` is here so that a new op is noticed."""
    # A guard would refuse most inputs.
    ops = [op for name, op in sorted(registry().items()) if samples_of(op) and name != "require"]
    if for_onnx:
        # This one imports onnx, and with it every converter.
        from irtest.fuzz.generator.onnx_form import has_converter

        ops = [op for op in ops if has_converter(op) and is_portable(op.name, [], {})]
    return tuple(ops)
