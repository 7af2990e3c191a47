"""Heavy transformers, exported by tracing with unfused attention, as Optimum does it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

_IMAGES = {"pixel_values": torch.zeros(2, 3, 224, 224)}
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")


class _FirstResult(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def _pretrained(
    name: str, load: Callable[..., Any] = transformers.AutoModel.from_pretrained
) -> Any:
    return load(name, attn_implementation="eager")


def _export(model: Any, inputs: Mapping[str, Tensor], axes: dict[int, str], target: Path) -> None:
    torch.onnx.export(
        _FirstResult(model, list(inputs)).eval(),
        tuple(inputs.values()),
        target,
        input_names=list(inputs),
        output_names=["result"],
        dynamic_axes=dict.fromkeys([*inputs, "result"], axes),
        dynamo=False,
        opset_version=17,
    )


def vit(target: Path) -> None:
    load = transformers.AutoModelForImageClassification.from_pretrained
    _export(_pretrained("google/vit-base-patch16-224", load), _IMAGES, {0: "batch"}, target)


def dinov2(target: Path) -> None:
    _export(_pretrained("facebook/dinov2-small"), _IMAGES, {0: "batch"}, target)


def whisper_encoder(target: Path) -> None:
    features = {"input_features": torch.zeros(1, 80, 3000)}
    _export(_pretrained("openai/whisper-tiny").encoder, features, {0: "batch"}, target)


def bert(target: Path) -> None:
    tokens = {name: torch.ones(2, 5, dtype=torch.int64) for name in _TOKENS}
    _export(
        _pretrained("google-bert/bert-base-uncased"), tokens, {0: "batch", 1: "sequence"}, target
    )


def gpt2(target: Path) -> None:
    """distilgpt2 without its cache, so that it too is one pass over a whole sequence."""
    model = _pretrained("distilbert/distilgpt2", transformers.AutoModelForCausalLM.from_pretrained)
    model.config.use_cache = False
    tokens = {name: torch.ones(2, 5, dtype=torch.int64) for name in _TOKENS[:2]}
    _export(model, tokens, {0: "batch", 1: "sequence"}, target)
