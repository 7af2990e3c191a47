"""TVM's passes that mean to change a signature, as `--irtest-passes` follows them."""

import pytest

pytest.importorskip("tvm")

import tvm_ffi
from tvm import relax
from tvm.relax import transform
from tvm.script import ir as I
from tvm.script import relax as R

import irtest
from irtest.testing.monitor.judging import rule_on
from irtest.testing.monitor.relax import capture_relax
from irtest.testing.monitor.rulings import Case

SQUARE = R.Tensor((2, 2), "float32")
LAZY = [transform.LazyTransformParams, transform.LazyGetInput, transform.LazySetOutput]


@I.ir_module
class Weights:
    @R.function
    def transform_params(a: SQUARE, b: SQUARE):
        difference = R.subtract(a, b)
        return (difference, b)


def status(before, after):
    before, after = capture_relax(before), capture_relax(after)
    return rule_on(Case(before.parcel(), after.as_result_of(before).parcel(), 10)).status


@pytest.mark.parametrize("lazy", LAZY)
def test_callbacks_are_followed_by_their_index(lazy):
    after = lazy()(Weights)
    assert status(Weights, after) == "equivalent"

    def with_the_other_index(call):
        is_callback = isinstance(call.op, relax.ExternFunc | relax.Var)
        if not is_callback:
            return call
        arguments = [relax.prim_value(1 - int(call.args[0])), *call.args[1:]]
        return relax.Call(call.op, arguments, call.attrs, call.ty_args, ret_ty=call.ty)

    wrong = after.clone()
    wrong["transform_params"] = tvm_ffi.structural_map(
        after["transform_params"], (relax.Call, with_the_other_index)
    )
    assert status(Weights, wrong) == "different"


def test_a_function_that_shares_in_no_lifting_is_compared_as_it_is():
    @I.ir_module
    class Before:
        @R.function
        def lifted(x: SQUARE, w: SQUARE):
            R.func_attr({"num_input": 1})
            with R.dataflow():
                y = R.matmul(x, R.permute_dims(w))
                R.output(y)
            return y

        @R.function
        def left(x: SQUARE, w: SQUARE):
            R.func_attr({"num_input": 1})
            return R.matmul(x, w)

    irtest.check_pass(transform.LiftTransformParams(["lifted"]), Before, keeps_signature=False)
