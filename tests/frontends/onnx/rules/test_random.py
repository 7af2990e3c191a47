import numpy as np
import pytest

import irtest
from tests.frontends.onnx.support import model


def drawn(nodes, outputs="y", x=0.25):
    module = irtest.load(model(f"(float[20000] x) => ({outputs}) {{{nodes}}}"), opaque=False)
    return irtest.compile(module)(np.full(20000, x, np.float32))


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike<mean=3.0, scale=2.0>(x)", 3, 2),
        ("RandomNormal<shape=[200, 100]>()", 0, 1),
        ("RandomUniformLike<low=2.0, high=5.0>(x)", 3.5, 3 / 12**0.5),
        ("RandomUniform<shape=[20000], dtype=11>()", 0.5, 1 / 12**0.5),
        ("Bernoulli(x)", 0.25, (0.25 * 0.75) ** 0.5),
    ],
)
def test_distributions(node, mean, deviation):
    (y,) = drawn(f"y = {node}")
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation)


def test_multinomial_follows_the_softmax_of_each_row():
    proto = model("(float[2,3] x) => (y) {y = Multinomial<sample_size=9000>(x)}")
    chances = np.float32([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]])
    (y,) = irtest.compile(proto)(np.log(chances) + 3)
    assert y.dtype == np.int32
    np.testing.assert_allclose([np.bincount(row) / 9000 for row in y], chances, atol=0.02)


def test_dropout_in_training_keeps_the_mean():
    nodes = (
        "r = Constant<value_float=0.75>() t = Constant<value=bool{1}>() y, kept = Dropout(x, r, t)"
    )
    y, kept = drawn(nodes, "y, kept")
    assert y.tolist() == kept.astype(float).tolist()
    assert kept.mean() == pytest.approx(0.25, abs=0.01)


def test_respelled_models_draw_alike_but_two_nodes_do_not():
    p, q = drawn("p = RandomNormalLike(x) q = RandomNormalLike(x)", "p, q")
    (y,) = drawn("t = Identity(x) y = RandomNormal<shape=[20000]>()")
    assert y.tolist() == p.tolist() != q.tolist()


def test_the_seed_counts():
    runs = [
        drawn(f"y = RandomNormalLike{seed}(x)")[0][0] for seed in ("", "<seed=0.0>", "<seed=1.0>")
    ]
    assert len(set(runs)) == 3


def test_each_trip_draws_other_numbers():
    nodes = """n = Constant<value_int=4>()
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[1] r) {
            d = Identity(c) r = RandomUniform<shape=[1]>()}>"""
    assert len(np.unique(drawn(nodes)[0])) == 4
