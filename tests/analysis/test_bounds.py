"""A bound that is too tight rules a real fault out, so runs must stay within them."""

import numpy as np
import pytest

from irtest.analysis.value_bounds import ValueBounds
from irtest.compare import ordinary_inputs
from irtest.compare.proof.graph import Graph
from irtest.compare.proof.miter import inlined
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.probes import Probe
from irtest.fuzz.generator import generate
from irtest.ir import Builder, Role, tensor, types
from irtest.ir.dtypes import name_of
from irtest.ir.op import registry
from irtest.ir.signatures import entry
from irtest.ops.bounds import Bounds
from tests.compare.support import graph

OPS = [op for op in registry().values() if op.bounds or op.role is Role.MOVES]


def is_real(value):
    return isinstance(value, np.ndarray) and value.size and value.dtype.kind not in "OUSc"


def assert_within_bounds(function, arrays, tight=True):
    """With `tight`, each input is known to lie between its own extremes."""
    found = Graph(function.params, function.bindings)
    sites = types.symbol_sites(param.type for param in function.params)
    sizes = {name: arrays[at].shape[axis] for name, (at, axis) in sites.items()}
    given = {
        param: Bounds(array.min(), array.max())
        for param, array in zip(function.params, arrays, strict=True)
        if tight and is_real(array)
    }
    bounds = ValueBounds(found, given, {name: (1, size) for name, size in sizes.items()})
    probe = Probe(found, Trial(tuple(arrays), sizes, "given", True), Meter())
    for binding in function.bindings:
        probe.compute(binding)
        if is_real(value := probe.value(binding.var)):
            ends, x = bounds.of(binding.var), value.astype(np.float64)
            if not np.isfinite(x).all():
                return
            slack = 0 if value.dtype.kind in "iub" else 1e-2 * (1 + np.abs(x))
            assert ((ends.low - slack <= x) & (x <= ends.high + slack)).all(), binding
            assert not ends.whole or (x % 1 == 0).all(), binding


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@pytest.mark.parametrize("shift", [0, 3, -3])
def test_an_op_stays_within_the_bounds_of_its_record(op, shift):
    for sample in op.samples(np.random.default_rng(0)):
        b, operands, arrays = Builder(), [], []
        for at, array in enumerate(sample.operands):
            if at in op.domains and not op.elementwise:
                operands.append(array)
                continue
            operands.append(b.param(f"x{at}", tensor(name_of(array.dtype), array.shape)))
            arrays.append(np.asarray(array + shift) if array.dtype.kind == "f" else array)
        assert_within_bounds(b.function(b.call(op, *operands, **sample.attrs)), arrays)


@pytest.mark.parametrize("seed", range(150))
def test_a_generated_graph_stays_within_its_bounds(seed):
    module = inlined(generate(seed).module)
    assert_within_bounds(entry(module), list(ordinary_inputs(module).values()))


@pytest.mark.parametrize(
    ("lines", "most"),
    [
        (["layer_norm(x, epsilon=1e-5)"], 4),
        (["s = reduce_mean(multiply(x, x), [-1], keepdims=True)", "divide(x, sqrt(s))"], 4),
        (["softmax(x)"], 1),
        (["reduce_sum(softmax(x), [1])"], 1),
        (["matmul(softmax(x), tanh(transpose(x, perm=[1, 0])))"], 1),
        (["exp(subtract(x, reduce_max(x, [1], keepdims=True)))"], 1),
        (["multiply(tanh(x), 3.0)"], 3),
    ],
)
def test_a_bound_holds_for_any_input_and_is_no_wider_than_need_be(lines, most):
    function = entry(graph("x: f32[2, 16]", *lines))
    assert_within_bounds(function, [1e4 * np.eye(2, 16, dtype=np.float32)], tight=False)
    bounds = ValueBounds(Graph(function.params, function.bindings), {}, {})
    assert bounds.of(function.result).magnitude <= most


@pytest.mark.parametrize(
    ("weights", "least"),
    [
        (["w = exp(subtract(x, reduce_max(x, [1], keepdims=True)))"], 1),
        (["w = exp(subtract(x, reduce_max(x, [0, 1], keepdims=True)))"], 0),
        (["w = softmax(x, axis=0)"], 0),
        (["best = top_k(softmax(x), 2, axis=1)", "w = best[0]"], 1 / 16),
        (["worst = top_k(softmax(x), 2, axis=1, largest=False)", "w = worst[0]"], 0),
    ],
)
def test_the_sum_of_a_row_of_weights_is_bounded_from_below(weights, least):
    function = entry(graph("x: f32[2, 16]", *weights, "reduce_sum(w, [1])"))
    assert_within_bounds(function, [1e4 * np.eye(2, 16, 15, dtype=np.float32)], tight=False)
    bounds = ValueBounds(Graph(function.params, function.bindings), {}, {})
    assert bounds.of(function.result).low == least
