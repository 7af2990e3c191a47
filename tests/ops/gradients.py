"""Central differences in float64: the witness for every gradient rule."""

import numpy as np

from irtest.ir import Builder, symbol, tensor, verify
from irtest.ir.dtypes import holds_floats, name_of
from irtest.ir.op import Structure
from irtest.ops.evaluator import Evaluator
from irtest.passes.differentiation import differentiate

SHAPES = {
    "static": lambda at, shape: shape,
    "symbolic": lambda at, shape: [symbol(f"n{at}_{axis}") for axis in range(len(shape))],
    "unknown": lambda at, shape: [None] * len(shape),
}


def one_call(op, operands, attrs, shapes=SHAPES["static"], given=False):
    """A module of one call, and its arguments. With `given`, integer structure is an input too."""
    b, atoms, arguments = Builder(), [], []
    for at, array in enumerate(map(np.asarray, operands)):
        structure = isinstance(op.domains.get(at), Structure) and op.name != "arange"
        if structure and not (given and array.dtype.kind == "i"):
            atoms.append(array)
            continue
        shape = array.shape if structure else shapes(at, array.shape)
        atoms.append(b.param(f"x{at}", tensor(name_of(array.dtype), shape)))
        arguments.append(array)
    b.function(b.call(op, *atoms, **attrs))
    return b.module(), arguments


def in_dtype(operands, dtype):
    return [x.astype(dtype) if holds_floats(x.dtype) else x for x in map(np.asarray, operands)]


def float_leaves(value):
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in float_leaves(item)]
    return [value] if holds_floats(value.dtype) else []


def run(module, *arguments):
    return Evaluator(module).run(module.main, arguments)


def cotangents_for(module, arguments):
    rng = np.random.default_rng(1)
    outputs = float_leaves(run(module, *arguments))
    return [np.asarray(rng.uniform(0.5, 1.5, y.shape)).astype(y.dtype) for y in outputs]


def gradients(module, arguments, cotangents):
    backward = differentiate(module)
    verify(backward)
    return run(backward, *arguments, *cotangents)


def assert_matches_differences(module, *arguments, step=1e-6):
    """Every element of every gradient, for arguments in float64."""
    arguments = tuple(x if isinstance(x, tuple) else np.array(x) for x in arguments)
    cotangents = cotangents_for(module, arguments)

    def loss():
        outputs = float_leaves(run(module, *arguments))
        return sum((y * g).sum() for y, g in zip(outputs, cotangents, strict=True))

    found = gradients(module, arguments, cotangents)
    for x, gradient in zip(float_leaves(arguments), found, strict=True):
        expected = np.zeros_like(x)
        for index in np.ndindex(x.shape):
            middle = x[index]
            for sign in (1, -1):
                x[index] = middle + sign * step
                expected[index] += sign * loss() / (2 * step)
            x[index] = middle
        np.testing.assert_allclose(gradient, expected, rtol=2e-6, atol=2e-6, strict=True)
