"""Runs opaque calls: in onnxruntime, or in `onnx.reference` where that is absent or refuses."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import TypeProto, helper

from irtest.base.errors import CannotRun
from irtest.base.wording import install_hint
from irtest.frontends.onnx import payload as payloads
from irtest.frontends.onnx.node import declared_attributes, find_schema
from irtest.frontends.onnx.sessions import open_session
from irtest.frontends.onnx.tensors import code_of, dtype_of
from irtest.frontends.onnx.topology import opsets_of
from irtest.ir import Constant
from irtest.ir.dtypes import ANY, holds_floats, is_float, name_of, to_numpy
from irtest.ir.op import Value
from irtest.ops.conversion import is_numpy_own
from irtest.ops.opaque_calls import Results

Runner = Callable[[Any, dict[str, Value]], Sequence[Value]]

_SESSIONS_KEPT = 512
# onnxruntime's Fourier transforms are too rough for ONNX's own test cases. Nor are its random
# numbers theirs.
_BETTER_IN_THE_REFERENCE = ("DFT", "STFT")


def run(payload: bytes, operands: Sequence[Value], results: Results) -> tuple[Value, ...]:
    """The results of the one node in `payload`. Floats are passed in their declared dtypes."""
    prepared = _prepare(payload, tuple(map(_type_of, operands)))
    feeds = {
        item.name: _as_declared(value, item.type)
        for item, value in zip(prepared.model.graph.input, operands, strict=True)
    }
    if constants := tuple(Constant(feeds.pop(name)) for name in prepared.constants):
        prepared = prepared.with_constants(constants)
    outputs = prepared.run(feeds)
    if len(outputs) < len(results):
        raise CannotRun(f"{prepared.label} gave {len(outputs)} of its {len(results)} results")
    return tuple(
        _checked(prepared.label, x, *like) for x, like in zip(outputs, results, strict=False)
    )


class _Prepared:
    """A payload, with the runtimes that have accepted it."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.label = model, model.graph.node[0].op_type
        self._draws = _seed(model)
        self._runners: dict[Callable[..., Runner], Runner | str] = {}
        self.constants = [x.name for x in model.graph.input if x.doc_string == payloads.CONSTANT]
        self.with_constants = lru_cache(_SESSIONS_KEPT)(self._with_constants)

    def _with_constants(self, constants: tuple[Constant, ...]) -> _Prepared:
        """The call with its constant inputs as initializers.

        Some of onnxruntime's kernels compute otherwise once they can pack a weight.
        """
        model, names = copy.deepcopy(self.model), self.constants
        del model.graph.input[:]
        model.graph.input.extend(x for x in self.model.graph.input if x.name not in names)
        tensors = map(onnx.numpy_helper.from_array, (x.data for x in constants), names)
        model.graph.initializer.extend(tensors)
        return _Prepared(model)

    def run(self, feeds: dict[str, Value]) -> Sequence[Value]:
        complaints, refused_inputs = [], False
        reference_first = self._draws or self.label in _BETTER_IN_THE_REFERENCE
        for start in (_reference, _session) if reference_first else (_session, _reference):
            runner = self._runner(start)
            if isinstance(runner, str):
                complaints.append(runner)
                continue
            try:
                return runner(None, feeds)
            except MemoryError:
                raise
            except Exception as error:
                complaints.append(_complaint(start, error))
                refused_inputs |= start is _session and "NOT_IMPLEMENTED" not in str(error)
                # The reference checks little, and would compute something from an invalid index.
                if start is _session and "INVALID_ARGUMENT" in str(error):
                    break
        if refused_inputs:
            raise ValueError(f"{self.label} refuses its inputs: {'; '.join(complaints)}")
        raise CannotRun(f"nothing can run {self.label}: {'; '.join(complaints)}")

    def _runner(self, start: Callable[..., Runner]) -> Runner | str:
        # A runtime that has drawn numbers would go on to others, so it starts afresh.
        if self._draws or start not in self._runners:
            try:
                self._runners[start] = start(self.model)
            except Exception as error:
                self._runners[start] = _complaint(start, error)
        return self._runners[start]


def _complaint(start: Callable[..., Runner], error: Exception) -> str:
    if start is _session and isinstance(error, ImportError):
        return f"onnxruntime is not installed ({install_hint('ort')})"
    runtime = "onnxruntime" if start is _session else "onnx.reference"
    return f"{runtime} says: {' '.join(str(error).split()):.240}"


@lru_cache(_SESSIONS_KEPT)
def _prepare(payload: bytes, given: tuple[tuple[bool, int], ...]) -> _Prepared:
    model = payloads.unpack(payload)
    if not model.graph.node or len(model.graph.input) != len(given):
        raise CannotRun(f"an opaque call's payload is not an ONNX model of {len(given)} inputs")
    for item, (is_sequence, code) in zip(model.graph.input, given, strict=True):
        if not item.type.WhichOneof("value"):
            tensor = helper.make_tensor_type_proto(code, None)
            item.type.CopyFrom(helper.make_sequence_type_proto(tensor) if is_sequence else tensor)
    return _Prepared(model)


def _type_of(value: Value) -> tuple[bool, int]:
    first = value[0] if isinstance(value, list) and value else value
    is_array = isinstance(first, np.ndarray | np.generic)
    return isinstance(value, list), code_of(name_of(first.dtype)) if is_array else 0


def _seed(model: onnx.ModelProto) -> bool:
    """Give each node that draws a seed, so that both sides get the same numbers."""
    opsets = opsets_of(model.opset_import)
    nodes = payloads.drawing_nodes(model)
    for number, node in enumerate(nodes, 1):
        schema = find_schema(node.domain, node.op_type, opsets.get(node.domain, 1))
        declared = declared_attributes(schema).get("seed")
        if declared and all(attribute.name != "seed" for attribute in node.attribute):
            seed = float(number) if declared.type == onnx.AttributeProto.FLOAT else number
            node.attribute.append(helper.make_attribute("seed", seed))
    return bool(nodes)


def _session(model: onnx.ModelProto) -> Runner:
    for item in (*model.graph.input, *model.graph.output):
        code = item.type.tensor_type.elem_type
        if code and not is_numpy_own(to_numpy(dtype_of(code))):
            raise TypeError(f"arrays of {dtype_of(code)} cannot be passed")
    return open_session(model.SerializeToString()).run


def _reference(model: onnx.ModelProto) -> Runner:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run  # type: ignore[return-value]


def _as_declared(value: Value, declared: TypeProto) -> Value:
    if isinstance(value, list):
        return [_as_declared(item, declared.sequence_type.elem_type) for item in value]
    if not isinstance(value, np.ndarray | np.generic):
        return value
    code = declared.tensor_type.elem_type
    widened = code and holds_floats(value.dtype) and is_float(dtype_of(code))
    return np.asarray(value, to_numpy(dtype_of(code)) if widened else None, order="C")


def _checked(label: str, value: Value, dtype: str, shape: Sequence[int | None] | None) -> Value:
    """A result, which has to be of the type that the nodes after it were lowered for."""
    if dtype == ANY:
        return np.asarray(value) if isinstance(value, np.generic) else value
    array = np.asarray(value)
    fits = shape is None or (
        len(shape) == array.ndim
        and all(size in (None, found) for size, found in zip(shape, array.shape, strict=True))
    )
    if not fits or (name_of(array.dtype) == "string") != (dtype == "string"):
        expected = f"{dtype}{'' if shape is None else list(shape)}"
        raise CannotRun(f"{label} gave {array.dtype}{list(array.shape)} instead of {expected}")
    return array.astype(to_numpy(dtype), copy=False)
