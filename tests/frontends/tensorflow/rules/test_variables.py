"""Writes to variables, against what TensorFlow leaves in them."""

import keras
import pytest

import irtest
from irtest.base.errors import InvalidModel
from irtest.ir import verify
from irtest.passes import state
from tests.frontends.tensorflow.support import assert_same, floats, ints, raw, refusal, tf, trace

X = floats(3)


def assert_writes_like_tensorflow(function, variables, x=X, source=None, calls=2):
    """Loading changes nothing, and each call leaves what TensorFlow's does."""
    before = {name: variable.numpy() for name, variable in variables.items()}
    module = irtest.load(source or trace(function, [x]), opaque=False)
    verify(module)
    assert all((variables[name].numpy() == old).all() for name, old in before.items())
    assert list(state.writes(module.main)) == sorted(variables)
    run = irtest.compile(state.all_explicit(module))
    for _ in range(calls):
        found = run(x, **{name: variable.numpy() for name, variable in variables.items()})
        result = tf.function(function, autograph=False)(tf.constant(x))
        results = [] if result is None else [result]
        assert_same(found, [*results, *(variables[name].numpy() for name in sorted(variables))])
    return module


WRITES = {
    "assign": lambda v, x: v.assign(v * x),
    "add": lambda v, x: v.assign_add(tf.stack([x, x * 2])),
    "sub": lambda v, x: v.assign_sub(tf.stack([x, x * 2])),
    "slice": lambda v, x: v[1, ::-2].assign(x[:2]),
    "scatter": lambda v, x: v.scatter_update(tf.IndexedSlices(x[None], ints([1]))),
    "scatter twice": lambda v, x: v.scatter_sub(tf.IndexedSlices([x, x * 3], ints([0, 0]))),
    "scatter a number": lambda v, x: raw.ResourceScatterMul(
        resource=v.handle, indices=[1], updates=x[0]
    ),
    "scatter max": lambda v, x: v.scatter_max(tf.IndexedSlices(x[None], ints([0]))),
    "scatter_nd": lambda v, x: v.scatter_nd_add([[0, 1], [1, 2], [0, 1]], x),
    "one branch": lambda v, x: tf.cond(v[0, 0] > 0, lambda: v.assign(-v) + 0, lambda: v + x),
    "loop": lambda v, x: tf.while_loop(
        lambda i: i < 3, lambda i: (v.assign(v * 0.5 + x), [i + 1])[1], [0]
    ),
    "loop condition": lambda v, x: tf.while_loop(
        lambda i: v.assign(v + 1)[0, 0] < 4, lambda i: [i + 1], [0]
    ),
    "callee": lambda v, x: tf.function(lambda y: v.assign(v + y), autograph=False)(x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_seen_by_later_reads_and_by_the_caller(write):
    v, weight = tf.Variable(abs(floats(2, 3)), name="v"), tf.Variable(X, name="weight")

    def step(x):
        old = v * weight
        write(v, x)
        return old + tf.gather(v, [1, 0])

    module = assert_writes_like_tensorflow(step, {"v": v})
    assert list(state.defaults(module.main)) == ["v"]


def test_a_function_may_give_nothing_and_a_variable_may_grow():
    cache = tf.Variable(floats(1, 3), shape=[None, 3], name="cache")

    def append(x):
        cache.assign(tf.concat([cache, x[None]], 0))

    module = assert_writes_like_tensorflow(append, {"cache": cache})
    assert state.writes(module.main)["cache"].sources == ("AssignVariableOp",)


class Counter(tf.Module):
    def __init__(self):
        self.total, self.count = tf.Variable(X), tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([3])], autograph=False)
    def __call__(self, x):
        return self.total.assign_add(x) / self.count.assign_add(1.0)


def test_variables_without_names_go_by_their_attributes(tmp_path):
    model = Counter()
    tf.saved_model.save(model, tmp_path, model.__call__)
    for source in (tmp_path, tf.saved_model.load(tmp_path), Counter()):
        model = Counter()
        variables = {"count": model.count, "total": model.total}
        assert_writes_like_tensorflow(model, variables, source=source)


def test_keras_layers_with_state():
    x = floats(4, 2, 3)
    norm = keras.layers.BatchNormalization(momentum=0.75, name="norm")
    rnn = keras.layers.SimpleRNN(2, stateful=True, name="rnn")
    rnn(norm(x))
    variables = {v.path: v for v in (norm.moving_mean, norm.moving_variance, *rnn.states)}
    assert_writes_like_tensorflow(lambda x: rnn(norm(x, training=True)), variables, x)


def test_a_wrong_update_is_a_difference_though_the_results_agree():
    mean = tf.Variable(X, name="mean")

    def step(momentum):
        return trace(lambda x: (mean.assign(momentum * mean + x), x + 1)[1], [X])

    assert irtest.diff(step(0.9), step(0.9)).verdict == "equivalent"
    assert irtest.diff(step(0.9), step(0.99)).verdict == "different"


def test_a_write_without_a_lowering_is_refused():
    v = tf.Variable(X)
    message = refusal(lambda x: v.scatter_div(tf.IndexedSlices(x, ints([0, 1, 2]))) + x, X)
    assert "ResourceScatterDiv (this way of writing" in message


def test_only_a_signature_that_examples_gave_is_marked_as_traced():
    examples = (tf.constant(X),)
    assert irtest.load(lambda x: x + 1, examples).main.attrs["traced"] == "examples"
    assert "traced" not in irtest.load(Counter(), examples).main.attrs


def test_a_graph_that_tensorflow_refuses_is_invalid():
    sound = trace(lambda x: tf.abs(x) + 1, [X]).graph.as_graph_def()
    broken = tf.compat.v1.GraphDef(node=[node for node in sound.node if node.op != "Abs"])
    assert irtest.diff(sound, broken).verdict == "different"
    with pytest.raises(InvalidModel, match="Dimensions must be equal"):
        irtest.load(lambda x: x + tf.ones(2), (tf.constant(X),))
