from itertools import product

import numpy as np
import pytest

import irtest
from tests.frontends.onnx.support import assert_like_onnxruntime, model, ops_in

INPUTS = """float[2,4,4] x, float[2,4,4] z, float[4] v, float[4] u, float[4,4] m,
    float[1,4,5,5] image, float[4,4,1,1] w, uint8[4,4] q, uint8 zero, float scale"""


def graph(nodes, outputs="y", opset=18):
    return model(f"({INPUTS}) => ({outputs}) {{{nodes}}}", opset)


@pytest.mark.parametrize(
    "node",
    [
        "Gelu(x)",
        "BiasGelu(x, v)",
        "FastGelu(x)",
        "FastGelu(x, v)",
        "QuickGelu(x)",
        "QuickGelu<alpha=1.0>(x)",
        "FusedMatMul<alpha=0.25, transB=1>(x, z)",
        "FusedMatMul<transA=1>(x, m)",
        "FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(x, z)",
        "FusedMatMul<transBatchA=1, transBatchB=1, transA=1>(x, z)",
        'FusedGemm<activation="Relu", transB=1, alpha=0.5, beta=2.0>(m, m, v)',
        'FusedGemm<activation="LeakyRelu", activation_alpha=0.25>(m, m)',
        'FusedGemm<activation="HardSigmoid", activation_alpha=0.25, activation_beta=0.75>(m, m)',
        'FusedConv<activation="Relu", strides=[2,1]>(image, w, v)',
        'FusedConv<activation="Clip", activation_params=[0.0, 0.5]>(image, w, v, image)',
        'FusedConv<activation="HardSigmoid", activation_params=[0.3, 0.4]>(image, w)',
        "SkipLayerNormalization(x, z, v)",
        "SkipLayerNormalization<epsilon=0.5>(x, z, v, u, v)",
        "SkipSimplifiedLayerNormalization<epsilon=0.5>(x, z, v, u)",
        "MatMulIntegerToFloat(q, q, scale, v, zero, zero, u)",
        "DynamicQuantizeMatMul(x, q, scale, zero, u)",
        "QuantizeLinear(x, scale, zero)",
        "DequantizeLinear(q, scale, zero)",
    ],
)
def test_fusions_agree_with_onnxruntime(node):
    assert_like_onnxruntime(graph(f"y = com.microsoft.{node}"))


def test_the_sum_that_a_skip_normalisation_also_gives():
    assert_like_onnxruntime(
        graph('y, "", "", s = com.microsoft.SkipLayerNormalization(x, z, v, u, v)', "y, s")
    )


@pytest.mark.parametrize(
    "node", ["LayerNormalization<axis=-1>(x, v, u)", "SimplifiedLayerNormalization(x, v)"]
)
def test_what_onnxruntime_writes_under_opset_11(node):
    assert_like_onnxruntime(graph(f"y = {node}", opset=11))


@pytest.mark.parametrize(
    ("fused", "unfused"),
    [
        ("BiasGelu(x, v)", "t = Add(x, v) y = Gelu(t)"),
        ('FusedConv<activation="Relu">(image, w, v)', "t = Conv(image, w, v) y = Relu(t)"),
        ('FusedGemm<activation="Tanh">(m, m, v)', "t = MatMul(m, m) s = Add(t, v) y = Tanh(s)"),
        ("SkipLayerNormalization(x, z, v, u)", "t = Add(x, z) y = LayerNormalization(t, v, u)"),
    ],
)
def test_a_fusion_is_spelled_like_what_it_replaced(fused, unfused):
    modules = [
        irtest.load(graph(nodes, opset=20)) for nodes in (f"y = com.microsoft.{fused}", unfused)
    ]
    assert ops_in(modules[0]) == ops_in(modules[1])


@pytest.mark.parametrize(
    ("bits", "zeros"), [*product([2, 4, 8], ['""', "packed"]), (2, "plain"), (4, "plain")]
)
def test_block_quantised_weights_with_a_short_last_block(bits, zeros):
    shapes = {"q": (5, 3, 2 * bits), "packed": (5, -(-3 * bits // 8))}
    declared = ", ".join(f"uint8{list(shape)} {name}" for name, shape in shapes.items())
    proto = model(f"""({declared}, float[2,3,40] x, float[5,3] s, float[5,3] plain, float[5] v)
        => (y) {{
        y = com.microsoft.MatMulNBits<K=40, N=5, bits={bits}, block_size=16>
            (x, q, s, {zeros}, "", v)
    }}""")
    rng = np.random.default_rng(0)
    inputs = [rng.integers(0, 256, shape, np.uint8) for shape in shapes.values()]
    inputs += [rng.random(shape, np.float32) / 8 for shape in [(2, 3, 40), (5, 3), (5, 3), 5]]
    assert_like_onnxruntime(proto, inputs)
