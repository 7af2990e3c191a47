"""Every model's name, and how to build it."""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.models import cache, optimisers, published
from benchmarks.models.faults import FAULTS
from benchmarks.models.optimisers import OPTIMISERS

Recipe = Callable[[Path], None]


def path(name: str) -> Path:
    """The ONNX file of the model `name`, built first if the cache lacks it."""
    if name not in _RECIPES:
        raise ValueError(f"no model is named {name!r}; choose from {', '.join(NAMES)}")
    return _cached(f"{name}.onnx", _RECIPES[name])


def piper_inputs() -> Path:
    """An `.npz` file with a valid input for the Piper voice."""
    return _cached("piper.inputs.npz", published.piper_inputs)


def culprits(fault: str) -> set[str]:
    """The value names in the model `fault` that count as locating its fault."""
    path(fault)
    return set(json.loads(FAULTS[fault].culprits_file.read_text()))


def _cached(filename: str, recipe: Recipe) -> Path:
    target = cache.folder() / filename
    if not target.exists():
        with cache.writing(target) as draft:
            recipe(draft)
    return target


def _exported(name: str, module: str = "exported") -> Recipe:
    def recipe(target: Path) -> None:
        # PyTorch is slow to import, and a warm cache does not need it.
        getattr(import_module(f"benchmarks.models.{module}"), name)(target)

    return recipe


def _derived(source: str, transform: Callable[[Path, Path], None]) -> Recipe:
    return lambda target: transform(path(source), target)


def _optimised(source: str, *tools: str) -> dict[str, Recipe]:
    return {f"{source}.{tool}": _derived(source, OPTIMISERS[tool]) for tool in tools}


def _with_fused(name: str, kind: str, heads: int) -> dict[str, Recipe]:
    fused = _derived(name, partial(optimisers.fused, kind, heads))
    return {name: _exported(name, "traced"), f"{name}.fused": fused}


_RECIPES: dict[str, Recipe] = {
    "minilm": published.minilm,
    **_optimised("minilm", *OPTIMISERS),
    "minilm.float16": _derived("minilm", optimisers.float16),
    "minilm.quantized": published.minilm_quantized,
    "resnet18": _exported("resnet18"),
    "resnet50": _exported("resnet50"),
    **_optimised("resnet50", *OPTIMISERS),
    "distilgpt2": _exported("distilgpt2"),
    **_optimised("distilgpt2", *OPTIMISERS),
    "distilgpt2_kv": _exported("distilgpt2_kv"),
    **_optimised("distilgpt2_kv", "onnxslim", "onnxscript"),
    "t5": _exported("t5"),
    **_optimised("t5", "onnxslim", "ort_extended"),
    "flan_t5_encoder": _exported("flan_t5_encoder"),
    **_with_fused("vit", "vit", 12),
    **_with_fused("dinov2", "vit", 6),
    **_with_fused("whisper_encoder", "bart", 6),
    **_with_fused("bert", "bert", 12),
    **_with_fused("gpt2", "gpt2", 12),
    "piper": published.piper,
    **_optimised("piper", "onnxslim", "ort_extended"),
    **{name: _derived(fault.optimised, fault.build) for name, fault in FAULTS.items()},
}
NAMES = tuple(_RECIPES)
