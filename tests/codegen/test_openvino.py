import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest

import irtest
from tests.compare.execution.models import transformer
from tests.compare.support import TESTED, WITNESS, answer, graph

# Importing it here would send its telemetry.
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("openvino"), reason="no OpenVINO")]


def test_its_telemetry_is_never_loaded():
    code = """
import sys, irtest
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
irtest.compile(irtest.parse("def main(x: f32[1]):\\n    return relu(x)"), "openvino")([1])
assert "openvino" in sys.modules and "openvino_telemetry" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_unread_inputs_repeated_outputs_and_dtypes_that_numpy_lacks():
    model = graph("u: f32[2], x: bf16[2], s: i64[()]", "y = add(x, x)", "(y, s, y)")
    x = np.array([1, 1.5], ml_dtypes.bfloat16)
    y, s, again = irtest.compile(model, "openvino:f32")([0, 0], x, 7)
    assert (y.dtype, y.tolist(), s.tolist(), again.tolist()) == (x.dtype, [2, 3], 7, [2, 3])


def test_float32_passes():
    model = transformer(1)
    assert answer(irtest.diff(model, model, runtime="openvino:f32")) == TESTED


@pytest.mark.parametrize(("option", "dtype"), [("bf16", "bfloat16"), ("f16", "float16")])
def test_a_narrow_precision_is_named_or_refused(option, dtype):
    model = transformer(1)
    try:
        report = irtest.diff(model, model, runtime=f"openvino:{option}")
    except irtest.Error as error:
        assert f"cannot compute in {option} on this CPU" in str(error)
    else:
        fault = report.runtime_fault
        assert (answer(report), fault.rounding, fault.avoided_by) == (
            WITNESS,
            dtype,
            "openvino:f32",
        )


@pytest.mark.skipif(find_spec("openvino") and version("openvino") != "2026.5.1", reason="its fault")
def test_a_crash_of_its_own_is_located():
    model = transformer(2)
    report = irtest.diff(model, model, runtime="openvino:f32")
    assert "SIGSEGV" in report.runtime_fault.detail
    assert "probs1" in report.culprit.b and len(report.culprit.b) <= 8


def test_an_unknown_precision():
    with pytest.raises(irtest.Error, match="takes f32, f16, bf16 or nothing"):
        irtest.compile(graph("x: f32[1]", "relu(x)"), "openvino:int8")
