import pytest

import irtest
from tests.frontends.onnx.support import (
    assert_like_onnxruntime,
    in_onnxruntime,
    model,
    random_inputs,
)

INPUTS = """float[b,s,8] x, float[b,s,8] z, float[b,5,8] memory, float[b,5,4] narrow,
    float[8,24] w, float[24] bias, float[8,20] w20, float[20] bias20, float[b,2,s,s] addend,
    int32[b] lengths, int32[b,s] mask, int32[b,s,s] square, int32[b,5] memory_mask,
    float[2,b,2,4,4] past, float[b,2,4,4] keys, float[b,2,4,4] values, int32[b,7] long_mask,
    float[6,8] words, float[7,8] places, float[2,8] kinds, float[8] u, float[8] v,
    int32[b,s] ids, int32[1,s] order"""


def graph(text, inputs=INPUTS):
    outputs, node = text.split(" = ", 1)
    named = ", ".join(name for name in outputs.split(", ") if name != '""')
    return model(f"({inputs}) => ({named}) {{{outputs} = com.microsoft.{node}}}")


@pytest.mark.parametrize(
    "node",
    [
        "y = Attention<num_heads=2>(x, w, bias)",
        "y = Attention<num_heads=4, scale=0.125, do_rotary=0>(x, w, bias)",
        "y = Attention<num_heads=2, qkv_hidden_sizes=[8,8,4]>(x, w20, bias20)",
        "y = Attention<num_heads=2>(x, w, bias, mask)",
        "y = Attention<num_heads=2, mask_filter_value=-2.0>(x, w, bias, mask)",
        "y = Attention<num_heads=2, mask_filter_value=-2.0>(x, w, bias, lengths)",
        'y = Attention<num_heads=2, mask_filter_value=-2.0>(x, w, bias, square, "", addend)',
        "y = Attention<num_heads=2, unidirectional=1>(x, w, bias)",
        "y = Attention<num_heads=2, unidirectional=1, mask_filter_value=-2.0>(x, w, bias, mask)",
        "y = Attention<num_heads=2, unidirectional=1, mask_filter_value=-2.0>(x, w, bias, square)",
        "y, p = Attention<num_heads=2>(x, w, bias)",
        "y, p = Attention<num_heads=2, unidirectional=1>(x, w, bias, long_mask, past)",
        "y = MultiHeadAttention<num_heads=2>(x, z, z)",
        "y = MultiHeadAttention<num_heads=2, scale=0.125>(x, memory, narrow, bias20)",
        'y = MultiHeadAttention<num_heads=2>(x, z, x, bias, "", addend)',
        "y = MultiHeadAttention<num_heads=2, mask_filter_value=-2.0>(x, z, x, bias, lengths)",
        "y = MultiHeadAttention<num_heads=2, mask_filter_value=-2.0>(x, z, x, bias, square)",
        'y = MultiHeadAttention<num_heads=2, mask_filter_value=-2.0>(x, memory, memory, "", '
        "memory_mask)",
        "y = MultiHeadAttention<num_heads=2, unidirectional=1>(x, z, z)",
        "y = MultiHeadAttention<num_heads=2, unidirectional=1, mask_filter_value=-2.0>"
        "(x, z, z, bias, mask)",
        "y = MultiHeadAttention<num_heads=2>(x, keys, values)",
        "y = MultiHeadAttention<num_heads=2>(x, keys, values, bias)",
        "y, k, q = MultiHeadAttention<num_heads=2>(x, z, x, bias)",
        "y, k, q = MultiHeadAttention<num_heads=2, unidirectional=1>"
        '(x, z, x, bias, long_mask, "", keys, values)',
        "y, n = EmbedLayerNormalization(ids, mask, words, places, kinds, u, v)",
        'y, n = EmbedLayerNormalization<epsilon=0.5>(ids, "", words, places, "", u, v, mask)',
        'y, n, t = EmbedLayerNormalization(ids, mask, words, places, kinds, u, v, "", order)',
    ],
)
def test_fusions_agree_with_onnxruntime(node):
    assert_like_onnxruntime(graph(node))


@pytest.mark.parametrize("entry", [0, 2, 9])
@pytest.mark.parametrize("mask", ["mask", "lengths", "square"])
@pytest.mark.parametrize(
    "call", ["Attention{}(x, w, bias, {})", "MultiHeadAttention{}(x, z, x, bias, {})"]
)
def test_a_mask_of_other_numbers_than_0_and_1(call, mask, entry):
    proto = graph("y = " + call.format("<num_heads=2, mask_filter_value=-2.0>", mask))
    inputs = random_inputs(irtest.load(proto))
    inputs[[item.name for item in proto.graph.input].index(mask)].flat[0] = entry
    assert_like_onnxruntime(proto, inputs)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("y = Attention<num_heads=2, do_rotary=1>(x, w, bias)", "do_rotary is 1"),
        ("y = MultiHeadAttention<num_heads=2, unidirectional=1>(x, memory, memory)", "causal"),
    ],
)
def test_other_forms_stay_opaque(node, reason):
    with pytest.raises(irtest.Error, match=reason):
        irtest.load(graph(node), opaque=False)


@pytest.mark.parametrize(
    ("node", "name"),
    [
        ("y = Attention<num_heads=2>(x, w, bias, lengths)", "lengths"),
        ('y, n = EmbedLayerNormalization(ids, "", words, places, "", u, v)', "ids"),
    ],
)
def test_a_negative_id_or_length_fails_as_in_onnxruntime(node, name):
    proto = graph(node)
    module = irtest.load(proto, opaque=False)
    inputs = random_inputs(module)
    inputs[[item.name for item in proto.graph.input].index(name)].flat[0] = -1
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        in_onnxruntime(proto, inputs)
    with pytest.raises(irtest.Error, match="is negative"):
        irtest.compile(module)(*inputs)


UNFUSED = """(float[b,s,8] x, float[b,t,8] z) => (y) {
    heads = Constant<value_ints=[0, 0, 2, 4]>()  whole = Constant<value_ints=[0, 0, 8]>()
    scale = Constant<value_float=0.5>()
    xs = Reshape(x, heads)  zs = Reshape(z, heads)
    q = Transpose<perm=[0,2,1,3]>(xs)  k = Transpose<perm=[0,2,3,1]>(zs)
    v = Transpose<perm=[0,2,1,3]>(zs)
    products = MatMul(q, k)  scores = Mul(products, scale)  weights = Softmax(scores)
    mixed = MatMul(weights, v)  back = Transpose<perm=[0,2,1,3]>(mixed)  y = Reshape(back, whole)
}"""


@pytest.mark.parametrize(("scale", "verdict"), [(0.0, "equivalent"), (0.5001, "different")])
def test_a_fused_attention_against_what_it_replaced(scale, verdict):
    fused = graph(
        f"y = MultiHeadAttention<num_heads=2, scale={scale}>(x, z, z)",
        "float[b,s,8] x, float[b,t,8] z",
    )
    assert irtest.diff(model(UNFUSED), fused).verdict == verdict
