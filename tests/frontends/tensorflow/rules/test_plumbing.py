"""Ops that pass values on, and the older spellings that frozen graphs still hold."""

import irtest
from tests.frontends.tensorflow.support import agrees, floats, ints, raw, tf, trace


def test_older_spellings():
    def old(x):
        scale, offset, mean, root = floats(4, 3)
        norm = {"scale": scale, "offset": offset, "mean": mean, "variance": root**2}
        return (
            raw.BatchMatMul(x=x, y=x, adj_x=True),
            raw.Gather(params=x, indices=[[1], [0]]),
            raw.FusedBatchNorm(x=x, is_training=False, **norm)[0],
            raw.FusedBatchNormV2(x=x, is_training=False, **norm)[0],
            raw.BiasAddV1(value=x, bias=offset),
            raw.PreventGradient(input=x, message="no"),
            raw.CheckNumericsV2(tensor=x, message="x"),
        )

    agrees(old, floats(2, 1, 4, 3))


def test_variables_and_lists_know_their_sizes():
    weight = tf.Variable(floats(2, 3))

    def measure(i, x):
        raw.DisableCopyOnRead(resource=weight.handle)
        rows = raw.TensorListFromTensor(tensor=x, element_shape=-1)
        chosen = tf.switch_case(i, [lambda: weight * 2, lambda: weight + 1])
        return (
            raw.VariableShape(input=weight.handle),
            raw.TensorListLength(input_handle=rows),
            chosen,
        )

    agrees(measure, ints(1), floats(5, 2))


def test_an_optional_input_can_be_fed():
    def scaled(x, used=True):
        rate = tf.compat.v1.placeholder_with_default(1.0, [], name="rate")
        return x * (rate if used else rate * rate)

    agrees(scaled, floats(3))
    sides = (trace(lambda x, used=used: scaled(x, used), [floats(3)]) for used in (True, False))
    assert "rate" in irtest.diff(*sides).witness
