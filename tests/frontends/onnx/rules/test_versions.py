"""What ONNX's cases leave out: old signatures, odd dtypes, empty and data-dependent shapes."""

import numpy as np
import pytest

import irtest
from tests.frontends.onnx.support import (
    assert_like_onnxruntime,
    in_onnxruntime,
    model,
    random_inputs,
)

X = "float[n,3,4] x"
IMAGE = "float[n,2,5,4] x"
SCALES = "<float[4] s = {1, 1, 1.5, 2.5}, float[0] r = {}>"


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (11, f"({X}) => (y) {{y = Softmax(x)}}"),
        (11, f"({X}) => (y) {{y = LogSoftmax<axis=-2>(x)}}"),
        (11, f"({X}) => (y) {{y = Hardmax<axis=0>(x)}}"),
        (13, f"({X}) => (y) {{y = Softmax<axis=1>(x)}}"),
        (7, f"({X}) => (y) {{y = Clip<max=0.5>(x)}}"),
        (9, f"({X}) => (y) {{y = Slice<starts=[1,-3], ends=[9,-1]>(x)}}"),
        (10, f"({X}) => (y) {{y = Pad<pads=[0,1,-1,0,0,2], value=2.5>(x)}}"),
        (9, f"({X}) => (y, i) {{y, i = TopK<k=2, axis=1>(x)}}"),
        (11, f"({X}) => (y, z) {{y, z = Split<axis=2, split=[3,1]>(x)}}"),
        (11, f"({X}) => (y) {{y = ReduceLogSumExp<axes=[0,2], keepdims=0>(x)}}"),
        (11, "(float[n,1,m] x) => (y) {y = Squeeze(x)}"),
        (7, f'({IMAGE}) => (y) {{y = Upsample<mode="linear", scales=[1.0,1.0,2.0,1.5]>(x)}}'),
        (9, f"({IMAGE}) => (y) {SCALES} {{y = Upsample(x, s)}}"),
        (10, f"({IMAGE}) => (y) {SCALES} {{y = Resize(x, s)}}"),
        (10, f'({IMAGE}) => (y) {SCALES} {{y = Resize<mode="linear">(x, s)}}'),
        (11, f"({IMAGE}) => (y) {SCALES} {{y = Resize(x, r, s)}}"),
        (13, "(float[10] x) => (y) <float[1] s = {0.7}> {y = Resize(x, , s)}"),
        (
            18,
            f"""({IMAGE}, float[2,3,3,2] w) => (y)
                {{y = ConvTranspose<group=2, strides=[2,3]>(x, w)}}""",
        ),
        (
            18,
            f"""({IMAGE}, float[2,1,3,4] w) => (y)
                {{y = ConvTranspose<auto_pad="SAME_LOWER", strides=[2,3]>(x, w)}}""",
        ),
        (
            18,
            f"""({IMAGE}, float[2,1,3,3] w) => (y)
                {{y = ConvTranspose<output_shape=[8,8], strides=[2,2]>(x, w)}}""",
        ),
        (18, f"({IMAGE}) => (y, i) {{y, i = MaxPool<kernel_shape=[2,3], pads=[1,1,0,1]>(x)}}"),
        (
            18,
            f"""({IMAGE}) => (y)
                {{y = LpPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1, p=3>(x)}}""",
        ),
        (
            18,
            f"""({IMAGE}, float[1] s, float[1] b) => (y)
                {{y = GroupNormalization<num_groups=1>(x, s, b)}}""",
        ),
        (18, "(double[n,4] x, double[4] s) => (y, m, d) {y, m, d = LayerNormalization(x, s)}"),
        (18, f"({X}, int64[4] k) => (y) {{y = Pow(x, k)}}"),
        (
            18,
            """(int32[5] x) => (y) <int32[5] k = {-1, -2, -3, 0, 2}, int32[5] b = {2, -1, -1, 0, 3}>
                {y = Pow(b, k)}""",
        ),
        (
            18,
            """(float[0,3] x, float[3,2] w) => (y)
                {t = MatMul(x, w) s = Softmax(t) y = ReduceSum(s)}""",
        ),
        (
            18,
            f"""({X}) => (y)
                {{r = Relu(x) i = NonZero(r) t = Transpose(i) g = GatherND(x, t)
                y = Flatten<axis=0>(g)}}""",
        ),
        (
            18,
            f"""({X}) => (y) <int64 k = {{2}}, int64 i = {{-1}}>
                {{s = SplitToSequence<axis=1>(x, k) y = SequenceAt(s, i)}}""",
        ),
        (
            18,
            f"""({X}) => (y)
                {{s = SplitToSequence<axis=1, keepdims=0>(x) t = SequenceErase(s)
                y = ConcatFromSequence<axis=-1, new_axis=1>(t)}}""",
        ),
        (18, "(float[4] x) => (y, s, z) {t = Sub(x, x) y, s, z = DynamicQuantizeLinear(t)}"),
    ],
)
def test_agrees_with_onnxruntime(opset, text):
    assert_like_onnxruntime(model(text, opset))


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("HardSwish", lambda x: x * (x / 6 + 0.5)),
        ("Mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
        (
            'Gelu<approximate="tanh">',
            lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        ),
    ],
)
def test_no_float32_slips_into_a_float64_graph(op, exact):
    x = np.linspace(-2, 2, 7)
    (y,) = irtest.compile(model(f"(double[7] x) => (y) {{y = {op}(x)}}", 20))(x)
    np.testing.assert_allclose(y, exact(x), rtol=1e-13)


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[n,2] x, float[2,2] w, float[3,2] c", "Gemm(x, w, c)"),
        ("float[n,2] x, float[2,2] w, float[1,1,2] c", "Gemm(x, w, c)"),
        ("float[n,2,2] x, float[2,2,1] w, float[1] c", "Conv(x, w, c)"),
        ("float[n,2] x, float[3,2] c", "LayerNormalization(x, c)"),
        ("float[n,2,2] x, float[1] c", "InstanceNormalization(x, c, c)"),
    ],
)
def test_a_fused_op_does_not_broadcast_where_onnxruntime_would_not(inputs, node):
    values = random_inputs(irtest.load(model(f"({inputs}) => (y) {{y = Neg(x)}}")), size=1)
    proto = model(f"({inputs}) => (y) {{y = {node}}}")
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        in_onnxruntime(proto, values)
    with pytest.raises(irtest.Error):
        irtest.compile(proto)(*values)
