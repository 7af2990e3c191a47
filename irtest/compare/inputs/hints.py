"""What the graphs themselves suggest trying: their constants, their limits, rows that differ."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from attrs import frozen

from irtest import ops
from irtest.analysis.links import Links
from irtest.compare.proof.graph import Pair, results_of
from irtest.compare.rounding.distances import is_numeric
from irtest.frontends.opaque_attributes import attributes
from irtest.ir import Body, Call, Constant, Role, ShapeExpr, Var, dims, types, walk
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.walk import constants_in, opaque_calls

_SMALL_CONSTANT = 16
_MAX_NUMBERS = 64
_MAX_ROWS, _STANDS_OUT = 6, 2
NARROW_LIMITS = {
    "int8": 127,
    "uint8": 255,
    "int16": 32767,
    "uint16": 65535,
    "bfloat16": 256,
    "float16": 2048,
}
"""Where each narrow dtype stops holding every integer."""
_ROUNDING_EDGES = (0.5, 1.0, 1.5, 2.5, -0.5, -1.0)


@frozen(eq=False)
class Hints:
    own_numbers: list[float]
    """The numbers that only one side has."""
    shared_numbers: list[float]
    edges: Mapping[Var, list[float]]
    """For each input, the values at which some comparison or rounding downstream tips over."""
    rows: Mapping[int, list[int]]
    """By the length of a table, where the two sides' versions of it differ most."""
    words: list[str]
    channels: list[tuple[int, int]]
    """The input channels at which two like weights differ most, each after the number of them."""
    checked: list[float]
    """The numbers in assertions that only `b` makes."""


def find_hints(pair: Pair, checks: Body | None = None) -> Hints:
    """`checks` are assertions of `b`, on which no output depends."""
    in_a, in_b = (dict.fromkeys(_numbers(side)) for side in (pair.a, pair.b))
    own = [n for n in (*in_b, *in_a) if (n in in_a) != (n in in_b)]
    shared = [n for n in (*in_a, *_numbers(pair.prefix)) if n not in own[:_MAX_NUMBERS]]
    own, shared = own[:_MAX_NUMBERS], list(dict.fromkeys(shared))[:_MAX_NUMBERS]
    rows, channels = _differing_rows(pair), _differing_channels(pair)
    checked = list(dict.fromkeys(_numbers(checks) if checks else ()))[:_MAX_NUMBERS]
    return Hints(own, shared, _edges(pair), rows, _words(pair), channels, checked)


def _words(pair: Pair) -> list[str]:
    constants = constants_in((*pair.a.bindings, *pair.b.bindings))
    texts = (constant.data for constant in constants if constant.type.dtype == "string")
    words = [word for data in texts for word in data.flat[:_MAX_NUMBERS]]
    given = (x for call in opaque_calls(pair.differing) for x in attributes(call).values.values())
    counts = Counter(word for values in given for word in values if isinstance(word, str))
    # The rarest come first: those are the words that only one side has.
    return words + sorted(counts, key=counts.__getitem__)[:_MAX_NUMBERS]


def _numbers(body: Body) -> Iterator[float]:
    for binding in walk.all_bindings(body.bindings):
        found: list[object] = []
        for atom in walk.flatten(walk.operands_of(binding.value)):
            if isinstance(atom, Constant) and atom.data.size <= _SMALL_CONSTANT:
                found.extend(_as_numbers(atom.data))
            elif isinstance(atom, ShapeExpr):
                for dim in atom.dims:
                    dims.interpret(dim, found.append, lambda _: None, lambda *_: None)
        if isinstance(binding.value, Call):
            found.extend(n for n in binding.value.attrs.values() if isinstance(n, float))
            found.append(NARROW_LIMITS.get(binding.value.attrs.get("dtype")))
            found.extend(x for values in attributes(binding.value).values.values() for x in values)
        yield from (n for n in found if type(n) in (int, float) and math.isfinite(n))  # type: ignore[misc, arg-type]


def _as_numbers(data: Array) -> list[float]:
    if holds_floats(data.dtype):
        return data.astype(np.float64).reshape(-1).tolist()
    return data.reshape(-1).tolist() if data.dtype.kind in "iu" else []


