"""The ops that onnxscript's fusions leave for later passes, and that no runtime has."""

from __future__ import annotations

import math
from functools import partial

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.frontends.onnx.rules import heads
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.ir import Atom

_interim = partial(lowers, domain="ai.onnxruntime._fusion")


@_interim("SDPA")
def attention(n: OnnxNode, query: Atom, key: Atom, value: Atom, mask: Atom | None = None) -> Atom:
    if n.choice("key_format", ("BHSd", "BSHd"), "BHSd") == "BSHd":
        key = n.op.transpose(key, perm=(0, 2, 1, 3))
    if (scale := n.attr("scale")) is None:
        scale = 1 / math.sqrt(heads.width(n, query))
    scores = n.scaled(n.op.matmul(query, transposed(n, key)), scale)
    return n.op.matmul(n.op.softmax(n.plus(scores, mask)), value)


@_interim("RotaryEmbedding")
def rotary_embedding(n: OnnxNode, x: Atom, cos: Atom, sin: Atom) -> Atom:
    n.choice("interleaved", (0,), 0)
    n.attr("num_heads")  # The shape of x says the same.
    width = heads.width(n, x)
    first, second = (sizes.cut(n, x, -1, *ends) for ends in ((0, width // 2), (width // 2, width)))
    turned = n.op.concat(n.op.negative(second), first, axis=-1)
    return n.op.add(n.op.multiply(x, cos), n.op.multiply(turned, sin))
