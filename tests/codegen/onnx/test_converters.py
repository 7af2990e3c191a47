"""Every op as ONNX, run by onnxruntime and read back by our frontend."""

import numpy as np
import onnx
import pytest

import irtest
from irtest.codegen.onnx.lowering import CONVERTERS
from irtest.ir import Builder, Role, tensor, types
from irtest.ir.dtypes import to_numpy
from irtest.ir.op import registry
from irtest.ops.define import STRUCTURE
from tests.codegen.support import (
    assert_close,
    checked_export,
    each_op,
    each_pipeline,
    evaluate,
    one_op,
    op_types,
    run_onnx,
    sample_modules,
    transformed,
)


def assert_exports(module, *arguments, tolerance=1e-5):
    exported, expected = checked_export(module), evaluate(module, arguments)
    assert_close(run_onnx(exported, arguments), expected, tolerance)
    assert_close(evaluate(irtest.load(exported, opaque=False), arguments), expected, tolerance)


def test_every_op_has_a_converter():
    # The marks of state become part of the interface instead.
    assert CONVERTERS.keys() == registry().keys() - {"stored", "write"}


@each_op
@pytest.mark.parametrize("constant", [True, False], ids=["constant sizes", "computed sizes"])
def test_samples_keep_their_values(op, constant):
    for module, arguments in sample_modules(op, constant):
        if op.role is Role.DRAWS:
            (drawn,), (expected,) = (
                run_onnx(checked_export(module), arguments),
                evaluate(module, arguments),
            )
            assert (drawn.dtype, drawn.shape) == (expected.dtype, expected.shape)
        else:
            assert_exports(module, *arguments)


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("name", ["divide", "floor_divide", "mod", "fmod"])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_quotients_and_remainders_of_every_sign(name, dtype):
    x, y = np.array([[7], [-7], [6], [-6], [0]], dtype), np.array([3, -3, 1, -1], dtype)
    assert_exports(one_op(name, x, y), x, y)


def test_floor_divide_does_not_round_the_quotient_up_first():
    x, y = f32(1), f32(0.1)
    assert run_onnx(checked_export(one_op("floor_divide", x, y)), [x, y])[0] == 9


def test_floor_divide_is_right_beside_the_least_integer():
    x, y = np.array([-(2**63) + 1, 2**63 - 1]), np.array([[5], [-5]])
    assert_exports(one_op("floor_divide", x, y), x, y)


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_functions_that_are_accurate_near_zero_stay_so(name):
    x = f32(1e-20, -1e-9, 3e-8, 1e-4, -0.5, 0, -1, 20, 80, np.inf)
    (found,) = run_onnx(checked_export(one_op(name, x)), [x])
    np.testing.assert_allclose(found, evaluate(one_op(name, x), [x])[0], rtol=1e-6)


@pytest.mark.parametrize("name", ["left_shift", "right_shift"])
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "uint64"])
def test_shifts_keep_the_sign(name, dtype):
    x, y = np.array([[-128], [-1], [127], [5]]).astype(dtype), np.array([0, 1, 7], dtype)
    assert_exports(one_op(name, x, y), x, y)


def call(name, x, *constants, symbolic=False, **attrs):
    b = Builder()
    shape = [f"n{axis}" for axis in range(x.ndim)] if symbolic else x.shape
    b.function(b.call(name, b.param("x", tensor(x.dtype.name, shape)), *constants, **attrs))
    return b.module()


@pytest.mark.parametrize("name", ["reduce_sum", "reduce_mean", "reduce_max", "squeeze"])
def test_no_axes_does_not_mean_all_axes(name):
    x, none = f32([1, 2, 3]), np.zeros(0, np.int64)
    assert_exports(call(name, x, none), x)
    assert_exports(one_op(name, x, none), x, none)


def test_a_size_of_zero_stays_zero():
    x = np.zeros((3, 0), np.float32)
    assert_exports(call("reshape", x, [0, 5]), x)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap", "symmetric"])
@pytest.mark.parametrize("widths", [(2, 1), (-1, 2), (1, -1), (7, 9)])
def test_pads_that_cut_or_lap_the_tensor(mode, widths):
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    operands = ([0, widths[0]], [0, widths[1]], np.float32(9))
    assert_exports(call("pad", x, *operands, mode=mode), x)
    if mode == "symmetric" or max(widths) < 4:
        assert_exports(call("pad", x, *operands, mode=mode, symbolic=True), x)


@pytest.mark.parametrize("name", ["max_pool", "average_pool", "argmax_pool"])
@pytest.mark.parametrize(
    "geometry",
    [
        {"window": (2,), "strides": (2,), "pads": (1, 1), "ceil_mode": True},
        {"window": (1,), "strides": (3,), "ceil_mode": True},
        {"window": (3,), "dilations": (2,), "pads": "same_lower"},
        {"window": (1,), "strides": (3,), "pads": "same_upper"},
    ],
)
def test_windows_that_runtimes_and_old_opsets_count_differently(name, geometry):
    x = f32([[3, 1, 4, 1.5, 5]])
    assert_exports(call(name, x, **geometry), x)


@pytest.mark.parametrize(
    "geometry",
    [
        {"pads": (-1, -2)},
        {"strides": (2,)},
        {"strides": (2,), "output_padding": (1,), "pads": (1, -1)},
        {"output_padding": (2,), "pads": (0, 1)},
    ],
)
def test_transposed_convolutions_that_grow_past_their_windows(geometry):
    x = f32([[3, 1, 4]])
    assert_exports(call("conv_transpose", x, f32([[1, 2, 3]]), **geometry), x)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("leaky_relu", {"alpha": 0.1}),
        ("layer_norm", {"epsilon": 0.1}),
        ("layer_norm", {"epsilon": 0.5}),
    ],
)
def test_float64_is_not_rounded_to_a_float32_attribute(name, attrs):
    x = np.array([[-0.3, 0.7, 0.1]])
    assert_exports(call(name, x, **attrs), x, tolerance=1e-14)


