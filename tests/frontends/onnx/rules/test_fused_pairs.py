"""Fused ops against the ops that they replace."""

import numpy as np
import onnx
import pytest

import irtest
from irtest.ir import symbol, tensor
from tests.frontends.onnx.support import model, ops_in

RNG = np.random.default_rng(0)
STEP = """(float[{batch},s,32] q, float[{batch},s,16] k, float[{batch},s,16] v,
        float[{batch},1,p,16] pk, float[{batch},1,p,16] pv) => (y, ck, cv)
    <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] second = {{1}},
        int64[4] heads = {{0, 0, -1, 16}}, int64[3] flat = {{0, 0, 32}}, int64 window = {{40}},
        float scale = {{0.25}}, float low = {{-3.4028235e38}}> {{
    qs = Shape(q)  ps = Shape(pk)  new = Gather(qs, one)  past = Gather(ps, two)
    total = Add(past, new)
    {nodes}
}}"""
UNFUSED = """
    q4 = Reshape(q, heads)  qh = Transpose<perm=[0,2,1,3]>(q4)
    kh = Unsqueeze(k, second)  ck = Concat<axis=2>(pk, kh)
    vh = Unsqueeze(v, second)  cv = Concat<axis=2>(pv, vh)
    kt = Transpose<perm=[0,1,3,2]>(ck)  dots = MatMul(qh, kt)  scores = Mul(dots, scale)
    places = Range(past, total, one)  rows = Unsqueeze(places, second)
    keys = Range(zero, total, one)  back = Sub(rows, keys)
    earlier = GreaterOrEqual(back, zero)  near = Less(back, window)  seen = And(earlier, near)
    masked = Where(seen, scores, low)  shares = Softmax(masked)  mixed = MatMul(shares, cv)
    tokens = Transpose<perm=[0,2,1,3]>(mixed)  y = Reshape(tokens, flat)"""
FUSED = """
    last = Sub(total, one)  batch = Shape<end=1>(q)  lasts = Expand(last, batch)
    seqlens = Cast<to=6>(lasts)  length = Cast<to=6>(total)
    y, ck, cv = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1,
        local_window_size={}>(q, k, v, pk, pv, seqlens, length)"""


def step(nodes, batch=1):
    return model(STEP.format(nodes=nodes, batch=batch))


def with_weights(text, opset=18, **weights):
    proto = model(text, opset)
    proto.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
    return proto


def test_full_rows_append_to_the_cache():
    module = irtest.load(step(FUSED.format(40), "b"), opaque=False)
    grown = tensor("float32", ["b", 1, symbol("p") + symbol("s"), 16])
    assert module.main.result.type.fields == (tensor("float32", ["b", "s", 32]), grown, grown)
    assert "gather_nd" not in ops_in(module)


def test_attention_with_the_same_window():
    assert irtest.diff(step(UNFUSED), step(FUSED.format(40))).verdict == "equivalent"


def test_a_window_that_is_one_too_wide_is_blamed_on_the_attention_alone():
    report = irtest.diff(step(UNFUSED), step(FUSED.format(41)))
    assert report.verdict == "different"
    assert list(report.culprit.b) == ["y"]


def test_a_batch_of_chunks_is_refused():
    report = irtest.diff(step(UNFUSED, "b"), step(FUSED.format(40), "b"))
    assert report.verdict == "different"
    assert "batch size must be 1 when several tokens follow a past" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("via", ["text", "onnx"])
def test_a_lowered_attention_is_written_and_read_back(via):
    irtest.assert_roundtrip(step(FUSED.format(40)), via=via)


def test_the_standard_attention_keeps_the_sizes_of_a_padded_mask():
    text = """(float[b,2,3,8] q, bool[b,1,3,t] mask, float[b,2,p,8] past) => (y, k, v)
        {y, k, v = Attention(q, q, q, mask, past, past)}"""
    result = irtest.load(model(text, 24), opaque=False).main.result
    assert result.type.fields[0] == tensor("float32", ["b", 2, 3, 8])


@pytest.mark.slow
@pytest.mark.parametrize(("zero", "verdict"), [(128, "equivalent"), (127, "different")])
def test_a_quantised_lookup(zero, verdict):
    weights = {"table": RNG.integers(0, 256, (50, 16), "u1"), "scales": RNG.random((50, 1), "f4")}
    unfused = f"""(int64[b,s] ids) => (y) <float zero = {{{zero}}}> {{
        wide = Cast<to=1>(table)  steps = Sub(wide, zero)  rows = Mul(steps, scales)
        y = Gather(rows, ids)}}"""
    fused = """(int64[b,s] ids) => (y)
        {y = com.microsoft.GatherBlockQuantized<bits=8, block_size=16>(table, ids, scales)}"""
    pair = (with_weights(text, **weights) for text in (unfused, fused))
    assert irtest.diff(*pair).verdict == verdict


@pytest.mark.parametrize(
    ("options", "verdict"), [({}, "different"), ({"min_cosine": 0.99}, "equivalent")]
)
def test_a_product_that_rounds_its_input(options, verdict):
    weights = {"w": RNG.integers(0, 256, (16, 2, 16), "u1"), "s": RNG.random((16, 2), "f4")}
    text = """(float[n,64] x) => (y)
        {{y = com.microsoft.MatMulNBits<K=64, N=16, block_size=32, accuracy_level={}>(x, w, s)}}"""
    pair = (with_weights(text.format(level), **weights) for level in (0, 4))
    assert irtest.diff(*pair, **options).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(("normalised", "verdict"), [(1, "equivalent"), (0, "different")])
def test_a_mixture_of_experts(normalised, verdict):
    shapes = {"router": (8, 4), "up": (4, 6, 8), "down": (4, 8, 6)}
    weights = {name: RNG.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    unfused = """(float[n,8] x) => (y) <int64[1] k = {2}, int64[1] last = {-1}> {
        logits = MatMul(x, router)  best, chosen = TopK(logits, k)  shares = Softmax(best)
        ups = Gather(up, chosen)  downs = Gather(down, chosen)
        inner = Einsum<equation="nkih,nh->nki">(ups, x)  active = Relu(inner)
        y = Einsum<equation="nkhi,nki,nk->nh">(downs, active, shares)}"""
    fused = f"""(float[n,8] x) => (y) {{logits = MatMul(x, router)
        y = com.microsoft.MoE<k=2, normalize_routing_weights={normalised}>(x, logits, up, "", down)
    }}"""
    pair = (with_weights(text, **weights) for text in (unfused, fused))
    assert irtest.diff(*pair).verdict == verdict
