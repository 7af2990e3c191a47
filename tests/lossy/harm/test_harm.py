import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import irtest
from irtest.lossy import ranking
from tests.lossy.support import in_onnxruntime, model, normal, normed, samples, sqnr

NET = """(float[n, 32] x) => (float[n, 32] y) {
    first = MatMul(x, w1)
    bent = Relu(first)
    second = MatMul(bent, w2)
    joined = Add(second, x)
    y = MatMul(joined, w3)
}"""
GIVEN = samples(16, 32)


def weights(outlier="w2"):
    """One large weight makes the steps of all the others in its tensor coarse."""
    found = {f"w{at}": normal(32, 32, seed=at, scale=0.2) for at in (1, 2, 3)}
    found[outlier][0, 0] = 12
    return found


def with_quantiser(value, scale):
    text = NET.replace(f"({value},", "(real,").replace(
        f"    {'second' if value == 'bent' else 'y'} =",
        f"q = QuantizeLinear({value}, scale) \n real = DequantizeLinear(q, scale) \n "
        f"{'second' if value == 'bent' else 'y'} =",
    )
    return model(text, scale=scale, **weights())


def measured(a, b, given=GIVEN):
    return sqnr(*([in_onnxruntime(side, x) for x in given] for side in (a, b)))


def quantised(a, folder, form):
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        pending = iter(GIVEN)

        def get_next(self):
            return next(self.pending, None)

    onnx.save(a, source := folder / "a.onnx")
    if form == "dynamic":
        q.quantize_dynamic(source, folder / "b.onnx")
    else:
        options = {"quant_format": q.QuantFormat[form], "activation_type": q.QuantType.QUInt8}
        q.quantize_static(source, folder / "b.onnx", Reader(), **options)
    return onnx.load(folder / "b.onnx")


def decoded(b, name):
    stored = {x.name: numpy_helper.to_array(x) for x in b.graph.initializer}
    return (stored[f"{name}_quantized"].astype("f") - stored[f"{name}_zero_point"]) * stored[
        f"{name}_scale"
    ]


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_each_weight_does_the_harm_that_it_does_alone_in_onnxruntime(form, tmp_path):
    a = model(NET, **weights())
    b = quantised(a, tmp_path, form)
    report = irtest.precision(a, b, inputs=GIVEN)
    found = {harm.names[0]: harm for harm in report.ranking if harm.kind == "weight"}
    assert list(found)[:1] == ["w2"]
    for name, harm in found.items():
        alone = model(NET, **weights() | {name: decoded(b, name)})
        assert harm.sqnr == pytest.approx(measured(a, alone), abs=0.05)
        assert harm.cause == "rounding"
    assert (len(found), found["w2"].nodes, report.notes) == (3, ["SECOND"], [])
    assert {"x", "bent", "joined"} <= {x.names[0] for x in report.ranking if x.kind == "activation"}
    assert report.gains[-1].gain > 3


@pytest.mark.parametrize(("scale", "cause"), [(0.002, "clipping"), (0.5, "rounding")])
def test_clipping_is_told_from_rounding(scale, cause):
    a, b = model(NET, **weights()), with_quantiser("bent", scale)
    report = irtest.precision(a, b, inputs=GIVEN)
    (harm,) = report.ranking
    assert (harm.names[0], harm.kind, harm.cause) == ("bent", "activation", cause)
    assert harm.sqnr == pytest.approx(measured(a, b), abs=0.05)
    assert (harm.rounding_sqnr > harm.sqnr + 20) == (cause == "clipping")
    assert report.gains[0].sqnr > 100


def test_a_residual_that_is_not_quantised_is_spared():
    text = NET.replace(
        "first = MatMul(x,",
        "q = QuantizeLinear(x, scale) \n r = DequantizeLinear(q, scale) \n first = MatMul(r,",
    )
    a, b = model(NET, **weights()), model(text, scale=0.02, **weights())
    (harm,) = irtest.precision(a, b, inputs=GIVEN).ranking
    assert harm.sqnr == pytest.approx(measured(a, b), abs=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda w: np.rint(w.clip(-1, 1) * 127) / 127, "clipping"), (lambda w: -3 * w, "rounding")],
    ids=["clipped", "ruined"],
)
def test_a_spoiled_weight_is_the_only_site(change, cause):
    a, b = model(NET, **weights()), model(NET, **weights() | {"w2": change(weights()["w2"])})
    (harm,) = irtest.precision(a, b, inputs=GIVEN).ranking
    assert (harm.names[0], harm.cause) == ("w2", cause)
    assert harm.sqnr == pytest.approx(measured(a, b), abs=0.05)


def test_leaving_out_is_what_b_gives_with_that_weight_restored():
    coarse = {
        name: np.rint(w * k) / k
        for (name, w), k in zip(weights().items(), (200, 10, 80), strict=True)
    }
    a = model(NET, **weights())
    gain = irtest.precision(a, model(NET, **coarse), inputs=GIVEN).gains[0]
    assert gain.names == ["w2"]
    assert gain.sqnr == pytest.approx(
        measured(a, model(NET, **coarse | {"w2": weights()["w2"]})), abs=0.05
    )


def test_four_bit_weights_are_ranked():
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    a, quantiser = (
        model(NET, 21, **weights()),
        MatMulNBitsQuantizer(model(NET, 21, **weights()), block_size=32),
    )
    quantiser.process()
    report = irtest.precision(a, quantiser.model.model, inputs=GIVEN)
    assert sorted(harm.names[0] for harm in report.ranking) == ["w1", "w2", "w3"]
    assert report.gains[-1].sqnr > 100


