import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import irtest
from irtest.cli import main
from irtest.fuzz import assert_fixed, fuzz
from irtest.fuzz.campaign.summary import Summary
from irtest.fuzz.generator import generate
from tests.fuzz import subjects

IRTEST = [sys.executable, "-m", "irtest"]

ONNX_PASS = """
def run(model):
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type = "Abs"
    return model
"""


def ops_of(summary):
    return sorted(finding.record.ops for finding in summary.findings)


@pytest.mark.slow
def test_a_finding_reproduces_until_it_is_fixed(tmp_path, monkeypatch, capsys):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(ONNX_PASS)
    command = ["fuzz", "mine.py:run", "--format", "onnx", "--cases", "10", "-j1", "--out", "out"]
    assert main(command) == 1
    assert "onnxruntime confirms it" in capsys.readouterr().out
    (folder,) = (path for path in (tmp_path / "out").iterdir() if path.is_dir())
    (test,) = folder.glob("test_*.py")
    replay = irtest.diff(folder / "a.onnx", folder / "b.onnx", inputs=folder / "witness.npz")
    assert replay.verdict == "different"
    record = json.loads((folder / "finding.json").read_text())
    case = generate(record["seed"], format="onnx", favour=record["favour"])
    assert record["ops"] == ["Relu"] and b"Relu" in case.model.SerializeToString()

    assert main(command) == 1
    assert "1 finding, in" in (out := capsys.readouterr().out) and "after 10 earlier cases" in out
    assert main(["fuzz", "fuse", "--out", "out"]) == 2
    assert "holds a campaign against mine.py:run" in capsys.readouterr().err

    ran = subprocess.run([sys.executable, "-m", "pytest", test], cwd="/", capture_output=True)
    assert ran.returncode == 1 and b"DIFFERENT" in ran.stdout
    Path("mine.py").write_text(ONNX_PASS.replace("Abs", "Relu"))
    assert_fixed(folder)
    assert main(command) == 0
    assert "no longer fails" in (out := capsys.readouterr().out) and "never fired" in out


@pytest.mark.slow
def test_two_faults_are_two_findings_whatever_the_number_of_jobs(tmp_path):
    one, two = (fuzz(subjects.two_faults, tmp_path / str(n), cases=70, jobs=n) for n in (1, 2))
    assert ops_of(one) == [("relu",), ("subtract",)]
    assert [f.record.seed for f in one.findings] == [f.record.seed for f in two.findings]
    assert (one.fired, one.statuses) == (two.fired, two.statuses)


@pytest.mark.parametrize(
    "transform",
    [pytest.param(subjects.everything_commutes, marks=pytest.mark.slow), subjects.raises],
)
def test_a_fault_that_shows_on_many_ops_gives_few_findings(transform, tmp_path):
    summary = fuzz(transform, tmp_path, cases=80, jobs=1)
    assert summary.statuses["failed"] > 10 and 1 <= len(summary.findings) <= 5
    assert len(ops_of(summary)[0]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transform", "kind"), [(subjects.segfaults, "crash"), (subjects.spins, "hang")]
)
def test_the_campaign_goes_on_after_a_crash_or_a_hang(transform, kind, tmp_path):
    summary = fuzz(transform, tmp_path, cases=60, jobs=1, timeout=2)
    assert summary.cases == 60 and ops_of(summary) == [("relu",)]
    assert summary.findings[0].record.kind == kind


def test_a_correct_pass_has_no_findings(tmp_path):
    summary = fuzz("canonicalize", tmp_path, cases=30, jobs=1)
    assert (summary.exit_code, summary.statuses) == (0, {"passed": 30}) and summary.fired


def test_cases_that_are_not_judged_are_shown_and_are_no_success(tmp_path):
    summary = fuzz(subjects.refuses, tmp_path, cases=5, jobs=1)
    assert summary.exit_code == 3 and "5 like seed 0: not today" in str(summary)


def test_a_campaign_of_no_cases_is_no_success():
    assert Summary("fuse").exit_code == 3 and "no case could be judged" in str(Summary("fuse"))


def test_ctrl_c_keeps_the_findings_and_ends_the_workers(tmp_path):
    target = "tests.fuzz.subjects:relu_is_absolute"
    command = [*IRTEST, "fuzz", target, "--seconds", "600", "-j1", "--out", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, start_new_session=True, **pipes) as process:
        next(line for line in process.stderr if "1 finding" in line)
        os.killpg(process.pid, signal.SIGINT)
        # Workers inherit the pipes, which close only when the last has ended.
        out, err = process.communicate()
    assert process.returncode == 130 and "interrupted" in out and "Traceback" not in err
    assert (tmp_path / "001-wrong-result" / "b.irt").exists()


def test_a_target_that_cannot_be_imported_is_exit_2(tmp_path, capsys):
    assert main(["fuzz", "no_such_module:run", "--out", str(tmp_path / "out")]) == 2
    assert "cannot import no_such_module" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_folder_of_version_1_is_continued_and_a_newer_one_refused(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "formats/version1/findings", tmp_path / "out")
    summary = fuzz(subjects.relu_is_absolute, out, cases=1, jobs=1)
    assert ops_of(summary) == [("relu",)] and summary.continued_at == 40
    record = summary.findings[0].folder / "finding.json"
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(irtest.Error, match="has version 2"):
        assert_fixed(record.parent)


def test_reduce_writes_the_small_model(tmp_path, capsys):
    irtest.ir.files.write(generate(0, favour={"relu": 1e9}).module, big := tmp_path / "big.irt")
    small = tmp_path / "small.onnx"
    target = "tests.fuzz.subjects:onnx_relu_is_abs"
    assert main(["reduce", str(big), "--pass", target, "-o", str(small)]) == 0
    assert subjects.ops_of(irtest.load(small)) == ["relu"]
    assert "(Relu)" in capsys.readouterr().out
