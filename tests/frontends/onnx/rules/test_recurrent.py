import numpy as np
import pytest

import irtest
from tests.frontends.onnx.support import assert_like_onnxruntime, model, random_inputs

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [[3, 3, 3], [2, 0, 3]])
@pytest.mark.parametrize(
    ("layer", "extra"),
    [
        ("RNN", ""),
        ("RNN", ", clip=0.5"),
        ("GRU", ""),
        ("GRU", ", linear_before_reset=1, clip=0.75"),
        ("LSTM", ""),
        ("LSTM", ", input_forget=1, clip=0.75"),
    ],
)
def test_layers_with_every_input(layer, extra, lengths, direction):
    d, rows = 1 + (direction == "bidirectional"), 2 * GATES[layer]
    more = (f", float[{d},n,2] c, float[{d},6] p", ", c, p", ", z") if layer == "LSTM" else [""] * 3
    proto = model(
        f"""(float[t,n,4] x, float[{d},{rows},4] w, float[{d},{rows},2] r, float[{d},{2 * rows}] b,
            int32[n] l, float[{d},n,2] h{more[0]}) => (y, last{more[2]}) {{
        y, last{more[2]} = {layer}<hidden_size=2, direction="{direction}"{extra}>
            (x, w, r, b, l, h{more[1]})}}"""
    )
    inputs = random_inputs(irtest.load(proto))
    inputs[4] = np.int32(lengths)
    assert_like_onnxruntime(proto, inputs)


def test_activations_take_their_parameters_in_turn():
    text = """(float[t,n,4] x, float[1,8,4] w, float[1,8,2] r) => (y) {
        y = LSTM<hidden_size=2, activations=["HardSigmoid", "Tanh", "LeakyRelu"],
                 activation_alpha=[0.3, 0.1], activation_beta=[0.4]>(x, w, r)}"""
    module = assert_like_onnxruntime(model(text))
    assert str(module.main.result.type) == "f32[t, 1, n, 2]"
