"""Each kind of source, in memory and on disk."""

import numpy as np
import pytest

import irtest
from tests.frontends.tensorflow.support import assert_same, floats, ints, tf, trace

keras = pytest.importorskip("keras")
freezing = pytest.importorskip("tensorflow.python.framework.convert_to_constants")

X = floats(2, 3)


class Affine(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(floats(3, 4))
        self.bias = tf.Variable(floats(4))
        self.offset = tf.constant(floats(200, 4))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="rows")])
    def __call__(self, rows):
        y = rows @ self.weight + self.bias + self.offset[7]
        return {"y": y, "signed": tf.cond(y[0, 0] > 0, lambda: y, lambda: -y)}


def run(source, *arrays, examples=None):
    return irtest.compile(irtest.load(source, examples, opaque=False))(*arrays)


def interface(module):
    return [f"{p.name}: {p.type}" for p in module.main.params], module.main.outputs


def test_a_module_declares_its_inputs_and_names_its_outputs():
    model = Affine()
    assert interface(irtest.load(model)) == (["rows: f32[rows_0, 3]"], ("signed", "y"))
    assert_same(run(model, X), model(X))


def test_a_plain_function_with_nested_and_static_arguments():
    def function(batch, power):
        return batch["b"] ** power, None, [batch["a"]]

    module = irtest.load(function, ({"b": tf.constant(X), "a": ints([1])}, 2))
    assert interface(module) == (["a: i32[1]", "b: f32[2, 3]"], ("output_0", "output_1"))
    assert_same(irtest.compile(module)(a=ints([5]), b=X), (X**2, ints([5])))


def test_variables_are_read_when_the_model_is_loaded():
    model = Affine()
    before, expected = irtest.load(model), model(X)
    model.bias.assign_add(tf.ones(4))
    assert_same(irtest.compile(before)(X), expected)
    assert_same(run(model, X), model(X))


def test_a_function_that_has_been_differentiated():
    concrete, x = trace(lambda x: tf.tanh(x * x) * x, [X]), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = concrete(x)
    tape.gradient(y, x)
    assert_same(run(concrete, X), y)


def test_what_is_missing_for_a_trace_is_named():
    with pytest.raises(irtest.Error, match="pass example_inputs"):
        irtest.load(tf.function(lambda x: x))
    with pytest.raises(irtest.Error, match="pass example_inputs"):
        irtest.load(keras.layers.Dense(2))
    with pytest.raises(irtest.Error, match=r"write \(x,\)"):
        irtest.load(tf.function(lambda x: x), X)
    with pytest.raises(irtest.Error, match="cannot trace"):
        irtest.load(tf.function(lambda x: x @ x), (X,))


def test_an_unknown_rank_is_taken_from_the_example():
    function = tf.function(lambda x: x + 1, input_signature=[tf.TensorSpec(None)])
    with pytest.raises(irtest.Error, match="no declared rank"):
        irtest.load(function)
    assert_same(run(function, X, examples=(X,)), X + 1)


def test_a_saved_model(tmp_path):
    model = Affine()
    tf.saved_model.save(model, tmp_path)
    for source in (tmp_path, tmp_path / "saved_model.pb", tf.saved_model.load(tmp_path)):
        assert interface(irtest.load(source)) == interface(irtest.load(model))
        assert_same(run(source, X), model(X))
    next((tmp_path / "variables").glob("*.data*")).write_bytes(b"")
    with pytest.raises(irtest.Error, match="cannot read its variables"):
        irtest.load(tmp_path)


def test_each_signature_is_a_function(tmp_path):
    signatures = {
        "serving_default": trace(lambda x: x + 1, [X]),
        "half": trace(lambda x: x / 2, [X]),
    }
    tf.saved_model.save(tf.Module(), tmp_path, signatures)
    module = irtest.load(tmp_path)
    assert list(module.by_name) == ["main", "half"]
    assert_same(irtest.compile(module, function="half")(X), X / 2)


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_saved_model_of_tensorflow_1_is_read_without_running_it(tmp_path, use_resource):
    v1, marker = tf.compat.v1, tmp_path / "ran"
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None, 3])
        y = x * v1.Variable(X[0], use_resource=use_resource)
        session.run(v1.global_variables_initializer())
        on_load = tf.io.write_file(str(marker), "text")
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y}, on_load)
    assert_same(run(tmp_path / "model", X), X * X[0])
    assert not marker.exists()


