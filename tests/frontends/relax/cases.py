"""Calls with awkward arguments, by op family. A lambda's defaults are its inputs."""

# ruff: noqa: B008, C408

import numpy as np
import tvm
from tvm import relax
from tvm.relax import op
from tvm.relax.op import nn

from tests.frontends.relax.support import array, f32, flags, i64

EDGES = array([-2.5, -1.5, -0.5, -0.0, 0.0, 0.5, 1.5, 2.5, 0.3, -7.7])
SPECIAL = array([np.nan, np.inf, -np.inf, 0, 1])
DIVISORS = array([3, -3, 2, -2, 7], "int64")
DIVIDENDS = array([[7], [-7], [0]], "int64")
TIES = array([[1, 3, 3, 0], [2, 2, 0, 0], [3, 3, 3, 0]])


def each(names, *operands):
    return tuple(getattr(op, name)(*operands) for name in names.split())


def shape_of(x):
    return list(x.ty.shape)


def number(value, dtype):
    return relax.prim_value(value, dtype)


ARITHMETIC = dict(
    rounding=lambda x=EDGES: each("abs ceil floor round trunc sign negative square", x),
    functions=lambda x=f32(5, low=0.1, high=0.9): (
        *each("acos asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid", x),
        *each("sin sinh sqrt tan tanh", x),
        op.acosh(x + relax.const(1.0)),
    ),
    classes=lambda x=SPECIAL: each("isnan isinf isfinite", x),
    floats=lambda x=f32(5, 1), y=f32(4): each(
        "add subtract multiply divide maximum minimum mod floor_mod floor_divide", x, y
    ),
    floored_quotient=lambda x=array([1.0]), y=array([0.1]): each("floor_divide floor_mod", x, y),
    integer_division=lambda x=DIVIDENDS, y=DIVISORS: each(
        "divide floor_divide mod floor_mod", x, y
    ),
    comparisons=lambda x=SPECIAL[:, None], y=SPECIAL: each(
        "equal not_equal less less_equal greater greater_equal", x, y
    ),
    integers=lambda x=i64(5), y=i64(5, low=0, high=5): (
        *each("bitwise_and bitwise_or bitwise_xor left_shift right_shift not_equal", x, y),
        *each("bitwise_not abs sign", x),
    ),
    logic=lambda x=flags(5, 1), y=flags(4): (
        *each("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", x, y),
        *each("logical_not bitwise_not", x),
    ),
    power=lambda x=f32(5, low=0.1), y=f32(5): (op.power(x, y), op.power(y, relax.const(2.0))),
    where=lambda c=flags(5, 1), x=f32(4), y=f32(4): op.where(c, x, y),
    clip=lambda x=EDGES, k=i64(5): (op.clip(x, -1, 0.4), op.clip(x, 1, -1), op.clip(k, -1.5, 2.5)),
    astype=lambda x=EDGES, k=array([300, -129, 2**33], "int64"): (
        *(op.astype(x, dtype) for dtype in ("int32", "bool", "float16")),
        *(op.astype(k, dtype) for dtype in ("int8", "int32", "float32", "bool")),
    ),
)

ACTIVATIONS = dict(
    plain=lambda x=f32(5, 3): (
        *(f(x) for f in (nn.relu, nn.gelu, nn.gelu_tanh, nn.selu, nn.silu)),
        nn.leakyrelu(x, -1.5),
    ),
    softplus=lambda x=f32(5, 3): (nn.softplus(x), nn.softplus(x, beta=2.0, threshold=1.0)),
    prelu=lambda x=f32(5, 3, 2), slope=f32(3): nn.prelu(x, slope, axis=1),
    softmax=lambda x=f32(5, 3, 2): (nn.softmax(x, -2), nn.log_softmax(x, 0)),
    dropout=lambda x=f32(5): nn.dropout(x, 0.9),
)

CREATION = dict(
    full=lambda x=f32(5, 2), v=array(2.7): (
        op.full(shape_of(x), v),
        op.full((2,), v, "int32"),
        op.full_like(x, relax.const(3, "int64")),
        op.full_like(x, v, "int64"),
    ),
    zeros_and_ones=lambda x=i64(5): (
        *each("zeros_like ones_like", x),
        op.ones_like(x, "float32"),
        op.zeros((2, 0), "int8"),
        op.ones(shape_of(x), "bool"),
    ),
    arange=lambda x=f32(5): (
        op.arange(-7, 2, 3),
        op.arange(0.5, 2.0, 0.4),
        op.arange(1, shape_of(x)[0] * 2, 3, "float32"),
    ),
    triangles=lambda x=f32(2, 5, 4): (
        op.tril(x, -1),
        op.triu(x, 2),
        op.tril(x, shape_of(x)[1] - 4),
    ),
    eye=lambda x=i64(5, 4): (op.eye(3, 4, -1), op.eye_like(x, 1)),
    one_hot=lambda k=array([[0, -1, 2], [3, 1, 9]], "int64"): tuple(
        op.one_hot(k, number(2.0, "float32"), number(-1.0, "float32"), 3, axis) for axis in (-1, 1)
    ),
    shapes=lambda x=f32(5, 2): (op.shape_to_tensor(op.shape_of(x)), op.size(x)),
)

