"""Running graphs in onnxruntime, exactly as they are written."""

from collections.abc import Mapping

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from benchmarks.editor import Array

Feed = Mapping[str, Array]

_FATAL_ONLY = 4
_RUNTIME_ERRORS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)


class Session:
    def __init__(self, model: onnx.ModelProto) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def run(self, feed: Feed) -> list[Array] | None:
        """The outputs, or `None` if the graph fails on this input."""
        try:
            return self._session.run(None, dict(feed))
        except _RUNTIME_ERRORS:
            return None


def is_valid(model: onnx.ModelProto) -> bool:
    """Whether the model passes ONNX's checker and loads in onnxruntime."""
    try:
        onnx.checker.check_model(model, full_check=True)
        Session(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, *_RUNTIME_ERRORS):
        return False
    return True
