import json

import numpy as np
import onnx
import pytest

import irtest
from irtest.cli import main
from tests.compare.execution.models import WIDTH, transformer
from tests.compare.support import TESTED, WITNESS, answer, graph, run_in_onnxruntime

onnxruntime = pytest.importorskip("onnxruntime")

has_the_bugs = pytest.mark.skipif(
    not onnxruntime.__version__.startswith("1.32."), reason="the faults are those of 1.32"
)


def on(runtime, model, **options):
    return irtest.diff(model, model, runtime=runtime, **options)


@has_the_bugs
def test_a_wrong_fusion_of_onnxruntime_is_located_and_saved(tmp_path, capsys):
    onnx.save(transformer(gated=5), path := str(tmp_path / "model.onnx"))
    flags = ["--runtime", "onnxruntime", "--json", "--witness", str(tmp_path / "w.npz")]
    assert main(["diff", path, path, *flags]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["at_fault"], report["culprit"]["b"]) == ("runtime", ["turned", "pooled"])
    fault = report["runtime_fault"]
    assert (fault["level"], fault["avoided_by"]) == ("ORT_ENABLE_EXTENDED", "onnxruntime:basic")
    assert (fault["ops"], fault["rounding"]) == (["Transpose", "MatMul"], None)

    part, inputs = str(tmp_path / "w.part.onnx"), dict(np.load(tmp_path / "w.part.npz"))
    onnx.checker.check_model(part, full_check=True)
    (fused,) = onnxruntime.InferenceSession(part).run(None, inputs)
    assert not np.allclose(fused, run_in_onnxruntime(part, inputs)["pooled"], atol=1e-2)
    assert answer(on("onnxruntime:basic", path, trials=2)) == TESTED


def test_a_wrong_graph_is_not_blamed_on_the_runtime():
    a, b = (graph("x: f32[4]", f"{op}(x)") for op in ("tanh", "sin"))
    report = irtest.diff(a, b, runtime="onnxruntime")
    assert (answer(report), report.at_fault, report.runtime_fault) == (WITNESS, "graph", None)


def test_the_runtime_is_tried_only_on_what_a_accepts(plugins):
    a = graph("i: i64[64]", "unused = gather(f32([1, 2]), i)", "(i, unused)")
    b = graph("i: i64[64]", "(i, gather(f32([1, 2]), clip(i, -2, 1)))")
    assert answer(irtest.diff(a, b, runtime="onnxruntime")) == TESTED


def test_a_fault_that_needs_fusion_is_found(plugins):
    report = on("mock:float16,up2,act2,down2", transformer(4))
    assert report.culprit.b == ["up2", "act2", "down2"]
    assert report.runtime_fault.rounding == "float16"
    assert "the size of float16 rounding" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("chain", ["act6", "probs0", "up3,act3"])
def test_a_fault_too_small_for_the_outputs_is_found_in_its_part(plugins, monkeypatch, chain):
    (plugins / "moody.py").write_text(
        "from benchmarks.runtime_faults import mock_runtime as m\n"
        "m.FACTORS['slightly-scaled'] = 1 + 50 * 2.0**-23\n"
        "prepare = m.prepare\n"
    )
    report = on(f"moody:slightly-scaled,{chain}", transformer())
    assert (answer(report), report.culprit.b) == (WITNESS, chain.split(","))


@pytest.mark.slow
def test_a_fusion_longer_than_any_window_is_found(plugins):
    assert on("mock:scaled,q0,act7", transformer()).culprit.b == ["q0", "scores0", "act7"]


@pytest.mark.slow
def test_a_model_of_our_own_ir_is_cut_too(plugins):
    model = graph("x: f32[n, 4]", "p = exp(x)", "q = tanh(p)", "r = reshape(q, [-1])", "sin(r)")
    report = on("moody:tanh", model)
    assert (report.culprit.b, report.runtime_fault.reproducer.suffix) == (["q"], ".onnx")


@pytest.mark.slow
def test_a_crash_is_located(plugins):
    report = on("mock:crash,up1,act1", transformer(2))
    assert (answer(report), report.culprit.b) == (WITNESS, ["up1", "act1"])
    assert "SIGABRT" in report.runtime_fault.detail


@pytest.mark.slow
def test_parts_earn_a_pass_where_rounding_swamps_the_outputs(plugins):
    steps = [f"y{at + 1} = sin(multiply(y{at}, 3.0))" for at in range(12)]
    model = graph("y0: f16[256]", *steps, "y12")
    run = irtest.compile(model, "moody:fused")
    assert irtest.diff(model, lambda x: run(x), trials=4).verdict == "inconclusive"
    report = on("moody:fused", model, trials=4)
    assert answer(report) == TESTED and report.coverage.regions


@pytest.mark.slow
def test_an_error_behind_a_label_does_not_pass(plugins):
    model = transformer(1)
    model.graph.node.append(onnx.helper.make_node("ArgMax", ["h1"], ["label"]))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("label", 7, [1, WIDTH]))
    assert answer(on("onnxruntime", model)) == TESTED
    report = on("mock:float16,act0", model)
    assert report.verdict != "equivalent"
    assert report.culprit.b == ["act0"]


@pytest.mark.slow
def test_the_culprit_is_that_of_the_output_beyond_the_tolerance(plugins):
    (plugins / "moody.py").write_text(
        "from benchmarks.runtime_faults.mock_runtime import _damaged, runner\n"
        "def prepare(request):\n"
        "    model, names = request.model, [x.name for x in request.function.params]\n"
        "    if any('q0' in node.output for node in model.graph.node):\n"
        "        model = _damaged(model, 'q0', 'float16')\n"
        "    return lambda *x: runner(model, 'clipped,up1')(dict(zip(names, x)))\n"
    )
    assert on("moody", transformer(2), atol=0.02).culprit.b == ["up1"]


@pytest.mark.slow
@pytest.mark.parametrize("size", [48, 129])
def test_coordinates_in_float32_raise_no_alarm(size):
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
    main (float[1,1,33,20] x) => (float[1,1,{size},{size}] y)
    <int64[4] s = {{1, 1, {size}, {size}}}> {{
      y = Resize<mode = "linear">(x, , , s)
    }}"""
    assert answer(on("onnxruntime", onnx.parser.parse_model(text))) == TESTED
