import json

import numpy as np
import onnx
import pytest

import irtest
from tests.compare.execution.models import WIDTH, transformer
from tests.compare.support import TESTED, WITNESS, answer, graph

mock_runtime = pytest.importorskip("benchmarks.runtime_faults.mock_runtime")

MODEL = transformer(4)
SAMPLE = {"h0": np.random.default_rng(1).normal(size=(WIDTH, WIDTH)).astype(np.float32)}
ALL = [name for node in MODEL.graph.node for name in node.output][:-1]


def recorded(path, fault, names=ALL, form=lambda x: x, model=MODEL, **more):
    """What a device with this fault records, with the inner values shuffled and renamed."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    output, *inner = mock_runtime.runner(opened, fault)(SAMPLE)
    order = np.random.default_rng(2).permutation(len(inner))
    np.savez(
        path, h4=output, **{f"tensor_{n}": form(inner[at]) for n, at in enumerate(order)}, **more
    )
    return irtest.diff(MODEL, path, inputs=SAMPLE)


def test_a_device_that_is_right(tmp_path):
    assert answer(recorded(tmp_path / "d.npz", "", scratch=np.ones((WIDTH, WIDTH)))) == TESTED


@pytest.mark.parametrize("fault", ["scaled,probs1", "clipped,up2", "slightly-scaled,act3"])
def test_the_first_wrong_value_is_the_culprit(tmp_path, fault):
    report = recorded(tmp_path / "d.npz", fault, form=np.ravel)
    assert (answer(report), report.culprit.b) == (WITNESS, fault.split(",")[1:])
    assert "recorded as tensor_" in report.runtime_fault.detail


def test_with_few_dumps_the_culprit_is_all_that_lies_between_two(tmp_path):
    report = recorded(tmp_path / "d.npz", "float16,act2", ["r1", "h2", "r2", "h3"])
    assert report.culprit.b == ["h3", "down2", "act2", "up2"]


def test_a_dump_that_is_like_no_value_is_placed_by_what_follows(tmp_path):
    wrong = onnx.ModelProto()
    wrong.CopyFrom(MODEL)
    next(node for node in wrong.graph.node if node.output == ["act1"]).op_type = "Cos"
    assert recorded(tmp_path / "d.npz", "", model=wrong).culprit.b == ["act1"]


def test_a_value_that_only_the_device_has_is_not_blamed(tmp_path):
    opened = onnx.ModelProto()
    opened.CopyFrom(MODEL)
    opened.graph.output.append(onnx.ValueInfoProto(name="v0"))
    near = mock_runtime.runner(opened)(SAMPLE)[1] + np.float32(0.01)
    names = [name for name in ALL if name != "v0"]
    assert recorded(tmp_path / "d.npz", "scaled,up3", names, own=near).culprit.b == ["up3"]


@pytest.mark.parametrize("form", [np.float16, lambda x: x.round(4)], ids=["float16", "text"])
def test_the_rounding_of_the_dumps_themselves_is_not_blamed(tmp_path, form):
    assert recorded(tmp_path / "d.npz", "clipped,up2", form=form).culprit.b == ["up2"]


@pytest.mark.parametrize("number", [int, str])
def test_json_may_spell_floats_as_whole_numbers_or_in_quotes(tmp_path, number):
    model = graph("x: f32[3]", "p = multiply(x, x)", "q = add(p, 1.0)", "negative(q)")
    values = {"output_0": [-6, -11, -18], "first": [4, 9, 16], "second": [6, 11, 18]}
    (path := tmp_path / "d.json").write_text(
        json.dumps({k: [*map(number, x)] for k, x in values.items()})
    )
    assert irtest.diff(model, path, inputs={"x": [2, 3, 4]}).culprit.b == ["q"]
