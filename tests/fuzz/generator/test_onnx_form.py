import numpy as np
import onnx
import pytest

import irtest
from irtest.fuzz.generator import features, generate
from irtest.fuzz.generator.idioms import IDIOMS
from irtest.fuzz.generator.recipe import build
from tests.fuzz.generator.support import ordinary_inputs


@pytest.fixture(scope="module")
def cases():
    return [generate(seed, format="onnx") for seed in range(400)]


def op_types(model):
    return {node.op_type for node in model.graph.node}


def test_models_pass_the_full_check(cases):
    for case in cases:
        onnx.checker.check_model(case.model, full_check=True)


def test_onnxruntime_runs_the_models_and_agrees_with_their_modules(cases):
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as failures

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    agreeing = 0
    for case in cases:
        arrays = ordinary_inputs(case.module)
        try:
            session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
            found = session.run(None, arrays)
        except (failures.Fail, failures.NotImplemented, failures.RuntimeException):
            continue
        expected = irtest.compile(case.module)(*arrays.values())
        agreeing += all(
            p.shape == q.shape and np.allclose(p, q, 0.02, 0.02, equal_nan=True)
            for p, q in zip(found, expected, strict=True)
        )
    # onnxruntime keeps float32 between float16 ops, which now and then shows.
    assert agreeing >= 396


def test_models_use_the_ops_that_people_use(cases):
    usual = """
        Relu Clip BatchNormalization Conv Pad MaxPool AveragePool Squeeze Unsqueeze Split Slice
        Where Cast Reshape MatMul Softmax LogSoftmax Resize If Loop Constant
    """
    assert {op for case in cases for op in op_types(case.model)} >= {*usual.split(), "Gemm"}
    assert {case.model.opset_import[0].version for case in cases} >= {12, 13, 17, 18, 21}
    assert np.mean([len(case.model.graph.value_info) > 0 for case in cases]) > 0.7


def test_each_idiom_means_what_its_onnx_op_means():
    families = ("named_", "variadic", "compound_", "global_", "pixel_", "triangle", "marked")
    singles = [name for name in features("onnx") if name.startswith(families)]
    motifs = ["casts:round_trip", "clamps:clip,clip", "computed_shape:fill", "convolution:layer"]
    motifs += ["quantised", "no_op", "dense:Gemm", "norm:instance", "norm:layer", "unit_length:op"]
    motifs += ["branch:size"]
    unseen = set(IDIOMS)
    for seed in range(200):
        for name in motifs + singles * (seed < 3) if unseen else ():
            case = build([(name, seed)], seed, "onnx")
            if unseen & op_types(case.model):
                irtest.assert_equivalent(case.module, case.model)
                unseen -= op_types(case.model)
    assert not unseen


def test_modules_and_models_are_the_same_functions(cases):
    for case in cases[:60]:
        irtest.assert_equivalent(case.module, case.model)


def test_a_bias_is_left_for_the_optimiser_to_fold():
    models = [build([("convolution:affine", seed)], 0, "onnx").model for seed in range(20)]
    arities = {
        len(model.graph.node[0].input)
        for model in models
        if [node.op_type for node in model.graph.node[:2]] == ["Conv", "Add"]
    }
    assert arities == {2, 3}


def test_branches_use_one_name_for_different_constants():
    def collides(model):
        (choice,) = (node for node in model.graph.node if node.op_type == "If")
        p, q = ({t.name: t.raw_data for t in item.g.initializer} for item in choice.attribute)
        return any(p[name] != q[name] for name in p.keys() & q.keys())

    assert any(collides(build([("branch:flag", s)], s, "onnx").model) for s in range(30))
