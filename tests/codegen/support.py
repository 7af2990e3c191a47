"""What the codegen tests share."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import reject

import irtest.passes
from irtest.ir import Builder, Role, RunError, dims, symbol, tensor, types
from irtest.ir.dtypes import ANY, SHORT_NAMES, is_float, name_of, to_numpy
from irtest.ir.op import registry
from irtest.ops.evaluator import Evaluator

GRAPHS = sorted((Path(__file__).parents[1] / "pairs").glob("*/?.onnxtxt"))
each_graph = pytest.mark.parametrize("path", GRAPHS, ids=lambda p: f"{p.parent.name}/{p.stem}")

OPS = [op for op in registry().values() if op.role not in (Role.OPAQUE, Role.STATE)]
each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)

each_pipeline = pytest.mark.parametrize(
    "passes", [(), ("canonicalize", "fuse")], ids=["plain", "fused"]
)

DTYPES = [dtype for dtype in SHORT_NAMES if dtype != ANY]

CONTROL = """
@private
def twice(v: f32[k, 3]):
    return concat(v, reshape(v, [k, 3]), axis=0)

@outputs("total", "steps", "flat")
def main(x: f32[n, 3], trips: i64):
    doubled = twice(x)
    def body(trip, acc):
        if less(trip, 2):
            step = add(acc, doubled)
        else:
            step = multiply(acc, 0.5)
        return less(trip, 3), step, reduce_sum(step, [0])
    total, steps = loop(body, trips, True, doubled)
    return total, (steps, reshape(x, [3 * n]))
"""


def transformed(model, passes):
    module = irtest.load(model)
    for name in passes:
        module = irtest.passes.resolve(name)(module)
    return module


def sample_modules(op, structure_is_constant=True):
    """For each sample of an op, a module that makes the call, and the arguments for it."""
    for sample in op.samples(np.random.default_rng(0)):
        b, operands, arguments = Builder(), [], []
        for at, array in enumerate(sample.operands):
            if structure_is_constant and at in op.domains and not op.elementwise:
                operands.append(array)
            else:
                operands.append(b.param(f"x{at}", tensor(name_of(array.dtype), array.shape)))
                arguments.append(array)
        b.function(b.call(op, *operands, **sample.attrs))
        yield b.module(), arguments


def one_op(name, *arrays, symbolic=False, **attrs):
    """A module that applies an op to its inputs."""
    b = Builder()
    params = [
        b.param(
            f"x{at}",
            tensor(name_of(x.dtype), [symbol(f"n{n}") if symbolic else n for n in x.shape]),
        )
        for at, x in enumerate(arrays)
    ]
    b.function(b.call(name, *params, **attrs))
    return b.module()


def returning(value):
    b = Builder()
    b.function(value)
    return b.module()


def random_bits(dtype, *shape):
    """An array with any bits that the dtype has, NaN payloads included."""
    rng, kind = np.random.default_rng(0), to_numpy(dtype)
    if dtype == "string":
        return rng.choice(np.array(["", 'a"b', "naïve\n", "\\"], object), shape)
    bits = 1 if dtype == "bool" else int("".join(filter(str.isdigit, dtype.split("_")[0])))
    data = rng.integers(0, 2 ** min(bits, 8), (*shape, kind.itemsize), np.uint8)
    return data.view(kind).reshape(shape)


def execute(source):
    namespace = {}
    exec(source, namespace)
    return namespace


def flatten(value):
    return [x for item in value for x in flatten(item)] if isinstance(value, tuple) else [value]


def evaluate(module, arguments):
    return flatten(Evaluator(module).run(module.main, arguments))


def assert_same_bits(found, expected):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    for mine, theirs in zip(found, expected, strict=True):
        if mine.dtype == object:
            assert mine.tolist() == theirs.tolist()
        else:
            assert mine.tobytes() == theirs.tobytes()


def assert_close(found, expected, tolerance=1e-5):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    for mine, theirs in zip(found, expected, strict=True):
        if is_float(name_of(mine.dtype)):
            wide = mine.astype(float), theirs.astype(float)
            np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(mine, theirs)


def run_onnx(model, arguments):
    """What onnxruntime gives with its optimiser off, for arguments in order."""
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = ort.InferenceSession(source, options)
    names = [item.name for item in session.get_inputs()]
    return session.run(None, dict(zip(names, arguments, strict=True)))


def checked_export(model):
    exported = irtest.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    return exported


def op_types(model):
    return [node.op_type for node in model.graph.node]


def plain_inputs(module, low=0.1, high=2):
    rng, params = np.random.default_rng(0), module.main.params
    sizes = dict.fromkeys(types.symbol_sites(param.type for param in params), 4)
    shapes = [[dims.substitute(n, sizes) or 4 for n in param.type.shape] for param in params]
    pairs = zip(params, shapes, strict=True)
    return [rng.uniform(low, high, shape).astype(param.type.dtype) for param, shape in pairs]


def accepted_inputs(module):
    """Inputs for a random graph. Hypothesis moves on to another if this one refuses them."""
    with np.errstate(invalid="ignore"):
        arguments = plain_inputs(module, -4, 4)
    try:
        evaluate(module, arguments)
    except RunError:
        reject()
    return arguments


def corpus_inputs(path, module):
    """The inputs that a pair comes with, or else plain ones. Only `a` is sure to accept them."""
    for file in (path.with_name("example.json"), path.with_name("witness.json")):
        if file.exists():
            given = json.loads(file.read_text()).values()
            return [np.array(x["data"], x["dtype"]).reshape(x["shape"]) for x in given]
    return plain_inputs(module)
