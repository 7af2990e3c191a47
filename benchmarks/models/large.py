"""A decoder of 1.1 billion random weights in external data: plain, fused and faulty."""

from pathlib import Path
from typing import Any, NamedTuple

import onnx

from benchmarks.models import cache

FAULTY_LAYER = "model.layers.13.self_attn"
POSITIONS = 2048

# TinyLlama's sizes.
_SIZES: dict[str, Any] = {
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 22,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "vocab_size": 32_000,
    "max_position_embeddings": POSITIONS,
}


class Forms(NamedTuple):
    plain: Path
    fused: Path
    faulty: Path


def paths() -> Forms:
    """Built first if the cache lacks them, which takes 9 GB of disk and 6 GB of memory."""
    folder = cache.folder() / "large"
    if not folder.exists():
        with cache.writing(folder) as draft:
            draft.mkdir()
            _build(_forms_in(draft))
    return _forms_in(folder)


def _forms_in(folder: Path) -> Forms:
    return Forms(*(folder / f"{form}.onnx" for form in Forms._fields))


def _build(forms: Forms) -> None:
    import torch
    import transformers

    from benchmarks.models import decoders, fused

    torch.manual_seed(0)
    config = transformers.LlamaConfig(**_SIZES)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    decoders.export(model.eval(), forms.plain, optimize=False, external_data=True)
    with forms.fused.with_suffix(".onnx.data").open("wb") as data:
        fused.write_fused(model, forms.fused, data=data)
    faulty = onnx.load(forms.fused, load_external_data=False)
    attention = next(node for node in faulty.graph.node if FAULTY_LAYER in node.output)
    attention.attribute.append(onnx.helper.make_attribute("rotary_interleaved", 1))
    onnx.save(faulty, forms.faulty)
