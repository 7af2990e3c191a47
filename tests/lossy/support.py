"""Small ONNX models in text, and outside witnesses that run them."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator


def model(text, opset=18, named=True, **weights):
    """Each node is named after its first output, in capitals."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    for name, data in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(data, "f"), name))
    for node in nodes(proto.graph) if named else ():
        node.name = node.output[0].upper()
    return proto


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng(seed).normal(size=shape)).astype("f")


def samples(*shape, count=3, scale=1.0):
    return [{"x": normal(*shape, seed=100 + at, scale=scale)} for at in range(count)]


def in_reference(proto, sample):
    """ONNX's own evaluator computes true float16."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(proto).run(None, sample)[0]


def in_onnxruntime(proto, sample):
    import onnxruntime

    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, sample)[0]


def cosine(p, q):
    p, q = p.ravel().astype(float), q.ravel().astype(float)
    return p @ q / np.linalg.norm(p) / np.linalg.norm(q)


def sqnr(exact, lossy):
    p, q = np.concatenate(exact).astype(float), np.concatenate(lossy)
    return 10 * np.log10((p**2).sum() / ((p - q) ** 2).sum())


def assert_mixed_well(report, original, sample, least=0.999):
    onnx.checker.check_model(report.model, full_check=True)
    assert report.model.graph.input == original.graph.input
    assert report.model.graph.output == original.graph.output
    assert cosine(in_reference(original, sample), in_reference(report.model, sample)) >= least


def normed(named=True):
    """The square in its norm overflows float16, and the result is zeros with no NaN."""
    text = """(float[n, 16] x) => (float[n, 16] y) {
        h = MatMul(x, w)
        square = Mul(h, h)
        mean = ReduceMean<axes=[-1]>(square)
        root = Sqrt(mean)
        unit = Div(h, root)
        y = MatMul(unit, v)
    }"""
    return model(text, 17, named, w=normal(16, 16, scale=200), v=normal(16, 16, seed=1))
