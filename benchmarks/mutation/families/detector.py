"""The heads of detection models, whose ops irtest does not look into."""

import numpy as np

from benchmarks.editor import Array
from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph, Hint

SIDE = 12


def detector(g: Graph) -> None:
    """Boxes on a grid of anchors, scored by a head that is mostly quiet, and then suppressed."""
    count, width = g.pick((64, 100, 144)), g.between(6, 16)
    offsets, features = g.input("offsets", [1, count, 4]), g.input("features", [1, count, width])
    corners = 10.0 * np.stack(np.divmod(np.arange(count), SIDE), axis=1)
    anchors = np.concatenate([corners, corners + 8], axis=1)
    weight, bias = g.weights(width, 1, scale=width**-0.5), g.pick((0.0, -2.0, -4.6))
    boxes = g.op("Add", offsets, g.like(offsets, anchors))
    logits = g.op("Add", g.op("MatMul", features, weight), bias)
    scores = g.op("Transpose", g.op("Sigmoid", logits), perm=[0, 2, 1])
    most, overlap, least = g.pick((40, 50)), g.pick((0.45, 0.5, 0.7)), g.pick((0.05, 0.25, 0.5))
    limits = [most], g.like(boxes, [overlap]), g.like(boxes, [least])
    kept = g.op("Gather", g.op("NonMaxSuppression", boxes, scores, *limits), np.int64(2), axis=1)
    g.output(g.op("Gather", boxes, kept, axis=1))

    def hint(wanted_boxes: Array, wanted_scores: Array) -> Hint:
        padded = np.pad(wanted_scores, (0, count - len(wanted_scores)), constant_values=1e-3)
        products = np.log(padded / (1 - padded)) - bias
        rows = np.outer(products, weight) / np.sum(weight**2)
        return Hint(values={offsets: wanted_boxes - anchors, features: rows})

    g.hints += [
        hint(anchors, np.linspace(0.95, 0.7, count)),
        hint(anchors, least * np.linspace(1.3, 0.7, 32)),
        hint(_overlapping_pairs(anchors, overlap), np.linspace(0.95, 0.7, 32)),
    ]


def pooler(g: Graph) -> None:
    """A feature map, read at boxes or at sampled points."""
    channels = g.between(3, 6)
    image = g.input("image", [1, 3, SIDE, SIDE])
    x = layers.activation(g, g.op("Conv", image, g.weights(channels, 3, 1, 1), **_POINTWISE))
    if g.chance():
        corners = g.op("Mul", g.op("Sigmoid", g.input("boxes", [3, 4])), SIDE / 2)
        boxes = g.op("Add", corners, g.like(x, [0, 0, SIDE / 2, SIDE / 2]))
        x = g.op("RoiAlign", x, boxes, [0] * 3, output_height=2, output_width=2, sampling_ratio=2)
    else:
        x = g.op("GridSample", x, g.op("Tanh", g.input("points", [1, 2, 2, 2])))
    g.output(g.op("MatMul", g.op("Reshape", x, [-1, 4 * channels]), g.weights(4 * channels, 5)))


_POINTWISE = {"group": 1, "pads": [0] * 4, "strides": [1, 1]}


def _overlapping_pairs(anchors: Array, overlap: float) -> Array:
    """The anchors, with the first 32 moved into pairs that overlap by about `overlap`."""
    ratios = overlap + np.linspace(-0.075, 0.075, 16)
    boxes = anchors.copy()
    boxes[1:32:2] = boxes[0:32:2]
    boxes[1:32:2, 2] -= 8 * (1 - ratios)
    return boxes
