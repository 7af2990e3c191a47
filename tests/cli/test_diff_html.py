import json

import numpy as np
import pytest

from tests.views.html.support import box_names, find, parse, text


def read(folder):
    return parse((folder / "r.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("arguments", "heading"),
    [
        ("relu.irt aliased.irt", "Equivalent"),
        ("relu.irt abs.irt", "Different"),
        ("relu.irt abs.irt --json", "Different"),
        ("relu.irt abs.irt --atol 0.1 --dim N=2", "Different"),
        ("relu.irt relu.irt --runtime onnxruntime --trials 2", "Equivalent"),
        ("never.irt abs.irt", "Inconclusive"),
        ("relu.irt aliased.irt --structural", "Structure differs"),
        ("relu.irt relu.irt --structural --json", "Structure is equal"),
    ],
)
def test_the_page_comes_on_top_of_the_same_answer(cli, folder, arguments, heading):
    if "onnxruntime" in arguments:
        pytest.importorskip("onnxruntime")
    plain = cli("diff", *arguments.split())
    done = cli("diff", *arguments.split(), "--html", "r.html")
    assert (done.returncode, done.stdout, done.stderr) == (plain.returncode, plain.stdout, "")
    assert text(read(folder).find(".//h1")) == heading
    assert box_names(read(folder), "b")


def test_the_page_has_the_replay_line(cli, folder):
    done = cli("diff", "relu.irt", "abs.irt", "--json", "--witness", "w.npz", "--html", "r.html")
    assert text(find(read(folder), "command")[0]) == json.loads(done.stdout)["replay"]


def test_a_recording_and_a_function_are_plotted(cli, folder):
    np.savez("in.npz", x=np.full((1, 4), -2, np.float32))
    np.savez("out.npz", output_0=np.full((1, 4), 2, np.float32))
    (folder / "mine.py").write_text("def f(x):\n    print('called')\n    return abs(x)")
    for b in ("out.npz", "mine.py:f"):
        done = cli("diff", "relu.irt", b, "--inputs", "in.npz", "--json", "--html", "r.html")
        assert json.loads(done.stdout)["verdict"] == "different"
        assert "error 2," in text(find(read(folder), "plot", "wide")[0])


def test_a_model_from_a_pipe_is_drawn(shell, folder):
    done = shell("ln -s /dev/stdin p.irt; cat abs.irt | irtest diff relu.irt p.irt --html r.html")
    assert done.returncode == 1, done.stderr
    assert box_names(read(folder), "b", "culprit") == ["y"]


@pytest.mark.parametrize(("path", "message"), [("no/r.html", "no folder"), ("./abs.irt", "model")])
def test_a_bad_place_for_the_page_is_refused_at_once(cli, folder, path, message):
    done = cli("diff", "relu.irt", "abs.irt", "--html", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert (folder / "abs.irt").read_text().startswith("def main")
