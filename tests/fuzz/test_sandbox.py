import onnx.parser
import pytest

from irtest import Error, parse
from irtest.fuzz.running.crash_site import frames_in_dump
from irtest.fuzz.running.sandbox import Sandbox
from irtest.fuzz.targets import target_of


def module_for(name):
    return parse(f"def main({name}: f32[4]):\n    return exp(relu({name}))")


def onnx_for(name):
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[4] {name}) => (float[4] y) {{ r = Relu({name})  y = Exp(r) }}""")


def sandbox_for(name, format="ir"):
    return Sandbox(target_of(f"tests.fuzz.subjects:{name}", format), 10)


@pytest.fixture(scope="module")
def sandbox():
    with sandbox_for("as_named") as shared:
        yield shared


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("segfaults", "crash", "SIGSEGV, in segfaults"),
        ("exits", "crash", "exited with code 0"),
        ("spins", "hang", "in spins"),
        ("hangs_in_native_code", "hang", "in hangs_in_native_code"),
    ],
)
def test_a_pass_that_dies_or_hangs_fails_only_that_model(sandbox, name, kind, words):
    failure = sandbox.attempt(module_for(name), seconds=0.5).failure
    assert failure.kind == kind and words in failure.summary
    assert sandbox.attempt(module_for("nothing")).status == "passed"


@pytest.mark.parametrize(
    ("name", "model_for", "kind", "words"),
    [
        ("calls_exit", module_for, "exception", "SystemExit"),
        ("forgets_to_return", module_for, "invalid", "returned None"),
        ("drops_a_binding", module_for, "invalid", "invalid model"),
        ("returns_junk", onnx_for, "invalid", "type tuple"),
        ("onnx_unsorted", onnx_for, "invalid", "topologically sorted"),
    ],
)
def test_what_is_no_valid_model_is_a_failure(sandbox, name, model_for, kind, words):
    failure = sandbox.attempt(model_for(name)).failure
    assert failure.kind == kind and words in failure.summary


def test_the_c_stack_that_newer_pythons_dump_does_not_hide_the_place_of_a_crash():
    dump = """Stack (most recent call first):
      File "mine.py", line 4 in run
    Current thread's C stack trace (most recent call first):"""
    assert frames_in_dump(dump) == [("mine.py", 4, "run")]


def test_an_onnx_pass_is_known_as_one_and_may_work_in_place():
    pytest.importorskip("onnxruntime")
    model = onnx_for("x")
    with sandbox_for("onnx_relu_is_abs", None) as sandbox:
        assert sandbox.settled()[0].format == "onnx"
        failure = sandbox.attempt(model).failure
        assert failure.kind == "different"
        assert sandbox.confirm(model, failure).confirmed is True


def test_a_slow_import_inside_the_pass_is_not_a_hang(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import time\ntime.sleep(2)")
    monkeypatch.syspath_prepend(tmp_path)
    with sandbox_for("imports_slowly") as sandbox:
        assert sandbox.attempt(module_for("x"), seconds=1).status == "passed"


def test_a_target_that_dies_as_it_loads_is_bad_input(tmp_path):
    (tmp_path / "mine.py").write_text("import os\nos.abort()")
    target = target_of(f"{tmp_path}/mine.py:run", None)
    with Sandbox(target, 10) as sandbox, pytest.raises(Error, match="SIGABRT"):
        sandbox.settled()
