"""The three real models through every target."""

import numpy as np
import onnx
import pytest

import irtest
from benchmarks import models
from irtest.codegen import save_onnx
from irtest.ir.structure import structural_diff
from tests.codegen.support import each_pipeline, execute, run_onnx, transformed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("name", ["minilm", "resnet50", "distilgpt2"]),
]


def arguments_for(module):
    known = {
        "pixel_values": np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32),
        "input_ids": np.array([[101, 7592, 2088, 102], [101, 2088, 102, 0]]),
        "attention_mask": np.array([[1, 1, 1, 1], [1, 1, 1, 0]]),
        "token_type_ids": np.array([[0, 0, 1, 1], [0, 0, 0, 0]]),
    }
    return [known[param.name] for param in module.main.params]


def assert_agrees_with_the_original(outputs, name, arguments):
    for found, expected in zip(outputs, run_onnx(str(models.path(name)), arguments), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max(), strict=True)


def test_generated_numpy_agrees_with_onnxruntime(name):
    module = irtest.load(models.path(name))
    arguments = arguments_for(module)
    assert_agrees_with_the_original(irtest.compile(module)(*arguments), name, arguments)


@each_pipeline
def test_the_export_is_valid_and_agrees_with_the_original(name, passes, tmp_path):
    module, path = transformed(models.path(name), passes), str(tmp_path / "model.onnx")
    save_onnx(module, path)
    onnx.checker.check_model(path, full_check=True)
    arguments = arguments_for(module)
    assert_agrees_with_the_original(run_onnx(path, arguments), name, arguments)


@each_pipeline
def test_builder_source_gives_the_module_back(name, passes, tmp_path):
    module = transformed(models.path(name), passes)
    source = irtest.emit(module, "builder", tmp_path / "weights.safetensors")
    assert structural_diff(module, execute(source)["build"]()).equal
