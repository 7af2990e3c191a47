"""Opens sessions of onnxruntime, which is imported only then."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irtest.base.errors import InvalidModel

if TYPE_CHECKING:
    import onnx

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
_OF_ONE_PROVIDER = re.compile(r"NOT_IMPLEMENTED|\b(CPU|CUDA|WebGPU)\b")
# A node that stands alone may lack a weight or a declared type that it has in its model.
_OF_A_LONE_NODE = re.compile(r"(?i)constant|initializer|output arg .* type inference failed")
_BEFORE_THE_CAUSE = re.compile(
    r".*(Status Message: |was false\. |, Error |InferenceError\] |\d+ : [A-Z_]+ : )"
)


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


def version() -> str | None:
    """`None` where onnxruntime is not installed."""
    try:
        import onnxruntime
    except ImportError:
        return None
    return str(onnxruntime.__version__)


def lacks_a_kernel(error: Exception) -> bool:
    """Whether a refusal is the CPU provider's alone, so that another may run the node."""
    return bool(_OF_ONE_PROVIDER.search(str(error)))


def cause_of(error: Exception) -> str:
    """What onnxruntime says, without its status codes and the place in its source."""
    text = " ".join(str(error).split())
    return _BEFORE_THE_CAUSE.sub("", text)[:240] or text[-240:]


def open_kernel(model: bytes) -> Any:
    """A session of one node, or `None` if it has none here and may still be valid."""
    try:
        return open_session(model)
    except (ImportError, MemoryError):
        return None
    except Exception as error:
        if lacks_a_kernel(error) or _OF_A_LONE_NODE.search(cause_of(error)):
            return None
        raise InvalidModel(f"onnxruntime {version()} refuses it: {cause_of(error)}") from error


def output_types(model: onnx.ModelProto, must_load: bool = False) -> list[onnx.TypeProto] | None:
    """The types that onnxruntime infers for a model's outputs, if it is there and knows the ops."""
    import onnx

    try:
        session = open_kernel(model.SerializeToString())
    except InvalidModel:
        if must_load:
            raise
        return None
    if session is None:
        return None
    found = []
    for output in session.get_outputs():
        name = output.type.removeprefix("tensor(").removesuffix(")").upper()
        code = dict(onnx.TensorProto.DataType.items()).get(name)
        # It reports a scalar and an unknown rank alike.
        shape = [size if isinstance(size, int) else None for size in output.shape] or None
        found.append(onnx.helper.make_tensor_type_proto(code, shape) if code else onnx.TypeProto())
    return found