def test_a_folded_norm_is_no_harm():
    w, scale, shift = normal(4, 3, 1), normal(4, seed=1), normal(4, seed=2)
    head = "(float[2, 3, 9] x) => (float[2, 4, 9] y)"
    norm = "BatchNormalization<epsilon=0.0>(c, s, t, m, v)"
    text = f"{head} {{ c = Conv(x, w) \n n = {norm} \n y = Relu(n) }}"
    a = model(text, w=w, s=scale, t=shift, m=np.zeros(4), v=np.ones(4))
    b = model(f"{head} {{ c = Conv(x, w, t) \n y = Relu(c) }}", w=w * scale[:, None, None], t=shift)
    assert irtest.precision(a, b).ranking == []


def test_estimates_find_the_worst_of_many_sites(monkeypatch):
    body = "".join(
        f"m{at} = MatMul(h{at}, w{at}) \n h{at + 1} = Tanh(m{at}) \n" for at in range(16)
    )
    text = f"(float[n, 32] h0) => (float[n, 32] h16) {{ {body} }}"
    exact = {f"w{at}": normal(32, 32, seed=at, scale=0.2) for at in range(16)}
    steps = np.random.default_rng(0).permutation(np.geomspace(50, 5000, 16))
    lossy = {name: np.rint(w * k) / k for (name, w), k in zip(exact.items(), steps, strict=True)}
    pair, given = (model(text, **exact), model(text, **lossy)), [(x["x"],) for x in GIVEN]
    truth = {x.names[0]: x.sqnr for x in irtest.precision(*pair, inputs=given).ranking}
    monkeypatch.setattr(ranking, "_CHEAP", 0)
    found = irtest.precision(*pair, inputs=given).ranking
    assert [x.names[0] for x in found[:3]] == list(truth)[:3]
    assert [x.measured for x in (*found[:3], found[-1])] == [True, True, True, False]
    assert max(abs(x.sqnr - truth[x.names[0]]) for x in found) < 4


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_an_overflow_of_a_converted_model_fails_it(keep_io_types):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    b = convert_float_to_float16(normed(), keep_io_types=keep_io_types)
    report = irtest.precision(normed(), b, inputs=samples(4, 16))
    assert (report.overflows[0], report.exit_code) == ("square", 1)
    assert report.ranking[0].cause == "overflow"


def test_a_quantiser_that_both_have_loses_nothing():
    a, b = with_quantiser("bent", 0.05), with_quantiser("bent", 0.05)
    b.graph.initializer[-1].CopyFrom(numpy_helper.from_array(1.01 * weights()["w3"], "w3"))
    assert [harm.names[0] for harm in irtest.precision(a, b, inputs=GIVEN).ranking] == ["w3"]


def test_a_quantiser_to_float8_is_a_site():
    text = """(float[n, 32] x) => (float[n, 32] y) {
        zero = Constant<value=float8e4m3fn{0}>()
        q = QuantizeLinear(x, scale, zero) \n r = DequantizeLinear(q, scale, zero)
        y = Tanh(r)
    }"""
    a, b = (
        model("(float[n, 32] x) => (float[n, 32] y) { y = Tanh(x) }"),
        model(text, 21, scale=0.001),
    )
    (harm,) = irtest.precision(a, b, inputs=GIVEN).ranking
    assert (harm.names[0], harm.kind, harm.cause) == ("x", "activation", "clipping")
    assert harm.sqnr == pytest.approx(measured(a, b), abs=0.05)


def test_a_measure_decides_the_exit_code():
    pair = model(NET, **weights()), with_quantiser("bent", 0.5)
    options = ({}, {"min_cosine": 0.9}, {"min_cosine": 0.99999})
    assert [irtest.precision(*pair, inputs=GIVEN, **x).exit_code for x in options] == [0, 0, 1]


@pytest.mark.slow
def test_a_fake_quantiser_of_pytorch_is_an_activation_that_clips():
    torch = pytest.importorskip("torch")

    def lossy(x):
        return torch.fake_quantize_per_tensor_affine(x.exp(), 0.01, 0, 0, 255).sqrt()

    given = (torch.from_numpy(normal(4, 8)),)
    [worst] = irtest.precision(lambda x: x.exp().sqrt(), lossy, example_inputs=given).ranking
    assert (worst.kind, worst.cause) == ("activation", "clipping")


def halved(body):
    """A model, and the same with a float16 input that it widens at once."""
    a = model(f"(float[n, 32] x) => (float[n, 32] y) {{ h = Identity(x) {body} }}")
    return a, model(f"(float16[n, 32] x) => (float[n, 32] y) {{ h = Cast<to=1>(x) {body} }}")


def test_a_narrow_input_is_a_site_of_its_own():
    report = irtest.precision(*halved("y = Exp(h)"), inputs=GIVEN)
    assert [(harm.names[0], harm.kind) for harm in report.ranking] == [("x", "activation")]
    assert report.gains[0].sqnr > 120


def test_an_input_that_overflows_is_named():
    pair, given = halved("size = Abs(h) y = Sqrt(size)"), samples(4, 32, scale=1e5)
    assert irtest.precision(*pair, inputs=given).overflows[0] == "x"
    assert "overflow: x reaches" in irtest.diff(*pair, inputs=given, min_cosine=0.999).reason


def test_the_scales_of_a_resize_are_no_weights():
    text = '(float[4, 4] x) => (float[4, 8] y) {{ y = Resize<mode="{}">(x, , scales) }}'
    a, b = (model(text.format(mode), scales=[1, 2]) for mode in ("linear", "cubic"))
    [worst] = irtest.precision(a, b, inputs=samples(4, 4)).ranking
    assert (worst.names[0], worst.kind) == ("y", "other")
