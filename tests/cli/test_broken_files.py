"""A broken file gets one message that names it and the cause, exit 2, and no traceback."""

import gzip
import pickle
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.files_support import (
    INPUTS,
    IRT,
    MODELS,
    PROTO,
    X,
    as_json,
    npy,
    npz,
    onnx_with,
    tensor,
    zipped,
)

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
NO_USE_ANYWHERE = [
    (None, "No such file"),
    (b"", "empty"),
    (b"\xef\xbb\xbf \r\n", "empty"),
    (POINTER, "git lfs pull"),
    (POINTER.decode().encode("utf-16"), "git lfs pull"),
    (b"\n\n<!DOCTYPE html>\n<html></html>", "web page"),
    (b"<!-- saved from url=(0022) -->\r\n<html></html>", "web page"),
    (zipped({"archive/data.pkl": b"", "archive/version": b"3"}), "PyTorch checkpoint"),
    (zipped({"m/data.pkl": b"", "m/constants.pkl": b""}), "TorchScript"),
    (pickle.dumps({"weight": 1}, 2), "PyTorch checkpoint"),
    (zipped({"m.onnx": MODELS["m.onnx"]}), "unpack it"),
    (gzip.compress(MODELS["m.onnx"]), "unpack it"),
    (INPUTS["plain.npz"][:-30], "truncated"),
]


def irt_with(*lines):
    return "\n ".join(["def main(x: f32[2, 3]):", *lines]).encode()


def changed(**fields):
    proto = onnx.ModelProto.FromString(MODELS["m.onnx"])
    proto.MergeFrom(onnx.ModelProto(**fields))
    return proto.SerializeToString()


def nested_ifs(depth):
    opening = "y = If(c) <else_branch = e () => (y) {y = Neg(x)}, then_branch = t () => (y) {"
    body = opening * depth + "y = Relu(x)" + "}>" * depth
    return f'<opset_import: ["" : 18]> g (bool c, float x) => (y) {{{body}}}'.encode()


def chain_of_calls(length, call):
    steps = (f"def f{n + 1}(x: f32):\n return {call.format(f'f{n}')}\n" for n in range(length))
    return ("def f0(x: f32):\n return sin(x)\n" + "".join(steps)).encode()


def nested_tuples(depth, shape):
    steps = (f"t{n + 1} = {shape.format(f't{n}')}" for n in range(depth))
    return irt_with("t0 = ()", *steps, "return x")


