"""Runs in the child process: makes a model of a parcel again."""

from __future__ import annotations

import mmap
import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from irtest.base.errors import Error, InvalidModel
from irtest.frontends.onnx import load_message
from irtest.frontends.onnx.fast_import import ModelProto
from irtest.frontends.onnx.tensors import TensorReader
from irtest.io import paging
from irtest.ir.dtypes import Array
from irtest.testing.monitor.parcels import Parcel
from irtest.testing.stages import Version


def examples_for(parcel: Parcel) -> list[Any]:
    """The example inputs to try in turn. `None` is for one that declares its own."""
    if parcel.kind != "fx":
        return [None]
    from irtest.testing.monitor.fx_inputs import example_inputs

    if not (found := example_inputs(*_unpickled(parcel.data))):
        raise Error("the graph's inputs are not known; run ShapeProp on it before the pass")
    return found


def opened(parcel: Parcel, definitions: bytes, examples: Any) -> Version:
    match parcel.kind:
        case "onnx":
            return _opened_onnx(parcel, definitions)
        case "module":
            return Version.of(pickle.loads(parcel.data))
        case "fx":
            return Version.of(_unpickled(parcel.data)[0], examples)
        case "invalid":
            raise InvalidModel(parcel.flaw)
    raise Error(f"the model could not be read: {parcel.flaw}")


def opened_result(parcel: Parcel, before: Version, definitions: bytes) -> Version:
    """An FX graph has no checker, so it is invalid if it fails where the pass's input ran."""
    try:
        return opened(parcel, definitions, before.example_inputs)
    except Error:
        if parcel.kind == "fx" and (failure := _new_failure(parcel, before)):
            raise InvalidModel(failure) from None
        raise


def _new_failure(parcel: Parcel, before: Version) -> str:
    from irtest.testing.monitor.fx_inputs import new_failure

    after, recorded = _unpickled(parcel.data)
    return new_failure(before.model, after, recorded, before.example_inputs)


@lru_cache(2)
def _opened_onnx(parcel: Parcel, definitions: bytes) -> Version:
    """One pass's result is often the next one's input. `definitions` is there for the key."""
    model = ModelProto.FromString(parcel.data)
    return Version(model, load_message(model, _Weights(parcel.folder)))


class _Weights(TensorReader):
    """Maps the files of a `WeightFolder`, each once, since they never change."""

    _mapped: ClassVar[WeakValueDictionary[str, Array]] = WeakValueDictionary()

    def __init__(self, folder: str) -> None:
        super().__init__(None)
        self._folder = folder

    def external(self, tensor: Any) -> Array:
        name = next((x.value for x in tensor.external_data if x.key == "location"), "")
        if not self._folder or not Path(self._folder, Path(name).name).is_file():
            return super().external(tensor)
        if (data := self._mapped.get(name)) is None:
            with Path(self._folder, name).open("rb") as file:
                memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            data = self._mapped[name] = paging.mapped(memory, len(memory))
        return data


def whole(parcel: Parcel) -> Any:
    model = ModelProto.FromString(parcel.data)
    if parcel.folder:
        _Weights(parcel.folder).bring_inside(model)
    return model


def _unpickled(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except Exception as error:
        raise Error(f"the module could not be copied: {type(error).__name__}: {error}") from None


def flaw_of(parcel: Parcel) -> str:
    if parcel.kind != "onnx":
        return parcel.flaw if parcel.kind != "unsent" else ""
    from onnx import checker, shape_inference

    if not ModelProto.FromString(parcel.data).HasField("graph"):
        return "it holds no graph"
    # Loading has held the nodes to their schemas, and knows onnxruntime's ops, as ONNX does not.
    try:
        shape_inference.infer_shapes(parcel.data, check_type=True, strict_mode=True)
    except shape_inference.InferenceError as error:
        return str(error).strip()
    except (checker.ValidationError, ValueError, RuntimeError):
        pass
    return ""
