"""Inputs for generated graphs."""

import numpy as np

from irtest.ir import dims


def ordinary_inputs(module, seed=0, n=2, m=3):
    """Normal numbers for the data. Masks, indices and counts hold what is valid for any graph."""
    rng, arrays = np.random.default_rng(seed), {}
    for param in module.main.params:
        shape = [dims.substitute(size, {"n": n, "m": m}) for size in param.type.shape]
        if not param.name.startswith("x"):
            numbers = np.full(shape, not param.name.startswith("index"))
        elif param.type.dtype.startswith("float"):
            numbers = rng.standard_normal(shape)
        else:
            numbers = rng.integers(0 if param.type.dtype in ("bool", "uint8") else -5, 6, shape)
        arrays[param.name] = np.asarray(numbers).astype(param.type.dtype)
    return arrays
