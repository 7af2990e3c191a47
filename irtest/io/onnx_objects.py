"""The objects that onnx-ir and onnxscript hold a model in, as ONNX's own messages.

The pytest plugin calls this beside other people's tests, so it imports nothing heavy and leaves
each object as it was.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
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

    `stand_in` may give another tensor to be serialised in the place of each of the model's.
    """
    if is_a(model, "onnx_ir", "PassResult"):
        model = model.model
    if is_a(model, "onnxscript", "OnnxFunction"):
        return model.to_model_proto()
    return _serialised(model, stand_in) if is_a(model, "onnx_ir", "Model") else model


def _serialised(model: Any, stand_in: Callable[[Any], Any] | None) -> Any:
    import onnx_ir

    with ExitStack() as undo:
        for tensor, put, restore in list(_tensors(model)):
            # Serialising names each tensor after its value.
            undo.callback(_rename, tensor, tensor.name)
            other = stand_in(tensor) if stand_in else None
            if (other := _inside(tensor) if other is None else other) is not tensor:
                undo.callback(restore)
                put(other)
        return onnx_ir.to_proto(model)


def _rename(tensor: Any, name: str | None) -> None:
    if tensor.name != name:
        tensor.name = name


def _tensors(model: Any) -> Iterator[tuple[Any, Callable[[Any], None], Callable[[], None]]]:
    """Each tensor, a way to put another in its place, and a way to put it back."""
    import onnx_ir

    def put_attribute(node: Any, name: str, tensor: Any) -> None:
        node.attributes[name] = onnx_ir.AttrTensor(name, tensor)

    for graph in (model.graph, *model.graph.subgraphs()):
        for value in graph.initializers.values():
            if (tensor := value.const_value) is not None:
                put = partial(setattr, value, "const_value")
                yield tensor, put, partial(put, tensor)
        for node in graph:
            for name, item in node.attributes.items():
                if item.type == onnx_ir.AttributeType.TENSOR and not item.is_ref():
                    restore = partial(node.attributes.__setitem__, name, item)
                    yield item.value, partial(put_attribute, node, name), restore
