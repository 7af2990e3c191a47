"""Large activations are computed in parts, on any number of threads, to the same bits."""

import numpy as np
import pytest

from irtest import ops
from irtest.ir.op import Role, registry
from irtest.ops import threads

SHARED = [
    op
    for op in registry().values()
    if (op.role is Role.SATURATES or op.flattens) and op.kernel.__code__.co_argcount == 1
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("op", SHARED, ids=lambda op: op.name)
def test_parts_give_the_bits_of_the_whole(op, dtype, monkeypatch):
    monkeypatch.setattr(threads, "_LEAST_ELEMENTS", 1)
    monkeypatch.setattr(threads, "_PART_ELEMENTS", 101)
    monkeypatch.setattr(threads, "_threads", lambda: 3)
    x = (np.random.default_rng(0).standard_normal((37, 3, 23)) * 9).astype(dtype)
    x[:4, 0, 0] = np.nan, np.inf, -np.inf, -0.0
    attrs = op.complete({})
    with np.errstate(all="ignore"):
        whole, parts = op(x.T, **attrs), threads.in_parts(op, [x.T], attrs)
    assert (parts.dtype, parts.shape) == (whole.dtype, whole.shape)
    assert np.array_equal(parts, whole, equal_nan=True)
    assert np.array_equal(np.signbit(parts)[parts == 0], np.signbit(whole)[whole == 0])


def test_a_softmax_along_another_axis_is_not_cut_into_rows():
    x = np.random.default_rng(0).random((1024, 1024), np.float32)
    assert np.array_equal(threads.in_parts(ops.softmax, [x], {"axis": 0}), ops.softmax(x, axis=0))
