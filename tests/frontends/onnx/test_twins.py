"""Each of ONNX's cases against its twin, in which the op is replaced by its function body."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import irtest
from tests.frontends.onnx.node_cases import cases
from tests.frontends.onnx.support import model

FLAWED_BODIES = {
    "AffineGrid": "squeezes away a batch of 1",
    "Bernoulli": "gives 1 with probability 1 - p",
    "GroupNormalization": "takes the variance in one pass",
    "LayerNormalization": "takes the variance in one pass",
    "ReduceLogSumExp": "overflows",
    "Softplus": "overflows",
}
UNDECIDED = {
    "test_logsoftmax_single_class_expanded_ver29": "a guard that only x - max(x) == 0 makes idle",
    "test_reduce_log_sum_exp": "a guard against a row with no largest element",
}


def twins():
    by_name = {case.name: case for case in cases()}
    named = ((name.partition("_expanded"), twin) for name, twin in by_name.items())
    return [(by_name[name], twin) for (name, tag, _), twin in named if tag and name in by_name]


def reference_confirms(case, twin, witness):
    """Whether onnx.reference also fails on the twin, or gets something far from the op's value."""
    try:
        with np.errstate(all="ignore"):
            found = ReferenceEvaluator(twin.model).run(None, witness)
    except Exception:
        return True
    pairs = zip(found, irtest.compile(case.model)(**witness), strict=True)
    return not all(p.shape == q.shape and np.allclose(p, q, rtol=1e-4, atol=1e-5) for p, q in pairs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", [16, pytest.param(1, marks=pytest.mark.slow)])
def test_only_a_flawed_body_is_different(step):
    pytest.importorskip("onnxruntime")
    unexplained = {}
    for case, twin in twins()[::step]:
        report = irtest.diff(case.model, twin.model)
        flawed = case.model.graph.node[0].op_type in FLAWED_BODIES and report.witness
        if report.open and twin.name.startswith(tuple(UNDECIDED)):
            continue
        if report.verdict != "equivalent" and not (
            flawed and reference_confirms(case, twin, report.witness)
        ):
            unexplained[twin.name] = str(report)
    assert not unexplained


def test_an_op_that_nothing_can_run_is_proved_or_named():
    def around(nodes):
        return model(f"(float[2] x) => (float[2] y) {{{nodes}}}")

    a = around("y = local.Mystery<k=1>(x)")
    assert irtest.diff(a, around("t = Identity(x) y = local.Mystery<k=1>(t)")).evidence == "proved"
    report = irtest.diff(a, around("y = local.Mystery<k=2>(x)"))
    assert report.verdict == "inconclusive"
    assert "local.Mystery" in str(report)
