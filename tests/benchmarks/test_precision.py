"""The figures of the precision benchmark that do not depend on the clock."""

import pytest

pytestmark = pytest.mark.slow


def test_the_t5_encoder_is_narrowed_safely(tmp_path):
    from benchmarks.precision import float16

    rows = float16.rows_of("flan_t5_encoder", float16.MODELS["flan_t5_encoder"], tmp_path)
    _, first, witness, shares, reference, runtime = (next(rows)[1] for _ in range(6))
    assert first == witness != "none"
    assert all(float(share.strip(" %")) >= 80 for share in shares.split(","))
    assert float(reference) >= 0.999
    assert float(runtime) >= 0.999


def test_the_worst_tensors_of_resnet_are_those_of_onnxruntime(tmp_path):
    from benchmarks.precision import int8

    _, *worst = int8.rows_of(False, tmp_path)
    assert [figure.endswith("the same") for _, figure in worst] == [True] * 3
