"""Folders that stand for the one ONNX model in them."""

import hashlib

import numpy as np
import onnx
import pytest

import irtest
from irtest.codegen import save_onnx
from irtest.ir import Builder, tensor

WEIGHT = np.arange(512, dtype=np.float32)


def saved(folder, name="model.onnx"):
    b = Builder()
    b.function(b.op.add(b.param("x", tensor("float32", [512])), WEIGHT))
    folder.mkdir(parents=True, exist_ok=True)
    save_onnx(b.module(), folder / name, external_data=True)
    return folder / name


@pytest.mark.parametrize("runtime", ["numpy", "onnxruntime"])
def test_a_folder_is_its_model(tmp_path, runtime):
    file = saved(tmp_path)
    (tmp_path / "._model.onnx").write_bytes(b"\0\5")
    assert irtest.diff(file, tmp_path).evidence == "structural"
    assert (irtest.compile(tmp_path, runtime)(WEIGHT)[0] == 2 * WEIGHT).all()


@pytest.mark.parametrize("runtime", ["numpy", "onnxruntime"])
def test_a_snapshot_of_the_hub(tmp_path, runtime):
    repository = tmp_path / "models--org--name"
    snapshot = repository / "snapshots" / "abc"
    (repository / "blobs").mkdir(parents=True)
    for at, file in enumerate(list(saved(snapshot / "onnx").parent.iterdir())):
        file.rename(repository / "blobs" / str(at))
        file.symlink_to(f"../../../blobs/{at}")
    (snapshot / "config.json").write_text("{}")
    assert (irtest.compile(snapshot, runtime)(WEIGHT)[0] == 2 * WEIGHT).all()


def test_a_folder_with_no_model_or_several_says_so(tmp_path):
    with pytest.raises(irtest.Error, match=r"a folder with no \.onnx file"):
        irtest.load(tmp_path)
    saved(tmp_path / "onnx"), saved(tmp_path / "onnx", "model_q4.onnx")
    with pytest.raises(irtest.Error, match=r"onnx/model\.onnx, onnx/model_q4\.onnx"):
        irtest.load(tmp_path)


def test_external_data_must_match_its_checksum(tmp_path):
    file, data = saved(tmp_path), tmp_path / "model.onnx.data"
    proto = onnx.load(file, load_external_data=False)
    digest = hashlib.sha1(data.read_bytes()).hexdigest()
    proto.graph.initializer[0].external_data.add(key="checksum", value=digest)
    file.write_bytes(proto.SerializeToString())
    irtest.load(file)
    data.write_bytes(data.read_bytes()[::-1])
    with pytest.raises(irtest.Error, match="does not match the checksum"):
        irtest.load(file)