LAYOUT = dict(
    reshapes=lambda x=f32(5, 2, 3): (op.reshape(x, (3, -1)), op.flatten(x), nn.batch_flatten(x)),
    broadcast=lambda x=f32(5, 1): op.broadcast_to(x, (2, shape_of(x)[0], 3)),
    permute=lambda x=f32(5, 2, 3): (op.permute_dims(x), op.permute_dims(x, [-1, 0, 1])),
    unit_axes=lambda x=f32(1, 3, 1): (
        op.expand_dims(x, [-1, 1]),
        op.squeeze(x),
        op.squeeze(x, [-1]),
        op.squeeze(x, [0, 1]),
    ),
    joins=lambda x=f32(5, 2), y=f32(5, 2): (op.concat([x, y, x], -2), op.stack([x, y], -1)),
    splits=lambda x=f32(5, 7): (op.split(x, 3, -1), op.split(x, [2, 3, 7], 1), op.split(x, [1], 0)),
    repeats=lambda x=f32(5, 2): (
        op.tile(x, [2]),
        op.tile(x, [2, 1, 3]),
        op.repeat(x, 2, -2),
        op.repeat(x, 3),
        op.flip(x, -2),
    ),
    pads=lambda x=f32(5, 4): tuple(
        nn.pad(x, [0, 0, 3, 1], mode, 1.5)
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
)

INDEXING = dict(
    slices=lambda x=f32(5, 7): (
        op.strided_slice(x, [1, 0], [-5, 1], [99, -1], [2, 1]),
        op.strided_slice(x, [1], [99], [-99], [-3]),
        op.strided_slice(x, [1], [-2], [0], [-1]),
        op.strided_slice(x, [0], [1], [shape_of(x)[0] - 1], assume_inbound=True),
    ),
    dynamic_slice=lambda x=f32(4, 7), a=array([-3, 1], "int64"), b=array([9, -1], "int64"): (
        op.dynamic_strided_slice(x, a, b, relax.const([1, 2], "int64"))
    ),
    take=lambda x=f32(5, 3), k=i64(2, 2, low=0, high=3), far=i64(8): (
        op.take(x, k, -1),
        op.take(x, number(2, "int64"), 0),
        op.take(x, far, 0, mode="wrap"),
        op.take(x, far, 0, mode="clip"),
    ),
    gathers=lambda x=f32(2, 3, 4), k=i64(2, 1, 2, low=0, high=2): (
        op.gather_elements(x, k, -1),
        op.gather_nd(x, k),
        op.gather_nd(x, k, batch_dims=1),
    ),
    index_tensor=lambda x=f32(3, 4, 2), i=i64(2, 1, low=0, high=3), j=i64(3, low=0, high=4): (
        op.index_tensor(x, [i]),
        op.index_tensor(x, [i, j]),
    ),
    scatter_elements=lambda x=f32(2, 4), k=array([[3, 3], [-1, 0]], "int64"), y=f32(2, 2): tuple(
        op.scatter_elements(x, k, y, 1, how) for how in ("update", "add", "mul", "max", "min")
    ),
    scatter_nd=lambda x=f32(4, 3), k=array([[2], [0], [2]], "int64"), y=f32(3, 3): tuple(
        op.scatter_nd(x, k, y, how) for how in ("update", "add", "max")
    ),
)

REDUCTIONS = dict(
    over_all=lambda x=f32(5, 3): each("sum prod max min mean variance std", x),
    over_some=lambda x=f32(5, 3, 2): (
        *each("sum max variance", x, [-1, 0], True),
        *each("mean std", x, 1),
    ),
    integers=lambda x=i64(5, 3).astype("int8"): each("sum prod min", x, 0),
    positions=lambda x=TIES: (
        *each("argmax argmin", x, -1),
        op.argmax(x, None, True),
        op.argmin(x),
        op.argmax(x, 0, True),
    ),
    running=lambda x=f32(5, 3), mask=flags(5): (
        *each("cumsum cumprod", x, -2, None, True),
        op.cumsum(x),
        op.cumsum(mask, 0, "int32"),
    ),
    collapse=lambda x=f32(5, 3, 2), y=f32(3, 1): (
        op.collapse_sum_like(x, y),
        op.collapse_sum_to(x, (2,)),
    ),
)

LINALG = dict(
    matmul=lambda x=f32(2, 1, 5, 4), y=f32(3, 4, 2), v=f32(4): (
        op.matmul(x, y),
        op.matmul(v, y),
        op.matmul(x, v),
        op.outer(v, v),
    ),
    wider_result=lambda x=(i64(5, 4) * 14).astype("int8"), y=(i64(4, 2) * 14).astype("int8"): (
        op.matmul(x, y, "int32")
    ),
    einsum=lambda x=f32(2, 3, 4), y=f32(4, 4): (
        op.einsum([x, y], "...j,kj->k..."),
        op.einsum([y], "ii"),
        op.einsum([y], "ji"),
    ),
    attention=lambda q=f32(5, 3, 2, 4), k=f32(5, 6, 2, 4), v=f32(5, 6, 2, 3), b=f32(5, 2, 3, 6): (
        nn.attention(q, k, v, causal_mask="TopLeft"),
        nn.attention(q, k, v, b, tvm.tirx.FloatImm("float32", 0.3), "BottomRight"),
    ),
)

NORMALIZATION = dict(
    layer_norm=lambda x=f32(5, 3, 4), g=f32(3, 4), b=f32(3, 4), w=f32(3): (
        nn.layer_norm(x, g, b, [-2, -1], 0.25),
        nn.layer_norm(x, w, w, [1]),
    ),
    rms_norm=lambda x=f32(5, 3, 4), g=f32(4), w=f32(3, 4): (
        nn.rms_norm(x, g, -1, 0.25),
        nn.rms_norm(x, w, [1, 2]),
    ),
    group_norm=lambda x=f32(5, 6, 2, 6), g=f32(6), b=f32(6): (
        nn.group_norm(x, g, b, 2, 1, [2, 3], 0.25),
        nn.group_norm(x, g, b, 3, -1, [1, 2]),
    ),
    instance_norm=lambda x=f32(5, 3, 2, 4), g=f32(3), b=f32(3): nn.instance_norm(
        x, g, b, 1, [2, 3], 0.25
    ),
    batch_norm=lambda x=f32(5, 3, 3), g=f32(3), b=f32(3), m=f32(3), v=f32(3, low=0.1): (
        nn.batch_norm(x, g, b, m, v, -1, 0.25, training=False),
        nn.batch_norm(x, g, b, m, v, 1, center=False, scale=False, training=False),
        nn.batch_norm(x, g, b, m, v, 1, momentum=0.3, training=True),
    ),
)

SPATIAL = dict(
    conv1d=lambda x=f32(5, 4, 9), w=f32(6, 2, 3): nn.conv1d(x, w, 2, (2, 1), 2, groups=2),
    conv2d=lambda x=f32(5, 2, 6, 7), w=f32(3, 2, 3, 2): nn.conv2d(
        x, w, (2, 1), (0, 1, 2, 3), (1, 2)
    ),
    channels_last=lambda x=f32(5, 6, 7, 2), w=f32(3, 2, 2, 4): (
        nn.conv2d(x, w, (1, 2), (1, 0), data_layout="NHWC", kernel_layout="HWIO"),
        nn.max_pool2d(x, (2, 3), (2, 1), layout="NHWC"),
        nn.adaptive_avg_pool2d(x, (3, 1), layout="NHWC"),
    ),
    conv3d=lambda x=f32(1, 2, 3, 4, 4), w=f32(2, 2, 2, 3, 1): nn.conv3d(
        x, w, (1, 2, 1), (1, 0, 0, 0, 2, 1)
    ),
    conv_transpose=lambda x=f32(1, 4, 3, 4), w=f32(4, 3, 3, 2), y=f32(1, 4, 3), u=f32(4, 1, 3): (
        nn.conv2d_transpose(x, w, (2, 3), (1, 0, 2, 1), (1, 2), groups=2),
        nn.conv1d_transpose(y, u, 2, (1, 0), 1, 2),
    ),
    max_pool=lambda x=f32(5, 2, 6, 7, high=0): (
        nn.max_pool2d(x, (3, 2), (2, 2), (1, 0, 0, 1), (1, 2)),
        nn.max_pool2d(x, (3, 2), (2, 3), (1, 1), ceil_mode=True),
    ),
    avg_pool=lambda x=f32(5, 2, 6, 7): tuple(
        nn.avg_pool2d(x, (3, 3), (2, 3), (1, 0, 1, 1), ceil_mode=ceil, count_include_pad=counts)
        for ceil in (False, True)
        for counts in (False, True)
    ),
    dilated_avg_pool=lambda x=f32(1, 2, 8): tuple(
        nn.avg_pool1d(x, (2,), (3,), (1, 1), (2,), True, counts) for counts in (False, True)
    ),
    adaptive_pool=lambda x=f32(5, 2, 6, 4): (
        nn.adaptive_avg_pool2d(x, 1),
        nn.adaptive_avg_pool2d(x, (2, 4)),
        nn.adaptive_avg_pool2d(x),
    ),
)

FAMILIES = {
    "arithmetic": ARITHMETIC,
    "activations": ACTIVATIONS,
    "creation": CREATION,
    "layout": LAYOUT,
    "indexing": INDEXING,
    "reductions": REDUCTIONS,
    "linalg": LINALG,
    "normalization": NORMALIZATION,
    "spatial": SPATIAL,
}
