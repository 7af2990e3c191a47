"""Generated NumPy gives the evaluator's bits."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given

import irtest
from irtest.ir import Builder, RunError, dims, symbol, tensor
from tests.codegen.support import (
    CONTROL,
    accepted_inputs,
    assert_same_bits,
    corpus_inputs,
    each_graph,
    each_op,
    evaluate,
    execute,
    flatten,
    sample_modules,
)
from tests.ir.strategies import seeded
from tests.random_graphs import recipes


def assert_runs_like_the_evaluator(module, *arguments):
    expected = evaluate(module, arguments)
    assert_same_bits(irtest.compile(module)(*arguments), expected)
    assert_same_bits(flatten(execute(irtest.emit(module))["main"](*arguments)), expected)


def test_the_source_reads_as_if_written_by_hand():
    text = (
        "def main(x: f32[n, 4]):\n h = softmax(x, axis=0)\n y = reshape(h, [2 * n, 2])\n return y"
    )
    assert irtest.emit(irtest.parse(text)).splitlines()[2:] == [
        "import numpy as np",
        "",
        "from irtest import ops",
        "",
        "",
        '@np.errstate(all="ignore")',
        "def main(x):",
        "    n = x.shape[0]",
        "    h = ops.softmax(x, axis=0)",
        "    y = ops.reshape(h, np.array([2 * n, 2], np.int64))",
        "    del h",
        "    return y",
    ]


@each_op
def test_every_op(op):
    for module, arguments in sample_modules(op):
        assert_runs_like_the_evaluator(module, *arguments)


@each_graph
def test_the_corpus(path):
    module = irtest.load(path)
    arguments = corpus_inputs(path, module)
    try:
        evaluate(module, arguments)
    except RunError as expected:
        with pytest.raises(RunError) as found:
            irtest.compile(module)(*arguments)
        assert (str(found.value), found.value.at) == (str(expected), expected.at)
    else:
        assert_runs_like_the_evaluator(module, *arguments)


@pytest.mark.parametrize("trips", [0, 1, 9])
def test_calls_branches_loops_and_tuples(trips):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_runs_like_the_evaluator(irtest.parse(CONTROL), x, np.array(trips))


@pytest.mark.parametrize("sizes", [(1, 5), (7, 1), (4, 4)])
def test_shape_expressions_keep_their_precedence(sizes):
    b, n, m = Builder(), symbol("n"), symbol("m")
    b.param("x", tensor("float32", [n, m]))
    halved = dims.floordiv(n * m - 6, m + 2 * n)
    b.function([3 * halved * n, 1 - halved, dims.broadcast(n, m), dims.minimum(-n, m - 9) - m])
    assert_runs_like_the_evaluator(b.module(), np.zeros(sizes, np.float32))


@seeded(60)
@given(recipes)
def test_random_graphs(recipe):
    module = recipe.build()
    assert_runs_like_the_evaluator(module, *accepted_inputs(module))


def test_the_only_public_function_is_also_main():
    module = irtest.parse("def forward(x: f32[1]):\n return negative(x)")
    assert_runs_like_the_evaluator(module, np.ones(1, np.float32))


def chain(length):
    b = Builder()
    x = b.param("x", tensor("float32", ["n"]))
    for _ in range(length):
        x = b.op.negative(x)
    b.function(x)
    return b.module()


def test_values_are_freed_after_their_last_use():
    run, x = irtest.compile(chain(50)), np.ones(1 << 18, np.float32)
    tracemalloc.start()
    run(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * x.nbytes


@pytest.mark.parametrize("length", [3001, pytest.param(100_001, marks=pytest.mark.slow)])
def test_a_very_deep_graph(length):
    module = chain(length)
    assert irtest.compile(module)([2.0])[0] == -2
    assert len(irtest.to_onnx(module).graph.node) == length
    assert len(list(execute(irtest.emit(module, "builder"))["build"]().main.bindings)) == length
