import json
import shlex
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import irtest
from irtest.cli import progress


@pytest.mark.parametrize(
    ("a", "b", "code", "verdict", "evidence"),
    [
        ("relu.irt", "relu.irt", 0, "equivalent", "structural"),
        ("relu.irt", "aliased.irt", 0, "equivalent", "proved"),
        ("relu.irt", "abs.irt", 1, "different", "witness"),
        ("never.irt", "relu.irt", 3, "inconclusive", None),
    ],
)
def test_each_verdict_has_its_exit_code(shell, a, b, code, verdict, evidence):
    done = shell(f"irtest diff {a} {b} --json")
    answer = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (code, "")
    assert (answer["schema"], answer["verdict"], answer["evidence"]) == (1, verdict, evidence)


@pytest.mark.parametrize(("meaning", "code"), [("plain.onnx", 0), ("ops.py:wrong", 1)])
def test_a_private_op_is_given_its_meaning(shell, meaning, code):
    head = '<ir_version: 10, opset_import: ["" : 18, "acme" : 1]> g (float[N] x) => (float[N] y)'
    for name, op in (("plain", "Relu"), ("fused", "acme.Ramp")):
        onnx.save(onnx.parser.parse_model(f"{head} {{ y = {op}(x) }}"), f"{name}.onnx")
    Path("ops.py").write_text("def wrong(x):\n    return abs(x)\n")
    assert shell(f"irtest diff plain.onnx fused.onnx --op acme.Ramp={meaning}").returncode == code


def test_a_log_shows_how_far_slow_work_is(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.01)
    with progress.working("loading") as report:
        report("regions", 3, 4)
        seen, end = "", time.monotonic() + 60
        while "irtest: regions, 75%, after" not in seen and time.monotonic() < end:
            seen += capsys.readouterr().err
            time.sleep(0.02)
    assert "irtest: regions, 75%, after" in seen


def test_the_terminal_shows_what_python_does(cli):
    assert cli("diff", "relu.irt", "aliased.irt").stdout.rstrip() == (
        str(irtest.diff("relu.irt", "aliased.irt")).rstrip()
    )


def test_structural_stops_at_the_structure_and_exits_by_it(cli):
    assert cli("diff", "relu.irt", "relu.irt", "--structural").returncode == 0
    done = cli("diff", "relu.irt", "aliased.irt", "--structural")
    assert done.returncode == 1
    assert "trivial binding" in done.stdout
    assert "semantics" not in done.stdout
    done = cli("diff", "relu.irt", "aliased.irt", "--structural", "--json")
    assert (done.returncode, json.loads(done.stdout)["structural_equal"]) == (1, False)


def test_the_replay_line_replays_the_witness_in_a_shell(cli, shell, folder):
    (folder / "-it's a.irt").write_text('def main(x: f32[N] @ "in/x:0"): return relu(x)')
    (folder / "b\n$b.irt").write_text("def main(x: f32[N]): return where(greater(x, 0.0), x, 0.0)")
    flags = ["--json", "--nonfinite", "--dim", "N=3", "--trials", "40", "--witness", "my w.npz"]
    first = json.loads(cli("diff", *flags, "--", "-it's a.irt", "b\n$b.irt").stdout)
    assert np.isnan(np.load("my w.npz")["in/x:0"]).any()
    assert "--trials" not in first["replay"]
    done = shell(f"{first['replay']} --json")
    assert done.returncode == 1, done.stderr
    assert json.loads(done.stdout)["witness"] == {"in/x:0": {"shape": [3], "dtype": "float32"}}


def test_without_a_witness_file_the_replay_line_makes_one(cli, folder):
    line = cli("diff", "relu.irt", "abs.irt", "--range", "x=-9:-8").stdout.splitlines()[-1]
    assert line.startswith("replay")
    assert cli(*shlex.split(line, comments=True)[2:]).returncode == 1
    values = np.load(folder / "witness.npz")["x"]
    assert ((values >= -9) & (values <= -8)).all()


def test_no_witness_is_written_for_equivalent_models(cli, folder):
    assert cli("diff", "relu.irt", "aliased.irt", "--witness", "w.npz").returncode == 0
    assert not (folder / "w.npz").exists()


def test_a_witness_that_cannot_be_written_does_not_swallow_the_verdict(cli):
    done = cli("diff", "relu.irt", "abs.irt", "--witness", "w" * 300)
    assert (done.returncode, "DIFFERENT" in done.stdout) == (2, True)
    assert "cannot write" in done.stderr


def test_every_flag_reaches_its_option(cli, monkeypatch):
    seen, report = {}, irtest.diff("relu.irt", "relu.irt")
    monkeypatch.setattr(
        "irtest.comparison.diff", lambda a, b, **options: seen.update(options) or report
    )
    flags = """
        --inputs in.npz --dim N=4,M=2 --dim 'past + 1=3' --range a/b:0=-1.5:2,c,d=0:9007199254740993
        --nonfinite --rtol 0.1 --atol 0.2 --min-cosine 0.9 --trials 7 --seed 8
        --runtime onnxruntime:CPU --map in:0=x/y:1 --only out:0 --only p,q --grad
        --timeout 2.5 --dim T=N+M,S=1:9
    """
    assert cli("diff", "relu.irt", "relu.irt", *shlex.split(flags)).returncode == 0
    assert callable(seen.pop("progress"))
    assert seen == {
        "example_inputs": None,
        "inputs": "in.npz",
        "dims": {"N": 4, "M": 2, "past + 1": 3, "T": "N+M", "S": (1, 9)},
        "timeout": 2.5,
        "ranges": {"a/b:0": (-1.5, 2), "c,d": (0, 2**53 + 1)},
        "nonfinite": True,
        "rtol": 0.1,
        "atol": 0.2,
        "min_cosine": 0.9,
        "trials": 7,
        "seed": 8,
        "runtime": "onnxruntime:CPU",
        "map": {"in:0": "x/y:1"},
        "only": ("out:0", "p,q"),
        "grad": True,
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dim N", "expected NAME=SIZE, found 'N'"),
        ("--dim N=4,M", "found 'M'"),
        ("--dim N=1.5", "expected NAME=SIZE"),
        ("--dim N=four", "no dim called 'four'"),
        ("--timeout 0", "above 0"),
        ("--dim N=1 --dim N=2", "two values"),
        ("--dim K=2", "no dim called 'K'"),
        ("--range x=1", "expected INPUT=LOW:HIGH"),
        ("--range x=2:1", "range of x"),
        ("--trials -1", "at least 0"),
        ("--runtime abacus", "unknown runtime"),
        ("--inputs nowhere.npz", "nowhere.npz"),
        ("--witness no/such/w.npz", "no folder"),
    ],
)
def test_a_bad_flag_is_trouble(cli, flags, message):
    done = cli("diff", "relu.irt", "abs.irt", *flags.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_recorded_outputs_can_stand_for_b(cli):
    assert cli("run", "relu.irt", "--save-inputs", "in.npz", "-o", "out.npz").returncode == 0
    assert cli("diff", "relu.irt", "out.npz", "--inputs", "in.npz").returncode == 0
    done = cli("diff", "abs.irt", "out.npz", "--inputs", "in.npz", "--witness", "w.npz", "--json")
    assert cli(*shlex.split(json.loads(done.stdout)["replay"])[1:]).returncode == 1
