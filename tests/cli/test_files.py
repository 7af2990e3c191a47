"""Ordinary files just work: whatever their names, and however an editor saved them."""

import codecs
import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.cli.files_support import INPUTS, IRT, MODELS, OUTPUTS, X, Y, npy, npz, onnx_with, tensor

ENCODINGS = [
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (b"", "utf-16-le"),
    (b"", "utf-16-be"),
]
SUFFIXES = ["", ".txt", ".irt", ".onnx", ".onnxtxt", ".pb", ".pt2", ".keras", ".npz", ".json"]


@pytest.fixture(autouse=True)
def reference(folder):
    Path("a.irt").write_text(IRT, "utf-8")
    Path("x.npy").write_bytes(npy(X))


def as_people_have_it(name, data):
    """The same file under every kind of name, and if it is text, in every encoding."""
    path = Path("mes données (1)", name)
    path.parent.mkdir(exist_ok=True)
    for other in [path.with_name(name.upper()), *map(path.with_suffix, SUFFIXES)]:
        other.write_bytes(data)
        yield str(other)
    if path.suffix in (".irt", ".onnxtxt", ".textproto", ".json"):
        for mark, encoding in ENCODINGS:
            text = "\n" + data.decode()
            path.with_suffix("").write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))
            yield str(path.with_suffix(""))


def output_of(cli, *arguments):
    done = cli("run", *arguments, "-o", "out.npz")
    assert (done.returncode, done.stderr) == (0, "")
    with np.load("out.npz") as outputs:
        (output,) = outputs.values()
    return output.tolist()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_known_by_its_contents(cli, name):
    for path in as_people_have_it(name, MODELS[name]):
        assert "relu(" in cli("show", path).stdout, path
        assert output_of(cli, path, "--inputs", "x.npy") == Y.tolist()
        assert cli("diff", "a.irt", path).returncode == 0
        assert cli("diff", path, "a.irt").returncode == 0


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_runs_a_model_of_any_name(cli, name):
    pytest.importorskip("onnxruntime")
    for path in as_people_have_it(name, MODELS[name]):
        assert output_of(cli, path, "--inputs", "x.npy", "--runtime", "onnxruntime") == Y.tolist()


@pytest.mark.parametrize("name", INPUTS)
def test_inputs_are_known_by_their_contents(cli, name):
    for path in as_people_have_it(name, INPUTS[name]):
        assert output_of(cli, "a.irt", "--inputs", path) == Y.tolist()


@pytest.mark.parametrize("name", OUTPUTS)
def test_recorded_outputs_are_known_by_their_contents(cli, name):
    Path("other.npy").write_bytes(npy(X + 1))
    for path in as_people_have_it(name, OUTPUTS[name]):
        assert cli("diff", "a.irt", path, "--inputs", "x.npy").returncode == 0, path
    assert cli("diff", "a.irt", path, "--inputs", "other.npy").returncode == 1


@pytest.mark.parametrize("inner", [".", "test_data_set_0"])
@pytest.mark.parametrize(
    ("pattern", "save"),
    [("{}_0.pb", tensor), ("{}_0.PB", tensor), ("{}_0", tensor), ("{}_0.npy", npy)],
)
def test_a_folder_of_test_data_gives_inputs_and_outputs(cli, inner, pattern, save):
    (folder := Path("jeu d'essai", inner)).mkdir(parents=True)
    (folder / pattern.format("input")).write_bytes(save(X))
    for recorded, code in ((Y, 0), (Y + 1, 1)):
        (folder / pattern.format("output")).write_bytes(save(recorded))
        assert cli("diff", "a.irt", "jeu d'essai", "--inputs", "jeu d'essai").returncode == code


def test_a_recording_in_another_dtype_is_a_difference(cli):
    Path("y.npz").write_bytes(npz(y=Y.astype(np.float16)))
    done = cli("diff", "a.irt", "y.npz", "--inputs", "x.npy")
    assert done.returncode == 1
    assert "float32 in a, float16 in b" in done.stdout


@pytest.mark.parametrize("dtype", ["bf16", "i4", "string", "bool"])
def test_what_run_saves_is_a_recording_of_the_model(cli, dtype):
    Path("m.irt").write_text(f"def main(x: {dtype}[3]):\n return concat(x, x, axis=0)")
    assert cli("run", "m.irt", "--save-inputs", "in.npz", "-o", "out.npz").returncode == 0
    assert cli("diff", "m.irt", "out.npz", "--inputs", "in.npz").returncode == 0


@pytest.mark.parametrize(
    ("saved", "wanted", "is_noted"),
    [
        (np.float64([1, 0.5]), "f32", False),
        (np.float64([1, 0.1]), "f32", True),
        (np.float64([np.nan, np.inf]), "f16", False),
        (np.int32([1, -7]), "i64", False),
        (np.int32([1, -7]), "f32", False),
        (np.int32([1, 2**24 + 1]), "f32", True),
        (np.int64([1, 2**53 + 1]), "f64", True),
        (np.int64([1, 0]), "bool", False),
        (np.float64([1, 255]), "u8", False),
        (np.complex64([1, 2]), "f32", False),
        (np.array([1, 2], ml_dtypes.bfloat16), "bf16", False),
    ],
)
def test_inputs_are_cast_with_a_note_if_they_are_rounded(cli, saved, wanted, is_noted):
    Path("m.irt").write_text(f"def main(x: {wanted}[2]):\n return x")
    Path("in.npy").write_bytes(npy(saved))
    np.testing.assert_allclose(
        output_of(cli, "m.irt", "--inputs", "in.npy"), saved.real.astype(float), rtol=1e-7
    )
    assert ("was rounded" in cli("run", "m.irt", "--inputs", "in.npy").stdout) == is_noted


