"""The objects that onnx-ir and onnxscript hold a model in, as ONNX's own messages.

The pytest plugin calls this beside other people's tests, so it imports nothing heavy and leaves
each object as it was.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def is_a(value: Any, package: str, name: str) -> bool:
    """`isinstance`, for a class whose package may not be installed."""
    return any(
        kind.__name__ == name and kind.__module__.partition(".")[0] == package
        for kind in type(value).__mro__
    )


def _inside(tensor: Any) -> Any:
    """A message would keep the path of external data, and not the folder that it starts from."""
    if not is_a(tensor, "onnx_ir", "ExternalTensor"):
        return tensor
    from onnx_ir.external_data import convert_tensors_from_external

    return convert_tensors_from_external([tensor])[0]


def as_proto(model: Any, stand_in: Callable[[Any], Any] | None = None) -> Any:
    """A `ModelProto` for an `onnx_ir.Model`, a `PassResult` or a script function; else `model`.

    `stand_in` may give another tensor to be serialised in the place of an initializer's.
    """
    if is_a(model, "onnx_ir", "PassResult"):
        model = model.model
    if is_a(model, "onnxscript", "OnnxFunction"):
        return model.to_model_proto()
    return _serialised(model, stand_in) if is_a(model, "onnx_ir", "Model") else model


def _serialised(model: Any, stand_in: Callable[[Any], Any] | None) -> Any:
    import onnx_ir

    graphs = (model.graph, *model.graph.subgraphs())
    held = [(x, x.const_value) for graph in graphs for x in graph.initializers.values()]
    names = [(tensor, tensor.name) for _, tensor in held if tensor is not None]
    try:
        for value, tensor in held:
            if tensor is not None:
                other = stand_in(tensor) if stand_in else None
                value.const_value = _inside(tensor) if other is None else other
        return onnx_ir.to_proto(model)
    finally:
        for value, tensor in held:
            value.const_value = tensor
        # Serialising names each tensor after its value.
        for tensor, name in names:
            tensor.name = name
