"""`compile`: one calling convention, whatever the runtime."""

import sys

import numpy as np
import onnx
import pytest

import irtest
from irtest.ir import Builder, CannotRun, RunError, TupleType, tensor
from tests.codegen.support import (
    CONTROL,
    assert_close,
    assert_same_bits,
    evaluate,
    one_op,
    random_bits,
    returning,
)

ADD = "def main(x: f32[n, 2], y: f32[n, 1]):\n return add(x, y)"
X, Y = np.ones((3, 2), np.float32), np.ones((3, 1), np.float32)


@pytest.fixture(params=["numpy", "onnxruntime", "onnxruntime:CPUExecutionProvider"])
def runtime(request):
    if request.param != "numpy":
        pytest.importorskip("onnxruntime")
    return request.param


def test_inputs_by_position_or_by_name(runtime):
    run = irtest.compile(irtest.parse(ADD), runtime)
    for outputs in (run(X, Y), run(X, y=Y), run(y=Y, x=X), run(X.tolist(), Y.astype(">f4"))):
        assert isinstance(outputs, tuple)
        assert_same_bits(outputs, [X + Y])


def test_nested_results_are_flattened(runtime):
    module, arguments = irtest.parse(CONTROL), [np.ones((2, 3), np.float32), np.array(3)]
    assert_close(irtest.compile(module, runtime)(*arguments), evaluate(module, arguments))


def test_a_tuple_as_an_input(runtime):
    b = Builder()
    b.function(b.op.add(*b.items(b.param("pair", TupleType((tensor("float32", None),) * 2)))))
    assert_same_bits(irtest.compile(b.module(), runtime)((X, Y)), [X + Y])


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "int4", "string", "bool"])
def test_dtypes_that_are_not_plain_numbers(runtime, dtype):
    x = random_bits(dtype, 3, 5)
    assert_same_bits(irtest.compile(one_op("transpose", x, perm=(1, 0)), runtime)(x), [x.T])


