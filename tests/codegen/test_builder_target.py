"""Builder source gives the module back."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given

import irtest
from irtest.ir import Builder, Constant, ShapeExpr, TupleType, dims, symbol, tensor, walk
from irtest.ir.limits import Limits
from irtest.ir.structure import structural_diff
from tests.codegen.support import (
    CONTROL,
    each_graph,
    each_op,
    each_pipeline,
    execute,
    sample_modules,
    transformed,
)
from tests.ir.strategies import modules, seeded


def sources(module):
    functions = module.functions
    return [binding.var.sources for f in functions for binding in walk.all_bindings(f.bindings)]


def assert_rebuilds(module):
    rebuilt = execute(irtest.emit(module, "builder"))["build"]()
    assert structural_diff(module, rebuilt).first_mismatch is None
    assert sources(rebuilt) == sources(module)
    assert rebuilt.notes == module.notes
    for mine, theirs in zip(rebuilt.functions, module.functions, strict=True):
        for part in ("name", "outputs", "public", "attrs"):
            assert getattr(mine, part) == getattr(theirs, part)
        params = ([(p.name, p.type, p.sources) for p in f.params] for f in (mine, theirs))
        assert next(params) == next(params)


def test_the_source_reads_as_if_written_by_hand():
    text = """
def main(x: f32[n, 4]):
    with dataflow():
        h = multiply(x, 0.1)
        same = h
    y = reshape(same, [2 * n, 2]) @ "/out/Reshape"
    return y
"""
    assert irtest.emit(irtest.parse(text), "builder").splitlines()[2:] == [
        "from irtest.ir import Builder, symbol, tensor",
        "",
        "",
        "def build():",
        "    b = Builder()",
        '    n = symbol("n")',
        "",
        '    x = b.param("x", tensor("float32", [n, 4]))',
        "    with b.dataflow():",
        '        h = b.op.multiply(x, 0.1, name="h")',
        '        same = b.bind(h, name="same")',
        '    with b.source("/out/Reshape"):',
        '        y = b.op.reshape(same, [2 * n, 2], name="y")',
        "    b.function(y)",
        "",
        "    return b.module()",
    ]


@each_op
def test_every_op(op):
    for module, _ in sample_modules(op):
        assert_rebuilds(module)


@each_graph
@each_pipeline
def test_the_corpus(path, passes):
    assert_rebuilds(transformed(path, passes))


@seeded(40)
@given(modules())
def test_random_modules(module):
    assert_rebuilds(module)


def test_calls_branches_loops_and_tuples():
    assert_rebuilds(irtest.parse(CONTROL))


def test_spellings_that_mean_nothing_are_kept():
    b = Builder()
    x = b.param("x", tensor("float32", ["n"]))
    bound = b.bind(np.float32(2))
    with b.block():
        shape = b.bind(["n", 1])
    y = b.op.reshape(b.op.multiply(x, bound), shape)
    with b.dataflow():
        pair = b.bind((y, Constant(np.float32(2), "two")))
    with b.dataflow():
        z = b.op.reshape(b.item(pair, 0), ShapeExpr((-1,)))
    b.function((z, ()), "forward", attrs={"a b": (1, -0.0, float("inf"), None, b"\0")})
    assert_rebuilds(b.module(["a note"]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "uint8"])
def test_a_scalar_keeps_its_dtype_wherever_it_stands(dtype):
    b, one = Builder(), np.ones((), dtype)
    x, flag = b.param("x", tensor(dtype, [2])), b.param("flag", tensor("bool"))
    uses = b.op.add(x, one), b.op.add(one, one), b.op.where(flag, one, one)
    b.function((*uses, b.op.gather(x, np.int32(0)), b.op.gather(x, np.int64(0)), one))
    assert_rebuilds(b.module())


def test_types_of_every_kind():
    b, n = Builder(), symbol("n", least=1)
    b.param("x", tensor("bfloat16", [n, None, dims.floordiv(n + 1, 2), 0]), sources=("p", "q"))
    pair = b.param("pair", TupleType((tensor("any", None), TupleType((tensor("string"),)))))
    b.function((pair, [dims.maximum(n, 3) * n - 1]))
    assert_rebuilds(b.module())


def test_the_deepest_nesting_fits_python():
    b = Builder()
    flag = b.param("flag", tensor("bool"))

    def nested(depth):
        with b.block():
            b.op.logical_not(flag)
        with b.block(), b.source(f"level {depth}", "shared"):
            inner = partial(nested, depth + 1)
            return (
                b.if_(flag, inner, lambda: flag) if depth < Limits().max_nesting else b.bind(flag)
            )

    b.function(nested(0))
    assert_rebuilds(b.module())
    assert irtest.compile(b.module())(True) == (True,)


def test_a_body_does_not_inherit_the_sources_of_its_branch():
    text = """
def main(x: f32, flag: bool):
    if flag:
        own = relu(x)
        y = exp(negative(own)) @ "If_0"
    else:
        y = x @ "If_0"
    return y
"""
    assert_rebuilds(irtest.parse(text))
