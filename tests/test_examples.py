"""The demo, and the founding case in each of its variations."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import irtest
from examples import founding_case
from irtest.ir import Op

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(path):
    return subprocess.run([sys.executable, path], capture_output=True, text=True)


@pytest.fixture
def kernels_run(monkeypatch):
    """The ops that are called on floats. Type inference calls some on integer shapes."""
    names, call = [], Op.__call__

    def spy(op, *operands, **attrs):
        names.extend([op.name] * any(np.asarray(item).dtype.kind == "f" for item in operands))
        return call(op, *operands, **attrs)

    monkeypatch.setattr(Op, "__call__", spy)
    return names


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("a trivial binding is dropped", "drops 1 trivial binding"),
        ("a shape and a constant move inline", "inlines 2 constants"),
        ("a constant is returned directly", "inlines 1 constant"),
        ("the bindings move into a dataflow block", "other blocks"),
    ],
)
def test_a_harmless_change_breaks_structure_but_not_the_round_trip(change, why, kernels_run):
    text, harmless_pass = founding_case.VARIATIONS[change]
    model = irtest.parse(text)
    irtest.assert_structural_equal(model, founding_case.through_python(model))
    with pytest.raises(AssertionError, match=why):
        irtest.assert_structural_equal(model, founding_case.through_python(harmless_pass(model)))
    assert irtest.assert_roundtrip(model, passes=[harmless_pass]).evidence == "proved"
    assert kernels_run == []


def test_kernels_are_seen_when_graphs_do_run(kernels_run):
    report = irtest.diff(EXAMPLES / "tested/a.onnxtxt", EXAMPLES / "tested/b.onnxtxt", trials=1)
    assert report.evidence == "tested"
    assert "matmul" in kernels_run


def test_the_founding_example_tells_every_variation(capsys):
    founding_case.main()
    printed = capsys.readouterr().out
    assert printed.count("assert_structural_equal fails") == 4
    assert printed.count("assert_roundtrip passes: proved") == 4


def test_the_demo_shows_three_verdicts():
    done = run_example(EXAMPLES / "demo.py")
    assert done.returncode == 0, done.stdout + done.stderr
    _, proved, tested, fault = done.stdout.split("$ irtest diff")
    assert "proved" in proved.split("\n", 1)[1]
    assert "tested" in tested.split("\n", 1)[1]
    assert "DIFFERENT" in fault


@pytest.mark.slow
def test_the_demo_fails_when_a_verdict_is_not_the_expected_one(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples")
    shutil.copy(copy / "fault/a.onnxtxt", copy / "fault/b.onnxtxt")
    done = run_example(copy / "demo.py")
    assert done.returncode == 1
    assert "exit 0, but expected 1" in done.stdout