BROKEN_MODELS = [
    (MODELS["m.onnx"][:-20], "truncated"),
    (MODELS["m.onnx"][:2], "truncated"),
    (MODELS["m.onnxtxt"][:-12], r"not valid ONNX text: line 4, column \d+: Expected"),
    (MODELS["m.textproto"][:-30], "not valid ONNX text"),
    (MODELS["m.json"][:-30], "not valid ONNX text"),
    (MODELS["m.irt"][:-5], "line 4.*never closed"),
    (IRT.encode("latin-1"), "line 1 is not utf-8"),
    (b"def f(x: f32):\n return g(x)\ndef g(x: f32):\n return f(x)", "f -> g -> f"),
    (irt_with("y = relu(x)", "y = sin(x)", "return y"), "'y' is defined twice"),
    (onnx_with("y = Relu(x)", opset=999), "opset 999.*upgrade onnx"),
    (changed(ir_version=999), "IR version 999.*upgrade onnx"),
    (b"irt_version(2)\nanything at all", "version 2.*upgrade irtest"),
    (nested_ifs(40), "nests too deeply"),
    (nested_ifs(5000), "nests too deeply"),
    (b"ir_version: 10 graph {" + b"node { attribute { g {" * 2000, "nests too deeply"),
    # Newer Pythons read this deep, and then find that it is cut short.
    (b'{"irVersion": 10, "graph":' + b'{"node":[{"attribute":[{"g":' * 2000, "too deeply|JSON"),
    (irt_with("return " + "relu(" * 5000 + "x" + ")" * 5000), "nested"),
    (irt_with("return x" + "[0]" * 5000), "nests too deeply"),
    (irt_with("return " + "x if True else " * 40 + "x"), "more than 32 deep.*--max-nesting"),
    (nested_tuples(400, "({},)"), "tuples nest more than 32 deep"),
    (irt_with("return " + "(" * 99 + "x" + ",)" * 99), "tuples nest more than 32 deep"),
    (nested_tuples(30, "({0}, {0})"), "more than 100,000"),
    (chain_of_calls(400, "{}(x)"), "more than 48 deep"),
    (chain_of_calls(40, "{0}({0}(x))"), "over 5,000,000 nodes"),
]
INVALID_MODELS = [
    (onnx_with("y = Neg(p) p = Add(x, q) q = Relu(p)"), "cycle"),
    (onnx_with("y = Relu(z)"), "'z', which nothing defines"),
    (irt_with("return relu(z)"), "'z' is not defined"),
    (onnx_with("y = Relu(x) y = Neg(x)"), "'y' is defined twice"),
    (onnx_with("y = MatMul(x, x)"), "3 and 2"),
    (irt_with("return matmul(x, x)"), "3 and 2"),
]
BROKEN_INPUTS = [
    (INPUTS["plain.npy"][:-3], "truncated"),
    (INPUTS["plain.npy"][:20], "truncated"),
    (INPUTS["plain.npy"].replace(b"(2, 2), }" + b" " * 12, b"(2, 2000000000000), }"), "truncated"),
    (INPUTS["plain.npz"].replace(X.tobytes(), bytes(16)), "corrupt"),
    (INPUTS["named.pb"][:-3], "truncated"),
    (INPUTS["lists.json"][:-9], r"not valid JSON: line \d+"),
    (b"1,2\n3,4\n", "expected .npz, .npy, JSON"),
    (b"[" * 5000, "nest too deeply|not valid JSON"),
    (b"[" * 99 + b"]" * 99, "x is not an array"),
    (MODELS["m.onnx"], "this is an ONNX model"),
    (npz(x=np.array([{}])), "pickled objects"),
    (npy(np.array({"x": X})), "pickled objects"),
    (npz(image=X), "expected the inputs x; found image"),
    (npz(x=X, mask=X), "expected the inputs x; found x, mask"),
    (npz(), "found 0"),
    (npy(X[0]), r"x has shape \[2\]; the model takes f32\[N, 2\]"),
    (tensor(X[:, :1]), r"x has shape \[2, 1\]"),
    (as_json({"x": [[1, 2], [3]]}), "rows differ in length"),
    (as_json({"x": [[1, None]]}), "but has null"),
    (as_json({"x": [["1,5", "2"]]}), "but has text"),
    (as_json({"x": {"dtype": "int32", "data": [[1.5, 2]]}}), "int32 cannot hold, such as 1.5"),
    (as_json({"x": {"dtype": "real", "data": [[1, 2]]}}), "unknown dtype"),
    (as_json({"x": {"dtype": 1, "data": [[1, 2]]}}), "unknown dtype '1'"),
    (b'{"x": [[1e999, 2]]}', "too large"),
    (b'{"x": [[1, 2]], "x": [[3, 4]]}', "'x' stands twice"),
    (npy(X.astype(np.float64) * 1e300), "float32 cannot hold"),
    (npy(X * 1j), "complex numbers"),
    (npy(X.view([("field", "f4")])), "records"),
    (npy(np.zeros((2, 2), "datetime64[s]")), "dates"),
]


def cases(table):
    return pytest.mark.parametrize(("data", "cause"), table, ids=[cause for _, cause in table])


@pytest.fixture(autouse=True)
def reference(folder):
    Path("a.irt").write_text(IRT, "utf-8")
    Path("x.npy").write_bytes(npy(X))


def saved(name, data):
    if data is not None:
        Path(name).write_bytes(data)
    return name


def assert_refused(done, name, cause):
    assert (done.returncode, done.stdout) == (2, ""), done.args
    message, *excerpt = done.stderr.splitlines()
    assert re.fullmatch(rf"irtest: (cannot read )?{re.escape(name)}\b.*", message)
    assert re.search(cause, message)
    assert all(line.startswith("    ") for line in excerpt)


@cases(NO_USE_ANYWHERE)
@pytest.mark.parametrize("suffix", [".onnx", ".irt", ".pt2", ".pb", ".keras", ".npz", ""])
def test_a_file_that_is_something_else(cli, suffix, data, cause):
    name = saved(f"cassé 1{suffix}", data)
    for command in (
        ["show", name],
        ["diff", "a.irt", name, "--inputs", "x.npy"],
        ["run", "a.irt", "--inputs", name],
    ):
        assert_refused(cli(*command), name, cause)


