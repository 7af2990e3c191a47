import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest.compare import compare_structure
from irtest.views.html import diff_page, structure_page
from irtest.views.terminal import printable
from tests.compare.support import graph
from tests.views.html.support import (
    HOSTILE,
    box_names,
    clipped,
    deep,
    find,
    hostile_page,
    page_of,
    parse,
    text,
    undecided,
)

X = "x: f32[N, 4]"


@pytest.fixture(scope="module")
def fault():
    a, b = clipped(fused=False), clipped(fused=True)
    return evolve(irtest.diff(a, b), replay="irtest diff a b", notes=["a note"]), a, b


def test_a_fault_has_its_verdict_graphs_plot_diff_witness_and_replay(fault):
    report = fault[0]
    page = parse(diff_page(*fault, names=("old.irt", "new.irt")))
    assert text(page.find(".//title")) == "Different: new.irt against old.irt"
    assert report.gaps[0].detail in text(find(page, "verdict", "bad")[0])
    assert box_names(page, "a") == ["x", "s", "r", "y", "z", "output_0"]
    assert box_names(page, "a", "culprit") == report.culprit.a
    assert box_names(page, "b", "culprit") == report.culprit.b
    assert text(find(find(page, "plot")[0], "culprit")[0]) == "culprit y"
    assert "Measured on the witness" in text(find(page, "errors")[0])
    assert [text(line) for line in find(page, "structure")[0].iter("del")] == ["r = relu(s)"]
    assert str(report.witness["x"].flat[0]) in text(find(page, "witness")[0])
    assert "a note" in text(find(page, "notes")[0])
    assert text(find(page, "command")[0]) == "irtest diff a b"


def test_errors_beyond_the_noise_are_drawn_above_it(fault):
    dots = list(find(parse(diff_page(*fault)), "plot", "wide")[0].iter("circle"))
    assert [dot.get("class") for dot in dots] == [None, None, "bad", "bad"]
    assert float(dots[2].get("cy")) < float(dots[1].get("cy")) - 100


@pytest.mark.parametrize(
    ("a", "b", "heading", "plotted"),
    [
        ("relu(x)", "relu(x)", "Equivalent structural", True),
        ("add(x, 1.0)", "add(1.0, x)", "Equivalent proved", True),
        ("divide(x, 3.0)", "multiply(x, 0.33333334)", "Equivalent tested", True),
        ("relu(x)", "transpose(x, perm=[1, 0])", "Different", True),
        ("relu(x)", "(x, x)", "Different interface", False),
        ("log(subtract(-1.0, absolute(x)))", "x", "Inconclusive", False),
    ],
)
def test_every_verdict_has_a_page(a, b, heading, plotted):
    page = parse(page_of(graph(X, a), graph(X, b)))
    assert " ".join(map(text, find(page, "head")[0])).startswith(heading)
    assert box_names(page, "a")[0] == box_names(page, "b")[0] == "x"
    assert bool(find(page, "plot")) == plotted
    assert ("Not measured" in text(page)) != plotted
    assert "Error:" not in text(page)


def test_each_open_obligation_has_its_op_what_was_not_reached_and_a_flag():
    rows = find(parse(diff_page(undecided())), "open")[0].findall("dl")
    assert len(rows) == 7
    cells = [text(cell) for cell in rows[1].iter("dd")]
    assert cells == ["clip1 in b", "clip never went above 6", "--range"]


def test_a_pass_shows_its_margin():
    a, b = graph(X, "divide(x, 3.0)"), graph(X, "multiply(x, 0.33333334)")
    report = irtest.diff(a, b)
    margin = text(find(parse(diff_page(report)), "margin")[0])
    assert margin.startswith(f"a gap of {report.margins[0].gap:.2g} at output_0")
    assert f"rounding explains {report.margins[0].allowed:.2g}" in margin


def test_a_wrong_number_in_a_table_is_pointed_at():
    a, b = (graph("x: f32[3]", f"multiply(x, f32[3]([1.5, {c}, 3.5]))") for c in (2.5, 2.75))
    assert "differ in 1 number, most at [1]" in text(find(parse(page_of(a, b)), "verdict")[0])


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_names_in_obligations_margins_and_tables_stay_text(name):
    source = diff_page(undecided(name))
    page, tame = parse(source), parse(diff_page(undecided()))
    assert [element.tag for element in page.iter()] == [element.tag for element in tame.iter()]
    assert source.replace("\n", "").isprintable() and len(source) < 100_000


def test_without_the_models_the_rest_is_there(fault):
    page = parse(diff_page(fault[0]))
    assert page.find(".//svg") is None
    assert find(page, "witness") and find(page, "structure")


