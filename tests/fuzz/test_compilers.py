"""The targets that give compiled code: strided inputs, and what is not the compiler's fault."""

from random import Random

import numpy as np
import onnx.parser
import pytest
import torch

from irtest import parse
from irtest.fuzz.answers import Refused
from irtest.fuzz.pytorch.program import Program
from irtest.fuzz.pytorch.views import with_strided_inputs
from irtest.fuzz.running.judging import judge
from irtest.fuzz.running.sandbox import Sandbox
from irtest.fuzz.targets import load_target, target_of

NEGATIVE = parse("def main(x: f32[n, 3, 2]):\n    return negative(x)")
TRANSPOSED = parse("def main(x: f32[2, 3]):\n    return negative(transpose(x, perm=[1, 0]))")


def onnx_model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')


def test_programs_get_inputs_of_every_layout():
    modules = [with_strided_inputs(NEGATIVE, Random(seed)) for seed in range(16)]
    assert {module.main.result.type for module in modules} == {NEGATIVE.main.result.type}
    inputs = [Program(module).example[0] for module in modules]
    assert any(x.is_contiguous() for x in inputs)
    assert any(x.storage_offset() for x in inputs)
    assert any(0 in x.stride() for x in inputs)
    assert any(0 < x.stride(0) < x.stride(2) for x in inputs)


@pytest.mark.slow
def test_a_compiler_that_ignores_strides_is_caught_and_the_report_has_them():
    def careless(x):
        return [-torch.as_strided(x, x.shape, (x.shape[1], 1))]

    failure = judge(TRANSPOSED, Program(TRANSPOSED).replaced_by(careless)).failure
    assert failure.kind == "different"
    assert "shape [3, 2], strides [1, 3]" in failure.details and "aten.neg" in failure.details


def test_what_eager_pytorch_gets_wrong_too_is_no_finding(monkeypatch):
    program = Program(TRANSPOSED)
    monkeypatch.setattr(torch, "neg", torch.abs)
    outcome = judge(TRANSPOSED, program.replaced_by(program))
    assert outcome.status == "inconclusive" and "eager PyTorch" in outcome.message


def test_an_exported_model_has_to_be_valid():
    program = Program(TRANSPOSED)
    exported = onnx_model("g (float[3, 2] x) => (int64[3, 2] y) { y = Neg(x) }")
    assert judge(TRANSPOSED, program.replaced_by(program, exported)).failure.kind == "invalid"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["inductor", "torch.onnx.export"])
def test_a_pytorch_target_compiles_a_graph(name):
    outcome = judge(TRANSPOSED, load_target(target_of(name, None)).transform(Program(TRANSPOSED)))
    assert (outcome.status, outcome.message) == ("passed", "tested")


@pytest.mark.slow
def test_openvino_is_not_blamed_for_having_no_wide_arithmetic():
    transform = load_target(target_of("openvino", None)).transform
    with pytest.raises(Refused, match="float64"):
        transform(onnx_model("g (double[2] x) => (double[2] y) { y = Exp(x) }"))
    square = transform(onnx_model("g (int64[1] x) => (int64[1] y) { y = Mul(x, x) }"))
    assert square.excuse({"x": np.int64([100_000])}) and not square.excuse({"x": np.int64([9])})


@pytest.mark.slow
def test_compiled_code_that_hangs_gets_no_more_time_than_a_pass():
    with Sandbox(target_of("tests.fuzz.subjects:compiles_to_a_hang", "ir"), 0.5) as sandbox:
        failure = sandbox.attempt(TRANSPOSED).failure
    assert failure.kind == "hang" and "Timeout (0:00:00." in failure.details
