"""Convolutional networks with norms, pools, padding and upsampling."""

import numpy as np

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph


def convnet(g: Graph) -> None:
    side = g.between(7, 12)
    shape = [layers.batch_dim(g), g.between(2, 4), side, side + g.pick((0, 0, 1, 2))]
    x = g.input("image", shape)
    for _ in range(g.between(1, 3)):
        x = _block(g, x)
        if g.chance(0.7):
            x = _pool(g, x) if g.size(x, 2) >= 6 and g.chance(0.7) else _upsample(g, x)
    if g.chance(0.4):
        g.output(x)
    else:
        layers.classifier(g, g.op("Flatten", g.op("GlobalAveragePool", x), axis=1))


def _block(g: Graph, x: str) -> str:
    y = _conv(g, x)
    channels = g.size(y, 1)
    if g.chance():
        y = layers.batch_norm(g, y)
    elif g.chance(0.4):
        gain, bias, epsilon = g.gains(channels), g.weights(channels), g.pick((1e-3, 1e-5))
        y = g.op("InstanceNormalization", y, gain, bias, epsilon=epsilon)
    y = layers.activation(g, y)
    if g.chance(0.15):
        y = g.op("Mul", y, g.op("Sigmoid", g.op("GlobalAveragePool", y)))
    if g.shape(y) == g.shape(x):
        return g.op("Add", x, y) if g.chance(0.7) else g.op("Concat", x, y, axis=1)
    return y


def _conv(g: Graph, x: str) -> str:
    channels, roomy = g.size(x, 1), g.size(x, 2) >= 7
    group = channels if g.chance(0.2) else 1
    filters = channels if group > 1 or g.chance(0.4) else g.pick((4, 6, 8))
    kernel, dilation = g.pick((1, 3, 3, 3)), g.pick((1, 1, 2)) if roomy else 1
    pad = dilation * (kernel // 2)
    if pad and g.chance(0.25):
        mode = g.pick(("constant", "reflect", "edge"))
        x, pad = g.op("Pad", x, [0, 0, pad, pad] * 2, mode=mode), 0
    fan_in = channels // group
    return g.op(
        "Conv",
        x,
        g.weights(filters, fan_in, kernel, kernel, scale=fan_in**-0.5 / kernel),
        *([g.weights(filters)] if g.chance(0.7) else []),
        group=group,
        pads=[pad] * 4,
        dilations=[dilation] * 2,
        strides=[g.pick((1, 1, 2)) if roomy else 1] * 2,
    )


def _pool(g: Graph, x: str) -> str:
    kernel, pad = g.pick(((2, 0), (3, 1), (3, 1)))
    window = {"kernel_shape": [kernel] * 2, "pads": [pad] * 4, "strides": [g.between(1, 2)] * 2}
    if g.chance():
        return g.op("MaxPool", x, **window)
    return g.op("AveragePool", x, count_include_pad=g.between(0, 1), **window)


def _upsample(g: Graph, x: str) -> str:
    channels = g.size(x, 1)
    if g.size(x, 2) > 12:
        return x
    if channels == 8:
        return g.op("DepthToSpace", x, blocksize=2, mode=g.pick(("DCR", "CRD")))
    if g.chance(0.3):
        return g.op("ConvTranspose", x, g.weights(channels, 4, 2, 2), strides=[2, 2])
    scales = np.array([1, 1, 2, 2], np.float32)
    return g.op("Resize", x, "", scales, mode=g.pick(("nearest", "linear")))