@pytest.mark.parametrize(
    ("given", "named", "message"),
    [
        ([X], {}, r"main\(x: f32\[n, 2\], y: f32\[n, 1\]\) got no value for 'y'"),
        ([X, Y, Y], {}, "takes 2 inputs, but got 3"),
        ([X], {"z": Y}, "has no input called 'z'"),
        ([X, Y], {"x": X}, "got 'x' both by position and by name"),
        ([X.astype(float), Y], {}, "input 'x' must be float32, but is float64"),
        ([None, Y], {}, "input 'x' must be an array of float32"),
        ([[[1], [2, 3]], Y], {}, "input 'x' must be an array of float32"),
        ([Y, Y], {}, r"input 'x' must be f32\[n, 2\], but has the shape \[3, 1\]"),
        ([X[0], Y], {}, r"has the shape \[2\]"),
        ([X, Y[:1]], {}, r"input 'y' must be f32\[n, 1\] where the inputs give n=3"),
    ],
)
def test_bad_arguments(given, named, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.compile(irtest.parse(ADD))(*given, **named)


@pytest.mark.parametrize("value", [[1.5], [300]])
def test_python_numbers_are_not_truncated_or_wrapped(value):
    with pytest.raises(RunError, match="must hold values of uint8"):
        irtest.compile(irtest.parse("def main(x: u8[1]):\n return x"))(value)


LOOKUP = """
@private
def lookup(table: f32[2], at: i64):
    row = gather(table, at) @ "/embed/Gather"
    return row

def main(table: f32[2]):
    def body(trip, total):
        return True, add(total, lookup(table, trip))
    return loop(body, 3, True, f32(0))
"""


def test_a_failure_names_the_value_where_it_happened(runtime, capfd):
    with pytest.raises(RunError, match="/embed/Gather") as caught:
        irtest.compile(irtest.parse(LOOKUP), runtime)([1, 2])
    assert runtime != "numpy" or caught.value.at.sources == ("/embed/Gather",)
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("error")
def test_overflow_is_a_value_and_not_a_warning():
    x = np.array([1e3], np.float32)
    with np.errstate(all="raise"):
        assert irtest.compile(one_op("exp", x))(x)[0] == np.inf


def test_outputs_share_no_memory_with_weights_or_inputs(runtime):
    b, weight = Builder(), np.ones((9, 9), np.float32)
    x = b.param("x", tensor("float32", [3, 2]))
    b.function((weight, b.op.transpose(weight, perm=(1, 0)), x, b.op.reshape(x, [6])))
    run, given = irtest.compile(b.module(), runtime), X.copy()
    for output in run(given):
        output[...] = 7
    assert all((array == 1).all() for array in (*run(given), given))


def test_one_of_several_functions(runtime):
    module = irtest.parse("def up(x: f32):\n return ceil(x)\ndef down(x: f32):\n return floor(x)")
    assert irtest.compile(module, runtime, function="down")(1.5) == (1,)
    with pytest.raises(irtest.Error, match="no function called 'left'; it has up, down"):
        irtest.compile(module, runtime, function="left")


@pytest.mark.parametrize("form", ["proto", "m.onnx", "m.onnxtxt", "m.ort"])
def test_onnxruntime_is_given_the_users_own_model(form, tmp_path):
    pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        main (float[2] x, int64 at) => (float y) { [only_in_the_original] y = Gather(x, at) }""")
    if form != "proto":
        onnx.save(model, tmp_path / form)
    run = irtest.compile(model if form == "proto" else tmp_path / form, "onnxruntime")
    assert run([1, 2], 1) == (2,)
    with pytest.raises(RunError, match="only_in_the_original"):
        run([1, 2], 5)


def test_onnxruntime_is_given_the_export_of_another_frameworks_file(tmp_path):
    pytest.importorskip("onnxruntime")
    torch = pytest.importorskip("torch")
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)), tmp_path / "m.pt2")
    (y,) = irtest.compile(tmp_path / "m.pt2", "onnxruntime")([-1, 2])
    assert y.tolist() == [0, 2]


def test_an_op_that_the_runtime_lacks_is_not_the_graphs_fault():
    pytest.importorskip("onnxruntime")
    x = random_bits("bfloat16", 2)
    with pytest.raises(CannotRun, match="onnxruntime cannot load the model"):
        irtest.compile(one_op("acosh", x), "onnxruntime")


def test_an_unavailable_provider_says_what_to_install():
    if "CUDAExecutionProvider" in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("this build has CUDA")
    with pytest.raises(
        irtest.Error, match=r"no provider 'cuda', only .*pip install onnxruntime-gpu"
    ):
        irtest.compile(returning(X), "onnxruntime:cuda")


def test_a_missing_onnxruntime_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(irtest.Error, match=r'pip install "\.\[ort\]"'):
        irtest.compile(returning(X), "onnxruntime")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "scaled_runtime.py").write_text(
        "import irtest\n"
        "def prepare(request):\n"
        "    run = irtest.compile(request.module)\n"
        "    return lambda *arrays: [y * int(request.option) for y in run(*arrays)]\n"
    )
    (info := tmp_path / "scaled_runtime-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: scaled_runtime\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[irtest.runtimes]\nscaled = scaled_runtime:prepare\nbroken = scaled_runtime:missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_another_packages_runtime(plugin):
    assert_same_bits(irtest.compile(irtest.parse(ADD), "scaled:3")(x=X, y=Y), [3 * (X + Y)])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tpu", "unknown runtime 'tpu'; the known ones are numpy, onnxruntime, .*scaled"),
        ("broken", "cannot load the runtime 'broken' from scaled_runtime:missing"),
        ("numpy:fast", "takes no option"),
    ],
)
def test_a_runtime_that_is_not_there(plugin, name, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.compile(returning(X), name)


def test_a_binding_that_nobody_reads_still_runs():
    module = irtest.parse("def main(at: i64):\n check = gather([0], at)\n return at")
    with pytest.raises(RunError, match="gather at check failed"):
        irtest.compile(module)(1)