def test_the_structural_page_runs_nothing_and_claims_no_verdict(fault, monkeypatch):
    _, a, b = fault
    monkeypatch.delattr("irtest.ops.evaluator.Evaluator.evaluate")
    page = parse(structure_page(compare_structure(a, b), a, b))
    assert text(page.find(".//h1")) == "Structure differs"
    assert box_names(page, "a", "alone") == ["r"]
    assert not find(page, "errors")


def test_a_black_box_has_one_graph_and_an_error_at_its_output():
    page = parse(page_of(clipped(fused=False), np.abs))
    assert box_names(page, "a") and not find(page, "side-b")
    assert [dot.get("class") for dot in find(page, "plot", "wide")[0].iter("circle")] == ["bad"]


def test_a_wrong_gradient_is_not_passed_off_as_a_wrong_value():
    a = graph(X, "tanh(x)")
    gap = irtest.compare.Gap("gradient of x", "values", "1 in a, 0 in b")
    found = {"witness": {"x": np.ones((1, 4), np.float32)}, "gaps": [gap]}
    report = evolve(irtest.diff(a, a), verdict="different", evidence="witness", **found)
    page = parse(diff_page(report, a, a, grad=True))
    assert "gradient of x" in text(find(page, "verdict", "bad")[0])
    assert "gradients are not plotted" in text(find(page, "errors")[0])


def test_a_lossy_comparison_shows_its_measures():
    half = graph(X, 'h = cast(x, dtype="float16")', 'w = cast(h, dtype="float32")', "tanh(w)")
    report = irtest.diff(graph(X, "tanh(x)"), half, min_cosine=0.99)
    section = text(find(parse(diff_page(report)), "lossy")[0])
    assert f"{report.lossy.outputs[0].sqnr_db:.1f} dB" in section
    assert f"--atol {report.lossy.passing['atol']:g}" in section


@pytest.mark.parametrize(
    ("broken", "still_drawn"),
    [
        ("irtest.views.html.picture.model.load_pairs", False),
        ("irtest.views.html.picture.model.places", False),
        ("irtest.views.html.picture.model.profile", True),
        ("irtest.views.html.layout.draw", False),
    ],
)
def test_a_failure_to_draw_loses_nothing_of_the_report(fault, monkeypatch, broken, still_drawn):
    def fail(*arguments):
        raise MemoryError("no <room>")

    monkeypatch.setattr(broken, fail)
    page = parse(diff_page(*fault))
    assert text(page.find(".//h1")) == "Different"
    assert "MemoryError: no <room>" in text(page)
    assert find(page, "witness") and find(page, "command")
    assert bool(find(page, "box")) == still_drawn


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_names_stay_text(name):
    source = hostile_page(name)
    page, tame = parse(source), parse(hostile_page("tame"))

    def markup(root):
        return {(element.tag, *element.attrib) for element in root.iter()}

    assert markup(page) == markup(tame)
    assert source.replace("\n", "").isprintable()
    assert len(source) < 100_000
    for part in ("verdict", "graphs", "errors", "structure", "witness"):
        assert printable(name)[-30:] in text(find(page, part)[0])


def test_the_page_refers_to_nothing_outside_and_is_the_same_each_time(fault):
    source = diff_page(*fault)
    assert source == diff_page(*fault)
    assert not any(word in source for word in ("://", "<script", "url(", "@import", "src="))


@pytest.mark.slow
def test_the_page_of_a_large_graph_is_small():
    a, b = deep(2000), deep(2000, fault=1200)
    culprit = irtest.compare.Culprit(["s1200"], ["s1200"])
    report = irtest.Report("different", "witness", "", compare_structure(a, b), culprit=culprit)
    source = diff_page(evolve(report, witness={"x": np.ones((2, 8), np.float32)}), a, b)
    page = parse(source)
    assert len(source) < 80_000
    assert box_names(page, "b", "culprit") == ["s1200"]
    earlier, later = (text(line).split()[0] for line in find(find(page, "side-b")[0], "elided"))
    ops = len(box_names(page, "b")) - box_names(page, "b").count("x")
    assert int(earlier.replace(",", "")) + ops + int(later.replace(",", "")) == 6001
    first_beyond = find(find(page, "plot", "wide")[0], "bad")[0]
    assert text(first_beyond).startswith("s1200 error 0.5,")


@pytest.mark.slow
def test_minilm_with_a_wrong_epsilon():
    import onnx

    from benchmarks import models

    a, b = models.path("minilm"), onnx.load(models.path("minilm"))
    name = "/encoder/layer.2/output/LayerNorm/Add_output_0"
    b.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1e-5), "epsilon"))
    next(node for node in b.graph.node if name in node.output).input[1] = "epsilon"
    source = page_of(a, b)
    page = parse(source)
    assert len(source) < 120_000
    assert box_names(page, "b", "culprit") == [name]
    assert text(find(find(page, "plot", "wide")[0], "bad")[0]).startswith(name)
