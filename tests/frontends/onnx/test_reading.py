"""Files as people have them, and broken ones."""

import pickle
import re

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irtest
from irtest.ir.structure import structural_diff
from tests.frontends.onnx.support import model

GOOD = model("(float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> {t = Mul(x, w) y = Relu(t)}")
TEXT = onnx.printer.to_text(GOOD)


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("my modèle.ONNX", GOOD.SerializeToString()),
        ("no_suffix", GOOD.SerializeToString()),
        ("plain.onnxtxt", TEXT.encode()),
        ("text_in_disguise.onnx", TEXT.encode()),
        ("marked.onnxtxt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("wide.onnxtxt", TEXT.encode("utf-16")),
        ("model.textproto", onnx.serialization.registry.get("textproto").serialize_proto(GOOD)),
        ("model.json", onnx.serialization.registry.get("json").serialize_proto(GOOD)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_encoding_gives_the_same_module(tmp_path, name, data):
    assert structural_diff(irtest.load(written(tmp_path / name, data)), irtest.load(GOOD)).equal


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (GOOD.SerializeToString()[:40], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<html></html>", "web page"),
        (b"PK\x03\x04archive/data.pkl", "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}), "PyTorch checkpoint"),
        (TEXT.replace("Relu (", "Relu ").encode(), "not valid ONNX text"),
        (
            model("(float x) => (y) {y = Relu(x)}", 999).SerializeToString(),
            "opset 999.*upgrade onnx",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, data, cause):
    path = written(tmp_path / "model.onnx", data)
    with pytest.raises(irtest.Error, match=f"{re.escape(str(path))}: .*{cause}"):
        irtest.load(path)


@pytest.mark.parametrize("name", ["missing.onnx", "."])
def test_what_is_no_file_is_named(tmp_path, name):
    with pytest.raises(irtest.Error, match=re.escape(tmp_path.name)):
        irtest.load(tmp_path / name)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", "Relu node that gives 'y' reads 'z', which nothing defines"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("x = Relu(x) y = Neg(x)", "'x' is defined twice"),
        ("y = Neg(p) p = Add(x, q) q = Relu(p)", "cycle through the (Add|Relu)"),
        ("z = Relu(x)", "nothing defines the output 'y'"),
        ("y = MatMul(x, x)", r"MatMul node that gives 'y': .*f32\[2, 3\].*3 and 2"),
        ("y = Add(x)", "at least 2 inputs"),
        ("y = Relu(x, x)", "at most 1 input"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ("y = Softmax<axis=0.5>(x)", "'axis' must be INT, found FLOAT"),
        ("y = Cast<to=999>(x)", "999 is not an element type"),
    ],
)
def test_a_broken_graph_is_named_with_the_node(tmp_path, body, message):
    path = written(
        tmp_path / "m.onnx", model(f"(float[2,3] x) => (y) {{{body}}}").SerializeToString()
    )
    with pytest.raises(irtest.Error, match=rf"m\.onnx: .*{message}"):
        irtest.load(path)


def test_a_newer_format_is_refused():
    proto = model("(float x) => (y) {y = Relu(x)}")
    proto.ir_version = onnx.IR_VERSION + 1
    with pytest.raises(irtest.Error, match="IR version"):
        irtest.load(proto)


RICH = model(
    """(float[n,2,4,4] x, bool c) => (float[] y, float[] z)
    <float[2,2,1,1] w = {1,2,3,4}, int64[2] s = {0,-1}> {
        t = Conv<strides=[1,1], auto_pad="VALID">(x, w)
        u = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(t, t)
        v = local.f<k=2.0>(u)
        d = Det(v)
        y = If(c) <then_branch = p () => (float[] a) {a = Reshape(d, s)},
                   else_branch = q () => (float[] b) {b = Softmax<axis=0>(d)}>
        z = Swish(d)
    }
    <domain: "local", opset_import: ["" : 24]>
    f <k> (p) => (q) {q = LeakyRelu<alpha: float = @k>(p)}""",
    opset=24,
).SerializeToString()


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(RICH) - 1), st.integers(0, 255)), max_size=3))
def test_damaged_bytes_raise_nothing_but_our_error(tmp_path_factory, changes):
    data = np.frombuffer(RICH, np.uint8).copy()
    for position, byte in changes:
        data[position] = byte
    path = written(tmp_path_factory.getbasetemp() / "damaged.onnx", data.tobytes())
    try:
        assert str(irtest.load(path))
    except irtest.Error as error:
        assert changes
        assert "damaged.onnx" in str(error)
