"""Exports a transformers decoder with its cache, as a user would."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor


def cache_names(prefix: str, layers: int, parts: Sequence[str] = ("",)) -> list[str]:
    kinds = [f"{part}{kind}" for part in parts for kind in ("key", "value")]
    return [f"{prefix}.{layer}.{kind}" for layer in range(layers) for kind in kinds]


def feed(
    model: Any, batch: int = 2, new: int = 3, past: int = 5, seed: int = 0
) -> dict[str, Tensor]:
    """Inputs of a causal model under their usual names. The last row is padded on the left."""
    config, generator = model.config, torch.Generator().manual_seed(seed)
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    mask = torch.ones(batch, past + new, dtype=torch.long)
    mask[1:][-1:, : past // 2] = 0
    return {
        "input_ids": torch.randint(config.vocab_size, (batch, new), generator=generator),
        "attention_mask": mask,
        "position_ids": (mask.cumsum(1) - 1)[:, past:],
        **{
            name: torch.randn(batch, config.num_key_value_heads, past, width, generator=generator)
            for name in cache_names("past_key_values", config.num_hidden_layers)
        },
    }


class WithFlatCache(torch.nn.Module):
    """With `crops`, the layers that have a window keep only that much of the past."""

    def __init__(self, model: Any, crops: bool = False) -> None:
        super().__init__()
        self.model, self.crops, self.training = model, crops, False

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        past_key_values: Sequence[Tensor] = (),
    ) -> Any:
        pairs = zip(past_key_values[::2], past_key_values[1::2], strict=True)
        cache: Any = transformers.DynamicCache(
            pairs, config=self.model.config if self.crops else None
        )
        result = self.model(input_ids, attention_mask, position_ids, cache, use_cache=True)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def flat_arguments(inputs: Mapping[str, Tensor]) -> tuple[Any, ...]:
    """What `WithFlatCache` takes."""
    past = [x for name, x in inputs.items() if name.startswith("past")]
    return inputs["input_ids"], inputs.get("attention_mask"), inputs.get("position_ids"), past


def export(
    model: Any,
    path: Path,
    mask: bool = True,
    positions: bool = True,
    crops: bool = False,
    **options: Any,
) -> Path:
    """Write a causal model with a dynamic batch, length and past. `options` are the exporter's."""
    if hasattr(model.config, "num_local_experts"):
        # ONNX has no grouped product.
        model = copy.deepcopy(model)
        model.set_experts_implementation("batched_mm")
    inputs = feed(model)
    for name, is_kept in (("attention_mask", mask), ("position_ids", positions)):
        if not is_kept:
            del inputs[name]
    past = flat_arguments(inputs)[-1]
    arguments: dict[str, Any] = {
        name: x for name, x in inputs.items() if not name.startswith("past")
    }
    shapes: dict[str, Any] = {
        name: {0: "batch", 1: "total" if "mask" in name else "seq"} for name in arguments
    }
    arguments["past_key_values"] = past
    shapes["past_key_values"] = [{0: "batch", 2: "past"}] * len(past)
    options = {"kwargs": arguments, **options}
    outputs = ["logits", *cache_names("present", model.config.num_hidden_layers)]
    return save_export(WithFlatCache(model, crops), (), shapes, inputs, outputs, path, options)


def save_export(
    module: torch.nn.Module,
    arguments: tuple[Any, ...],
    shapes: Any,
    inputs: Iterable[str],
    outputs: list[str],
    path: Path,
    options: Mapping[str, Any],
) -> Path:
    names: dict[str, Any] = {"input_names": list(inputs), "output_names": outputs}
    torch.onnx.export(
        module, arguments, path, dynamic_shapes=shapes, verbose=False, **names, **options
    )
    return path
