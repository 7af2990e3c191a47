"""Initializers: sparse, narrow, and in external files."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import irtest
from irtest.frontends.onnx import tensors
from irtest.ir.dtypes import to_numpy
from tests.frontends.onnx.support import model


def returning(array):
    proto = model("() => (y) {y = Identity(w)}", opset=21)
    proto.graph.initializer.append(numpy_helper.from_array(array, "w"))
    return proto


def saved_apart(array, path):
    onnx.save(
        returning(array), path, save_as_external_data=True, location="w.bin", size_threshold=0
    )
    return path


def relocate(path, location):
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_are_made_dense(indices):
    proto = model("() => (y) {y = Identity(w)}")
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    places = numpy_helper.from_array(np.int64(indices))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    assert irtest.compile(proto)()[0].tolist() == [[0, 7, 0], [0, 0, 8]]


@pytest.mark.parametrize(
    "dtype", [np.float32, np.int64, bool, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4]
)
def test_external_data_of_any_dtype(tmp_path, dtype):
    array = np.array([[1, 0, 3, -2, 6]]).astype(dtype)
    (found,) = irtest.compile(saved_apart(array, tmp_path / "m.onnx"))()
    assert (found.dtype, found.tolist()) == (array.dtype, array.tolist())


def test_a_module_outlives_its_external_data(tmp_path):
    module = irtest.load(saved_apart(np.ones(40_000, np.float32), tmp_path / "m.onnx"))
    (tmp_path / "w.bin").write_bytes(b"")
    assert irtest.compile(module)()[0].sum() == 40_000


def test_huge_external_data_is_mapped_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "MAX_READ_BYTES", 1000)
    module = irtest.load(saved_apart(np.ones(4000, np.float32), tmp_path / "m.onnx"))
    (binding,) = module.main.bindings
    with (tmp_path / "w.bin").open("r+b") as file:
        file.write(np.float32(7).tobytes())
    assert binding.value.data[:2].tolist() == [7, 1]


def test_empty_external_data(tmp_path):
    path = saved_apart(np.ones((0, 3), np.float32), tmp_path / "m.onnx")
    assert irtest.compile(path)()[0].shape == (0, 3)


@pytest.mark.parametrize("code", [code for code in onnx.TensorProto.DataType.values() if code])
def test_element_types_are_those_of_onnx(code):
    dtype = tensors.dtype_of(code)
    assert (to_numpy(dtype), tensors.code_of(dtype)) == (
        helper.tensor_dtype_to_np_dtype(code),
        code,
    )


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_data_outside_the_models_folder_is_refused(tmp_path, way):
    (tmp_path / "model").mkdir()
    path = saved_apart(np.ones(4, np.float32), tmp_path / "model/m.onnx")
    outside = (tmp_path / "model/w.bin").rename(tmp_path / "w.bin")
    (tmp_path / "model/link.bin").symlink_to(outside)
    relocate(path, {"relative": "../w.bin", "absolute": str(outside), "link": "link.bin"}[way])
    with pytest.raises(irtest.Error, match="outside the model's folder"):
        irtest.load(path)


def test_a_download_cache_may_link_model_and_data_into_one_folder(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    saved_apart(np.ones(4, np.float32), tmp_path / "blobs/m.onnx")
    for name in ("m.onnx", "w.bin"):
        blob = (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / name.encode().hex())
        (tmp_path / "snapshot" / name).symlink_to(blob)
    assert irtest.compile(tmp_path / "snapshot/m.onnx")()[0].tolist() == [1] * 4


def test_missing_and_truncated_data(tmp_path):
    path = saved_apart(np.ones(4, np.float32), tmp_path / "m.onnx")
    with pytest.raises(irtest.Error, match="pass the model's path"):
        irtest.load(onnx.load(path, load_external_data=False))
    (tmp_path / "w.bin").write_bytes(bytes(7))
    with pytest.raises(irtest.Error, match=r"m\.onnx: .*'w\.bin' is truncated"):
        irtest.load(path)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(irtest.Error, match=r"m\.onnx: .*'w\.bin' is missing"):
        irtest.load(path)


def test_a_tensor_with_too_few_bytes():
    proto = returning(np.ones(4, np.float32))
    proto.graph.initializer[0].raw_data = bytes(8)
    with pytest.raises(irtest.Error, match=r"'w' of shape \[4\] is damaged"):
        irtest.load(proto)


LAYERS, WIDTH = 12, 8192
MEASURED_DIFF = """
import sys, tracemalloc, irtest
tracemalloc.start()
report = irtest.diff(sys.argv[1], sys.argv[2])
print(report.evidence, tracemalloc.get_traced_memory()[1])
"""


def three_gigabytes(folder, layer):
    """A chain of layers whose weights are one sparse file: zeros but for a first element each."""
    folder.mkdir()
    body = " ".join(layer.format(i=i, j=i + 1) for i in range(LAYERS))
    proto = model(f"(float[n,{WIDTH}] x0) => (float[n,{WIDTH}] x{LAYERS}) {{{body}}}")
    length = 4 * WIDTH**2
    with (folder / "w.bin").open("wb") as file:
        file.truncate(LAYERS * length)
        for i in range(LAYERS):
            file.seek(i * length)
            file.write(np.float32(i + 1).tobytes())
            weight = proto.graph.initializer.add(name=f"w{i}", data_type=1, dims=[WIDTH, WIDTH])
            weight.data_location = weight.EXTERNAL
            for key, value in (("location", "w.bin"), ("offset", i * length), ("length", length)):
                weight.external_data.add(key=key, value=str(value))
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.slow
def test_three_gigabytes_are_proved_in_little_memory(tmp_path):
    a = three_gigabytes(tmp_path / "a", "p{i} = MatMul(x{i}, w{i}) x{j} = Add(p{i}, x{i})")
    respelled = "v{i} = Identity(w{i}) p{i} = Gemm(x{i}, v{i}) x{j} = Sum(x{i}, p{i})"
    b = three_gigabytes(tmp_path / "b", respelled)
    command = [sys.executable, "-c", MEASURED_DIFF, a, b]
    evidence, peak = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.split()
    assert evidence == "proved"
    assert int(peak) < 2**30
