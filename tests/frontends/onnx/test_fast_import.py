import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.frontends.onnx.support import model

LOAD = """
import sys, irtest
module = irtest.load(sys.argv[1])
assert "elu(" in str(module)
"""
USE_ONNX = """
import onnx, pickle
from irtest.frontends.onnx import fast_import
assert fast_import.ModelProto is onnx.ModelProto is onnx.onnx_ml_pb2.ModelProto
assert onnx.onnx_cpp2py_export.checker.ValidationError is onnx.checker.ValidationError
assert onnx.defs.get_schema("Elu").attributes["alpha"].default_value.f == 1
proto = pickle.loads(pickle.dumps(onnx.load(sys.argv[1])))
onnx.checker.check_model(proto, full_check=True)
assert irtest.diff(module, proto).evidence == "structural"
"""


@pytest.fixture
def run(tmp_path):
    proto = model("(float[3] x) => (float[3] y) {z = Mul(x, w) y = Elu(z)}")
    proto.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    onnx.save(proto, tmp_path / "m.onnx")

    def run(code):
        command = [sys.executable, "-W", "error", "-c", code, tmp_path / "m.onnx"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")

    return run


def test_a_proof_imports_no_heavy_package_and_onnx_still_works_after_it(run):
    heavy = {"onnx", "ml_dtypes", "scipy", "networkx"}
    proof = f"""
from irtest.passes import canonicalize
assert irtest.diff(sys.argv[1], canonicalize(module)).evidence in ("proved", "structural")
assert not {heavy} & {{name.partition(".")[0] for name in sys.modules}}
"""
    run(LOAD + proof + USE_ONNX)


def test_an_onnx_that_is_already_imported_is_used(run):
    finders = "import onnx, sys\nfinders = list(sys.meta_path)"
    run(finders + LOAD + "assert sys.meta_path == finders" + USE_ONNX)


def test_an_onnx_that_is_laid_out_otherwise_is_imported_whole(run):
    hide_once = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
def hiding(name, *more):
    return find(name, *more) if "onnx" in sys.modules or name != "onnx.onnx_ml_pb2" else None
import sys
PathFinder.find_spec = hiding
"""
    run(hide_once + LOAD + "assert 'onnx' in sys.modules" + USE_ONNX)
