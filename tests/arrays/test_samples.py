import json

import ml_dtypes
import numpy as np
import onnx
import pytest

import irtest
from irtest.arrays.samples import read_samples, write_arrays
from tests.compare.support import graph

MAIN = graph("x: f32[n, 2], ids: i64[n]", "gather(x, ids)").main
X, IDS = np.array([[1, 2.5], [-3, 0]], np.float32), np.array([1, 0])
LISTS = {"ids": IDS.tolist(), "x": X.tolist()}


def as_npz(folder):
    np.savez(folder / "in.npz", ids=IDS.astype(np.int32), x=X.astype(np.float64))
    return folder / "in.npz"


def as_unnamed_npz(folder):
    np.savez(folder / "in.npz", X, IDS)
    return folder / "in.npz"


def as_tensors(folder):
    for at, array in enumerate((X, IDS)):
        (folder / f"input_{at}.pb").write_bytes(
            onnx.numpy_helper.from_array(array).SerializeToString()
        )
    return folder


def as_lists(folder):
    (folder / "in.json").write_text(json.dumps(LISTS, indent=1), "utf-16", newline="\r\n")
    return folder / "in.json"


def as_witness(folder):
    tensors = {
        name: {"dtype": array.dtype.name, "shape": array.shape, "data": array.ravel().tolist()}
        for name, array in (("x", X), ("ids", IDS))
    }
    (folder / "witness").write_text(json.dumps(tensors))
    return folder / "witness"


@pytest.mark.parametrize("save", [as_npz, as_unnamed_npz, as_tensors, as_lists, as_witness])
def test_every_format_reads_alike(tmp_path, save):
    (sample,) = read_samples(save(tmp_path), MAIN)
    np.testing.assert_array_equal(sample["x"], X, strict=True)
    np.testing.assert_array_equal(sample["ids"], IDS, strict=True)


def test_a_lone_array_is_the_only_input(tmp_path):
    np.save(tmp_path / "x.npy", X)
    (sample,) = read_samples(tmp_path / "x.npy", graph("x: f32[n, 2]", "x").main)
    np.testing.assert_array_equal(sample["x"], X)


def test_rounding_a_sample_is_noted():
    notes = []
    read_samples([LISTS, {**LISTS, "x": [[0.1, 0], [0, 0]]}], MAIN, notes)
    assert notes == ["the given x was rounded from float64 to float32"]


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"x": X, "id": IDS}, "expected the inputs x, ids; found x, id"),
        ({"x": X, "ids": [0]}, r"ids has shape \[1\]; the model takes i64\[n\] with n=2"),
        ({"x": X[0], "ids": IDS}, r"x has shape \[2\]"),
        ({"x": X, "ids": [0.5, 1]}, "ids has values that int64 cannot hold"),
        ({"x": X * np.float64(1e300), "ids": IDS}, "x has values that float32 cannot hold"),
        ({"x": [[1, 2], [3]], "ids": IDS}, "x is not an array"),
        ([], "no samples"),
    ],
)
def test_a_sample_that_does_not_fit_is_refused(sample, message):
    with pytest.raises(irtest.Error, match=message):
        read_samples(sample, MAIN)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04cut", b"<html>", b'{"x": 1, "x": 2}'])
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "in.npz").write_bytes(content)
    with pytest.raises(irtest.Error, match=r"cannot read .*in\.npz"):
        read_samples(tmp_path / "in.npz", MAIN)


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.array([{}], object), ids=IDS)
    with pytest.raises(irtest.Error, match="cannot read"):
        read_samples(tmp_path / "in.npz", MAIN)


def test_a_witness_keeps_any_name_and_dtype(tmp_path):
    main = graph('file: bf16[2], x: string[1] @ "a/b:0"', "file, x").main
    arrays = [np.array([1.5, -3], ml_dtypes.bfloat16), np.array(["é"], object)]
    witness = {param.name: array for param, array in zip(main.params, arrays, strict=True)}
    write_arrays(tmp_path / "w.npz", witness)
    (sample,) = read_samples(tmp_path / "w.npz", main)
    for name, array in witness.items():
        np.testing.assert_array_equal(sample[name], array, strict=True)
