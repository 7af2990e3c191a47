"""Every exact rule fires, leaves a near miss alone, and keeps every bit."""

import pytest
from attrs import frozen

from irtest.ir import verify
from irtest.ir.structure import structural_equal
from irtest.passes import canonicalize
from irtest.passes.canonical import RULES, Canonicalizer
from tests.passes.support import assert_same_bits, graph

PARAMS = """x: f32[n, 6], y: f32[n, 6], t: f32[2, 3, 4], row: f32[1, 6], image: f32[1, 2, 5, 5],
    w: f32[2, 2, 3, 3], m: f32[6, 2], i: i32[n, 6], j: i32[n, 6], at: i64[1], c: bool[n, 6],
    u: f32[None, 6], h: f16[n]"""


@frozen
class Case:
    rule: str
    fires_on: str
    gives: str
    near_miss: str


TABLE = """
fold_constants
    add(x, multiply(f32(2), f32(3)))
    add(x, 6.0)
    add(x, random_normal([6], 0))
fold_shape_arithmetic
    multiply([n, 6], [2, n])
    [2 * n, 6 * n]
    multiply([n], at)
fold_known_sizes
    shape_of(concat(x, y))
    [2 * n, 6]
    shape_of(u)
fold_empty_result
    exp(slice(x, [2], [1], [1], [1]))
    expand(f32(0), [n, 0])
    exp(slice(x, [2], [3], [0], [1]))
axis_from_the_front
    softmax(t, axis=-2)
    softmax(t, axis=1)
    softmax(t, axis=0)
sizes_as_int64_vectors
    reduce_sum(t, i32(1), keepdims=True)
    reduce_sum(t, [1], keepdims=True)
    reduce_sum(t, at, keepdims=True)
single_numbers_as_scalars
    cumsum(x, [1])
    cumsum(x, 1)
    cumsum(x, 0)
axes_in_order
    reduce_sum(t, [-1, 0], keepdims=True)
    reduce_sum(t, [0, 2], keepdims=True)
    reduce_sum(t, [0, 1], keepdims=True)
coefficients_as_floats
    elu(x, alpha=2)
    elu(x, alpha=2.0)
    elu(x, alpha=2.5)
indices_from_the_front
    gather(x, i32([0, -1, 2]), axis=1)
    gather(x, [0, 5, 2], axis=1)
    gather(x, [0, -1, 0], axis=0)
einsum_letters
    einsum(x, m, equation="zq, qa")
    einsum(x, m, equation="ab,bc->ca")
    einsum(x, m, equation="ab,bc->ac")
einsum_as_transpose
    einsum(t, equation="abc->cab")
    transpose(t, perm=[2, 0, 1])
    einsum(t, equation="abc->ca")
plain_windows
    conv(image, w, pads="same_upper", strides=[1, 1], dilations=[1, 1])
    conv(image, w, pads=[1, 1, 1, 1])
    max_pool(image, window=[2, 2], strides=[2, 2], ceil_mode=True)
plain_transposed_windows
    conv_transpose(image, w, strides=[1, 1], pads=[0, 0, 0, 0])
    conv_transpose(image, w)
    conv_transpose(image, w, strides=[1, 2])
empty_pad
    pad(x, [0, 0], [0, 0], f32(1))
    x
    pad(x, [0, 1], [0, -1], f32(1))
unused_fill
    pad(x, [0, 1], [0, 0], f32(7), mode="edge")
    pad(x, [0, 1], [0, 0], f32(0), mode="edge")
    pad(x, [0, 1], [0, 0], f32(7))
pad_of_pad
    pad(pad(x, [0, 1], [0, 0], f32(0)), [1, 1], [0, 2], f32(0))
    pad(x, [1, 2], [0, 2], f32(0))
    pad(pad(x, [0, 1], [0, 0], f32(-0.0)), [1, 1], [0, 2], f32(0))
pad_into_conv
    conv(pad(image, [0, 0, 1, 0], [0, 0, 2, 1], f32(0)), w, pads=[1, 0, 0, 0])
    conv(image, w, pads=[2, 0, 2, 1])
    conv(pad(image, [0, 0, 1, 0], [0, 0, 2, 1], f32(0), mode="reflect"), w)
cast_to_the_same_type
    cast(x, dtype="float32")
    x
    cast(x, dtype="float32", saturate=True)
cast_after_lossless_cast
    cast(cast(h, dtype="float32"), dtype="float64")
    cast(h, dtype="float64")
    cast(cast(x, dtype="float16"), dtype="float32")
widened_indices
    gather(m, cast(i, dtype="int64"))
    gather(m, i)
    gather(m, cast(i, dtype="int8"))
neutral_operand
    add(0, i), multiply(x, 1.0), subtract(x, 0.0), logical_and(c, True)
    i, x, x, c
    add(x, 0.0), subtract(x, -0.0), subtract(0, i), divide(1.0, x)
absorbing_operand
    multiply(i, 0)
    expand(i32(0), [n, 6])
    multiply(x, 0.0)
same_operand_twice
    maximum(x, x)
    x
    maximum(x, y)
integer_cancels_itself
    subtract(i, i)
    expand(i32(0), [n, 6])
    subtract(x, x)
double_negation
    negative(negative(x)), logical_not(logical_not(c))
    x, c
    negative(bitwise_not(i))
applied_twice
    relu(relu(x))
    relu(x)
    relu(sign(x))
rounding_whole_numbers
    floor(i), ceil(floor(x))
    i, floor(x)
    floor(x)
open_clip
    clip(x, y, inf)
    maximum(x, y)
    clip(x, y, 3.4028235e38)
maximum_with_zero
    maximum(x, 0.0), maximum(0, i)
    relu(x), relu(i)
    maximum(0.0, x), maximum(x, -0.0)
clamps_combined
    minimum(relu(clip(x, -1.0, 9.0)), 6.0)
    clip(x, 0.0, 6.0)
    minimum(maximum(0.0, x), 6.0)
division_by_a_power_of_two
    divide(x, -8.0)
    multiply(x, -0.125)
    divide(x, 6.0)
pool_of_one
    max_pool(image, window=[1, 1])
    image
    max_pool(image, window=[1, 1], strides=[2, 2])
resize_by_one
    resize(image, f32([1, 1]), f32[0]([]), axes=[2, 3])
    image
    resize(image, f32([1.1, 1]), f32[0]([]), axes=[2, 3], nearest="floor")
mirrored_comparison
    greater(x, y), greater_equal(x, y)
    less(y, x), less_equal(y, x)
    less(x, y)
integer_less_equal
    less_equal(i, j)
    logical_not(less(j, i))
    less_equal(x, y)
less_or_equal
    logical_or(equal(y, x), less(x, y))
    less_equal(x, y)
    logical_or(equal(x, row), less(x, y))
compared_with_a_truth_value
    equal(c, False), logical_xor(True, c)
    logical_not(c), logical_not(c)
    equal(i, 0)
where_not
    where(transpose(logical_not(c), perm=[1, 0]), f32(1), f32(2))
    where(transpose(c, perm=[1, 0]), f32(2), f32(1))
    where(logical_and(logical_not(c), less(x, y)), x, y)
where_without_a_choice
    where(True, row, y), where(c, x, x)
    expand(row, [n, 6]), x
    where([True, True, True, True, True, False], x, y)
where_between_truth_values
    where(c, False, True)
    logical_not(c)
    where(c, i32(1), i32(0))
squeeze_as_reshape
    unsqueeze(x, [1])
    reshape(x, [n, 1, 6])
    unsqueeze(u, [1])
squeezes_combined
    squeeze(unsqueeze(unsqueeze(u, [1]), [0]), [0, 2])
    u
    squeeze(unsqueeze(u, [0, 2]), [0])
resolved_reshape
    reshape(reshape(x, [-1]), [-1, 3])
    reshape(x, [2 * n, 3])
    reshape(u, [-1, 3])
reshape_of_unknown_sizes
    reshape(u, shape_of(u)), reshape(u, [0, -1], zero_copies=True), reshape(u, [-1, 6])
    u, reshape(u, [0, -1], zero_copies=True), u
    reshape(u, [6, -1])
tile_as_expand
    tile(row, [3, 1])
    expand(row, [3, 6])
    tile(u, [2, 1])
resolved_expand
    expand(expand(row, [3, 1]), [2, 1, 1])
    expand(row, [2, 3, 6])
    expand(x, [2, 6])
expands_across_reshape
    expand(reshape(expand(row, [4, 6]), [24]), [2, 24])
    reshape(expand(row, [8, 6]), [2, 24])
    expand(reshape(expand(row, [4, 6]), [6, 1, 4]), [6, 2, 4])
expand_of_unknown_sizes
    expand(u, [1, 6])
    u
    expand(u, [1, 1, 6])
reshape_before_expand
    reshape(expand(row, [4, 6]), [2, 2, 6])
    expand(row, [2, 2, 6])
    reshape(expand(row, [4, 6]), [24])
transpose_before_expand
    transpose(expand(row, [4, 6]), perm=[1, 0])
    expand(reshape(row, [6, 1]), [6, 4])
    transpose(expand(x, [2, 6]), perm=[1, 0])
elementwise_before_expand
    add(x, expand(row, [n, 6])), exp(expand(row, [n, 6]))
    add(x, row), expand(exp(row), [n, 6])
    floor_divide(7, expand(at, [n])), power(x, expand(row, [n, 6]))
smallest_broadcast_constant
    add(u, f32[1, 6](2))
    add(u, 2.0)
    add(u, f32([2, 2, 2, 2, 2, 3])), add(u, f32([[[2]]]))
fewest_transposes
    transpose(reshape(transpose(t, perm=[0, 2, 1]), [8, 3]), perm=[1, 0])
    reshape(transpose(t, perm=[1, 0, 2]), [3, 8])
    transpose(reshape(transpose(m, perm=[1, 0]), [3, 4]), perm=[1, 0])
transposes_combined
    transpose(transpose(u, perm=[1, 0]), perm=[-1, 0])
    u
    transpose(u, perm=[1, 0])
plain_slice
    slice(x, [-5, 0], [99, n], [1, 0], [2, 1])
    slice(x, [1], [6], [1], [2])
    slice(x, [0], [99], [0], [1])
slice_axes_from_the_front
    slice(x, at, [4], [-1], [1])
    slice(x, at, [4], [1], [1])
    slice(x, at, [4], [0], [1])
slice_of_slice
    slice(slice(x, [1], [END], [0], [1]), [1, 2], [-1, 4], [0, 1], [1, 1])
    slice(x, [2, 2], [-1, 4], [0, 1], [1, 1])
    slice(slice(x, [0], [END], [0], [2]), [1], [END], [0], [1])
slice_before_reshape
    slice(reshape(t, [6, 4]), [1], [3], [1], [1])
    reshape(slice(t, [1], [3], [2], [1]), [6, 2])
    slice(reshape(t, [6, 4]), [1], [3], [0], [1])
slice_before_transpose
    slice(transpose(t, perm=[2, 1, 0]), [1], [3], [0], [1])
    transpose(slice(t, [1], [3], [2], [1]), perm=[2, 1, 0])
    slice(transpose(t, perm=[2, 1, 0]), at, [3], [0], [1])
split_as_slices
    split(x, [2, 4], axis=1)[1]
    slice(x, [2], [6], [1], [1])
    split(x, concat(at, subtract(6, at)), axis=1)[1]
gather_as_slice
    gather(x, [1, 3, 5], axis=1), gather(t, -1)
    slice(x, [1], [6], [1], [2]), reshape(slice(t, [1], [2], [0], [1]), [3, 4])
    gather(x, [1, 3, 4], axis=1), gather(x, 1)
concat_without_empty_parts
    concat(x, slice(y, [0], [0], [0], [1]))
    x
    concat(row, x)
nested_concat
    concat(x, concat(y, row))
    concat(x, y, row)
    concat(concat(x, y, axis=1), concat(y, x, axis=1))
neighbouring_parts
    concat(at, [1], [n]), concat(gather(x, [0, 1], axis=1), gather(x, [2, 3], axis=1), axis=1)
    concat(at, [1, n]), slice(x, [0], [4], [1], [1])
    concat([1], at, [n]), concat(gather(x, [2, 3], axis=1), gather(x, [0, 1], axis=1), axis=1)
slice_of_concat
    slice(concat(x, y, axis=1), [6], [12], [1], [1]), gather(concat(x, y, axis=1), [7], axis=1)
    y, gather(y, [1], axis=1)
    slice(concat(x, y, axis=1), [5], [12], [1], [1])
reduction_over_nothing
    reduce_sum(x, [])
    x
    reduce_sum(row, [0], keepdims=True)
reduction_keeps_dims
    reduce_max(t, [1]), argmax(m, axis=0)
    reshape(reduce_max(t, [1], keepdims=True), [2, 4]), gather(argmax(m, axis=0, keepdims=True), 0)
    reduce_max(t, at)
reduction_over_single_elements
    reduce_sum(row, [0, 1], keepdims=True), reduce_max(row, [0], keepdims=True)
    reduce_sum(row, [1], keepdims=True), row
    reduce_sum(row, [0], keepdims=True)
reduction_before_reshape
    reduce_mean(reshape(t, [6, 4]), [1], keepdims=True)
    reshape(reduce_mean(t, [2], keepdims=True), [6, 1])
    reduce_mean(reshape(t, [4, 6]), [1], keepdims=True)
sum_of_one_integer
    reduce_sum(expand(1, [2, n]), [1], keepdims=True)
    expand(reshape([n], []), [2, 1])
    reduce_sum(expand(0.1, [2, n]), [1], keepdims=True)
elementwise_before_reshape
    add(reshape(t, [6, 4]), f32([1, 2, 3, 4]))
    reshape(add(t, f32([1, 2, 3, 4])), [6, 4])
    add(reshape(t, [4, 6]), f32([1, 2, 3, 4, 5, 6]))
elementwise_before_transpose
    multiply(transpose(x, perm=[1, 0]), 2.0)
    transpose(multiply(x, 2.0), perm=[1, 0])
    add(transpose(m, perm=[1, 0]), row)
matmul_before_reshape
    matmul(reshape(t, [6, 4]), slice(m, [0], [4], [0], [1]))
    reshape(matmul(t, slice(m, [0], [4], [0], [1])), [6, 2])
    matmul(reshape(t, [4, 6]), m)
rows_before_reshape
    softmax(reshape(t, [6, 4]), axis=1)
    reshape(softmax(t, axis=2), [6, 4])
    softmax(reshape(t, [6, 4]), axis=0)
gather_before_reshape
    gather(m, reshape(i, [6 * n]))
    reshape(gather(m, i), [6 * n, 2])
    gather(reshape(m, [12]), i)
"""


def read_cases(table):
    """Each rule's name, then an expression it fires on, what that becomes, and a near miss."""
    lines = [line.strip() for line in table.strip().splitlines()]
    return [Case(*lines[at : at + 4]) for at in range(0, len(lines), 4)]


CASES = read_cases(TABLE)
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)


def fired(expression):
    sweep = Canonicalizer()
    sweep.rewrite(graph(PARAMS, expression))
    return sweep.fired


def test_every_rule_has_a_case_and_is_exact():
    assert [case.rule for case in CASES] == [rule.name for rule in RULES]
    assert all(rule.exact for rule in RULES)


@each_case
def test_rule_fires(case):
    before, after = graph(PARAMS, case.fires_on), graph(PARAMS, case.gives)
    assert case.rule in fired(case.fires_on)
    assert structural_equal(canonicalize(before), canonicalize(after))


@each_case
def test_rule_leaves_the_near_miss(case):
    assert case.rule not in fired(case.near_miss)


@each_case
def test_rule_keeps_every_bit(case):
    for expression in (case.fires_on, case.near_miss):
        module = graph(PARAMS, expression)
        canonical = canonicalize(module)
        verify(canonical)
        assert_same_bits(module, canonical)
