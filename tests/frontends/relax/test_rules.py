"""Each lowering against TVM's own result."""

from functools import cache

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax import op

import irtest
from irtest.frontends.relax.node import RULES
from irtest.ir import RunError, verify
from tests.frontends.relax.cases import FAMILIES
from tests.frontends.relax.support import (
    assert_matches_tvm,
    assert_same,
    f32,
    i64,
    inputs_of,
    machine_of,
    module_of,
    opaque_calls,
    run_in_tvm,
)

CASES = [(family, name) for family, cases in FAMILIES.items() for name in cases]
X, W, K = f32(2, 5), f32(5), i64(3)


@cache
def compiled(family):
    return machine_of(module_of(**FAMILIES[family]))


@pytest.mark.parametrize(("family", "name"), CASES)
def test_a_lowering_gives_what_tvm_gives(family, name):
    case = FAMILIES[family][name]
    arrays = inputs_of(case).values()
    expected = run_in_tvm(compiled(family)[name], *arrays)
    for symbolic in ((), (5,)):
        module = irtest.load(module_of(symbolic, main=case), opaque=False)
        verify(module)
        assert_same(irtest.compile(module)(*arrays), expected)


def test_fma_which_tvm_cannot_compile_is_a_product_and_a_sum():
    module = irtest.load(module_of(main=lambda x=X: op.ewise_fma(x, x, op.exp(x))), opaque=False)
    np.testing.assert_allclose(irtest.compile(module)(X)[0], X * X + np.exp(X), rtol=1e-6)


def test_markers_and_placement_keep_the_value():
    def marked(x=X):
        for mark in (op.grad.no_grad, op.builtin.stop_lift_params, op.wrap_param):
            x = mark(x)
        return op.hint_on_device(x, tvm.cpu())

    assert irtest.diff(module_of(main=marked), module_of(main=lambda x=X: x)).evidence == "proved"


def test_every_rule_is_for_an_op_that_tvm_has():
    unknown = [name for name in RULES if f"relax.{name}" not in tvm.ir.Op.list_op_names()]
    assert [name for name in unknown if not tvm.get_global_func(name, allow_missing=True)] == []


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (lambda x=X: relax.Call("relax.exp", [x], {"fast": True}), "attribute fast is unknown"),
        (lambda x=X: relax.Call("relax.exp", [x], op.sum(x).attrs), "attribute axis is unknown"),
        (lambda x=X, w=W: op.nn.layer_norm(x, w, w, -1, center=False), "center is False"),
        (lambda x=X, k=K: op.take(x, k, 1, mode="nan"), "mode is 'nan'"),
        (lambda x=X: op.strided_slice(x, [1], [-9], [-99], [-1]), "start before the front"),
        (lambda x=X: op.sum(x, []), "empty list of axes"),
        (lambda x=X: op.arange(7, -2, -3), r"TVM gives i64\[4\], not i64\[3\]"),
    ],
)
def test_what_a_rule_does_not_understand_is_refused(case, reason):
    module = module_of(main=case)
    with pytest.raises(irtest.Error, match=reason):
        irtest.load(module, opaque=False)
    assert len(opaque_calls(irtest.load(module))) == 1


def test_an_unknown_attribute_keeps_two_calls_from_being_proved_equal():
    def with_flag(fast):
        return module_of(main=lambda x=X: relax.Call("relax.exp", [x], {"fast": fast}))

    first, second = (opaque_calls(irtest.load(with_flag(fast)))[0] for fast in (True, False))
    assert first.attrs != second.attrs


def test_all_unsupported_ops_are_listed_at_once():
    module = module_of(main=lambda x=X: (op.sort(x), op.atan2(x, x), op.exp(x)))
    with pytest.raises(irtest.Error, match=r"(?s)relax\.atan2 at .*relax\.sort at "):
        irtest.load(module, opaque=False)


def test_ops_without_a_rule_run_in_tvm():
    def rare(x=X):
        return op.atan2(x, op.exp(x)), op.topk(x, 2), op.slice_scatter(x, op.exp(x), 0, 2, 1)

    assert_matches_tvm(module_of((5,), main=lambda x=X: op.atan2(x, op.exp(x))), X, opaque=True)
    assert_matches_tvm(module_of(main=rare), X, opaque=True)


def crossing(x=X, k=K):
    begin = op.strided_slice(k, [0], [1], [3])
    return op.dynamic_strided_slice(x, begin, *(relax.const([n, n], "int64") for n in (2, 1)))


@pytest.mark.parametrize(
    ("case", "bad"),
    [
        (lambda x=X, k=K: op.take(x, k, 1), [0, -1, 2]),
        (lambda x=X, k=K: op.left_shift(k, k), [0, 64, 2]),
        (crossing, [0, 0, 3]),
    ],
)
def test_what_tvm_leaves_undefined_is_a_failure(case, bad):
    module = module_of(main=case)
    assert_matches_tvm(module, X, np.array([0, 1, 1]))
    with pytest.raises(RunError):
        irtest.compile(module)(X, np.array(bad))
