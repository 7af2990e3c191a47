"""ONNX's own node tests."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import irtest
from irtest.ir import Sym, types, verify
from irtest.ir.dims import substitute
from irtest.ir.dtypes import float_format, holds_floats, name_of
from irtest.ir.structure import structural_diff
from irtest.ops.evaluator import symbol_sizes
from tests.frontends.onnx.node_cases import (
    as_value,
    assert_close,
    assert_passes,
    cases,
    inputs_of,
    is_random,
    leaves,
    native_module,
)


def passes(case, prepare):
    try:
        assert_passes(case, prepare())
    except Exception:
        return False
    return True


def assert_right_up_to_rounding(case, module):
    """A few cases expect digits that their dtype cannot give: the log of 1 + 3e-8 in float32."""
    expected = leaves(as_value(list(case.data_sets[0][1])))
    floats = [name_of(x.dtype) for x in expected if holds_floats(x.dtype) and x.itemsize > 1]
    ulp_of_one = max((2.0 ** -float_format(name).mantissa_bits for name in floats), default=0)
    with np.errstate(all="ignore"):
        found = irtest.compile(module)(*inputs_of(case))
        assert_close(found, expected, case.rtol, max(case.atol, ulp_of_one))
    return found


def failures(check, selected):
    found = {}
    for case in selected:
        try:
            check(case)
        except (AssertionError, irtest.Error) as error:
            found[case.name] = str(error)[:300]
    return found


def native_cases():
    return [case for case in cases() if native_module(case) and not is_random(case)]


@pytest.fixture(scope="module")
def passed_natively():
    native = native_cases()
    return {c.name for c in native if passes(c, lambda c=c: irtest.compile(native_module(c)))}


def test_most_pass_without_opaque_calls(passed_natively):
    assert len(passed_natively) >= 0.92 * len(cases()) > 1900


def test_none_gives_a_wrong_value_natively(passed_natively):
    rest = [case for case in native_cases() if case.name not in passed_natively]
    assert not failures(lambda case: assert_right_up_to_rounding(case, native_module(case)), rest)


@pytest.mark.filterwarnings("ignore")
def test_with_the_fallback_as_many_pass_as_in_the_reference(passed_natively):
    def reference(case):
        evaluator = ReferenceEvaluator(case.model)
        return lambda *inputs: evaluator.run(
            None, dict(zip(evaluator.input_names, inputs, strict=True))
        )

    opaque = [case for case in cases() if not native_module(case)]
    ours = len(passed_natively) + sum(
        passes(c, lambda c=c: irtest.compile(c.model)) for c in opaque
    )
    assert ours >= sum(passes(case, lambda case=case: reference(case)) for case in cases())


@pytest.mark.slow
def test_lowered_modules_are_well_formed():
    assert not failures(lambda case: verify(native_module(case)), native_cases())


def respelled(case, change):
    proto = onnx.ModelProto()
    proto.CopyFrom(case.model)
    for item, value in zip(proto.graph.input, inputs_of(case), strict=True):
        change(proto.graph, item, value)
    return proto


def with_symbols(graph, item, value):
    """Vectors of integers hold axes and sizes, whose count a model always states."""
    if value.ndim > 1 or holds_floats(value.dtype):
        for size in item.type.tensor_type.shape.dim:
            size.dim_param = f"n{size.dim_value}"


def with_unknown_sizes(graph, item, value):
    if value.ndim > 1 or holds_floats(value.dtype):
        for size in item.type.tensor_type.shape.dim:
            size.Clear()


@pytest.mark.parametrize("change", [with_symbols, with_unknown_sizes])
def test_values_and_inferred_types_hold_when_sizes_are_left_open(change):
    lowered = []

    def check(case):
        try:
            module = irtest.load(respelled(case, change), opaque=False)
        except irtest.Error as error:
            assert str(error).startswith("unsupported"), error
            return
        lowered.append(case)
        found = assert_right_up_to_rounding(case, module)
        sizes = symbol_sizes(module.main.params, inputs_of(case))
        for array, type_ in zip(found, types.leaves(module.main.result.type), strict=True):
            stated = [substitute(n, sizes) if isinstance(n, Sym) else n for n in type_.shape or ()]
            assert all(n in (m, None) for m, n in zip(array.shape, stated, strict=False))

    plain = [case for case in native_cases() if "_expanded" not in case.name]
    assert not failures(check, plain)
    assert len(lowered) > 0.9 * len(plain)


@pytest.mark.slow
def test_values_hold_when_the_inputs_are_initializers():
    def as_initializer(graph, item, value):
        graph.initializer.append(onnx.numpy_helper.from_array(value, item.name))

    def check(case):
        module = irtest.load(respelled(case, as_initializer), opaque=False)
        expected = leaves(as_value(list(case.data_sets[0][1])))
        for array, type_ in zip(expected, types.leaves(module.main.result.type), strict=True):
            assert all(n in (m, None) for m, n in zip(array.shape, type_.shape or (), strict=False))
        found = irtest.compile(module)()
        assert_close(
            found, irtest.compile(native_module(case))(*inputs_of(case)), case.rtol, case.atol
        )

    assert not failures(check, [case for case in native_cases() if "_expanded" not in case.name])


def sampled(step):
    """Every case when slow, and a part of them in the quick run."""
    return pytest.mark.parametrize("step", [step, pytest.param(1, marks=pytest.mark.slow)])


@sampled(5)
def test_lowered_cases_survive_the_text_round_trip(step):
    def check(case):
        module = native_module(case)
        assert structural_diff(module, irtest.parse(str(module))).equal

    assert not failures(check, native_cases()[::step])


@sampled(5)
def test_lowered_cases_survive_the_onnx_round_trip(step):
    def check(case):
        exported = irtest.to_onnx(native_module(case))
        assert_right_up_to_rounding(case, irtest.load(exported, opaque=False))

    assert not failures(check, native_cases()[::step])


def test_opaque_calls_survive_both_round_trips():
    def check(case):
        module = irtest.load(case.model)
        assert structural_diff(module, irtest.parse(str(module))).equal
        if passes(case, lambda: irtest.compile(module)):
            assert_passes(case, irtest.compile(irtest.to_onnx(module)))

    assert not failures(check, [case for case in cases() if not native_module(case)])
