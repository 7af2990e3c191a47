"""NumPy functions with their gradients, and ways to spoil those."""

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def relu(x):
    return np.maximum(x, 0)


def relu_grad(g, x):
    return g * (x > 0)


def tanh_grad(g, x):
    return g * (1 - np.tanh(x) ** 2)


def dot_grad(g, a, b):
    return g * b, g * a


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax_grad(g, x):
    y = softmax(x)
    return y * (g - (g * y).sum(-1, keepdims=True))


def spoiled(grad, position, factor=1.001):
    """`grad`, with one element of its first result off by a factor."""

    def wrong(cotangent, *inputs):
        found = grad(cotangent, *inputs)
        first, *rest = found if isinstance(found, tuple) else (found,)
        first = np.array(first)
        first.flat[position] *= factor
        return first, *rest

    return wrong


def only_in(dtype, function):
    def strict(*inputs):
        if inputs[0].dtype != dtype:
            raise TypeError(f"expected {dtype}")
        return function(*inputs)

    return strict