def frozen(model, **options):
    concrete = model.__call__.get_concrete_function()
    return freezing.convert_variables_to_constants_v2(concrete, **options).graph.as_graph_def()


def test_a_frozen_graph(tmp_path):
    model, path = Affine(), tmp_path / "frozen.pb"
    graph = frozen(model, lower_control_flow=False)
    path.write_bytes(graph.SerializeToString())
    for source in (path, graph):
        assert_same(run(source, X), model(X))
    assert "Identity, Identity_1" in irtest.load(path).notes[0]
    with pytest.raises(irtest.Error, match="lower_control_flow=False"):
        irtest.load(frozen(model))


def relu_graph():
    graph = trace(lambda x: tf.nn.leaky_relu(x, name="act"), [X]).graph.as_graph_def()
    return graph, next(node for node in graph.node if node.name == "act")


DAMAGE = {
    "the attribute 'slope' is unknown": lambda node: node.attr["slope"].SetInParent(),
    "the attribute '_kernel' is unknown": lambda node: node.attr["_kernel"].SetInParent(),
    "'alpha' must be of type float": lambda node: setattr(node.attr["alpha"], "s", b"steep"),
    r"declares the inputs \(float64\)": lambda node: setattr(node.attr["T"], "type", 2),
    "does not have it": lambda node: setattr(node, "op", "Homemade"),
    "no node of that name": lambda node: node.input.append("nowhere"),
    "has a cycle": lambda node: node.input.append("^act"),
    "two nodes are called": lambda node: setattr(node, "name", "x"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_graph_that_is_not_understood_is_refused(message):
    graph, node = relu_graph()
    DAMAGE[message](node)
    with pytest.raises(irtest.Error, match=message):
        irtest.load(graph)


def test_a_long_chain_in_any_order():
    graph, node = relu_graph()
    for step in reversed(range(1500)):
        link = graph.node.add(name=f"n{step}", op="Neg", input=[f"n{step - 1}" if step else "x"])
        link.attr["T"].type = 1
    node.input[0] = "n1499"
    assert_same(run(graph, X), tf.nn.leaky_relu(X))


@pytest.mark.parametrize("name", ["model.pb", "saved_model.pb", "model.keras"])
@pytest.mark.parametrize("contents", [None, b"", b"\xff not a model"])
def test_bad_files_are_errors_that_name_them(tmp_path, name, contents):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    with pytest.raises(irtest.Error, match=name):
        irtest.load(tmp_path / name)


def two_inputs():
    text, image = keras.Input((3,), name="text"), keras.Input((3,), name="image")
    y = keras.layers.Dropout(0.5)(keras.layers.Dense(3)(text) - image)
    return keras.Model([text, image], y)


def test_a_keras_model_in_memory_in_a_file_and_exported(tmp_path):
    model, other = two_inputs(), floats(2, 3, seed=1)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "export", verbose=False)
    assert interface(irtest.load(model))[0] == ["text: f32[batch, 3]", "image: f32[batch, 3]"]
    for source in (model, tmp_path / "model.keras", tmp_path / "export"):
        module = irtest.load(source, opaque=False)
        assert list(module.by_name) == ["main"]
        assert_same(irtest.compile(module)(text=X, image=other), model([X, other]))
    assert_same(run(model, X, other, examples=(X, other)), model([X, other]))


def test_a_keras_model_with_a_dict_of_inputs():
    inputs = {"z": keras.Input((3,), name="z"), "a": keras.Input((1,), name="a")}
    model = keras.Model(inputs, {"gap": inputs["z"] - inputs["a"]})
    module = irtest.load(model)
    assert interface(module) == (["a: f32[batch, 1]", "z: f32[batch, 3]"], ("gap",))
    assert_same(irtest.compile(module)(z=X, a=X[:, :1]), X - X[:, :1])


def test_a_keras_file_with_a_lambda_is_refused(tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x * 2)])
    model.save(tmp_path / "model.keras")
    with pytest.raises(irtest.Error, match="safe mode"):
        irtest.load(tmp_path / "model.keras")
    assert_same(run(model, X), np.float32(2) * X)
