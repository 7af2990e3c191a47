"""The real models as PyTorch modules, with example inputs and their own exports."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim

from benchmarks.models import cache, exported

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
NAMES = ("resnet50", "minilm", "distilgpt2")


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(MINILM)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Any:
        return self.model(input_ids, attention_mask, token_type_ids).last_hidden_state


def module(name: str, eager: bool = True) -> tuple[torch.nn.Module, tuple[Tensor, ...]]:
    """A model in inference mode, and example inputs. `eager` picks unfused attention."""
    if name == "resnet50":
        return exported.Classifier().eval(), (torch.zeros(2, 3, 224, 224),)
    model, count = (Encoder(), 3) if name == "minilm" else (exported.Decoder(), 2)
    if eager:
        model.model.set_attn_implementation("eager")
    return model.eval(), tuple(torch.ones(2, 5, dtype=torch.int64) for _ in range(count))


def program(name: str, eager: bool = True) -> torch.export.ExportedProgram:
    """The model exported with a dynamic batch and, for text, a dynamic length."""
    model, inputs = module(name, eager)
    return torch.export.export(model, inputs, dynamic_shapes=_shapes(name, inputs))


def eager_export(name: str) -> Path:
    """The ONNX export of a model with eager attention, built first if the cache lacks it."""
    target = cache.folder() / f"{name}.eager.onnx"
    if not target.exists():
        model, inputs = module(name)
        with cache.writing(target) as draft:
            options = {"optimize": False, "external_data": False, "verbose": False}
            torch.onnx.export(model, inputs, draft, dynamic_shapes=_shapes(name, inputs), **options)
    return target


def _shapes(name: str, inputs: tuple[Tensor, ...]) -> tuple[dict[int, Any], ...]:
    axes = (0,) if name == "resnet50" else (0, 1)
    return tuple(dict.fromkeys(axes, Dim.DYNAMIC) for _ in inputs)
