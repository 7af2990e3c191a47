"""Corners of single kernels."""

import pickle

import numpy as np
import pytest
import torch

from irtest import ops
from irtest.ir import Builder, CannotRun, LimitExceeded, tensor
from irtest.ir.op import packed

NO_AXES = np.zeros(0, np.int64)


def test_reducing_over_no_axes_keeps_every_bit():
    assert np.signbit(ops.reduce_sum(np.float32([-0.0]), NO_AXES)).all()
    assert ops.reduce_mean(np.int64([2**53 + 1]), NO_AXES).tolist() == [2**53 + 1]


def test_the_letters_of_an_equation_do_not_show():
    operands = np.random.default_rng(0).standard_normal((3, 6, 6), np.float32)
    results = (ops.einsum(*operands, equation=text) for text in ("ab,bc,cd->", "zy,yA,Ab->"))
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize(
    ("dtype", "reach"), [(np.int32, 2**7), (np.int32, 2**20), (np.int64, 2**40)]
)
def test_integer_products_are_exact_and_wrap(dtype, reach):
    x, y = np.random.default_rng(0).integers(-reach, reach, (2, 9, 9)).astype(dtype)
    assert ops.matmul(x, y).tolist() == (x @ y).tolist()


def test_casts_of_an_array_that_was_pickled():
    x = pickle.loads(pickle.dumps(np.uint32([2**32 - 1])))
    assert ops.cast(x, dtype="int64").tolist() == [2**32 - 1]


def test_log_softmax_keeps_a_probability_near_one():
    assert ops.log_softmax(np.float32([0, -20]))[0] == pytest.approx(-np.exp(-20), rel=1e-6, abs=0)


def test_bitcast_reads_the_declared_bits_of_a_widened_operand():
    assert ops.bitcast(np.float64([1]), dtype="int32").tolist() == [0x3F800000]
    with pytest.raises(CannotRun):
        ops.bitcast(np.float64([1]), dtype="int16")


def test_nearest_neighbours_far_along_an_axis():
    x, whole = np.arange(5000), np.zeros(0, np.float32)
    options = {"axes": (0,), "coordinates": "asymmetric", "nearest": "floor"}
    assert ops.resize(x, np.int64([15000]), whole, **options).tolist() == x.repeat(3).tolist()


def test_an_index_out_of_range_fails_although_it_selects_nothing():
    with pytest.raises(IndexError):
        ops.gather(np.zeros((0, 1)), np.int64([5]), axis=1)


def test_padding_a_scalar():
    b = Builder()
    assert b.op.pad(b.param("x", tensor("int64")), [], [], 0).type == tensor("int64")


@pytest.mark.parametrize("op", [ops.add, ops.matmul])
def test_an_outer_product_past_the_limit_is_refused(op):
    with pytest.raises(LimitExceeded):
        op(np.zeros((10**6, 1), np.float32), np.zeros((1, 10**6), np.float32))


def test_an_opaque_call_cannot_name_a_module():
    with pytest.raises(CannotRun, match="no runtime called 'os'"):
        ops.opaque(home="os", label="f", payload=b"", results=())


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_convolution_with_one_filter_a_group(rank, dtype):
    rng = np.random.default_rng(rank)
    for depth in (1, 2) * 4:
        window, dilations, pads = rng.integers(1, 4, (3, rank)).tolist()
        x = rng.integers(-9, 9, (2, 3 * depth, *rng.integers(5, 8, rank))).astype(dtype)
        weight = rng.integers(-9, 9, (3, depth, *window)).astype(dtype)
        witness = getattr(torch, f"conv{rank}d")
        tensors = (torch.tensor(item).double() for item in (x, weight))
        expected = witness(*tensors, padding=pads, dilation=dilations, groups=3)
        found = ops.conv(x, weight, pads=pads * 2, dilations=dilations, groups=3)
        assert found.tolist() == expected.tolist()


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x = np.ones((1, 2, 3, 4))
    x[0, 0, 1, 0] = np.nan
    found = ops.conv(x, np.ones((2, 1, 1, 2)), groups=2)
    assert np.argwhere(np.isnan(found)).tolist() == [[0, 0, 1, 0]]


def test_pools_leave_their_operand_alone():
    x = np.arange(12.0).reshape(1, 1, 3, 4)
    assert ops.max_pool(x, window=(1, 3)).tolist() == x[..., 2:].tolist()
    assert x.ravel().tolist() == list(range(12))


def test_a_large_transposed_matrix_is_packed_in_blocks():
    x = np.arange(300 * 131).reshape(300, 131).T
    assert packed(x).flags.c_contiguous and packed(x).tolist() == x.tolist()


def test_narrow_scales_do_not_narrow_the_result():
    x, whole = np.float32([1, 1e9]), np.zeros(0, np.float32)
    assert ops.resize(x, np.float16([2]), whole, axes=(0,)).tolist() == [1, 1, 1e9, 1e9]


def test_the_mean_of_integers_is_exact_and_truncates():
    x = np.int64([[2**53 + 1, 2**53 + 1], [-3, -4]])
    assert ops.reduce_mean(x, np.int64([1])).tolist() == [2**53 + 1, -3]


def test_a_cube_is_rounded_once():
    x = np.random.default_rng(0).standard_normal(1000).astype(np.float32)
    exact = np.power(x.astype(np.float64), 3).astype(np.float32)
    assert np.array_equal(ops.power(x, np.float32(3)), exact)
