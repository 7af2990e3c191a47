"""`diff` shares nothing between threads, and leaves the process as it found it."""

import gc
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import irtest
from irtest.base import gc_pause
from irtest.base.warnings import no_warnings

EXAMPLES = Path(__file__).parents[2] / "examples"
PAIRS = [
    [str(EXAMPLES / name / f"{side}.onnxtxt") for side in "ab"]
    for name in ("fault", "tested", "proved")
]

COLD = """
import gc, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy
import irtest

filters = list(warnings.filters)

def text(body):
    return irtest.parse(f"def main(x: f32[n, 4]): return {{body}}")

def report(job):
    a, b, options = job
    a, b = (model if model.endswith(".onnxtxt") else text(model) for model in (a, b))
    found = irtest.diff(a, b, **options)
    return str(found), [array.tobytes() for array in (found.witness or {{}}).values()]

def together(job):
    start.wait()
    return report(job)

jobs = [(a, b, {{}}) for a, b in {pairs!r}]
jobs += [("gelu(x)", "gelu(x, tanh=True)", {{}})]
jobs += [("add(x, x)", "multiply(x, 2.0)", {{"grad": True}})]
jobs += [("relu(x)", "absolute(x)", {{"max_elements": 1}}), ("relu(x)", "x", {{"rtol": 0.1}})]
start = threading.Barrier(len(jobs))
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(len(jobs)) as pool:
    found = list(pool.map(together, jobs))
assert found == list(map(report, jobs))
assert gc.isenabled()
assert warnings.filters == filters
"""


def test_threads_that_start_cold_give_the_reports_of_one():
    script = COLD.format(pairs=PAIRS)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def global_state():
    return (
        repr(np.random.get_state()),
        np.geterr(),
        np.get_printoptions(),
        list(warnings.filters),
        (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        sys.getrecursionlimit(),
    )


@pytest.mark.parametrize("options", [{}, {"grad": True}, {"rtol": 1e-3}, {"nonfinite": True}])
def test_the_settings_of_the_process_are_neither_changed_nor_heeded(options):
    usual = [str(irtest.diff(*models, **options)) for models in PAIRS]
    with (
        np.errstate(all="raise"),
        np.printoptions(precision=1, threshold=2, legacy="1.13"),
        warnings.catch_warnings(action="error"),
    ):
        before = global_state()
        assert [str(irtest.diff(*models, **options)) for models in PAIRS] == usual
        assert global_state() == before


def test_the_collector_runs_again_when_the_last_pause_ends():
    first, second = gc_pause.paused(), gc_pause.paused()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert not gc.isenabled()
    second.__exit__(None, None, None)
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        irtest.diff(*PAIRS[2])
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_warnings_are_silenced_only_in_the_thread_that_asks():
    with warnings.catch_warnings(record=True, action="always") as heard:
        before = list(warnings.filters)
        with no_warnings():
            warnings.warn("ours", stacklevel=1)
            other = threading.Thread(target=warnings.warn, args=["theirs"])
            other.start()
            other.join()
        assert warnings.filters == before
    assert [str(warning.message) for warning in heard] == ["theirs"]
