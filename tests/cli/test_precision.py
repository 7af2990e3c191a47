import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from irtest.lossy.narrowing.onnx_writer import mixed_model
from tests.lossy.support import normed, samples


@pytest.fixture(autouse=True)
def files(folder):
    proto = normed()
    proto.graph.node[1].name = "<b>\x1b[31m"
    onnx.save(proto, "a.onnx")
    Path("in").mkdir()
    for at, sample in enumerate(samples(4, 16)):
        np.save(f"in/{at}.npy", sample["x"])


def test_the_written_model_passes_diff_and_can_be_ranked(cli):
    done = cli("precision", "a.onnx", "--to", "float16", "--inputs", "in", "-o", "b.onnx", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["overflows"], found["trust"]["given"]) == (
        0,
        ["square", "mean"],
        3,
    )
    assert done.stderr == "irtest: wrote b.onnx\n"
    assert found["keep"][1:] == ["MEAN", "ROOT"]
    assert (
        cli("diff", "a.onnx", "b.onnx", "--inputs", "in", "--min-cosine", "0.999").returncode == 0
    )
    ranking = json.loads(cli("precision", "a.onnx", "b.onnx", "--json").stdout)["ranking"]
    assert 50 < ranking[0]["sqnr"] <= ranking[-1]["sqnr"]
    assert {"w", "v", "h"} <= {harm["names"][0] for harm in ranking}


def test_a_model_that_fails_its_check_is_not_written(cli, monkeypatch):
    def spoiled(units, kept, masks):
        return mixed_model(units, (), masks)

    monkeypatch.setattr("irtest.lossy.narrowing.mixed_model", spoiled)
    done = cli("precision", "a.onnx", "--to", "float16", "--inputs", "in", "-o", "b.onnx")
    assert (done.returncode, Path("b.onnx").exists()) == (1, False)
    assert "misses" in done.stdout
    assert "not written" in done.stderr


def test_names_stay_text_on_the_terminal_and_the_page(cli):
    done = cli("precision", "a.onnx", "--to", "float16", "--html", "page.html")
    page = Path("page.html").read_text()
    assert "square   (overflows, kept)" in done.stdout
    assert "give some with --inputs" in done.stdout
    assert "\x1b" not in done.stdout + page
    assert "&lt;b&gt;" in page
    assert page.count("<svg") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.onnx", "--to"),
        ("a.onnx --to float16 -o ./a.onnx", "also a model"),
        ("a.onnx --to float16 -o x --html x", "also a model"),
        ("a.onnx --to float16 -o x --html x.data", "the other output"),
        ("a.onnx a.onnx -o b.onnx", "needs --to"),
        ("relu.irt --to float16 -o b.onnx", "one ONNX model"),
        ("absent.onnx --to float16", "absent.onnx"),
    ],
)
def test_bad_usage_is_trouble(cli, arguments, message):
    done = cli("precision", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        ("b.onnx --to float16 --html w.data", "w.data"),
        ("a.onnx b.onnx --html w.data", "w.data"),
        ("b.onnx --to float16 -o w", "w.data"),
        ("a.onnx --to float16 --inputs in -o in/1.npy", "in/1.npy"),
        ("net.py:net --to float16 --html net.py", "net.py"),
    ],
)
def test_nothing_that_is_read_is_overwritten(cli, arguments, file):
    onnx.save(normed(), "b.onnx", save_as_external_data=True, location="w.data")
    Path("net.py").write_text("net = None")
    before = Path(file).read_bytes()
    done = cli("precision", *arguments.split())
    assert (done.returncode, Path(file).read_bytes()) == (2, before)
    assert "name another file" in done.stderr
