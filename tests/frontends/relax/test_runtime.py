"""`runtime="tvm"`."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax import op
from tvm.relax.dpl import is_op, wildcard

import irtest
from irtest.ir import CannotRun, RunError
from tests.frontends.relax.support import f32, i64, module_of

X, K = f32(5, 3), i64(2, low=0, high=5)


def test_a_relax_model_runs_as_itself_with_its_packed_functions():
    @tvm.register_global_func("irtest.tests.halve", override=True)
    def halve(x, out):
        out.copyfrom(x.numpy() / 2)

    packed = module_of(main=lambda x=X: op.call_dps_packed("irtest.tests.halve", [x], x.ty))
    plain = module_of(main=lambda x=X: op.multiply(x, relax.const(0.5)))
    np.testing.assert_array_equal(irtest.compile(packed, "tvm")(X)[0], X / 2)
    assert irtest.diff(plain, packed).verdict == "inconclusive"
    assert irtest.diff(plain, packed, runtime="tvm").verdict == "equivalent"


def test_a_function_is_picked_by_name():
    module = module_of(first=lambda x=X: op.exp(x), second=lambda x=X: (op.negative(x), (x,)))
    negated, same = irtest.compile(module, "tvm", function="second")(X)
    np.testing.assert_array_equal([negated, same], [-X, X])


def test_parts_that_are_marked_for_another_backend_run_on_the_cpu():
    patterns = [("blas.exp", is_op("relax.exp")(wildcard()))]
    offload = relax.transform.FuseOpsByPattern(patterns, annotate_codegen=True)
    module = offload(module_of(main=lambda x=X: op.exp(x)))
    np.testing.assert_allclose(irtest.compile(module, "tvm")(X)[0], np.exp(X), rtol=1e-6)


def test_another_kind_of_model_goes_through_onnx():
    model = irtest.parse(
        "def main(x: f32[n, 3], w: f32[3, 5]):\n    return softmax(matmul(x, w)), x"
    )
    for mine, theirs in zip(
        *(irtest.compile(model, r)(X, X.T) for r in ("numpy", "tvm")), strict=True
    ):
        np.testing.assert_allclose(mine, theirs, rtol=1e-5)


def test_an_index_out_of_range_is_a_failure_and_no_crash():
    run = irtest.compile(module_of(main=lambda x=X, k=K: op.take(x, k, 0)), "tvm")
    with pytest.raises(RunError, match="out of range"):
        run(X, np.array([0, 2**40]))


def test_what_tvm_cannot_compile_cannot_run():
    with pytest.raises(CannotRun, match="TVM cannot compile"):
        irtest.compile(module_of(main=lambda x=X: op.ewise_fma(x, x, x)), "tvm")


def test_an_option_is_refused():
    with pytest.raises(irtest.Error, match="takes no option"):
        irtest.compile(module_of(main=lambda x=X: x), "tvm:cuda")
