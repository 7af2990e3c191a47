"""The real models are what their names say, by onnxruntime's account."""

import numpy as np
import pytest

from benchmarks import models
from benchmarks.editor import Array
from benchmarks.models.faults import CHANGED_TOKEN

onnxruntime = pytest.importorskip("onnxruntime")
from onnxruntime.capi import onnxruntime_pybind11_state as errors  # noqa: E402

VARIANTS = [name for name in models.NAMES if "." in name and name not in models.FAULTS]
LOSSY = {"minilm.float16": 0.01, "minilm.quantized": 0.6}


def sample(name: str) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    if name.startswith("whisper"):
        return {"input_features": rng.standard_normal((1, 80, 3000), np.float32)}
    if name.startswith(("resnet50", "vit", "dinov2")):
        return {"pixel_values": 4 * rng.standard_normal((2, 3, 224, 224), np.float32)}
    if name.startswith("piper"):
        noiseless = np.array([0, 1, 0], np.float32)
        return dict(np.load(models.piper_inputs())) | {"scales": noiseless}
    feed = {
        "input_ids": np.array([[101, 7592, CHANGED_TOKEN, 102], [101, 2088, 102, 0]]),
        "attention_mask": np.array([[1, 1, 1, 1], [1, 1, 1, 0]]),
    }
    if name.startswith(("minilm", "bert")):
        feed["token_type_ids"] = np.zeros_like(feed["input_ids"])
    if name.startswith("t5"):
        feed["decoder_ids"] = np.array([[0, 37, 9], [0, 12, 1]])
    if name.startswith("distilgpt2_kv"):
        feed["attention_mask"] = np.pad(feed["attention_mask"], [(0, 0), (7, 0)], "edge")
        for layer in range(6):
            for part in ("key", "value"):
                feed[f"past.{layer}.{part}"] = rng.standard_normal((2, 12, 7, 64), np.float32)
    return feed


def run(name: str, feed: dict[str, Array]) -> Array:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    output: Array = onnxruntime.InferenceSession(models.path(name), options).run(None, feed)[0]
    return output


def test_an_unknown_name_lists_the_known_ones() -> None:
    with pytest.raises(ValueError, match="resnet50"):
        models.path("resnet")


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_agrees_with_its_original(name: str) -> None:
    expected = run(name.partition(".")[0], sample(name))
    error = np.linalg.norm(run(name, sample(name)) - expected)
    assert error <= LOSSY.get(name, 1e-4) * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", models.FAULTS)
def test_a_fault_changes_an_output(name: str) -> None:
    fault = models.FAULTS[name]
    feed = sample(fault.original)
    expected = run(fault.optimised, feed)
    assert models.culprits(name)
    if name == "fault.baked_batch":
        with pytest.raises((errors.Fail, errors.RuntimeException), match="Reshape"):
            run(name, feed)
    else:
        assert not np.array_equal(run(name, feed), expected)
