"""Models exported from PyTorch with dynamic shapes, and left unoptimised."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim

RESNET50 = "microsoft/resnet-50"
DISTILGPT2 = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"
FLAN_T5 = "google/flan-t5-small"
RESNET18 = "timm/resnet18.a1_in1k"


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForImageClassification.from_pretrained(RESNET50)

    def forward(self, pixel_values: Tensor) -> Any:
        return self.model(pixel_values=pixel_values).logits


class Decoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits


class CachedDecoder(torch.nn.Module):
    """The decoder with its cache as flat tensors: a key and a value for each layer."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, past: list[Tensor]) -> Any:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        result = self.model(
            input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True
        )
        layers: list[Any] = cache.layers
        present = [part for layer in layers for part in (layer.keys, layer.values)]
        return result.logits, *present


class Translator(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, decoder_ids: Tensor) -> Any:
        return self.model(input_ids, attention_mask, decoder_ids, use_cache=False).logits


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.T5EncoderModel.from_pretrained(FLAN_T5).encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.encoder(input_ids, attention_mask).last_hidden_state


def resnet18(target: Path) -> None:
    """timm's weights in transformers' ResNet."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
    config = transformers.ResNetConfig(layer_type="basic", num_labels=1000, **sizes)
    model = transformers.ResNetForImageClassification(config)
    weights = load_file(hf_hub_download(RESNET18, "model.safetensors"))
    model.load_state_dict({name: weights[_in_timm(name)] for name in model.state_dict()})
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 3, 224, 224),),
        target,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_axes={"pixel_values": {0: "batch"}},
        dynamo=False,
        opset_version=17,
    )


def _in_timm(name: str) -> str:
    kinds = {"convolution": "conv", "normalization": "bn"}
    match name.split("."):
        case ["classifier", _, tensor]:
            return f"fc.{tensor}"
        case [_, "embedder", _, kind, tensor]:
            return f"{kinds[kind]}1.{tensor}"
        case [_, _, _, stage, _, block, "shortcut", kind, tensor]:
            return f"layer{int(stage) + 1}.{block}.downsample.{list(kinds).index(kind)}.{tensor}"
        case [_, _, _, stage, _, block, _, layer, kind, tensor]:
            return f"layer{int(stage) + 1}.{block}.{kinds[kind]}{int(layer) + 1}.{tensor}"
    raise ValueError(f"timm's ResNet has no {name}")


def resnet50(target: Path) -> None:
    _export(
        Classifier(),
        (torch.zeros(2, 3, 224, 224),),
        target,
        shapes=({0: "batch"},),
        inputs=["pixel_values"],
        outputs=["logits"],
    )


def distilgpt2(target: Path) -> None:
    tokens = {0: "batch", 1: "sequence"}
    _export(
        Decoder(),
        (_ones(2, 5), _ones(2, 5)),
        target,
        shapes=(tokens, tokens),
        inputs=["input_ids", "attention_mask"],
        outputs=["logits"],
    )


def distilgpt2_kv(target: Path) -> None:
    decoder = CachedDecoder()
    config = decoder.model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past = [torch.zeros(2, config.n_head, 3, config.n_embd // config.n_head) for _ in parts]
    _export(
        decoder,
        (_ones(2, 5), _ones(2, 8), past),
        target,
        shapes=(
            {0: "batch", 1: "sequence"},
            {0: "batch", 1: Dim.DYNAMIC},
            [{0: "batch", 2: "past"} for _ in parts],
        ),
        inputs=["input_ids", "attention_mask", *(f"past.{part}" for part in parts)],
        outputs=["logits", *(f"present.{part}" for part in parts)],
    )


def t5(target: Path) -> None:
    """By tracing, as Optimum does it. `torch.export` refuses the model's dynamic sizes."""
    tokens = {0: "batch", 1: "sequence"}
    axes = {"input_ids": tokens, "attention_mask": tokens, "decoder_ids": {0: "batch", 1: "target"}}
    torch.onnx.export(
        Translator().eval(),
        (_ones(2, 5), _ones(2, 5), _ones(2, 3)),
        target,
        input_names=list(axes),
        output_names=["logits"],
        dynamic_axes=axes,
        dynamo=False,
        opset_version=17,
    )


def flan_t5_encoder(target: Path) -> None:
    tokens = {0: "batch", 1: "sequence"}
    torch.onnx.export(
        Encoder().eval(),
        (_ones(2, 5), _ones(2, 5)),
        target,
        input_names=["input_ids", "attention_mask"],
        output_names=["last_hidden_state"],
        dynamic_axes={"input_ids": tokens, "attention_mask": tokens},
        dynamo=False,
        opset_version=17,
    )


def _ones(*shape: int) -> Tensor:
    return torch.ones(shape, dtype=torch.int64)


def _export(
    module: torch.nn.Module,
    example: tuple[Any, ...],
    target: Path,
    *,
    shapes: tuple[Any, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> None:
    torch.onnx.export(
        module.eval(),
        example,
        target,
        input_names=inputs,
        output_names=outputs,
        dynamic_shapes=shapes,
        dynamo=True,
        optimize=False,
        external_data=False,
        verbose=False,
    )
