import onnx.parser
import pytest

from irtest import Error, parse
from irtest.fuzz.sandbox import Sandbox
from irtest.fuzz.targets import target_of

RELU = parse("def main(x: f32[4]):\n    return exp(relu(x))")
TANH = parse("def main(x: f32[4]):\n    return tanh(x)")
ONNX = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    g (float[4] x) => (float[4] y) { r = Relu(x)  y = Exp(r) }""")


def sandbox_for(name, format="ir", timeout=10):
    return Sandbox(target_of(f"tests.fuzz.subjects:{name}", format), timeout)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("segfaults", "crash", "SIGSEGV, in segfaults"),
        ("exits", "crash", "exited with code 0"),
        ("spins", "hang", "in spins"),
        ("hangs_in_native_code", "hang", "in hangs_in_native_code"),
    ],
)
def test_a_pass_that_dies_or_hangs_fails_only_that_model(name, kind, words):
    with sandbox_for(name) as sandbox:
        failure = sandbox.attempt(RELU, seconds=0.5).failure
        assert failure.kind == kind and words in failure.summary
        assert sandbox.attempt(TANH).status == "passed"


@pytest.mark.parametrize(
    ("name", "model", "kind", "words"),
    [
        ("calls_exit", RELU, "exception", "SystemExit"),
        ("forgets_to_return", RELU, "invalid", "returned None"),
        ("drops_a_binding", RELU, "invalid", "invalid model"),
        ("returns_junk", ONNX, "invalid", "type tuple"),
        ("onnx_unsorted", ONNX, "invalid", "topologically sorted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_valid_model_is_a_failure(name, model, kind, words):
    with sandbox_for(name, "onnx" if model is ONNX else None) as sandbox:
        assert sandbox.settled()[0].format == ("onnx" if model is ONNX else "ir")
        failure = sandbox.attempt(model).failure
    assert failure.kind == kind and words in failure.summary


def test_an_onnx_pass_is_known_as_one_and_may_work_in_place():
    with sandbox_for("onnx_relu_is_abs", None) as sandbox:
        assert sandbox.settled()[0].format == "onnx"
        failure = sandbox.attempt(ONNX).failure
        assert failure.kind == "different"
        assert sandbox.confirm(ONNX, failure).confirmed is True


def test_a_slow_import_inside_the_pass_is_not_a_hang(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import time\ntime.sleep(2)")
    monkeypatch.syspath_prepend(tmp_path)
    with sandbox_for("imports_slowly", timeout=1) as sandbox:
        assert sandbox.attempt(TANH).status == "passed"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import os\nos.abort()", "SIGABRT"),
        ("def other(m): return m", "has no 'run'; its functions are other"),
        ("def run(m, n): return m", "must take one argument"),
        ("import irtest.fuzz\nirtest.fuzz.fuzz('fuse', 'out')", "__main__"),
    ],
)
def test_a_target_that_cannot_be_loaded_is_bad_input(source, words, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    target = target_of(f"{tmp_path}/mine.py:run", None)
    with Sandbox(target, 10) as sandbox, pytest.raises(Error, match=words):
        sandbox.settled()
