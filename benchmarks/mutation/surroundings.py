"""A graph of real size around a pair: shared blocks before, after and beside it."""

import math

import numpy as np
import onnx

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.runtime import Feed, Session

WIDTH = 128
HEADS = 4
BLOCKS_BEFORE = 1
BLOCKS_AFTER = 3
BLOCKS_BESIDE = 10


class Surroundings:
    """Blocks for `pair`, or for any graph with the same inputs and outputs.

    The pair keeps its names, so a culprit is judged as it is without them.
    """

    def __init__(self, pair: onnx.ModelProto, rng: np.random.Generator) -> None:
        types = Graph(pair, rng)
        inputs = [value.name for value in pair.graph.input if types.is_float(value.name)]
        outputs = [value.name for value in pair.graph.output if types.is_float(value.name)]
        # Only floats can pass through blocks. Integer inputs and outputs stay as they are.
        self._fed = inputs[0] if inputs else None
        self._before = [_coupling(types, self._fed, half) for half in (0, 1)] if self._fed else []
        self._read = outputs[0] if outputs else None
        self._after = _head(types, self._read)
        self._sessions = [Session(model) for model in self._before]

    def around(self, pair: onnx.ModelProto) -> onnx.ModelProto:
        whole = onnx.ModelProto.FromString(pair.SerializeToString())
        graph = whole.graph
        del graph.node[:]
        fed = self._fed or ""
        for position, coupling in enumerate(self._before):
            fed = _append(graph, coupling, f"before{position}/", fed)[0]
        graph.node.extend(pair.graph.node)
        for node in graph.node[len(graph.node) - len(pair.graph.node) :]:
            node.input[:] = [fed if name == self._fed else name for name in node.input]
        _append(graph, self._after, "after/", self._read or "")
        kept = [output for output in pair.graph.output if output.name != self._read]
        del graph.output[:]
        graph.output.extend([*kept, *_prefixed(self._after, "after/").output])
        return whole

    def input_that_gives(self, feed: Feed) -> Feed:
        """The input that the blocks before the pair turn into `feed`, up to rounding."""
        if self._fed is None:
            return feed
        x = feed[self._fed]
        for session in reversed(self._sessions):
            outputs = session.run({_ENTRY: x})
            assert outputs is not None
            x = x - (outputs[0] - x)
        return {**feed, self._fed: x}


# The input by which a part is joined to what precedes it.
_ENTRY = "entry"


def _append(graph: onnx.GraphProto, part: onnx.ModelProto, prefix: str, entry: str) -> list[str]:
    """Add `part` to `graph`, reading `entry`, and return the names of its outputs."""
    added = _prefixed(part, prefix)
    for node in added.node:
        node.input[:] = [entry if name == prefix + _ENTRY else name for name in node.input]
    graph.node.extend(added.node)
    graph.initializer.extend(added.initializer)
    graph.input.extend(value for value in added.input if value.name != prefix + _ENTRY)
    return [output.name for output in added.output]


def _prefixed(part: onnx.ModelProto, prefix: str) -> onnx.GraphProto:
    return onnx.compose.add_prefix_graph(part.graph, prefix)


def _coupling(pair: Graph, fed: str, half: int) -> onnx.ModelProto:
    """Adds to one half of the last axis a function of the other half.

    That can be undone, so every input of the pair stays within reach, the rare ones too.
    """
    g = Graph.empty(pair.rng)
    x = g.input(_ENTRY, pair.shape(fed))
    parts = g.multi_op("Split", 2, x, axis=-1, num_outputs=2)
    hidden = layers.linear(g, parts[1 - half], WIDTH)
    for _ in range(BLOCKS_BEFORE):
        hidden = _feed_forward(g, hidden)
    shift = layers.linear(g, g.op("Tanh", hidden), g.size(parts[half]))
    parts[half] = g.op("Add", parts[half], shift)
    g.output(g.op("Concat", *parts, axis=-1))
    g.finish()
    return g.model


def _head(pair: Graph, read: str | None) -> onnx.ModelProto:
    """A transformer on its own input, and blocks that mix its summary with the value `read`."""
    g = Graph.empty(pair.rng)
    context = g.input("context", [1, g.pick((8, "context")), WIDTH])
    for _ in range(BLOCKS_BESIDE):
        context = _feed_forward(g, _self_attention(g, context))
    g.output(context)
    if read:
        y = g.input(_ENTRY, pair.shape(read))
        rows = y if g.rank(y) > 1 and g.size(y) else g.op("Unsqueeze", y, [-1])
        summary = g.op("ReduceMean", context, [0, 1], keepdims=0)
        hidden = g.op("Add", layers.linear(g, rows, WIDTH), summary)
        for _ in range(BLOCKS_AFTER):
            hidden = _feed_forward(g, hidden)
        g.output(hidden)
    g.finish()
    return g.model


def _feed_forward(g: Graph, x: str) -> str:
    hidden = layers.activation(g, _dense(g, _norm(g, x), WIDTH, 4 * WIDTH))
    return g.op("Add", x, _dense(g, hidden, 4 * WIDTH, WIDTH))


def _self_attention(g: Graph, x: str) -> str:
    normed = _norm(g, x)

    def project(perm: list[int]) -> str:
        split = g.op("Reshape", _dense(g, normed, WIDTH, WIDTH), [0, 0, HEADS, WIDTH // HEADS])
        return g.op("Transpose", split, perm=perm)

    scores = g.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
    shares = g.op("Softmax", g.op("Div", scores, math.sqrt(WIDTH // HEADS)), axis=-1)
    mixed = g.op("Transpose", g.op("MatMul", shares, project([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return g.op("Add", x, _dense(g, g.op("Reshape", mixed, [0, 0, WIDTH]), WIDTH, WIDTH))


# These two are told their widths, since inferring types copies all the weights each time.


def _dense(g: Graph, x: str, fan_in: int, width: int) -> str:
    product = g.op("MatMul", x, g.weights(fan_in, width, scale=fan_in**-0.5))
    return g.op("Add", product, g.weights(width, scale=0.1))


def _norm(g: Graph, x: str) -> str:
    return g.op("LayerNormalization", x, g.gains(WIDTH), g.weights(WIDTH, scale=0.1), axis=-1)
