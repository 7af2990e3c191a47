"""ResNet-50, MiniLM and distilgpt2 against their ONNX exports."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import irtest
from benchmarks import models

pytestmark = pytest.mark.slow


@pytest.fixture
def modules():
    from benchmarks.models import modules

    return modules


def export_of(modules, name):
    return models.path(name) if name == "resnet50" else modules.eager_export(name)


@pytest.mark.parametrize("name", ["resnet50", "minilm", "distilgpt2"])
def test_a_module_is_equivalent_to_its_export(modules, name):
    lowered = irtest.load(*modules.module(name), opaque=False)
    irtest.assert_equivalent(lowered, export_of(modules, name))


@pytest.mark.parametrize("name", ["minilm", "distilgpt2"])
def test_so_is_a_program_with_dynamic_shapes(modules, name):
    lowered = irtest.load(modules.program(name), opaque=False)
    irtest.assert_equivalent(lowered, export_of(modules, name))


def test_minilm_is_equivalent_to_the_published_export(modules):
    irtest.assert_equivalent(modules.program("minilm"), models.path("minilm"))


def test_a_fault_planted_in_the_export_is_located(modules):
    export = onnx.load(modules.eager_export("minilm"))
    norm = [node for node in export.graph.node if node.op_type == "LayerNormalization"][7]
    (epsilon,) = (attribute for attribute in norm.attribute if attribute.name == "epsilon")
    epsilon.f = 1e-3
    model, inputs = modules.module("minilm")
    report = irtest.diff(model, export, example_inputs=inputs)
    assert norm.output[0] in report.culprit.b
    module_path = "model.encoder.layer.3.attention.output.LayerNorm/"
    assert any(
        name.startswith(module_path) and "modeling_bert.py:" in name for name in report.culprit.a
    )


def test_default_attention_differs_from_its_export_under_left_padding(modules):
    model, inputs = modules.module("distilgpt2", eager=False)
    report = irtest.diff(irtest.load(model, inputs, opaque=False), models.path("distilgpt2"))
    assert report.verdict == "different"
    assert (report.witness["attention_mask"][:, 0] == 0).any()
    with torch.no_grad():
        expected = model(**{name: torch.tensor(x) for name, x in report.witness.items()})
    (found,) = onnxruntime.InferenceSession(models.path("distilgpt2")).run(None, report.witness)
    assert np.abs(found - expected.numpy()).max() > 10


def test_whisper_is_equivalent_to_its_exported_decoder_with_no_examples(tmp_path):
    from tests.frontends.torch import decoders

    whisper = decoders.transformers.WhisperForConditionalGeneration
    model = whisper.from_pretrained("openai/whisper-tiny", attn_implementation="eager").eval()
    irtest.assert_equivalent(model, decoders.export_whisper(model, tmp_path / "decoder.onnx"))
