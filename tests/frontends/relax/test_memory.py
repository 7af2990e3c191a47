"""Explicit memory: allocations, views, kills, and kernels that are handed their outputs."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax import op, transform
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.ir import RunError, verify
from tests.frontends.relax.support import assert_same, f32, machine_of, module_of, run_in_tvm

VECTOR, FLAG = R.Tensor((4,), "float32"), R.Tensor((), "bool")
X, MATRIX = f32(4), f32(5, 4)
TO_EXPLICIT = [
    transform.RewriteDataflowReshape(),
    transform.ToNonDataflow(),
    transform.RemovePurityChecking(),
    transform.CallTIRRewrite(),
]
TO_THE_VM = [
    transform.StaticPlanBlockMemory(),
    transform.LowerAllocTensor(),
    transform.KillAfterLastUse(),
    transform.LowerRuntimeBuiltin(),
    transform.VMShapeLower(),
]


def chain(x=MATRIX):
    y = op.flatten(op.exp(op.sin(x)))
    return op.tanh(op.cos(op.negative(y)))


def test_each_step_of_a_build_is_proved():
    legal = transform.LegalizeOps()(module_of(main=chain))
    module = tvm.transform.Sequential(TO_EXPLICIT[:1])(legal)
    before = module
    for step in TO_EXPLICIT[1:] + TO_THE_VM:
        module = step(module)
        assert irtest.diff(before, module).evidence == "proved", step.info.name
    assert module.script().count("alloc_storage") < module.script().count("alloc_tensor")


@pytest.mark.slow
def test_a_build_with_symbolic_sizes_gives_what_tvm_gives():
    before = module_of((5,), main=chain)
    built = relax.get_pipeline("default_build")(before)
    assert "shape_func" in built.script()
    verify(irtest.load(built))
    assert_same(irtest.compile(built)(MATRIX), run_in_tvm(machine_of(before)["main"], MATRIX))


@pytest.mark.parametrize("bounds", [{}, {"n5": 8}])
def test_a_plan_for_symbolic_sizes_is_proved_within_its_bounds(bounds):
    module = module_of((5,), main=lambda x=MATRIX: op.tanh(op.cos(op.exp(op.sin(x)))))
    module["main"] = module["main"].with_attr("tir_var_upper_bound", bounds)
    before = tvm.transform.Sequential([transform.LegalizeOps(), *TO_EXPLICIT])(module)
    after = transform.StaticPlanBlockMemory()(before)
    assert ("R.shape([128])" in after.script()) == bool(bounds)
    assert irtest.diff(before, after).evidence == "proved"


@I.ir_module
class Sharing:
    @T.prim_func(private=True, s_tir=True)
    def double(x: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i in range(4):
            out[i] = x[i] * T.float32(2)

    @T.prim_func(private=True, s_tir=True)
    def bump(x: T.Buffer((2,), "float32")):
        for i in range(2):
            x[i] = x[i] + T.float32(1)

    @R.function(pure=False)
    def reused_too_soon(x: VECTOR, c: FLAG):
        storage = R.memory.alloc_storage(R.shape([16]), 0, "global", "uint8")
        first = R.memory.alloc_tensor(storage, 0, R.shape([4]), "float32")
        Sharing.double(x, first)
        second = R.memory.alloc_tensor(storage, 0, R.shape([4]), "float32")
        Sharing.double(R.exp(x), second)
        return first

    @R.function(pure=False)
    def as_other_dtypes(x: VECTOR, c: FLAG):
        storage = R.vm.alloc_storage(R.shape([20]), 0, "uint8")
        halves = R.vm.alloc_tensor(storage, 2, R.shape([2, 3]), "int16")
        floats = R.vm.alloc_tensor(storage, 0, R.shape([4]), "float32")
        Sharing.double(x, floats)
        return halves, R.memory.view(floats, R.shape([1]), "int64")

    @R.function(pure=False)
    def through_a_view(x: VECTOR, c: FLAG):
        whole = R.builtin.alloc_tensor(R.shape([4]), "float32", 0)
        Sharing.double(x, whole)
        front, back = R.memory.view(whole, R.shape([2])), R.memory.view(whole, R.shape([3]))
        if c:
            Sharing.bump(front)
            result = R.exp(back)
        else:
            result = R.sin(back)
        Sharing.bump(front)
        return result, whole, back

    @R.function(pure=False)
    def viewed_after_a_write(x: VECTOR, c: FLAG):
        y = R.exp(x)
        Sharing.double(x, y)
        front, again = R.memory.view(y, R.shape([2])), R.memory.view(y, R.shape([2]))
        Sharing.bump(front)
        return again, y


@pytest.mark.slow
def test_tensors_that_share_memory_hold_what_they_do_in_tvm():
    machine, module = machine_of(Sharing), irtest.load(Sharing)
    verify(module)
    for function in module.public:
        run = irtest.compile(module, function=function.name)
        for flag in map(np.array, (True, False)):
            assert_same(run(X, flag), run_in_tvm(machine[function.name], X, flag))


def planned(size=80, offset=64, moves_pointer=True, kills=False):
    """Doubles twice, with both results in one storage."""
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((4,), "float32"))
    double, emit = builder.add_func(Sharing["double"], "double"), builder.emit
    with builder.function("main", [x], pure=False):
        storage = emit(op.memory.alloc_storage(relax.ShapeExpr([size]), 0, "global", "uint8"))
        first, second = (
            emit(op.memory.alloc_tensor(storage, at, relax.ShapeExpr([4]), "float32"))
            for at in (0, offset)
        )
        if moves_pointer:
            second = emit(op.memory.ensure_zero_offset(second))
        emit(double(x, first))
        alias = emit(first)
        emit(op.memory.kill_tensor(first))
        emit(double(first if kills else alias, second))
        builder.emit_func_output(second)
    return irtest.compile(builder.get())


def test_a_kill_leaves_other_names_valid():
    assert_same(planned()(X), [X * 4])


@pytest.mark.parametrize(
    "fault", [{"size": 79}, {"offset": 0}, {"moves_pointer": False}, {"kills": True}], ids=str
)
def test_a_wrong_plan_fails(fault):
    with pytest.raises(RunError, match="check does not hold"):
        planned(**fault)(X)


def test_a_packed_function_that_is_handed_its_outputs_is_the_same_call():
    @I.ir_module
    class Before:
        @R.function
        def main(x: R.Tensor(("n",), "float32")):
            R.func_attr({"relax.force_pure": True})
            n = T.int64()
            return R.call_dps_packed("library.scale", (x,), R.Tensor((n * 2,), "float32"))

    assert irtest.diff(Before, transform.CallTIRRewrite()(Before)).evidence == "proved"
    bound = transform.BindSymbolicVars({"n": 3})(Before)
    assert irtest.diff(Before, bound, dims={"n": 3}).evidence == "proved"


def test_a_size_of_minus_one_is_not_worked_out_at_run_time():
    @R.function
    def main(x: VECTOR, sizes: R.Tensor((1,), "int64")):
        return R.reshape(x, R.tensor_to_shape(sizes))

    run = irtest.compile(main)
    assert_same(run(X, np.array([4])), [X])
    with pytest.raises(RunError):
        run(X, np.array([-1]))
