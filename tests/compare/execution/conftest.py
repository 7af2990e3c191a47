import sys

import pytest

from benchmarks.runtime_faults import mock_runtime

MOODY = """
import os, signal, time
import irtest
from irtest.compare.rounding.oracle import Meter, Oracle, WeightCache

class Fused(Oracle):
    def result(self, var, call, operands, result):
        return result if call.op.name == "multiply" else result.astype("float16")

def prepare(request):
    run = irtest.compile(request.module)
    if request.option == "crash-at-once":
        os.abort()

    def moody(*arrays):
        print("running", flush=True)
        if request.option == "hang":
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            time.sleep(600)
        if request.option == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if request.option == "raise":
            raise KeyError("no such kernel")
        if request.option == "fused":
            exact = Fused(Meter(), WeightCache()).run(request.function, arrays)
            return [y.astype("float16") for y in (exact if isinstance(exact, tuple) else [exact])]
        wrong = request.option == "tanh" and "tanh" in str(request.module)
        return [y * y.dtype.type(1.01) if wrong else y for y in run(*arrays)]

    return moody
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """The runtimes `mock` and `moody`, in a folder on the path."""
    mock_runtime.install(tmp_path)
    (tmp_path / "moody.py").write_text(MOODY)
    (info := tmp_path / "moody-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: moody\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[irtest.runtimes]\nmoody = moody:prepare\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("moody", None)