def test_json_may_have_numbers_in_quotes_and_sizes_with_a_point(cli):
    Path("m.irt").write_text("def main(x: u64[2]):\n return x")
    for sample in (
        [str(2**64 - 1), 1],
        {"dtype": "uint64", "shape": [2.0], "data": [2**64 - 1, 1.0]},
    ):
        Path("in.json").write_text(json.dumps({"x": sample}))
        assert output_of(cli, "m.irt", "--inputs", "in.json") == [2**64 - 1, 1]


def test_flags_take_several_dims_and_names_with_colons_and_slashes(cli):
    signature = '(float[N,M] "model/x:0") => ("model/y:0", z)'
    Path("m.onnx").write_bytes(
        onnx_with('"model/y:0" = Abs("model/x:0") z = Neg("model/x:0")', signature)
    )
    Path("n.onnx").write_bytes(
        onnx_with("y = Identity(x) z = Identity(x)", "(float[N,M] x) => (y, z)")
    )
    flags = ["--dim", "N=4,M=2", "--map", "model/x:0=x,model/y:0=y", "--only", "model/y:0"]
    assert cli("diff", "m.onnx", "n.onnx", *flags, "--range", "model/x:0=0:1").returncode == 0
    done = cli("diff", "m.onnx", "n.onnx", *flags, "--json", "--witness", "w.npz")
    assert json.loads(done.stdout)["witness"]["model/x:0"]["shape"] == [4, 2]
    assert cli("diff", "m.onnx", "n.onnx", "--inputs", "w.npz").returncode == 1


@pytest.mark.parametrize("name", ["m.irt", "m.onnxtxt"])
def test_a_model_may_come_through_a_pipe(shell, name):
    Path(name).write_bytes(MODELS[name])
    done = shell(f"cat x.npy | irtest run <(cat {name}) --inputs /dev/stdin -o out.npz")
    assert (done.returncode, done.stderr) == (0, "")
    assert np.load("out.npz")["y"].tolist() == Y.tolist()


def test_a_model_can_be_optimised_in_place(cli):
    text = f"def main(x: f32[5000]):\n return add(x, negative(f32({list(range(5000))})))"
    Path("before.irt").write_text(text)
    assert cli("opt", "before.irt", "--passes", "", "-o", "m.irt").returncode == 0
    weights = Path("m.irt.safetensors").read_bytes()
    assert cli("opt", "m.irt", "-o", "m.irt").returncode == 0
    assert Path("m.irt.safetensors").read_bytes() != weights
    assert cli("diff", "before.irt", "m.irt").returncode == 0


def test_a_python_file_may_have_an_upper_case_suffix(cli):
    Path("MY_MODELS.PY").write_text("model = 'a.irt'")
    assert output_of(cli, "MY_MODELS.PY:model", "--inputs", "x.npy") == Y.tolist()


def save_pt2(path):
    import torch

    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.zeros(2, 2),)), path)


def save_frozen(path):
    import tensorflow as tf

    function = tf.function(lambda x: tf.nn.relu(x)).get_concrete_function(tf.TensorSpec([2, 2]))
    Path(path).write_bytes(function.graph.as_graph_def().SerializeToString())


def save_keras(path):
    import keras

    keras.Sequential([keras.Input((2,)), keras.layers.ReLU()]).save(path)


def save_saved_model(path):
    import tensorflow as tf

    module = tf.Module()
    module.f = tf.function(lambda x: tf.nn.relu(x), input_signature=[tf.TensorSpec([2, 2])])
    tf.saved_model.save(module, "saved", module.f)
    shutil.copy("saved/saved_model.pb", path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "save", "refused"),
    [
        ("m.pt2", save_pt2, {".irt", ".onnx", ".onnxtxt", ".pb", ".npz", ".json"}),
        ("m.keras", save_keras, {".irt", ".onnx", ".onnxtxt", ".pb", ".npz", ".json"}),
        ("m.pb", save_frozen, set()),
        ("m.pb", save_saved_model, set()),
    ],
)
def test_a_frameworks_file_is_known_by_its_contents(cli, name, save, refused):
    save(name)
    data = Path(name).read_bytes()
    for path in as_people_have_it(name, data):
        if Path(path).suffix in refused:
            assert f"give it the suffix {Path(name).suffix}" in cli("show", path).stderr
        else:
            assert output_of(cli, path, "--inputs", "x.npy") == np.maximum(X, 0).tolist()
    Path(name).write_bytes(data[: len(data) // 2])
    done = cli("show", name)
    assert done.returncode == 2
    assert name in done.stderr
    assert "truncated" in done.stderr
