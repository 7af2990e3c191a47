"""Ops that both sides share, and that hide nothing, change neither the verdict nor the culprit."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_graph, make_node, make_tensor_value_info

from tests.compare.test_corpus import CASES, diff, models, slow_if_large

FLOAT = onnx.TensorProto.FLOAT
PLACES = ("before", "after", "beside")


def exact_chain(source, target, rng):
    """Ops that keep every value, and that no canonical rule removes."""
    half = f"outer_{target}_half"
    nodes, name = [make_node("Constant", [], [half], value_float=0.5)], source
    for at in range(rng.integers(2, 20)):
        twice, then = f"outer_{target}_{at}_twice", f"outer_{target}_{at}"
        nodes += [make_node("Add", [name, name], [twice]), make_node("Mul", [twice, half], [then])]
        name = then
    return [*nodes, make_node("Identity", [name], [target])]


def network(rng):
    """Layers that are costly enough for the search to cut the graph into regions."""
    nodes, name = [], "outer_side"
    weight = onnx.numpy_helper.from_array(rng.standard_normal((64, 64), "f") / 8, "outer_weight")
    for at in range(rng.integers(70, 120)):
        nodes.append(make_node("MatMul", [name, weight.name], [f"outer_product_{at}"]))
        nodes.append(make_node("Tanh", [f"outer_product_{at}"], [name := f"outer_layer_{at}"]))
    ends = (make_tensor_value_info(x, FLOAT, [4, 64]) for x in ("outer_side", name))
    return nodes, weight, *ends


def surrounded(model, places, seed):
    graph, rng = model.graph, np.random.default_rng(seed)
    nodes, weights = list(graph.node), list(graph.initializer)
    inputs, outputs = list(graph.input), list(graph.output)
    for place, values in (("before", inputs), ("after", outputs)):
        for value in sorted(values, key=lambda value: value.name) if place in places else ():
            if value.type.tensor_type.elem_type == FLOAT:
                inner, value.name = value.name, f"outer_{value.name}"
                if place == "before":
                    nodes[:0] = exact_chain(value.name, inner, np.random.default_rng(seed))
                else:
                    nodes += exact_chain(inner, value.name, np.random.default_rng(seed))
    if "beside" in places:
        layers, weight, start, end = network(rng)
        nodes, weights = [*nodes, *layers], [*weights, weight]
        inputs, outputs = [*inputs, start], [*outputs, end]
    graph.CopyFrom(make_graph(nodes, "main", inputs, outputs, weights))
    return model


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", list(map(slow_if_large, CASES)))
def test_shared_ops_change_neither_verdict_nor_culprit(name, seed):
    rng = np.random.default_rng([seed, list(CASES).index(name)])
    places = rng.permutation(PLACES)[: rng.integers(1, 4)]
    if "ranges" in CASES[name].get("options", {}):
        places = ["after", "beside"]
    alone = diff(name, *models(name))
    report = diff(name, *(surrounded(model, places, seed) for model in models(name)))
    assert report.verdict == alone.verdict, report
    if alone.culprit:
        assert set(report.culprit.b) & set(alone.culprit.b), (report, alone)
        assert not any(value.startswith("outer_") for value in report.culprit.b), report
