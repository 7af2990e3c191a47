"""The stored reproducers of docs/findings.md. The tools themselves are not run, as they change."""

import json
import runpy
from inspect import signature
from pathlib import Path

import numpy as np
import onnx
import pytest

import irtest
from tests.compare.support import run_in_onnxruntime
from tests.markdown import ROOT, links

FOLDERS = sorted(path.parent for path in ROOT.glob("examples/findings/*/*/a.onnxtxt"))
PROGRAMS = sorted(path.parent for path in ROOT.glob("examples/findings/*/*/program.py"))
SCRIPTS = sorted(path.parent for path in ROOT.glob("examples/findings/*/*/repro.py"))


def folders_with(file, among=FOLDERS):
    chosen = [folder for folder in among if (folder / file).exists()]
    return pytest.mark.parametrize("folder", chosen, ids=lambda at: f"{at.parent.name}/{at.name}")


def model(path):
    return onnx.parser.parse_model(path.read_text("utf-8"))


def arrays(path):
    return {
        name: np.array(item["data"], item["dtype"]).reshape(item["shape"])
        for name, item in json.loads(path.read_text("utf-8")).items()
    }


def outputs(folder, side):
    """What onnxruntime gives on the witness, or `None` if it refuses the model or the witness."""
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    data = model(folder / f"{side}.onnxtxt").SerializeToString()
    try:
        return run_in_onnxruntime(data, arrays(folder / "witness.json"))
    except (errors.Fail, errors.InvalidGraph, errors.InvalidArgument):
        return None


def agree(expected, found, rtol=1e-6):
    return found is not None and all(
        (p.dtype, p.shape) == (q.dtype, q.shape) and np.allclose(q, p, rtol=rtol, atol=0)
        for p, q in zip(expected.values(), found.values(), strict=True)
    )


@folders_with("a.onnxtxt")
def test_the_tool_was_given_a_sound_model(folder):
    onnx.checker.check_model(model(folder / "a.onnxtxt"), full_check=True)
    ours = irtest.compile(folder / "a.onnxtxt")(**arrays(folder / "witness.json"))
    assert agree(outputs(folder, "a"), dict(enumerate(ours)))


@folders_with("b.onnxtxt")
def test_irtest_and_onnxruntime_both_tell_b_from_a(folder):
    assert not agree(outputs(folder, "a"), outputs(folder, "b"))
    assert irtest.diff(folder / "a.onnxtxt", folder / "b.onnxtxt").verdict == "different"


@folders_with("invalid.onnxtxt")
def test_the_checker_and_onnxruntime_both_refuse_an_invalid_result(folder):
    assert outputs(folder, "invalid") is None
    with pytest.raises((onnx.checker.ValidationError, onnx.shape_inference.InferenceError)):
        onnx.checker.check_model(model(folder / "invalid.onnxtxt"), full_check=True)


@folders_with("outputs.json")
def test_irtest_and_onnxruntime_both_tell_compiled_outputs_from_a(folder):
    stored = arrays(folder / "outputs.json")
    assert not agree(outputs(folder, "a"), stored)
    report = irtest.diff(
        folder / "a.onnxtxt",
        lambda *_, **__: tuple(stored.values()),
        inputs=folder / "witness.json",
        trials=1,
    )
    assert report.verdict == "different"
    np.testing.assert_equal(dict(report.witness), arrays(folder / "witness.json"))


def eagerly(folder):
    """The inputs of a PyTorch program by name, and its result."""
    defined = runpy.run_path(str(folder / "program.py"))
    program, tensors = defined["program"], defined["INPUTS"]
    inputs = dict(zip(signature(program).parameters, (x.numpy() for x in tensors), strict=True))
    return inputs, {"y": program(*tensors).numpy()}


@folders_with("b.onnxtxt", PROGRAMS)
def test_an_exported_model_differs_from_its_program(folder):
    inputs, expected = eagerly(folder)
    found = run_in_onnxruntime(model(folder / "b.onnxtxt").SerializeToString(), inputs)
    assert not agree(expected, found, rtol=1e-12)


@folders_with("invalid.onnxtxt", PROGRAMS)
def test_a_program_runs_and_onnxruntime_refuses_its_export(folder):
    inputs, _ = eagerly(folder)
    with pytest.raises(Exception, match="INVALID_GRAPH"):
        run_in_onnxruntime(model(folder / "invalid.onnxtxt").SerializeToString(), inputs)


def test_the_page_lists_every_reproducer():
    page = ROOT / "docs/findings.md"
    linked = {Path(page.parent, link).resolve() for link in links(page) if "/findings/" in link}
    assert sorted(linked) == sorted([*FOLDERS, *PROGRAMS, *SCRIPTS]) != []
