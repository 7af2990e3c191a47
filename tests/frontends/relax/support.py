"""Builds small Relax modules from lambdas, and runs them in TVM with nothing of ours between."""

import inspect

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

import irtest
from irtest.ir import Call, walk

_rng = np.random.default_rng(0)


def f32(*shape, low=-2.0, high=2.0):
    return np.asarray(_rng.uniform(low, high, shape), np.float32)


def i64(*shape, low=-9, high=9):
    return np.asarray(_rng.integers(low, high, shape), np.int64)


def flags(*shape):
    return _rng.random(shape) < 0.5


def array(values, dtype="float32"):
    return np.array(values, dtype)


def inputs_of(case):
    return {name: item.default for name, item in inspect.signature(case).parameters.items()}


def module_of(symbolic=(), **cases):
    """One function for each lambda, whose default arguments are its example inputs.

    Axes whose size is among `symbolic` get a symbol instead.
    """
    builder = relax.BlockBuilder()
    for name, case in cases.items():
        symbols = {size: tvm.ir.Var(f"n{size}", "int64") for size in symbolic}
        params = [
            relax.Var(key, relax.TensorType([symbols.get(n, n) for n in x.shape], x.dtype.name))
            for key, x in inputs_of(case).items()
        ]
        with builder.function(name, params):
            with builder.dataflow():
                result = builder.emit_output(case(*params))
            builder.emit_func_output(result)
    return builder.get()


def machine_of(module):
    return relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())


def run_in_tvm(function, *arrays):
    def flat(value):
        if isinstance(value, tvm_ffi.Tensor):
            return [value.numpy()]
        if isinstance(value, tvm_ffi.Array):
            return [leaf for item in value for leaf in flat(item)]
        return [np.array(value)]

    return flat(function(*map(tvm.runtime.tensor, arrays)))


def assert_same(found, expected):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    for mine, theirs in zip(found, expected, strict=True):
        if mine.dtype.kind in "iub":
            np.testing.assert_array_equal(mine, theirs)
        else:
            tolerance = 2e-5 if mine.itemsize > 2 else 4e-3
            mine, theirs = mine.astype(float), theirs.astype(float)
            np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance / 4)


def assert_matches_tvm(module, *arrays, opaque=False):
    found = irtest.compile(irtest.load(module, opaque=opaque))(*arrays)
    assert_same(found, run_in_tvm(machine_of(module)["main"], *arrays))


def opaque_calls(module):
    bindings = (b for function in module.functions for b in walk.all_bindings(function.bindings))
    calls = (binding.value for binding in bindings if isinstance(binding.value, Call))
    return [call for call in calls if call.op.name == "opaque"]
