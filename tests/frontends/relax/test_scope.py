"""Blocks, bindings, tuples, symbols, branches and functions."""

# ruff: noqa: RET504

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.ir import RunError, verify
from tests.frontends.relax.support import assert_matches_tvm, f32, module_of


def test_blocks_and_trivial_bindings_stay_as_written():
    @R.function
    def f(x: R.Tensor(("n", 4), "float32")):
        one = R.const(1.0)
        with R.dataflow():
            y = R.add(x, one)
            z = y
            R.output(z)
        pair = (z, x)
        first = pair[0]
        return first

    expected = """
def main(x: f32[n, 4]):
    one = f32(1)
    with dataflow():
        y = add(x, one)
        z = y
    pair = (z, x)
    first = pair[0]
    return first
"""
    irtest.assert_structural_equal(f, irtest.parse(expected))


def test_symbols_that_share_a_name_stay_apart():
    first, second = (tvm.ir.Var("n", "int64") for _ in range(2))
    x = relax.Var("x", relax.TensorType([first, second], "float32"))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(relax.op.reshape(x, (second, first)))
    assert irtest.compile(builder.get())(f32(2, 3))[0].shape == (3, 2)


def test_shapes_numbers_and_tuples_as_parameters():
    @R.function
    def f(s: R.Shape(["n", "m"]), k: T.int64, pair: R.Tuple(R.Tensor(("n",), "float32"))):
        n, m = T.int64(), T.int64()
        return R.broadcast_to(pair[0], (m + 1, n)), R.arange(k * 2), R.shape([n // 2, T.max(m, 3)])

    verify(irtest.load(f, opaque=False))
    x, run = f32(5), irtest.compile(f)
    wide, counted, shape = run(np.array([5, 2]), 3, x)
    np.testing.assert_array_equal(wide, [x, x, x])
    assert (counted.tolist(), shape.tolist()) == ([0, 1, 2, 3, 4, 5], [2, 3])
    with pytest.raises(RunError):
        run(np.array([4, 2]), 3, x)


def test_bundled_parameters_are_inputs_one_by_one():
    x, w = f32(2, 3), f32(3)
    module = module_of(main=lambda x=x, u=w, v=w: (x - u) * v)
    module["main"] = module["main"].with_attr("num_input", 1)
    bundled = relax.transform.BundleModelParams()(module)
    assert irtest.diff(module, bundled).evidence == "proved"
    np.testing.assert_allclose(irtest.compile(bundled, "tvm")(x, w, -w)[0], (x - w) * -w)


def test_a_public_function_that_takes_a_tuple_can_be_called():
    @I.ir_module
    class Nested:
        @R.function
        def gap(pair: R.Tuple(R.Tensor(("k",), "float32"), R.Tensor(("k",), "float32"))):
            return R.subtract(pair[0], pair[1])

        @R.function
        def main(x: R.Tensor((3,), "float32"), y: R.Tensor((3,), "float32")):
            pair = (y, x)
            return Nested.gap(pair)

    assert_matches_tvm(Nested, f32(3), f32(3))


def test_a_parameter_whose_size_follows_from_a_shape_is_checked():
    @R.function
    def f(s: R.Shape(["n"]), x: R.Tensor(("2 * n",), "float32")):
        return x

    assert irtest.compile(f)(np.array([2]), f32(4))[0].shape == (4,)
    with pytest.raises(RunError):
        irtest.compile(f)(np.array([2]), f32(5))


@I.ir_module
class Branching:
    @R.function
    def main(c: R.Tensor((), "bool"), x: R.Tensor(("n",), "float32")):
        n = T.int64()
        if c:
            y = R.exp(x)
        elif n > 3:
            y = R.negative(x)
        else:
            y = x
        return y


@pytest.mark.parametrize(("condition", "size"), [(True, 2), (False, 2), (False, 4)])
def test_branches_on_tensors_and_on_sizes(condition, size):
    x = f32(size)
    expected = np.exp(x) if condition else -x if size > 3 else x
    np.testing.assert_array_equal(irtest.compile(Branching)(condition, x)[0], expected)


@I.ir_module
class Calling:
    @R.function(private=True)
    def doubled(x: R.Tensor(("k",), "float32")):
        return R.concat([x, x])

    @R.function
    def main(x: R.Tensor(("n", "m"), "float32"), w: R.Tensor(("m",), "float32")):
        n, m = T.int64(), T.int64()
        scale = R.exp(w)

        @R.function
        def scaled(v: R.Tensor((m,), "float32")) -> R.Tensor((n, m), "float32"):
            return R.broadcast_to(R.multiply(v, scale), (n, m))

        @R.function
        def twice(v: R.Tensor((m,), "float32")) -> R.Tensor((n, m), "float32"):
            return R.add(scaled(v), scaled(v))

        return R.add(twice(w), x), Calling.doubled(w)


def test_private_functions_and_closures():
    module, x, w = irtest.load(Calling, opaque=False), f32(2, 3), f32(3)
    verify(module)
    assert [function.name for function in module.public] == ["main"]
    total, doubled = irtest.compile(module)(x, w)
    np.testing.assert_allclose(total, 2 * w * np.exp(w) + x, rtol=1e-6)
    np.testing.assert_array_equal(doubled, [*w, *w])


def test_lifted_closures_are_proved_equal_to_local_functions():
    @I.ir_module
    class Local:
        @R.function
        def main(x: R.Tensor((3,), "float32"), y: R.Tensor((3,), "float32")):
            @R.function
            def minus_y(v: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
                return R.subtract(v, y)

            return minus_y(x)

    lifted = relax.transform.LambdaLift()(Local)
    assert "make_closure" in lifted.script()
    assert irtest.diff(Local, lifted).verdict == "equivalent"
    assert_matches_tvm(lifted, f32(3), f32(3))


def test_every_public_function_is_compared():
    x = f32(3)
    a = module_of(encode=lambda x=x: relax.op.exp(x), decode=lambda x=x: relax.op.sin(x))
    b = module_of(encode=lambda x=x: relax.op.exp(x), decode=lambda x=x: relax.op.cos(x))
    assert irtest.diff(a, b).verdict == "different"


def test_a_fault_is_located_by_its_relax_name():
    def model(last):
        @R.function
        def f(x: R.Tensor((4,), "float32")):
            hidden = R.tanh(x)
            scaled = R.multiply(hidden, R.const(last, "float32"))
            return R.exp(scaled)

        return f

    assert irtest.diff(model(2.0), model(2.5)).culprit.b == ["scaled"]


def test_weights_are_not_copied():
    weight = tvm.runtime.tensor(f32(64))
    module = irtest.load(module_of(main=lambda: relax.op.exp(relax.const(weight))))
    (constant,) = next(module.main.bindings).value.operands
    assert np.shares_memory(constant.data, np.from_dlpack(weight))


def test_recursion_is_refused():
    @I.ir_module
    class Endless:
        @R.function
        def main(x: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
            again = Endless.main(x)
            return again

    with pytest.raises(irtest.Error, match="in main, at again: main is recursive"):
        irtest.load(Endless)


def test_a_function_without_its_module_says_what_to_pass():
    with pytest.raises(irtest.Error, match="no function doubled; pass the IRModule"):
        irtest.load(Calling["main"])


def test_other_objects_of_tvm_are_refused():
    with pytest.raises(irtest.Error, match="expected an IRModule"):
        irtest.load(relax.const(1.0))
    with pytest.raises(irtest.Error, match="no Relax function"):
        irtest.load(tvm.IRModule())
