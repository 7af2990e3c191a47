"""Keras layers and whole models, against TensorFlow and through the rest of irtest."""

import numpy as np
import pytest

import irtest
from irtest.passes import run_passes
from tests.frontends.tensorflow.support import assert_same, floats, tf

keras = pytest.importorskip("keras")
layers = keras.layers

SEQUENCE, IMAGE = (5, 4), (6, 7, 4)
LAYERS = {
    "lstm": (lambda: layers.Bidirectional(layers.LSTM(3, return_sequences=True)), SEQUENCE),
    "gru": (lambda: layers.GRU(3), SEQUENCE),
    "causal": (lambda: layers.Conv1D(3, 3, dilation_rate=2, padding="causal"), SEQUENCE),
    "rms": (layers.RMSNormalization, SEQUENCE),
    "group_norm": (lambda: layers.GroupNormalization(2), IMAGE),
    "separable": (lambda: layers.SeparableConv2D(2, 3, dilation_rate=2, padding="same"), IMAGE),
    "grouped": (lambda: layers.Conv2D(4, 3, groups=2, activation="silu"), IMAGE),
    "transposed": (lambda: layers.Conv2DTranspose(2, 3, 2, "same"), IMAGE),
    "upsampling": (layers.UpSampling2D, IMAGE),
    "bilinear": (lambda: layers.UpSampling2D(interpolation="bilinear"), IMAGE),
    "average": (lambda: layers.AveragePooling2D(3, 2, "same"), IMAGE),
    "flatten": (layers.Flatten, IMAGE),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_with_open_sizes(name):
    make, shape = LAYERS[name]
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((*[None] * (len(shape) - 1), shape[-1])), make()])
    x = floats(2, *shape)
    assert_same(irtest.compile(irtest.load(model, opaque=False))(x), model(x))


def transformer(epsilon=1e-3):
    keras.utils.set_random_seed(0)
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(50, 16, mask_zero=True, embeddings_initializer="random_normal")(tokens)
    for block in range(2):
        attended = layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization(epsilon=epsilon, name=f"norm_{block}")(
            layers.add([x, attended])
        )
        x = layers.add([x, layers.Dense(16)(layers.Dense(32, "gelu")(x))])
    return keras.Model(tokens, layers.Dense(50)(x))


def calibrated(model, batch):
    """Fresh batch norms scale the signal away, until every input gives the same output."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)
    return model


def small_cnn():
    keras.utils.set_random_seed(0)
    stack = [
        keras.Input((9, 9, 3), name="image"),
        layers.Conv2D(4, 3, 2, "same"),
        layers.BatchNormalization(),
        layers.ReLU(6.0),
        layers.DepthwiseConv2D(3, padding="same", activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, "softmax"),
    ]
    return calibrated(keras.Sequential(stack), floats(4, 9, 9, 3))


def test_a_transformer_matches_tensorflow():
    model = transformer()
    run = irtest.compile(irtest.load(model, opaque=False))
    for tokens in ([[7]], [[3, 49, 1, 8, 2], [5, 6, 0, 0, 0]]):
        tokens = np.array(tokens, "int32")
        assert_same(run(tokens), model(tokens))


def through_the_founding_chain(model):
    """TensorFlow, the IR, generated Python, the IR again, and then canonicalize and fuse."""
    lowered, namespace = irtest.load(model, opaque=False), {}
    exec(irtest.emit(lowered, "builder"), namespace)
    rebuilt = namespace["build"]()
    irtest.assert_structural_equal(lowered, rebuilt)
    fused = run_passes(rebuilt, "canonicalize,fuse")
    assert len(list(fused.main.bindings)) < len(list(lowered.main.bindings))
    return fused


def test_the_founding_chain():
    model, x = small_cnn(), floats(2, 9, 9, 3, seed=1)
    fused = through_the_founding_chain(model)
    assert_same(irtest.compile(fused)(x), model(x))
    irtest.assert_equivalent(model, fused)


@pytest.mark.slow
def test_mobilenet_matches_tensorflow():
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    calibrated(model, floats(4, 224, 224, 3))
    x = floats(2, 224, 224, 3, seed=1)
    expected = model(x).numpy()
    assert np.abs(expected[0] - expected[1]).max() > 0.05
    assert_same(irtest.compile(irtest.load(model, opaque=False))(x), expected, atol=2e-4)
    assert irtest.diff(model, through_the_founding_chain(model)).evidence == "proved"


def test_a_model_is_proved_equal_to_its_export(tmp_path):
    model = small_cnn()
    model.export(tmp_path, verbose=False)
    assert irtest.diff(model, tmp_path).evidence == "proved"


@pytest.mark.slow
def test_a_wrong_epsilon_is_located():
    report = irtest.diff(transformer(), transformer(epsilon=1e-5))
    assert report.verdict == "different"
    assert any("norm_0" in name for name in report.culprit.b)


def test_a_keras_model_against_the_same_layers_in_onnx():
    from onnx import numpy_helper, parser

    model = keras.Sequential([keras.Input(IMAGE), layers.Conv2D(2, 3, 2, "same", use_bias=False)])
    kernel = numpy_helper.from_array(model.get_weights()[0].transpose(3, 2, 0, 1), "w")

    def converted(pads):
        proto = parser.parse_model(f"""
            <ir_version: 9, opset_import: ["": 18]>
            main (float[n, 6, 7, 4] x) => (float[n, 3, 4, 2] y) {{
                first = Transpose<perm = [0, 3, 1, 2]>(x)
                conv = Conv<strides = [2, 2], pads = {pads}>(first, w)
                y = Transpose<perm = [0, 2, 3, 1]>(conv)
            }}""")
        proto.graph.initializer.append(kernel)
        return proto

    assert irtest.diff(model, converted([0, 1, 1, 1])).evidence == "proved"
    report = irtest.diff(model, converted([1, 1, 0, 1]))
    assert report.verdict == "different" and "conv" in report.culprit.b


def test_a_negative_index_tells_keras_take_from_tf_gather():
    table, specs = tf.constant(floats(5, 2)), [tf.TensorSpec([3], "int32")]
    wraps = tf.function(lambda i: keras.ops.take(table, i, axis=0), input_signature=specs)
    fails = tf.function(lambda i: tf.gather(table, i), input_signature=specs)
    negative = {"i": np.array([0, -1, 2], "int32")}
    assert irtest.diff(wraps, fails, inputs=negative).verdict == "different"
    assert irtest.diff(fails, wraps).verdict == "equivalent"
