"""Real models against what real optimisers make of them, with no flags."""

import subprocess
import sys

import pytest

import irtest
from benchmarks.models import FAULTS, culprits, path, piper_inputs
from tests.compare.support import WITNESS, answer, reproduces

pytestmark = pytest.mark.slow

OPTIMISERS = ["onnxsim", "onnxslim", "onnxscript", "ort_basic", "ort_extended"]
OPTIMISED = [f"{m}.{o}" for m in ("minilm", "resnet50", "distilgpt2") for o in OPTIMISERS]
OPTIMISED += ["distilgpt2_kv.onnxslim", "distilgpt2_kv.onnxscript", "piper.onnxslim"]
OPTIMISED += ["t5.onnxslim", "t5.ort_extended", "piper.ort_extended"]


def diff(original, other, **options):
    if other.startswith("fault") and original == "piper":
        options["inputs"] = piper_inputs()
    return irtest.diff(path(original), path(other), **options)


@pytest.mark.parametrize("name", OPTIMISED)
def test_an_optimised_model_is_equivalent(name):
    report = diff(name.partition(".")[0], name)
    assert report.verdict == "equivalent", report


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_and_located(name):
    original = FAULTS[name].original
    report = diff(original, name)
    assert answer(report) == WITNESS, report
    assert set(report.culprit.b) & culprits(name), report
    assert len(report.culprit.b) <= 12
    # onnxruntime draws other random numbers than we do.
    assert original == "piper" or reproduces(report, path(original), path(name)), report


def test_the_command_exits_1_on_a_dropped_bias():
    command = [sys.executable, "-m", "irtest", "diff", path("minilm"), path("fault.dropped_bias")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "DIFFERENT" in result.stdout) == (1, True)


def test_float16_loses_only_precision():
    report = diff("minilm", "minilm.float16")
    assert (report.verdict, report.precision_only) == ("different", True)
    assert diff("minilm", "minilm.float16", min_cosine=0.999).verdict == "equivalent"


def test_a_quantised_model_gets_a_drift_report():
    report = diff("minilm", "minilm.quantized", min_cosine=0.8)
    assert report.verdict == "equivalent"
    assert report.lossy.largest_jump in [layer.name for layer in report.lossy.layers]


def test_onnxruntime_runs_minilm_right():
    assert diff("minilm", "minilm", runtime="onnxruntime").verdict == "equivalent"
