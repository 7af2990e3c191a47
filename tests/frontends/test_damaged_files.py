"""Whatever is wrong with a model's file, only our own error comes out."""

import io
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

import irtest
from irtest.frontends.onnx import skeleton
from irtest.ir import structural_equal, verify
from tests.frontends.onnx.support import model
from tests.ir.damage import NUMBERS, damaged_bytes, damaged_text, damaged_value, read_or_refused
from tests.ir.strategies import seeded

FROZEN = Path(__file__).parents[1] / "formats/version1"
IRT = (FROZEN / "module.irt").read_text("utf-8")
WEIGHTS = (FROZEN / "weights.irt.safetensors").read_bytes()
HEADER_END = 8 + int.from_bytes(WEIGHTS[:8], "little")

PROTO = model(
    """(float[n,2,4,4] x, bool c, int64 trips) => (float[] y, float[] z, int64[] i)
    <float[2,2,1,1] w = {1,2,3,4}, int64[2] s = {0,-1}, int64[1] k = {1}> {
        t = Conv<strides=[1,1], pads=[0,0,0,0], group=1>(x, w)
        p = MaxPool<kernel_shape=[2,2]>(t)
        u = Transpose<perm=[0,1,3,2]>(p)
        v = local.f<k=2.0>(u)
        d = Det(v)
        y = If(c) <then_branch = p () => (float[] a) {a = Reshape(d, s)},
                   else_branch = q () => (float[] b) {b = Softmax<axis=0>(d)}>
        one = Constant<value = float[1] {1}>()
        l = Loop(trips, c, one) <body = r (int64 j, bool go, float[1] m) => (bool on, float[1] n) {
            on = Identity(go)
            n = Add(m, one)
        }>
        g = Gather<axis=1>(x, k)
        h, i = TopK<axis=-1>(g, k)
        e = Cast<to=1>(h)
        z = Mul(e, l)
    }
    <domain: "local", opset_import: ["" : 18]>
    f <k> (p) => (q) {q = LeakyRelu<alpha: float = @k>(p)}"""
)
for stored in (PROTO.graph.initializer[0], PROTO.graph.node[6].attribute[0].t):
    stored.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(stored), stored.name))
BINARY = PROTO.SerializeToString()
TEXTS = [
    onnx.printer.to_text(PROTO),
    *(
        onnx.serialization.registry.get(form).serialize_proto(PROTO).decode()
        for form in ("textproto", "json")
    ),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def loads_or_is_refused(path, data):
    if (module := read_or_refused(irtest.load, path, data)) is not None:
        verify(module)
    return module


def test_the_undamaged_files_load(folder):
    for data in (IRT, BINARY, *TEXTS):
        assert loads_or_is_refused(folder / "good", data) is not None


@seeded(80)
@given(damaged_text(IRT) | damaged_bytes(IRT.encode()) | damaged_bytes(IRT.encode("utf-16")))
def test_the_text_form(folder, data):
    loads_or_is_refused(folder / "m.irt", data)


@seeded(80)
@given(
    damaged_bytes(WEIGHTS, range(HEADER_END))
    | damaged_value(json.loads(WEIGHTS[8:HEADER_END]))
    .map(lambda header: json.dumps(header).encode())
    .map(lambda header: len(header).to_bytes(8, "little") + header + WEIGHTS[HEADER_END:])
)
def test_safetensors(folder, data):
    # A new file each time, since the last one may still be mapped.
    (folder / "weights.irt.safetensors").unlink(missing_ok=True)
    (folder / "weights.irt.safetensors").write_bytes(data)
    loads_or_is_refused(folder / "weights.irt", (FROZEN / "weights.irt").read_bytes())


@seeded(50)
@given(st.one_of(*map(damaged_text, TEXTS)))
def test_onnx_text(folder, text):
    loads_or_is_refused(folder / "m.onnxtxt", text)


@seeded(50)
@given(damaged_bytes(BINARY))
def test_onnx_bytes_mean_what_they_mean_to_onnx(folder, data):
    if (module := loads_or_is_refused(folder / "m.onnx", data)) is not None:
        assert structural_equal(module, irtest.load(onnx.load(folder / "m.onnx")))


def parts_of(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from parts_of(inner)


@st.composite
def damaged_protos(draw):
    """Well-formed messages with odd values in any field."""
    proto = onnx.ModelProto.FromString(BINARY)
    words = ["", "x", "w", "y", "t", "axis", "f", "local", "Loop", "Scan", "Split", "location"]
    for _ in range(draw(st.integers(1, 2))):
        parts = list(parts_of(proto))
        part = parts[draw(st.sampled_from(range(len(parts))))]
        fields = [*part.DESCRIPTOR.fields, *[field for field, _ in part.ListFields()] * 5]
        field = fields[draw(st.sampled_from(range(len(fields))))]
        if field.message_type is not None or draw(st.integers(0, 5)) == 0:
            part.ClearField(field.name)
            continue
        if field.enum_type is not None:
            values = list(field.enum_type.values_by_number)
        else:
            values = {
                field.TYPE_STRING: words,
                field.TYPE_BYTES: [b"", b"\xff", bytes(16)],
                field.TYPE_INT32: range(-1, 30),
                field.TYPE_UINT64: [0, 2**63],
            }.get(field.type, NUMBERS)
        value, old = draw(st.sampled_from(values)), getattr(part, field.name)
        if hasattr(old, "append"):
            at = draw(st.integers(0, len(old)))
            old[at : at + 1] = [value]
        else:
            setattr(part, field.name, value)
    return proto


@seeded(80)
@given(damaged_protos())
def test_onnx_messages(folder, proto):
    loads_or_is_refused(folder / "m.onnx", proto.SerializeToString())


@seeded(200)
@given(damaged_bytes(BINARY) | st.binary(max_size=40))
def test_our_reader_of_the_wire_format_agrees_with_protobuf(data):
    with pytest.MonkeyPatch.context() as patch:
        # Then it reads the framing of every message, however small.
        patch.setattr(skeleton, "MIN_SHARED_BYTES", 1)
        try:
            read = skeleton.Skeleton(io.BytesIO(data), len(data))
            ours = onnx.ModelProto.FromString(read.data)
        except (skeleton.Unusual, DecodeError):
            return
    for part in parts_of(ours):
        if isinstance(part, onnx.TensorProto) and part.raw_data in read.weights:
            part.raw_data = np.asarray(read.weights[part.raw_data]).tobytes()
    assert ours.SerializeToString() == onnx.load_model_from_string(data).SerializeToString()
