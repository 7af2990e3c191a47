"""The objects that onnx-ir and onnxscript hold a model in, as ONNX's own messages.

The pytest plugin calls this beside other people's tests, so it imports nothing heavy and leaves
each object as it was.
"""

from __future__ import annotations

from typing import Any


def is_a(value: Any, package: str, name: str) -> bool:
    """`isinstance`, for a class whose package may not be installed."""
    return any(
        kind.__name__ == name and kind.__module__.partition(".")[0] == package
        for kind in type(value).__mro__
    )


def as_proto(model: Any) -> Any:
    """A `ModelProto` for an `onnx_ir.Model`, a `PassResult` or a script function; else `model`."""
    if is_a(model, "onnx_ir", "PassResult"):
        model = model.model
    if is_a(model, "onnxscript", "OnnxFunction"):
        return model.to_model_proto()
    return _serialised(model) if is_a(model, "onnx_ir", "Model") else model


def _serialised(model: Any) -> Any:
    import onnx_ir

    graphs = (model.graph, *model.graph.subgraphs())
    held = [(x, x.const_value) for graph in graphs for x in graph.initializers.values()]
    names = [(tensor, tensor.name) for _, tensor in held if tensor is not None]
    try:
        # A message would keep the path of external data, and not the folder that it starts from.
        for value, tensor in held:
            if isinstance(tensor, onnx_ir.ExternalTensor):
                value.const_value = onnx_ir.external_data.convert_tensors_from_external([tensor])[0]
        return onnx_ir.to_proto(model)
    finally:
        for value, tensor in held:
            value.const_value = tensor
        # Serialising names each tensor after its value.
        for tensor, name in names:
            tensor.name = name
