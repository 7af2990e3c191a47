"""Reading a file runs no code from it, and reads no file outside its folder."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import irtest
from irtest.ir import files
from irtest.testing.model_adapters import in_memory
from tests.cli.files_support import IRT, npy, npz, onnx_with, zipped

W = np.arange(100, dtype=np.float32)
MARK = "open('ran', 'w').close()"


class Marks:
    """Leaves a file behind when it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_pickle_does_leave_its_mark():
    Path("x.npy").write_bytes(npy(np.array([Marks()])))
    np.load("x.npy", allow_pickle=True)
    assert Path("ran").exists()


@pytest.mark.parametrize("suffix", [".irt", ".onnx", ".ONNXTXT", ".npz", ".npy", ".pb"])
@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(Marks()),
        pickle.dumps(Marks(), 0),
        npy(np.array([Marks()])),
        npz(x=np.array([Marks()]), y=np.array([Marks()])),
        npz(x=np.array([(Marks(),)], [("field", object)])),
        zipped({"x.npy": pickle.dumps(Marks())}),
        zipped({"m/data.pkl": pickle.dumps(Marks())}),
        zipped({"m/archive_format": "pt2", "m/data/sample_inputs/model.pt": pickle.dumps(Marks())}),
        f"{MARK}\n{IRT}".encode(),
        f"def main(x: {MARK}):\n return x".encode(),
        f"def main(x: f32 = {MARK}):\n return x".encode(),
        f'note(f"{{{MARK}}}")\n{IRT}'.encode(),
    ],
    ids=lambda _: "",
)
def test_no_code_runs_from_a_file(suffix, data):
    (path := Path(f"file{suffix}")).write_bytes(data)
    model = irtest.parse(IRT)
    for use in (
        lambda: irtest.load(path),
        lambda: irtest.diff(model, model, inputs=path),
        lambda: irtest.diff(model, path, inputs=np.ones((1, 2))),
    ):
        with pytest.raises(irtest.Error, match=path.name):
            use()
    assert not Path("ran").exists()


@pytest.mark.parametrize("member", ["m/archive_format", "model.weights.h5"])
def test_a_format_that_can_run_code_cannot_hide_behind_one_that_cannot(member):
    Path("m.onnx").write_bytes(zipped({member: ""}))
    with pytest.raises(irtest.Error, match="can run code"):
        irtest.load("m.onnx")


def test_the_names_in_an_onnx_model_stay_names_when_it_runs():
    name = f"'''\\\"\\\"\\\"\n{MARK} #"
    body = f'"{name}" = Relu(x) y = Reshape("{name}", s) s = Shape(x)'
    Path("m.onnx").write_bytes(onnx_with(body, f'(float["{MARK}"] x) => (y)'))
    assert irtest.compile("m.onnx")(np.float32([-1, 2]))[0].tolist() == [0, 2]
    assert not Path("ran").exists()


def save_onnx(folder, location="w.bin"):
    proto = onnx.ModelProto.FromString(onnx_with("y = Identity(w)", "() => (y)"))
    weight = proto.graph.initializer.add(name="w", data_type=1, dims=W.shape, data_location=1)
    weight.external_data.add(key="location", value=location)
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    (folder / "w.bin").write_bytes(W.tobytes())
    return folder / "m.onnx", folder / "w.bin"


def save_irt(folder):
    files.write(irtest.parse(f"def main():\n return f32({W.tolist()})"), folder / "m.irt")
    return folder / "m.irt", folder / "m.irt.safetensors"


def made(*parts):
    (folder := Path(*parts).absolute()).mkdir(parents=True)
    return folder


def moved(file, target):
    file.symlink_to(file.rename(target))
    return target


@pytest.mark.parametrize("read", [irtest.load, in_memory])
@pytest.mark.parametrize(
    "location", ["../w.bin", "..\\w.bin", "a/../../w.bin", "{}/w.bin", "link", "linked/w.bin"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, read, location):
    path, data = save_onnx(made("model"), location.format(tmp_path))
    Path("model/link").symlink_to(data.rename(tmp_path / "w.bin"))
    Path("model/linked").symlink_to(tmp_path)
    with pytest.raises(irtest.Error, match="outside the model's folder"):
        read(path)


@pytest.mark.parametrize("save", [save_onnx, save_irt])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_hugging_face_snapshot_loads(save, is_shared):
    """Its files link to the repository's blobs, and those may link to the whole cache's."""
    blobs = made("hub/models--a--b/blobs")
    path, data = save(made("hub/models--a--b/snapshots/123/onnx"))
    for name, file in (("aa", path), ("bb", data)):
        blob = moved(file, blobs / name)
        if is_shared:
            moved(blob, made("hub/blobs", name) / name)
    for model in (path, in_memory(path)):
        assert irtest.compile(model)()[0].tolist() == W.tolist()
    moved(data.resolve(), Path("hub/other").absolute())
    with pytest.raises(irtest.Error, match="outside the model's folder"):
        irtest.load(path)


def test_a_linked_model_cannot_name_other_blobs():
    path, data = save_onnx(made("snapshot"), "../blobs/other")
    moved(path, made("blobs") / "model")
    data.rename("blobs/other")
    with pytest.raises(irtest.Error, match="outside the model's folder"):
        irtest.load(path)


@pytest.mark.parametrize("save", [save_onnx, save_irt])
def test_a_link_to_a_model_finds_the_data_beside_the_model(save):
    Path("latest").symlink_to(save(made("store"))[0])
    assert irtest.compile("latest")()[0].tolist() == W.tolist()


def test_external_data_may_be_named_with_backslashes():
    path, data = save_onnx(Path(), "data\\w.bin")
    data.rename(made("data") / "w.bin")
    assert irtest.compile(path)()[0].tolist() == W.tolist()
