"""ONNX's own node tests: those in the standard domain whose inputs are all tensors."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import irtest
from irtest.ir.dtypes import holds_floats


@cache
def cases():
    state = np.random.get_state()
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    np.random.set_state(state)
    return [case for case in found if _is_standard(case.model) and _takes_tensors(case.model)]


def _is_standard(model):
    return all(node.domain in ("", "ai.onnx") for node in model.graph.node)


def _takes_tensors(model):
    return all(item.type.HasField("tensor_type") for item in model.graph.input)


def is_random(case):
    """Whether the expected values are one draw of many that the standard allows."""
    return "bernoulli" in case.name


@cache
def _native_modules():
    found = {}
    for case in cases():
        try:
            found[case.name] = irtest.load(case.model, opaque=False)
        except irtest.Error as error:
            assert str(error).startswith("unsupported ops"), f"{case.name}: {error}"
    return found


def native_module(case):
    return _native_modules().get(case.name)


def as_value(data):
    if isinstance(data, onnx.TensorProto):
        return numpy_helper.to_array(data)
    return list(map(as_value, data)) if isinstance(data, list) else np.asarray(data)


def inputs_of(case):
    return list(map(as_value, case.data_sets[0][0]))


def leaves(values):
    return [x for value in values for x in (leaves(value) if isinstance(value, list) else [value])]


def assert_close(found, expected, rtol=1e-3, atol=1e-7):
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected)
    for mine, theirs in zip(map(np.asarray, found), expected, strict=True):
        assert mine.shape == theirs.shape
        if theirs.dtype.kind in "OU":
            assert mine.tolist() == theirs.tolist()
            continue
        assert mine.dtype == theirs.dtype
        if holds_floats(theirs.dtype):
            # ONNX's runner allows as much for bfloat16, whose ulp is wider than any case's rtol.
            tolerance = max(rtol, 2**-6) if theirs.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(mine.astype(float), theirs.astype(float), tolerance, atol)
        else:
            np.testing.assert_array_equal(mine, theirs)


def assert_passes(case, run):
    """`run(*inputs)` must give what the case expects, within the case's own tolerance."""
    for inputs, outputs in case.data_sets:
        with np.errstate(all="ignore"):
            found = run(*map(as_value, inputs))
            assert_close(found, list(map(as_value, outputs)), case.rtol, case.atol)
