import json
import shlex

import numpy as np
import pytest

from irtest.cli import main

FUNCTIONS = """
import numpy as np

def square(x):
    return x * x

square.grad = lambda g, x: 2.01 * g * x
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "dot.irt").write_text("def main(a: f32[n], b: f32[n]):\n    return matmul(a, b)")
    (tmp_path / "log.irt").write_text("def main(x: f32[n]):\n    return log(x)")
    return tmp_path


def answer(capsys, *arguments):
    code = main(["gradcheck", "--json", *arguments])
    return code, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("length", "expected"), [(200, 0.2), (84, 0.3), (10, 0.01), (1, 0.001)])
def test_the_sweep_of_a_dot_product(length, expected, capsys):
    a, b = np.random.RandomState(1).uniform(size=(2, length)).astype("float32")
    np.savez("inputs.npz", a=a, b=b)
    code, found = answer(capsys, "dot.irt", "--inputs", "inputs.npz", "--sweep")
    assert code == 0
    assert [row["step"] for row in found["sweep"]] == pytest.approx(np.logspace(4, -5, 10))
    assert expected / 10 < found["sweep"][-1]["float32"] < expected * 10
    assert max(row["float64"] for row in found["sweep"]) < 1e-8


def test_a_step_out_of_the_domain_is_a_dash(capsys):
    assert main(["gradcheck", "log.irt", "--range", "x=1:2", "--sweep"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("gradient    PASSED")
    assert lines[-10].split() == ["1e+04", "-", "-"]


def test_dims_and_json(capsys):
    code, found = answer(capsys, "dot.irt", "--dim", "n=7", "--seed", "3", "--wrt", "a")
    assert (code, found["schema"], found["verdict"], found["elements"]) == (0, 1, "passed", 7)
    assert found["inputs"]["a"] == {"shape": [7], "dtype": "float32"}


def test_exit_codes(folder, capsys):
    (folder / "wrong_square.py").write_text(FUNCTIONS)
    code, found = answer(capsys, "wrong_square.py:square")
    assert code == 1
    assert found["wrong"]["analytic"] == pytest.approx(found["wrong"]["numeric"] * 1.005)
    np.save("negative.npy", -np.ones(3, "float32"))
    assert main(["gradcheck", "log.irt", "--inputs", "negative.npy", "--sweep"]) == 3
    assert main(["gradcheck", "missing.onnx"]) == 2


def test_a_difference_of_gradients_replays(folder, capsys):
    start = "def main(x: f32[4]):\n    on = greater(x, 0.0)\n"
    end = "    root = sqrt(z)\n    return where(on, root, 0.0)"
    (folder / "a.irt").write_text(f"{start}    z = where(on, x, 1.0)\n{end}")
    (folder / "b.irt").write_text(f"{start}    z = x\n{end}")
    assert main(["diff", "a.irt", "b.irt"]) == 0
    assert main(["diff", "a.irt", "b.irt", "--grad", "--witness", "w.npz"]) == 1
    replay = capsys.readouterr().out.splitlines()[-1].removeprefix("replay")
    assert main(shlex.split(replay)[1:]) == 1
    assert "the gradients differ on the given input" in capsys.readouterr().out


def test_a_detach_is_seen_though_each_model_brings_its_inputs(folder, capsys):
    pytest.importorskip("torch")
    (folder / "detaching.py").write_text(
        "import torch\n"
        "a = (lambda x: x * x), (torch.ones(3),)\n"
        "b = (lambda x: x * x.detach()), (torch.ones(3),)\n"
    )
    assert main(["diff", "detaching.py:a", "detaching.py:b", "--grad"]) == 1
    assert main(["gradcheck", "detaching.py:a", "--sweep"]) == 0
    assert main(["gradcheck", "detaching.py:b"]) == 1
