"""Random ops. The numbers are ours, not those of any runtime, and are alike on both sides."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom

# Our own export notes the stream, so that a round trip draws the same numbers.
_EXPORTED_STREAM = re.compile(r"irtest\.stream=(\d{1,9})(?: key=(-?\d{1,19}(?:,-?\d{1,19})*))?")


def _draw(n: OnnxNode, op: str, shape: Any, dtype: str) -> Atom:
    """Each trip of a loop draws other numbers, and so does each seed."""
    parts: list[sizes.Size] = [n.op.reshape(trip, [1]) for trip in n.scope.trips]
    if (seed := n.attr("seed")) is not None:
        parts += [int(np.float64(seed).view(np.int64)), 1]
    exported = _EXPORTED_STREAM.fullmatch(str(n.proto.doc_string))
    if exported and exported[2] and not parts:
        parts = [(int(part) + 2**63) % 2**64 - 2**63 for part in exported[2].split(",")]
    stream: dict[str, Any] = {"stream": int(exported[1])} if exported else {}
    return n.b.call(op, shape, sizes.vector(n, parts) if parts else 0, dtype=dtype, **stream)


@lowers("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(n: OnnxNode, like: Atom | None = None) -> Atom:
    n.require((like is None) != n.op_type.endswith("Like"), "its input is missing")
    dtype = n.dtype_attr("dtype", "" if like is None else n.dtype(like))
    shape = list(n.attr("shape")) if like is None else n.op.shape_of(like)
    if n.op_type.startswith("RandomNormal"):
        op, scale, shift = "random_normal", n.attr("scale"), n.attr("mean")
    else:
        op, scale, shift = "random_uniform", n.attr("high") - n.attr("low"), n.attr("low")
    scaled = n.scaled(_draw(n, op, shape, dtype), scale)
    return n.op.add(scaled, shift) if shift else scaled


@lowers("Bernoulli")
def bernoulli(n: OnnxNode, chance: Atom) -> Atom:
    drawn = _draw(n, "random_uniform", n.op.shape_of(chance), n.dtype(chance))
    return n.cast(n.op.less(drawn, chance), n.dtype_attr("dtype", n.dtype(chance)))


@lowers("Multinomial")
def multinomial(n: OnnxNode, logits: Atom) -> Atom:
    n.expect_rank(logits, 2, "the input")
    shape = sizes.vector(n, [sizes.size_of(n, logits, 0), n.attr("sample_size"), 1])
    drawn = _draw(n, "random_uniform", shape, n.dtype(logits))
    borders = sizes.cut(n, n.op.cumsum(n.op.softmax(logits), 1), 1, 0, -1)
    passed = n.op.less_equal(n.op.unsqueeze(borders, [1]), drawn)
    return n.op.reduce_sum(n.cast(passed, n.dtype_attr("dtype")), [2])


@lowers("Dropout")
def dropout(
    n: OnnxNode, x: Atom, ratio: Atom | None = None, training: Atom | None = None
) -> list[Any]:
    if training is None or not any(n.integers(training, "training_mode")):
        # Outside training these attributes have no effect, so just mark them as read.
        n.attr("ratio"), n.attr("seed")
        kept = n.number(1, x) if n.version < 10 else True
        return [x, n.op.expand(kept, n.op.shape_of(x)) if n.wants(1) else None]
    rate = n.b.atom(0.5) if ratio is None else ratio
    drawn = _draw(n, "random_uniform", n.op.shape_of(x), "float32")
    mask = n.op.greater_equal(drawn, n.cast(rate, "float32"))
    scaled = n.op.divide(x, n.op.subtract(1, n.cast(rate, n.dtype(x))))
    return [n.op.multiply(scaled, n.cast(mask, n.dtype(x))), mask]
