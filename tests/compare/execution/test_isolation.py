import faulthandler
import os
import signal
import subprocess
import sys

import onnx
import pytest

import irtest
from irtest.compare.execution import runtime
from tests.compare.support import INCONCLUSIVE, WITNESS, answer, graph

MODEL = graph("x: f32[4]", "y = tanh(x)", "y")

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("mood", "expected", "cause"),
    [
        ("crash-at-once", WITNESS, "SIGABRT"),
        ("raise", WITNESS, "KeyError: 'no such kernel'"),
        ("killed", INCONCLUSIVE, "SIGKILL, after printing 'running'"),
    ],
)
def test_a_runtime_that_dies_gets_a_verdict(plugins, mood, expected, cause):
    report = irtest.diff(MODEL, MODEL, runtime=f"moody:{mood}")
    assert answer(report) == expected
    assert cause in str(report)


@pytest.mark.parametrize(("timeout", "cause"), [(None, "hangs"), (4, "the time ran out")])
def test_a_hang_is_given_up(plugins, monkeypatch, timeout, cause):
    monkeypatch.setattr(runtime, "_PATIENCE", 2)
    report = irtest.diff(MODEL, MODEL, runtime="moody:hang", timeout=timeout)
    assert answer(report) == INCONCLUSIVE
    assert cause in report.reason


def test_what_a_runtime_prints_goes_to_stderr(plugins, capsys):
    irtest.diff(MODEL, MODEL, runtime="moody", trials=1)
    assert "running" in capsys.readouterr().err


def test_ctrl_c_ends_a_long_loop_in_onnxruntime(tmp_path):
    pytest.importorskip("onnxruntime")
    loop = """<ir_version: 10, opset_import: ["" : 21]> main (float[2] x, int64 n) => (float[2] y) {
      y = Loop(n, , x) <body = b (int64 i, bool c, float[2] p) => (bool d, float[2] q) {
        d = Identity(c)
        q = Sin(p)
      }>
    }"""
    onnx.save(onnx.parser.parse_model(loop), tmp_path / "loop.onnx")
    (tmp_path / "in.json").write_text('{"x": [1, 2], "n": 1000000000000}')
    line = ["run", "loop.onnx", "--inputs", "in.json", "--runtime", "onnxruntime"]
    with subprocess.Popen([sys.executable, "-m", "irtest", *line], cwd=tmp_path) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(6)
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(30) in (130, -signal.SIGINT)


def test_a_module_that_crashes_pytorch_does_not_take_us_along():
    torch = pytest.importorskip("torch")
    parent = os.getpid()

    class Fragile(torch.nn.Module):
        def forward(self, x):
            if os.getpid() != parent and not torch.compiler.is_compiling():
                faulthandler.disable()
                os.abort()
            return x.tanh()

    model, examples = Fragile(), (torch.ones(4),)
    report = irtest.diff(model, model, example_inputs=examples, runtime="torch")
    assert answer(report) == WITNESS
    assert "SIGABRT" in report.gaps[0].detail
