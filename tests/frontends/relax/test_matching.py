"""What `match_cast` and a callee's parameters demand is never forgotten."""

import numpy as np
import pytest
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.ir import RunError, verify
from tests.frontends.relax.support import f32


@R.function
def unchecked(x: R.Tensor(("n", "m"), "float32")):
    return R.exp(x)


@R.function
def square_only(x: R.Tensor(("n", "m"), "float32")):
    n = T.int64()
    y = R.match_cast(x, R.Tensor((n, n), "float32"))
    return R.exp(y)


@R.function
def unused_check(x: R.Tensor(("n", "m"), "float32")):
    n = T.int64()
    _ = R.match_cast(x, R.Tensor((n, 4), "float32"))
    return R.exp(x)


@R.function
def check_of_a_shape(x: R.Tensor(("n", "m"), "float32")):
    k = T.int64()
    _ = R.match_cast(R.shape_of(x), R.Shape([k, k]))
    return R.exp(x)


@R.function
def check_in_a_branch(x: R.Tensor(("n", "m"), "float32")):
    n = T.int64()
    if n > 1:
        _ = R.match_cast(x, R.Tensor((n, 4), "float32"))
        y = x
    else:
        y = x
    _unused = y
    return R.exp(x)


@I.ir_module(check_well_formed=False)
class NarrowCallee:
    @R.function(private=True)
    def square(x: R.Tensor(("k", "k"), "float32")):
        return R.exp(x)

    @R.function
    def main(x: R.Tensor(("n", "m"), "float32")):
        return NarrowCallee.square(x)


CHECKED = [square_only, unused_check, check_of_a_shape, check_in_a_branch, NarrowCallee]


@pytest.mark.parametrize("checked", CHECKED)
def test_a_check_fails_where_it_fails_in_tvm(checked):
    verify(irtest.load(checked, opaque=False))
    for runtime in ("numpy", "tvm"):
        run = irtest.compile(checked, runtime)
        assert run(f32(4, 4))[0].shape == (4, 4)
        with pytest.raises(RunError):
            run(f32(2, 3))


@pytest.mark.parametrize("checked", CHECKED)
def test_adding_a_check_is_a_difference_and_dropping_one_is_not(checked):
    assert irtest.diff(unchecked, checked).verdict == "different"
    assert irtest.diff(checked, unchecked).verdict == "equivalent"


def test_a_cast_that_only_names_sizes_is_a_trivial_binding():
    @R.function
    def renamed(x: R.Tensor(("n", "m"), "float32")):
        p, q = T.int64(), T.int64()
        y = R.match_cast(x, R.Tensor((p, q), "float32"))
        return R.reshape(R.exp(y), (p, q))

    assert irtest.diff(unchecked, renamed).evidence == "proved"


def test_symbols_are_read_from_values_whose_shape_is_unknown():
    @R.function
    def f(x: R.Tensor(dtype="float32"), sizes: R.Tensor((2,), "int64")):
        n, p, q = T.int64(), T.int64(), T.int64()
        y = R.match_cast(x, R.Tensor((n, n * 2), "float32"))
        _ = R.match_cast(R.tensor_to_shape(sizes), R.Shape([p, q]))
        return R.reshape(y, (n * 2, n)), R.zeros((q, p + n), "int32")

    verify(irtest.load(f, opaque=False))
    run, sizes = irtest.compile(f), np.array([1, 5])
    assert [y.shape for y in run(f32(2, 4), sizes)] == [(4, 2), (5, 3)]
    for wrong in (f32(2, 5), f32(8), f32(2, 4, 1)):
        with pytest.raises(RunError):
            run(wrong, sizes)


def test_tvm_checks_a_dtype_that_is_unknown():
    @R.function
    def f(x: R.Object):
        y = R.match_cast(x, R.Tensor((2,), "float32"))
        return R.negative(y)

    run = irtest.compile(f)
    assert run(np.ones(2, np.float32))[0].tolist() == [-1, -1]
    for wrong in (np.ones(2, np.int32), np.ones(3, np.float32)):
        with pytest.raises(RunError):
            run(wrong)


def test_a_cast_to_another_rank_is_an_error():
    x = relax.Var("x", relax.TensorType([2], "float32"))
    y = relax.Var("y", relax.TensorType([2, 1], "float32"))
    body = relax.SeqExpr([relax.BindingBlock([relax.MatchCast(y, x, y.ty)])], y)
    with pytest.raises(irtest.Error, match=r"in main, at y: .* can never match"):
        irtest.load(relax.Function([x], body, y.ty))


def test_a_local_function_checks_against_the_symbols_around_it():
    @R.function
    def f(x: R.Tensor(("n",), "float32"), y: R.Tensor(("m",), "float32")):
        n = T.int64()

        @R.function
        def as_long_as_x(v: R.Tensor(dtype="float32", ndim=1)):
            same = R.match_cast(v, R.Tensor((n,), "float32"))
            return R.sum(same)

        return as_long_as_x(y)

    run = irtest.compile(f)
    assert run([0, 0], [1, 2]) == (3,)
    with pytest.raises(RunError):
        run([0, 0], [1, 2, 3])
