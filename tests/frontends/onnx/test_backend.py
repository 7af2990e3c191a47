import io
import unittest

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper

import irtest
from irtest import backend
from tests.frontends.onnx.support import model

X = np.float32([[1, -2], [3, 4]])


def test_inputs_and_outputs_by_position_or_name():
    prepared = backend.prepare(
        model("(float[2,2] x) => (y, s) {y = Relu(x) s = SplitToSequence(x)}")
    )
    for inputs in ([X], {"x": X}, X):
        outputs = prepared.run(inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == [[1, 0], [3, 4]]
        assert [part.tolist() for part in outputs["s"]] == [[[1, -2]], [[3, 4]]]


def test_one_node_under_a_given_opset():
    node = helper.make_node("ReduceSum", ["x"], ["y"], axes=[0], keepdims=0)
    assert backend.run_node(node, [X], opset_version=11)[0].tolist() == [4, 2]


def test_refusals():
    proto = model("(float[2,2] x) => (y) {y = Det(x)}")
    with pytest.raises(irtest.Error, match="unsupported"):
        backend.prepare(proto, opaque=False)
    with pytest.raises(irtest.Error, match="CPU only"):
        backend.prepare(proto, "CUDA")


@pytest.mark.filterwarnings("ignore")
def test_onnx_runner_can_drive_it():
    runner = onnx.backend.test.BackendTest(backend, __name__)
    runner.include("test_(conv_|lstm_|det_|sequence_|optional_|identity|loop11|loop13)")
    result = unittest.TextTestRunner(io.StringIO()).run(runner.test_suite)
    assert not [f"{test}: {trace[-300:]}" for test, trace in result.errors + result.failures]
    assert result.testsRun - len(result.skipped) > 20
