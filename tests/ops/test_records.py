"""Every op, checked from its own record."""

import numpy as np
import pytest

from irtest.ir import Builder, Role, symbol, tensor, types
from irtest.ir.dtypes import name_of
from irtest.ir.op import registry
from irtest.ops.evaluator import Evaluator

OPS = [op for op in registry().values() if op.role not in (Role.OPAQUE, Role.STATE)]
each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)


def samples_of(op):
    return list(op.samples(np.random.default_rng(0)))


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@each_op
def test_has_samples_and_a_description(op):
    assert samples_of(op)
    assert op.doc


@each_op
@pytest.mark.parametrize("symbolic", [False, True])
def test_type_rule_describes_the_kernel(op, symbolic):
    for sample in samples_of(op):
        b, sizes, operands, arguments = Builder(), {}, [], []
        for at, array in enumerate(sample.operands):
            if at in op.domains and not op.elementwise:
                operands.append(array)
                continue
            sizes.update({f"n{size}": size for size in array.shape})
            shape = [symbol(f"n{size}", 1) if symbolic else size for size in array.shape]
            operands.append(b.param(f"x{at}", tensor(name_of(array.dtype), shape)))
            arguments.append(array)
        function = b.function(b.call(op, *operands, **sample.attrs))
        results = as_tuple(Evaluator().run(function, arguments))
        inferred = types.leaves(types.substitute(function.result.type, sizes))
        for result, type_ in zip(results, inferred, strict=True):
            assert name_of(result.dtype) == type_.dtype
            assert all(n in (m, None) for m, n in zip(result.shape, type_.shape, strict=True))


@each_op
def test_float64_operands_give_the_same_values_in_float64(op):
    for sample in samples_of(op):
        wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in sample.operands]
        pairs = zip(
            as_tuple(op(*sample.operands, **sample.attrs)),
            as_tuple(op(*wide, **sample.attrs)),
            strict=True,
        )
        for narrow, oracle in pairs:
            np.testing.assert_allclose(narrow, oracle, rtol=1e-4, atol=1e-5)
            if narrow.dtype == np.float32 and op.role not in (Role.CONVERTS, Role.DRAWS):
                assert oracle.dtype == np.float64


@each_op
def test_memory_layout_does_not_show_in_the_result(op):
    for sample in samples_of(op):
        backwards = [np.flip(np.flip(x).copy(order="F")) for x in sample.operands]
        pairs = zip(
            as_tuple(op(*sample.operands, **sample.attrs)),
            as_tuple(op(*backwards, **sample.attrs)),
            strict=True,
        )
        for plain, strided in pairs:
            assert plain.tobytes() == strided.tobytes()
