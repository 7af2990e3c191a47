"""Opens sessions of onnxruntime, which is imported only then."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4


def open_session(
    model: str | bytes,
    level: str = "ORT_DISABLE_ALL",
    provider: str = CPU,
    threads: int = 1,
    save_to: Path | None = None,
) -> Any:
    """`level` says how far it optimises. With 0 `threads` it chooses their number itself."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    # Between our calls, idle workers would otherwise spin and slow down the other side.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.optimized_model_filepath = str(save_to or "")
    providers = list(dict.fromkeys([provider, CPU]))
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)


def output_types(model: onnx.ModelProto) -> list[onnx.TypeProto] | None:
    """The types that onnxruntime infers for a model's outputs, if it is there and knows the ops."""
    try:
        outputs = open_session(model.SerializeToString()).get_outputs()
    except Exception:
        return None
    found = []
    for output in outputs:
        name = output.type.removeprefix("tensor(").removesuffix(")").upper()
        code = dict(onnx.TensorProto.DataType.items()).get(name)
        # It reports a scalar and an unknown rank alike.
        shape = [size if isinstance(size, int) else None for size in output.shape] or None
        found.append(onnx.helper.make_tensor_type_proto(code, shape) if code else onnx.TypeProto())
    return found
