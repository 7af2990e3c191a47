"""One small model, its input and its output, in every format that needs no framework."""

import io
import json
import zipfile

import numpy as np
import onnx

IRT = """\
# Modèle d'essai
@outputs("y")
def main(x: f32[N, 2]):
    return relu(multiply(x, f32([1, 0.1])))
"""
ONNX_TEXT = """\
<ir_version: 10, opset_import: ["" : 18]>
g (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 0.1}> {
    t = Mul(x, w)
    y = Relu(t)
}
"""
PROTO = onnx.parser.parse_model(ONNX_TEXT)
X = np.array([[1, 2.5], [-3, 7]], np.float32)
Y = np.maximum(X * np.float32([1, 0.1]), 0)


def serialised(form):
    return onnx.serialization.registry.get(form).serialize_proto(PROTO)


def onnx_with(body, signature="(float[2,3] x) => (y)", opset=18):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g {signature} {{{body}}}'
    return onnx.parser.parse_model(text).SerializeToString()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npz(save=np.savez, **arrays):
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def tensor(array, name=None):
    return onnx.numpy_helper.from_array(array, name).SerializeToString()


def as_json(value):
    return json.dumps(value, indent=1).encode()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def array_files(name, array):
    """By usual suffix. The lists have few digits, as people write them."""
    described = {"dtype": "float32", "shape": array.shape, "data": array.ravel().tolist()}
    return {
        "plain.npz": npz(**{name: array}),
        "compressed.npz": npz(np.savez_compressed, **{name: array}),
        "plain.npy": npy(array),
        "big-endian.npy": npy(np.asfortranarray(array.astype(">f4"))),
        "named.pb": tensor(array, name),
        "unnamed.pb": tensor(array),
        "lists.json": as_json({name: np.round(array.astype(float), 7).tolist()}),
        "bare.json": as_json(array.tolist()),
        "described.json": as_json({name: described}),
        "bare-described.json": as_json(described),
    }


MODELS = {
    "m.irt": IRT.encode(),
    "m.onnx": PROTO.SerializeToString(),
    "m.onnxtxt": ONNX_TEXT.encode(),
    "m.textproto": serialised("textproto"),
    "m.json": serialised("json"),
}
INPUTS, OUTPUTS = array_files("x", X), array_files("y", Y)
