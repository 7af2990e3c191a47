"""Every pair of the corpus, with its own options and no others."""

import json
import math
from pathlib import Path

import onnx
import pytest

import irtest
from irtest.ops.evaluator import Evaluator
from tests.compare.support import reproduces

PAIRS = Path(__file__).parents[1] / "pairs"
CASES = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(PAIRS.glob("*/case.json"))
}
FAULTS = [name for name, case in CASES.items() if case["expect"] == "different"]
SPELLINGS = [name for name, case in CASES.items() if case["kind"] == "spelling"]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]


def models(name):
    return [onnx.parser.parse_model((PAIRS / name / f"{s}.onnxtxt").read_text()) for s in "ab"]


def slow_if_large(name):
    shapes = (value.type.tensor_type.shape.dim for value in models(name)[0].graph.input)
    elements = sum(math.prod(dim.dim_value for dim in shape) for shape in shapes)
    return pytest.param(name, marks=[pytest.mark.slow] * (elements > 20_000))


def diff(name, a, b, **options):
    return irtest.diff(a, b, **CASES[name].get("options", {}), **options)


def wrapped(model):
    """`model` between ops that both sides share, and that keep ties and zeros."""
    graph, before, after = model.graph, [], []
    for value in graph.input:
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            inner, value.name = value.name, f"outer_{value.name}"
            before.append(onnx.helper.make_node("Neg", [value.name], [inner]))
    for value in graph.output:
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            inner, value.name = value.name, f"outer_{value.name}"
            after.append(onnx.helper.make_node("Add", [inner, inner], [f"outer_twice_{inner}"]))
            after.append(onnx.helper.make_node("Neg", [f"outer_twice_{inner}"], [value.name]))
    nodes = [*before, *graph.node, *after]
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, "main", graph.input, graph.output, graph.initializer)
    )
    return model


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CASES)
def test_verdict_witness_and_culprit(name, seed):
    a, b = models(name)
    report = diff(name, a, b, seed=seed)
    assert report.verdict == CASES[name]["expect"], report
    if report.evidence == "witness":
        assert reproduces(report, a.SerializeToString(), b.SerializeToString()), report
        assert diff(name, a, b, inputs=report.witness).verdict == "different"
    if name in FAULTS:
        assert set(report.culprit.b) & set(CASES[name]["culprit"]), report


@pytest.mark.parametrize("name", FAULTS)
def test_the_stored_witness_shows_the_fault(name):
    report = diff(name, *models(name), inputs=PAIRS / name / "witness.json")
    assert report.verdict == "different"
    assert set(report.culprit.b) & set(CASES[name]["culprit"]), report


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_settled_without_a_run(name, monkeypatch):
    monkeypatch.delattr(Evaluator, "run")
    a, b = models(name)
    assert irtest.diff(a, b).evidence in ("structural", "proved")
    assert irtest.diff(b, a).evidence in ("structural", "proved")


@pytest.mark.parametrize("name", FAULTS)
def test_shared_ops_around_a_fault_are_not_blamed(name):
    report = diff(name, *map(wrapped, models(name)))
    assert report.verdict == "different"
    assert set(report.culprit.b) & set(CASES[name]["culprit"]), report
    assert not any(value.startswith("outer_") for value in report.culprit.b), report