@pytest.mark.parametrize("axis", [0, -1, -2])
def test_batch_norm_along_any_axis(axis):
    x = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    assert_exports(call("batch_norm", x, *[f32(2, 3)] * 4, axis=axis, epsilon=0.1), x)


def test_layer_norm_over_sizes_that_are_only_known_at_run_time():
    x = np.arange(12, dtype=np.float32).reshape(2, 3, 2) ** 2
    assert_exports(call("layer_norm", x, axis=1, epsilon=0.1, symbolic=True), x)


@pytest.mark.parametrize("dtype", ["float16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
@pytest.mark.parametrize("saturate", [False, True])
def test_casts_saturate_only_when_asked(dtype, saturate):
    b = Builder()
    narrow = b.op.cast(b.param("x", tensor("float32", [4])), dtype=dtype, saturate=saturate)
    b.function(b.op.cast(narrow, dtype="float32"))
    assert_exports(b.module(), f32(1e6, -1e6, 0.3, 2))


@pytest.mark.parametrize(
    ("name", "dtype", "attrs"),
    [
        ("argmax", "bool", {"axis": 2}),
        ("max_pool", "int32", {"window": (2,)}),
        ("negative", "uint8", {}),
        ("floor", "int32", {}),
        ("relu", "int64", {}),
    ],
)
def test_dtypes_that_the_onnx_op_lacks(name, dtype, attrs):
    x = np.array([[[0, -3, 2, 1]]]).astype(dtype)
    assert_exports(one_op(name, x, **attrs), x)


@each_op
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "float8_e5m2"])
def test_other_floats_give_valid_models(op, dtype):
    sample = next(iter(op.samples(np.random.default_rng(0))))
    is_data = [op.domains.get(at) != STRUCTURE for at in range(len(sample.operands))]
    if op.name != "bitcast":
        kinds = zip(sample.operands, is_data, strict=True)
        arrays = [
            x.astype(to_numpy(dtype)) if data and x.dtype == "float32" else x for x, data in kinds
        ]
        module = one_op(op.name, *arrays, **sample.attrs)
        found = types.leaves(irtest.load(checked_export(module)).main.result.type)
        assert [x.dtype for x in found] == [x.dtype for x in types.leaves(module.main.result.type)]


@pytest.mark.parametrize("name", ["max_pool", "argmax_pool"])
@pytest.mark.parametrize("offset", [0, 2**62, -(2**63)])
def test_pools_of_64_bit_integers_keep_every_bit_and_the_first_of_equals(name, offset):
    x = np.random.default_rng(0).integers(0, 4, (2, 2, 3, 5)) + offset
    module = one_op(name, x, window=(2, 3), pads=(1, 0, 0, 2))
    exported, (expected,) = checked_export(module), evaluate(module, [x])
    for (found,) in run_onnx(exported, [x]), evaluate(irtest.load(exported, opaque=False), [x]):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("name", ["max_pool", "argmax_pool"])
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_window_of_64_bit_integers_may_hold_only_padding(name, dtype):
    x = np.array([[[np.iinfo(dtype).max, 3]]], dtype)
    module = one_op(name, x, window=(1,), pads=(1, 0))
    back = irtest.load(checked_export(module), opaque=False)
    np.testing.assert_array_equal(evaluate(back, [x])[0], evaluate(module, [x])[0], strict=True)


def test_a_dtype_that_onnx_cannot_compute_in_names_the_value():
    module = irtest.parse('def main(x: c64[2]):\n    y = cast(x, dtype="float32")\n    return y')
    with pytest.raises(
        irtest.Error, match="cannot export cast at y: ONNX has no Cast for complex64"
    ):
        irtest.to_onnx(module)


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_narrow_floats_are_rounded_once_also_where_an_op_becomes_several(name):
    x = np.linspace(-0.9, 3, 50).astype(np.float16)
    back = irtest.load(checked_export(one_op(name, x)))
    assert_close(evaluate(back, [x]), evaluate(one_op(name, x), [x]), tolerance=0)


@each_pipeline
@pytest.mark.parametrize("zero_points", ["", ", one", ", one, one", ", given, one"])
def test_a_quantised_convolution_stays_one(zero_points, passes):
    original = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 13]>
        main (uint8[1, 1, 3] x, uint8 given) => (int32[1, 2, 4] y)
        <uint8[2, 1, 2] w = {{0, 255, 7, 9}}, uint8 one = {{1}}>
        {{ y = ConvInteger<pads = [1, 1]>(x, w{zero_points}) }}""")
    exported = checked_export(transformed(original, passes))
    arguments = [np.array([[[0, 200, 255]]], np.uint8), np.array(100, np.uint8)]
    assert op_types(exported) == ["ConvInteger"]
    assert_close(run_onnx(exported, arguments), run_onnx(original, arguments))


def test_a_choice_between_booleans():
    condition, x, y = np.indices((2, 2, 2)).astype(bool)
    assert_exports(one_op("where", condition, x, y), condition, x, y)


def test_a_scalar_has_no_axis_to_pad():
    x = np.array(2, np.float32)
    assert_exports(call("pad", x, [], [], np.float32(0), mode="edge"), x)