def _edges(pair: Pair) -> Mapping[Var, list[float]]:
    links = Links(pair.params, (*pair.prefix.bindings, *pair.a.bindings, *pair.b.bindings))
    found: dict[Var, dict[float, None]] = defaultdict(dict)
    for binding in walk.all_bindings(pair.differing):
        call = binding.value
        if not isinstance(call, Call) or not call.op.elementwise or call.op.role is Role.MOVES:
            continue
        if call.op.role is Role.EXACT or call.op.domains or call.op.role is Role.CONVERTS:
            small = (c for c in constants_in([binding]) if c.data.size <= _SMALL_CONSTANT)
            tipping = [n for constant in small for n in _as_numbers(constant.data)] + [0.0]
            if call.op.role is Role.CONVERTS or call.op.rounds_to_whole:
                tipping += _ROUNDING_EDGES
            for link in (link for atom in call.operands for link in links.to_inputs(atom)):
                inputs = (link.input_for(n) for n in tipping)
                found[link.param].update(dict.fromkeys(filter(math.isfinite, inputs)))
    return {param: list(values)[:_MAX_NUMBERS] for param, values in found.items()}


def _like_constants(
    pair: Pair, axis_of: Callable[[Call], tuple[Any, int]]
) -> Iterator[tuple[Array, Array]]:
    """The one-sided constants in pairs of one shape, each with the axis of its use first."""
    found: dict[object, tuple[list[Array], list[Array]]] = defaultdict(lambda: ([], []))
    for at, side in enumerate((pair.a, pair.b)):
        for call in (x.value for x in walk.all_bindings(side.bindings)):
            atom, axis = axis_of(call) if isinstance(call, Call) else (None, 0)
            is_own = atom in pair.own_constants
            if (
                isinstance(atom, Constant)
                and is_own
                and atom.data.size > 1
                and is_numeric(atom.data)
            ):
                found[atom.data.shape, axis][at].append(np.moveaxis(atom.data, axis, 0))
    return (twins for sides in found.values() for twins in zip(*sides, strict=False))


def _table_of(call: Call) -> tuple[Any, int]:
    axes = call.operands[3] if call.op is ops.slice else None
    axis = int(axes.data.flat[0]) if isinstance(axes, Constant) else call.attrs.get("axis", 0)
    return call.operands[0] if call.op.picks_rows else None, axis


def _weight_of(call: Call) -> tuple[Any, int]:
    """A convolution's weight has its input channels second, and a matrix first."""
    rank = types.leaves(call.operands[-1].type)[0].rank or 0 if call.op.is_product else 0
    return call.operands[-1] if rank > 1 else None, int(rank > 2)


def _differing_rows(pair: Pair) -> Mapping[int, list[int]]:
    found: dict[int, list[int]] = defaultdict(list)
    for p, q in _like_constants(pair, _table_of):
        found[len(p)] += odd_rows(p, q)[:_MAX_ROWS]
    return dict(found)


def _differing_channels(pair: Pair) -> list[tuple[int, int]]:
    weights = islice(_like_constants(pair, _weight_of), 2)
    return [(len(p), row) for p, q in weights for row in odd_rows(p, q)[:2]]


def odd_rows(p: Array, q: Array) -> list[int]:
    """The rows whose change stands out, most first. A scale or a quantisation changes all alike."""
    step = max((1 << 18) // p[0].size, 1)
    with np.errstate(all="ignore"):
        parts = zip(_standardised(p, step), _standardised(q, step), strict=True)
        change = np.concatenate([np.where(x == y, 0, np.abs(x - y)).sum(1) for x, y in parts])
    order = np.argsort(-np.nan_to_num(change, nan=np.inf), stable=True)
    return order[~(change[order] <= _STANDS_OUT * change[order[len(order) // 2]])].tolist()


def _standardised(table: Array, step: int) -> Iterator[Array]:
    """`step` rows at a time, with a mean of 0 and a deviation of 1 over the table."""
    some = table[:: max(len(table) // 256, 1)].astype(np.float64)
    mean, deviation = (measure(some, where=np.isfinite(some)) for measure in (np.mean, np.std))
    for start in range(0, len(table), step):
        rows = table[start : start + step].astype(np.float64)
        yield (rows.reshape(len(rows), -1) - mean) / (deviation or 1)


def size_hints(pair: Pair, hints: Hints, largest: int) -> tuple[list[int], list[int]]:
    """Sizes at which behaviour may change: those that one side suggests, and those both do."""
    limits: list[object] = []
    for atom in (*(binding.var for binding in pair.differing), *results_of(pair.b)):
        for dim in types.leaves(atom.type)[0].shape or () if types.leaves(atom.type) else ():
            if isinstance(dim, dims.Sym):
                dims.interpret(dim, limits.append, lambda _: None, lambda *_: None)

    def sizes(numbers: Iterable[object]) -> list[int]:
        whole = (abs(n) for n in numbers if isinstance(n, int | float) and n == int(n))
        return list(dict.fromkeys(int(n) for n in whole if 2 <= n <= largest))

    rows = [row + 1 for found in hints.rows.values() for row in found[:1]]
    return sizes([*rows, *hints.own_numbers]), sizes([*limits, *hints.shared_numbers])
