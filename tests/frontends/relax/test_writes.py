"""Calls that write to their arguments, against what TVM leaves in those."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.base.errors import InvalidModel
from irtest.ir import verify
from irtest.passes import state
from tests.frontends.relax.support import assert_same, f32, machine_of

VECTOR = R.Tensor((4,), "float32")


@I.ir_module
class Writing:
    @T.prim_func(private=True, s_tir=True)
    def bump(A: T.Buffer((4,), "float32")):
        for i in range(4):
            A[i] = A[i] + T.float32(1)

    @R.function
    def direct(x: VECTOR, y: VECTOR, c: R.Tensor((), "bool")):
        z = R.call_tir_inplace(Writing.bump, (x,), [0], VECTOR)
        return R.add(z, y)

    @R.function(private=True)
    def helper(v: VECTOR):
        return R.call_tir_inplace(Writing.bump, (v,), [0], VECTOR)

    @R.function
    def in_callees(x: VECTOR, y: VECTOR, c: R.Tensor((), "bool")):
        same = Writing.helper(x)
        again = Writing.helper(same)
        other = Writing.direct(y, x, c)
        return R.add(R.add(again, other), y)

    @R.function
    def in_a_branch(x: VECTOR, y: VECTOR, c: R.Tensor((), "bool")):
        if c:  # noqa: SIM108
            z = R.call_tir_inplace(Writing.bump, (x,), [0], VECTOR)
        else:
            z = R.exp(y)
        return R.add(z, x)

    @R.function
    def to_either(x: VECTOR, y: VECTOR, c: R.Tensor((), "bool")):
        if c:  # noqa: SIM108
            z = x
        else:
            z = y
        w = R.call_tir_inplace(Writing.bump, (z,), [0], VECTOR)
        return R.multiply(w, y)

    @R.function
    def after_a_branch(x: VECTOR, y: VECTOR, c: R.Tensor((), "bool")):
        if c:  # noqa: SIM108
            z = R.call_tir_inplace(Writing.bump, (x,), [0], VECTOR)
        else:
            z = x
        pair = (z, y)
        w = R.call_tir_inplace(Writing.bump, (z,), [0], VECTOR)
        return R.multiply(w, pair[0])


def test_writes_reach_later_reads_and_the_caller():
    module, machine = irtest.load(Writing), machine_of(Writing)
    verify(module)
    assert state.writes(module.by_name["direct"])["x"].sources == ("z",)
    for function in module.public:
        run = irtest.compile(state.all_explicit(module), function=function.name)
        written = state.writes(function)
        for taken in (True, False):
            arrays = {"x": f32(4), "y": f32(4), "c": np.array(taken)}
            tensors = {name: tvm.runtime.tensor(array) for name, array in arrays.items()}
            expected = machine[function.name](*tensors.values()).numpy()
            result, *finals = run(**arrays)
            after = arrays | dict(zip(written, finals, strict=True))
            assert_same(
                [result, *after.values()], [expected, *(t.numpy() for t in tensors.values())]
            )


def test_an_ill_formed_module_is_invalid():
    x, lost = (relax.Var(name, relax.TensorType([4], "float32")) for name in ("x", "lost"))
    sound, broken = (tvm.IRModule({"main": relax.Function([x], y, x.ty)}) for y in (x, lost))
    assert irtest.diff(sound, broken).verdict == "different"
    with pytest.raises(InvalidModel, match="a is invalid"):
        irtest.diff(broken, sound)
