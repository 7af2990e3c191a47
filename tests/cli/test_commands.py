"""`show`, `run`, `emit`, `opt` and `roundtrip`."""

import json
import runpy

import numpy as np
import onnx
import pytest

import irtest
from irtest.codegen import TARGETS

WEIGHTS = np.random.default_rng(0).integers(0, 99, (50, 40)).tolist()


@pytest.fixture(autouse=True)
def sources(folder):
    lookup = f"@outputs('rows')\ndef main(ids: i64[N]): return gather(f32({WEIGHTS}), ids)"
    (folder / "lookup.irt").write_text(lookup)
    (folder / "user_passes.py").write_text(
        "import irtest\n"
        "def spoil(module): return irtest.parse(str(module).replace('relu', 'tanh'))\n"
        "def crash(module): raise KeyError('w')\n"
    )


def test_show_elides_large_constants_unless_asked(cli):
    assert len(cli("show", "lookup.irt").stdout) < 400
    full = irtest.parse(cli("show", "lookup.irt", "--full").stdout)
    irtest.assert_structural_equal("lookup.irt", full)


@pytest.mark.parametrize("runtime", ["numpy", "onnxruntime"])
def test_run_on_given_inputs(cli, folder, runtime):
    pytest.importorskip(runtime)
    (folder / "in.json").write_text('{"ids": [3, 0]}')
    done = cli("run", "lookup.irt", "--inputs", "in.json", "--runtime", runtime, "-o", "out.npz")
    assert "output  rows  f32[2, 40]" in done.stdout
    assert np.load("out.npz")["rows"].tolist() == [WEIGHTS[3], WEIGHTS[0]]


def test_run_generates_valid_inputs_by_seed(cli):
    done = cli("run", "lookup.irt", "--dim", "N=300", "--save-inputs", "in.npz", "-o", "out.npz")
    assert done.returncode == 0
    ids = np.load("in.npz")["ids"]
    assert ids.shape == (300,)
    assert (np.load("out.npz")["rows"] == np.array(WEIGHTS)[ids]).all()
    assert cli("run", "lookup.irt", "--dim", "N=300").stdout == done.stdout
    assert cli("run", "lookup.irt", "--dim", "N=300", "--seed", "1").stdout != done.stdout


def test_run_shows_every_sample_but_saves_only_one(cli, folder):
    (folder / "in.json").write_text('[{"ids": [1]}, {"ids": [2, 3]}]')
    assert cli("run", "lookup.irt", "--inputs", "in.json").stdout.count("output") == 2
    done = cli("run", "lookup.irt", "--inputs", "in.json", "-o", "out.npz")
    assert done.returncode == 2
    assert "2 samples" in done.stderr


def test_run_says_where_the_model_refuses_its_input(cli, folder):
    (folder / "in.json").write_text('{"ids": [50]}')
    done = cli("run", "lookup.irt", "--inputs", "in.json")
    assert done.returncode == 2
    assert "gather" in done.stderr


def test_run_picks_a_function(cli, folder):
    (folder / "two.irt").write_text("def main(x: f32[2]): return x\ndef g(y: i32[3]): return y")
    assert "i32[3]" in cli("run", "two.irt", "--function", "g").stdout


def test_emitted_numpy_runs_with_its_weights_beside_it(cli, folder):
    done = cli(
        "emit", "lookup.irt", "--target", "numpy", "-o", "m.py", "--weights", "w.safetensors"
    )
    assert done.returncode == 0
    assert len((folder / "m.py").read_text()) < 1000
    assert np.reshape(runpy.run_path("m.py")["main"](np.array([7])), -1).tolist() == WEIGHTS[7]


def test_emitted_builder_source_is_a_model_again(cli, folder):
    (folder / "built.py").write_text(cli("emit", "lookup.irt", "--target", "builder").stdout)
    assert cli("diff", "lookup.irt", "built.py:build", "--structural").returncode == 0


def test_emit_onnx(cli):
    assert cli("emit", "lookup.irt", "--target", "onnx").returncode == 2
    assert cli("emit", "lookup.irt", "-o", "m.onnx").returncode == 0
    onnx.checker.check_model("m.onnx")
    assert cli("diff", "lookup.irt", "m.onnx").returncode == 0


def test_emit_offers_every_target(cli):
    assert all(target in cli("emit", "--help").stdout for target in TARGETS)


@pytest.mark.parametrize("output", ["out.irt", "out.onnx"])
def test_opt_writes_the_format_that_the_name_says(cli, output):
    assert cli("opt", "aliased.irt", "--passes", "canonicalize,fuse", "-o", output).returncode == 0
    irtest.assert_structural_equal("relu.irt", output)


def test_opt_keeps_its_instruments_off_stdout(cli):
    done = cli("opt", "aliased.irt", "--print-changes", "--time", "--check")
    irtest.assert_structural_equal("relu.irt", irtest.parse(done.stdout))
    assert "simplify: changed" in done.stderr
    assert "total" in done.stderr


def test_opt_with_check_writes_nothing_after_an_unsound_pass(cli, folder):
    done = cli("opt", "relu.irt", "--passes", "user_passes:spoil", "--check", "-o", "out.irt")
    assert done.returncode == 1
    assert done.stdout.startswith("pass spoil changed the meaning")
    assert not (folder / "out.irt").exists()


def test_opt_lists_its_passes(cli):
    assert "\nfuse " in cli("opt", "--list").stdout


def test_roundtrip(shell):
    done = shell("irtest roundtrip aliased.irt --via text --passes canonicalize,fuse --json")
    assert (done.returncode, json.loads(done.stdout)["evidence"]) == (0, "proved")


@pytest.mark.parametrize("flag", ["--via", "--passes"])
def test_roundtrip_names_the_stage_that_lost_the_meaning(cli, flag):
    done = cli("roundtrip", "relu.irt", flag, "user_passes:spoil", "--json")
    assert (done.returncode, json.loads(done.stdout)["stage"]) == (1, "spoil")


@pytest.mark.parametrize("command", ["opt", "roundtrip"])
def test_a_pass_that_raises_is_trouble(cli, command):
    done = cli(command, "relu.irt", "--passes", "user_passes:crash")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("irtest: pass crash")