@cases(BROKEN_MODELS)
def test_a_broken_model(cli, data, cause):
    name = saved("model", data)
    for command in (["show", name], ["run", name], ["diff", "a.irt", name]):
        assert_refused(cli(*command), name, cause)


@cases(INVALID_MODELS)
def test_an_invalid_model_is_different_as_b_and_else_an_error(cli, data, cause):
    name = saved("model", data)
    for command in (["show", name], ["run", name]):
        assert_refused(cli(*command), name, cause)
    assert_refused(cli("diff", name, "a.irt"), f"a is invalid: {name}", cause)
    done = cli("diff", "a.irt", name)
    assert done.returncode == 1
    assert re.search(f"DIFFERENT: b is invalid: {name}.*{cause}", done.stdout)


@cases(BROKEN_INPUTS)
def test_broken_inputs(cli, data, cause):
    name = saved("sample", data)
    for command in (["run", "a.irt"], ["diff", "a.irt", "a.irt"]):
        assert_refused(cli(*command, "--inputs", name), name, cause)


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.int64([-1]), "u64"),
        (np.int8([-1]), "u8"),
        (np.uint8([200]), "i8"),
        (np.int32([2]), "bool"),
        (np.int32([8]), "i4"),
        (np.float32([np.nan]), "i32"),
    ],
)
def test_an_integer_is_never_changed_by_a_cast(cli, array, dtype):
    Path("m.irt").write_text(f"def main(x: {dtype}[1]):\n return x")
    done = cli("run", "m.irt", "--inputs", saved("in.npy", npy(array)))
    assert_refused(done, "in.npy", f"cannot hold, such as {array[0]}")


@cases(
    [
        (INPUTS["plain.npy"][:-3], "truncated"),
        (as_json({"y": [[1, 2], [3]]}), "rows differ in length"),
        (as_json({"y": [[1, None], [3, 4]]}), "null"),
        (as_json([{"y": [[1, 2]]}] * 2), "2 samples"),
    ]
)
def test_a_broken_recording(cli, data, cause):
    name = saved("recorded", data)
    assert_refused(cli("diff", "a.irt", name, "--inputs", "x.npy"), name, cause)


@cases(
    [
        (None, "is missing"),
        (b"", "truncated"),
        (bytes(7), "truncated"),
        (POINTER, "git lfs pull"),
        (b"<!doctype html><html>", "web page"),
    ]
)
def test_broken_external_data(cli, data, cause):
    proto = onnx.ModelProto.FromString(PROTO.SerializeToString())
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(X[0], "w"))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    Path("w.bin").unlink()
    saved("w.bin", data)
    assert_refused(cli("show", "m.onnx"), "m.onnx", f"'w.bin'.*{cause}")


def test_what_is_neither_a_model_nor_inputs(cli):
    Path("folder").mkdir()
    Path("loop").symlink_to("loop")
    assert_refused(cli("show", "folder"), "folder", "a folder with no .onnx file")
    assert_refused(cli("run", "a.irt", "--inputs", "folder"), "folder", "no input_0.pb")
    assert_refused(cli("show", "x.npy"), "x.npy", "a NumPy array")
    assert_refused(cli("show", saved("notes.md", b"Dear all")), "notes.md", "expected a model")
    for name, cause in (
        ("loop", "symbolic links"),
        ("n" * 300, "too long"),
        ("/dev/null", "device"),
    ):
        assert_refused(cli("diff", "a.irt", name), name, cause)
        assert_refused(cli("run", "a.irt", "--inputs", name), name, cause)


def test_an_internal_error_exits_2_and_debug_shows_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("irtest.ir.files.parse_file", lambda *_: 1 / 0)
    plain, debugged = cli("diff", "a.irt", "a.irt"), cli("diff", "a.irt", "a.irt", "--debug")
    assert (plain.returncode, debugged.returncode) == (2, 2)
    assert "internal error: ZeroDivisionError" in plain.stderr
    assert ("Traceback" in plain.stderr, "Traceback" in debugged.stderr) == (False, True)
