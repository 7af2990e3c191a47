"""The identities whose exactness turns on their constants, tried on the awkward ones."""

import itertools

import numpy as np
import pytest

import irtest
from irtest.ir import Builder, tensor
from irtest.ir.dtypes import integer_range, is_float, to_numpy
from irtest.passes import canonicalize

FLOATS = [-np.inf, -2, -0.0, 0.0, 0.5, 6, np.inf, np.nan]


def ops_left_with_the_same_bits(build, values):
    b = Builder()
    b.function(build(b, b.param("x", tensor(values.dtype.name, values.shape))))
    canonical = canonicalize(b.module())
    before, after = (irtest.compile(module)(values)[0] for module in (b.module(), canonical))
    assert repr(before.tolist()) == repr(after.tolist()), str(b.module())
    return [binding.value.op.name for binding in canonical.main.bindings]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "uint64"])
def test_chains_of_clamps_keep_every_bit(dtype):
    if is_float(dtype):
        numbers = np.array(FLOATS).astype(to_numpy(dtype))
    else:
        low, high = integer_range(dtype)
        numbers = np.array([low, low + 1, 0, 3, high - 1, high], dtype)
    rng = np.random.default_rng(0)

    def chain(b, x):
        for _ in range(3):
            p, q = rng.choice(numbers, 2)
            calls = [("relu", x), ("clip", x, p, q), ("maximum", x, p), ("minimum", x, p)]
            calls += [("maximum", p, x), ("minimum", p, x)]
            x = b.call(*calls[rng.integers(len(calls))])
        return x

    left = [ops_left_with_the_same_bits(chain, np.tile(numbers, 5)) for _ in range(150)]
    assert ["clip"] in left


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_divisions_by_powers_of_two_keep_every_bit(dtype):
    kind = to_numpy(dtype)
    values = np.frombuffer(np.random.default_rng(0).bytes(4096), kind)
    powers = (-1074, -1023, -1022, -149, -127, -126, -24, -15, -14, 3, 14, 15, 126, 127, 1023)
    left = []
    for sign, power in itertools.product((1, -1), powers):
        with np.errstate(all="ignore"):
            divisor = np.array(sign * 2.0**power).astype(kind)
            left += ops_left_with_the_same_bits(lambda b, x, y=divisor: b.op.divide(x, y), values)
    assert set(left) == {"divide", "multiply"}


def test_an_integer_division_stays():
    left = ops_left_with_the_same_bits(lambda b, x: b.op.divide(x, 4), np.arange(-9, 9))
    assert left == ["divide"]
