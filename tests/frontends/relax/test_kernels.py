"""Kernels that would read outside their buffers, leave them unwritten, or need a GPU."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.base import deadline
from irtest.frontends.relax.guards import guarded
from irtest.frontends.relax.loops import trip_count
from irtest.ir import RunError
from tests.frontends.relax.support import array, f32, module_of, opaque_calls

VECTOR = R.Tensor((4,), "float32")
X = array([1, 2, 3, 4])


@T.prim_func(private=True, s_tir=True)
def half_written(x: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
    spare = T.alloc_buffer((4,), "float32")
    spare[0] = x[0]
    for i in range(2):
        out[i] = spare[i]


@T.prim_func(private=True, s_tir=True)
def never_started(x: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
    for i in range(4):
        out[i] = out[i] + x[i]


@T.prim_func(private=True, s_tir=True)
def on_threads(x: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
    for i in T.thread_binding(4, thread="threadIdx.x"):
        T.assume(x[i] > T.float32(0))
        out[i] = x[i] * T.float32(2)


def calling(kernel):
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((4,), "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(relax.call_tir(builder.add_func(kernel, "kernel"), [x], x.ty))
    return builder.get()


def test_a_size_that_indexes_past_a_table_fails():
    @I.ir_module
    class Module:
        @T.prim_func(private=True, s_tir=True)
        def kernel(x: T.Buffer((4,), "float32"), n: T.int64, out: T.Buffer((4,), "float32")):
            for i in range(4):
                out[i] = x[n - 1]

        @R.function
        def main(x: VECTOR, length: R.Shape(["n"])):
            n = T.int64()
            return R.call_tir(Module.kernel, (x, n), VECTOR)

    run = irtest.compile(Module)
    assert run(X, np.array([4]))[0].tolist() == [4] * 4
    for length in (0, 5, 2**40):
        with pytest.raises(RunError, match="out of range"):
            run(X, np.array([length]))


def test_a_kernel_that_is_safe_at_every_size_is_left_as_it_is():
    def padded(x=f32(1, 2, 5, 5), w=f32(2, 2, 3, 3)):  # noqa: B008
        return relax.op.nn.conv2d(x, w, padding=1)

    kernel = relax.transform.LegalizeOps()(module_of((5,), main=padded))["conv2d"]
    assert guarded(kernel).same_as(kernel)


def test_what_a_kernel_leaves_unwritten_is_nan():
    found = irtest.compile(calling(half_written))(X)[0]
    np.testing.assert_array_equal(found, [1, np.nan, np.nan, np.nan])


def test_a_sum_that_is_never_started_differs():
    report = irtest.diff(module_of(main=lambda x=X: x), calling(never_started))
    assert report.verdict == "different"


def test_a_gpu_kernel_runs_within_its_assumptions():
    run = irtest.compile(calling(on_threads))
    assert run(X)[0].tolist() == [2, 4, 6, 8]
    with pytest.raises(RunError, match="assume"):
        run(-X)


def test_the_trips_of_a_kernel_count_as_work():
    product = module_of(main=lambda x=f32(40, 40): relax.op.matmul(x, x))  # noqa: B008
    module = relax.transform.LegalizeOps()(product)
    assert trip_count(module["matmul"].body) == 40**3
    with deadline.after_work(1e-5), pytest.raises(deadline.OutOfTime):
        irtest.compile(module, runtime="tvm")(f32(40, 40))


def test_a_kernel_that_only_does_arithmetic_is_lowered():
    @I.ir_module
    class Before:
        @R.function
        def main(x: R.Tensor(("n",), "float32")):
            n = T.int64()
            return R.prim_value(n * 3 + 1)

    after = relax.transform.ComputePrimValue()(Before)
    assert len(after.functions) == 2
    assert not opaque_calls(irtest.load(after))
    assert irtest.compile(after)(X)[0] == 13


def test_a_kernel_may_call_tvms_sorts():
    before = module_of(main=lambda x=X: relax.op.sort(x, descending=True))
    with tvm.target.Target("llvm"):
        module = relax.backend.DispatchSortScan()(before)
    assert "tvm.contrib.sort" in module.script()
    assert irtest.compile(module)(X)[0].tolist() == [4, 3, 2, 1]


@pytest.mark.slow
def test_a_kernel_may_spread_an_overflow_further_than_its_op():
    x, w = f32(1, 1, 3), f32(1, 1, 3)
    before = module_of(
        main=lambda x=x, w=w: relax.op.nn.conv1d_transpose(x, w, out_dtype="float16")
    )
    assert irtest.diff(before, relax.transform.LegalizeOps()(before)).verdict == "equivalent"


def test_a_load_out_of_range_whose_value_is_not_used_is_no_failure():
    @T.prim_func(private=True, s_tir=True)
    def rises(x: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        for i in range(4):
            out[i] = T.Select(i > 0 and x[i - 1] < x[i], x[i - 1], T.float32(0))

    assert irtest.compile(calling(rises))(X)[0].tolist() == [0, 1, 2, 3]
