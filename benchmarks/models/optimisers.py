"""Third-party optimisers, each with its default settings, as functions from file to file."""

from collections.abc import Callable
from pathlib import Path

import onnx

from benchmarks.models.attention import fuse_attention

Optimiser = Callable[[Path, Path], None]


def onnxsim(source: Path, target: Path) -> None:
    from onnxsim import simplify  # type: ignore[import-untyped]

    simplified, _ = simplify(onnx.load(source))
    onnx.save(simplified, target)


def onnxslim(source: Path, target: Path) -> None:
    from onnxslim import slim  # type: ignore[import-untyped]

    onnx.save(slim(onnx.load(source)), target)


def onnxscript(source: Path, target: Path) -> None:
    from onnxscript.optimizer import optimize

    onnx.save(optimize(onnx.load(source)), target)


def ort_basic(source: Path, target: Path) -> None:
    _optimise_offline(source, target, "ORT_ENABLE_BASIC")


def ort_extended(source: Path, target: Path) -> None:
    _optimise_offline(source, target, "ORT_ENABLE_EXTENDED")


def onnxscript_fusions(source: Path, target: Path) -> None:
    import onnx_ir
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    onnx_ir.save(optimize_for_ort(onnx_ir.load(source))[0], target)


def ort_transformers(source: Path, target: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "gpt2", opt_level=0).save_model_to_file(str(target))


def fused(kind: str, heads: int, source: Path, target: Path) -> None:
    """Norms, GELU and attention as onnxruntime's own ops."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimised = optimize_model(str(source), kind, opt_level=0)
    fuse_attention(optimised.model.graph, heads)
    optimised.prune_graph()
    optimised.topological_sort(is_deterministic=True)
    onnx.save(optimised.model, target)


def float16(source: Path, target: Path) -> None:
    """Compute in half precision, between inputs and outputs of the original types."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    # The converter appends its casts to the end of the graph.
    model.topological_sort(is_deterministic=True)
    onnx.save(model.model, target)


def _optimise_offline(source: Path, target: Path, level: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


OPTIMISERS: dict[str, Optimiser] = {
    optimiser.__name__: optimiser
    for optimiser in (onnxsim, onnxslim, onnxscript, ort_basic, ort_extended)
}
