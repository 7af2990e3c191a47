"""Holds one node of com.microsoft against onnxruntime's kernel: the same values, or a refusal."""

import sys

import numpy as np
import pytest
from onnx import helper, numpy_helper

import irtest
from tests.frontends.onnx.support import in_onnxruntime


def floats(rng, *shape, dtype="float32"):
    return rng.normal(size=shape).astype(dtype)


def one_node(op, inputs, outputs=1, constants=(), symbolic=False, domain="com.microsoft", **attrs):
    """A model of the arrays `inputs`, and its feeds. `symbolic` names all axes but the last."""
    inputs = [x if x is None else np.asarray(x) for x in inputs]
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    declared, weights, feeds = [], [], []
    for at, (name, x) in enumerate(zip(names, inputs, strict=True)):
        if name and at in constants:
            weights.append(numpy_helper.from_array(x, name))
        elif name:
            shape = [f"n{at}_{axis}" for axis in range(x.ndim - 1)] if symbolic else x.shape[:-1]
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            declared.append(helper.make_tensor_value_info(name, code, [*shape, *x.shape[-1:]]))
            feeds.append(x)
    results = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(op, names, results, domain=domain, **attrs)
    results = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], "g", declared, results, weights)
    opsets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), feeds


def like_the_kernel(proto, feeds, tolerance=2e-5):
    """Whether the kernel ran. The rule alone has to get it right, with no kernel to ask."""
    try:
        expected, refusal = in_onnxruntime(proto, feeds), None
    except Exception as error:
        expected, refusal = None, error
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "onnxruntime", None)
            module = irtest.load(proto, opaque=False)
        found = irtest.compile(module)(*feeds)
    except irtest.Error as error:
        assert refusal is not None, f"only irtest refuses: {error}"
        assert "unsupported ops" not in str(error), f"{error}; onnxruntime says {refusal}"
        return False
    assert refusal is None, f"only onnxruntime refuses: {refusal}"
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
    return True
