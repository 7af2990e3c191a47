"""Small models in ONNX's text form, and onnxruntime as the outside witness."""

import numpy as np
import onnx

import irtest
from irtest.ir import Call, walk
from irtest.ir.dims import Sym
from irtest.ir.dtypes import is_float, to_numpy
from tests.frontends.onnx.node_cases import assert_close


def model(text, opset=18):
    """`text` is a graph without its name, then any functions."""
    imports = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\ng {text}")


def ops_in(module):
    bindings = walk.all_bindings(module.main.bindings)
    return [item.value.op.name for item in bindings if isinstance(item.value, Call)]


def in_onnxruntime(source, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    data = source.SerializeToString() if isinstance(source, onnx.ModelProto) else str(source)
    session = onnxruntime.InferenceSession(data, options, enable_fallback=False)
    names = [item.name for item in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def random_inputs(module, size=3):
    rng = np.random.default_rng(0)

    def draw(type_):
        shape = [size if dim is None or isinstance(dim, Sym) else dim for dim in type_.shape]
        values = rng.normal(size=shape) if is_float(type_.dtype) else rng.integers(0, 2, shape)
        return np.asarray(values).astype(to_numpy(type_.dtype))

    return [draw(param.type) for param in module.main.params]


def assert_like_onnxruntime(proto, inputs=None, opaque=False):
    module = irtest.load(proto, opaque=opaque)
    inputs = random_inputs(module) if inputs is None else inputs
    found = irtest.compile(module)(*inputs)
    assert_close(found, in_onnxruntime(proto, inputs), rtol=1e-4, atol=1e-5)
    return module
