"""`FILE.py:NAME` as a model."""

import json

import pytest

SOURCE = """
import numpy as np
import irtest
from beside import TEXT

print("noise on stdout")
module = irtest.parse(TEXT)
pair = module, (np.ones((2, 4), "float32"),)
number = 3

def build():
    return irtest.to_onnx(module)

def build_pair(unused=None):
    return pair

def on_arrays(x):
    return np.maximum(x, 0)

def broken():
    raise ValueError("no weights")

random = irtest.parse(f"def main(x: f64[2]): return add(x, {np.random.rand()})")
"""


@pytest.fixture(autouse=True)
def sources(folder):
    (folder / "lib").mkdir()
    (folder / "lib/beside.py").write_text("TEXT = 'def main(x: f32[N, 4]): return relu(x)'")
    (folder / "lib/models.py").write_text(SOURCE)


@pytest.mark.parametrize("name", ["module", "pair", "build", "build_pair", "on_arrays"])
def test_what_a_name_may_stand_for(cli, name):
    done = cli("diff", "relu.irt", f"lib/models.py:{name}", "--json")
    assert json.loads(done.stdout)["verdict"] == "equivalent"
    assert cli("diff", "abs.irt", f"lib/models.py:{name}").returncode == 1


def test_a_file_runs_once_so_that_its_models_share_random_weights(shell):
    done = shell("irtest diff lib/models.py:random ./lib/models.py:random")
    assert (done.returncode, done.stderr) == (0, "noise on stdout\n")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("lib/models.py", "as in lib/models.py:model"),
        ("lib/models.py:modul", "has no 'modul'; it defines TEXT, module, pair"),
        ("lib/models.py:number", "gives a value of type int"),
        ("lib/models.py:broken", "raised ValueError at line 21: no weights"),
        ("lib/absent.py:model", "no such file"),
        ("quits.py:model", "importing quits.py raised SystemExit at line 1"),
    ],
)
def test_what_it_may_not(cli, folder, argument, message):
    (folder / "quits.py").write_text("raise SystemExit(0)")
    done = cli("show", argument)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_torch_module_with_its_example_inputs(cli, folder):
    pytest.importorskip("torch")
    (folder / "net.py").write_text(
        "import torch\nnet = torch.nn.ReLU().eval(), (torch.ones(2, 4),)"
    )
    assert cli("diff", "relu.irt", "net.py:net").returncode == 0
    assert cli("diff", "net.py:net", "abs.irt").returncode == 1
    assert "relu(" in cli("show", "net.py:net").stdout
