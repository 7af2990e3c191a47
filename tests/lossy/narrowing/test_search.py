import numpy as np
import pytest

import irtest
from tests.lossy.support import assert_mixed_well, in_reference, model, normal, normed, samples

CANCELS = """(float[n, 16] x) => (float[n, 16] y) {
    h = MatMul(x, w)
    up = Add(h, offset)
    down = Sub(up, offset)
    bent = Tanh(down)
    y = MatMul(bent, w)
}"""


def cancels():
    return model(CANCELS, w=normal(16, 16, scale=0.25), offset=3000)


def test_only_the_nodes_that_cancel_are_kept():
    report = irtest.precision(cancels(), to="float16", inputs=samples(8, 16))
    assert (report.overflows, report.keep) == ([], ["UP", "DOWN"])
    assert report.ranking[0].names == ["up"]
    assert (report.matmuls.narrow, report.matmuls.total, report.trust.held_out) == (2, 2, 1)
    assert_mixed_well(report, cancels(), {"x": normal(8, 16)})


def test_a_mask_in_the_output_hides_no_error():
    text = CANCELS.replace(
        "y = MatMul(bent, w)", "kept = Less(x, one) \n y = Where(kept, bent, ban)"
    )
    proto = model(text, w=normal(16, 16, scale=0.25), offset=3000, one=1, ban=-3e38)
    assert irtest.precision(proto, to="float16", inputs=samples(8, 16)).keep == ["UP", "DOWN", "Y"]


def test_a_measure_that_nothing_narrow_reaches_keeps_all():
    report = irtest.precision(cancels(), to="float16", inputs=samples(8, 16), atol=0)
    assert report.passed
    assert report.keep == ["H", "UP", "DOWN", "BENT", "Y"]


def test_an_input_that_was_held_out_and_fails_joins_the_search():
    given = samples(8, 16, scale=1000)
    given[1] = {"x": normal(8, 16)}
    report = irtest.precision(cancels(), to="float16", inputs=given, min_cosine=0.99)
    assert {"UP", "DOWN"} <= set(report.keep)
    assert report.trust.held_out == 0


def test_an_overflow_inside_a_node_is_caught_by_the_check():
    text = "(float[4, 4] x) => (float[4, 4] y) { y = Gemm<alpha=0.001>(x, w) }"
    report = irtest.precision(
        model(text, w=normal(4, 4, scale=300)), to="float16", inputs=samples(4, 4, scale=300)
    )
    assert (report.passed, report.keep, report.overflows) == (True, ["Y"], ["y"])


def test_integer_outputs_may_differ_only_by_ties():
    text = CANCELS.replace("float[n, 16] y", "int64[n, 1] y").replace(
        "MatMul(bent, w)", "ArgMax<axis=1>(down)"
    )
    proto = model(text, w=normal(16, 16, scale=0.25), offset=3000)
    assert {"UP", "DOWN"} <= set(irtest.precision(proto, to="float16", inputs=samples(64, 16)).keep)


def test_a_module_in_the_text_form_is_narrowed_by_its_values():
    module = irtest.parse("def main(x: f32[4]):\n    big = exp(x)\n    y = log(big)\n    return y")
    report = irtest.precision(module, to="float16", inputs={"x": np.float32([1, 2, 3, 20])})
    assert (report.overflows, report.keep) == (["big"], ["big", "y"])
    with pytest.raises(irtest.Error, match="only for one ONNX model"):
        report.save("unused.onnx")


@pytest.mark.slow
def test_pytorch_modules_are_named():
    import torch

    net = torch.nn.Sequential(
        torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 2)
    )
    with torch.no_grad():
        net[0].weight *= 1000
        net[1].weight *= 1000
    report = irtest.precision(net.eval(), to="float16", example_inputs=(torch.randn(3, 8),))
    assert report.keep == ["1", "2"]
    assert report.overflows[0].startswith("1/linear")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one model and a dtype"),
        ({"to": "int8"}, "float16 or bfloat16"),
        ({"to": "float16", "b": normed()}, "one model and a dtype"),
        ({"to": "float16", "headroom": 0.5}, "at least 1"),
        ({"to": "float16", "runtime": "torch"}, "option of diff"),
        ({"to": "float16", "trials": 0}, "no input to try"),
        ({"to": "float16", "inputs": {"x": np.zeros((1, 16), "f")}}, "nothing but NaN"),
        ({"b": lambda x: x}, "no layers"),
        (
            {"b": model("(float[2] p, float[2] q) => (float[2] y) { y = Add(p, q) }")},
            "no lossy form",
        ),
    ],
)
def test_a_bad_request_names_its_cause(options, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.precision(normed(), **options)


@pytest.mark.parametrize(
    ("body", "k"), [("y = Mul(x, k)", 1e-8), ("a = Relu(x) b = Add(a, k) y = Log(b)", 1e-12)]
)
def test_an_output_of_the_right_direction_and_the_wrong_size_fails(body, k):
    proto = model(f"(float[64] x) => (float[64] y) {{ {body} }}", k=k)
    inputs = [{"x": normal(64, scale=5000 if "Mul" in body else 1)}]
    report = irtest.precision(proto, to="float16", inputs=inputs, min_cosine=0.99)
    exact, mixed = (in_reference(x, inputs[0]) for x in (proto, report.model))
    np.testing.assert_allclose(mixed, exact, rtol=0.02, atol=1e-7)


@pytest.mark.parametrize("rows", [0, 4])
@pytest.mark.parametrize("is_pair", [False, True])
def test_outputs_that_hold_nothing_are_no_pass(rows, is_pair):
    proto = model("(float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }")
    asked = {"b": proto} if is_pair else {"to": "float16"}
    with pytest.raises(irtest.Error, match="empty or zero on every input"):
        irtest.precision(proto, inputs=[{"x": -np.ones((rows, 4), "f")}], **asked)
