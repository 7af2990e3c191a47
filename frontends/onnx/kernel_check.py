"""Checks the lowering of each distinct `com.microsoft` node against onnxruntime's kernel.

The kernel is what such a node means, and it differs between versions and processors. It only gets
inputs that the lowering accepts, since some kernels crash the process on bad ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve, frozen

from irtest.analysis.size_space import SizeSpace
from irtest.base.errors import InvalidModel
from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx import sessions
from irtest.frontends.onnx.fast_import import AttributeProto, ModelProto, NodeProto, TensorProto
from irtest.frontends.onnx.node import MICROSOFT, OnnxNode
from irtest.frontends.onnx.tensors import code_of
from irtest.ir import Atom, Call, Constant, Error, Function, Sym, TensorType, dims
from irtest.ir.dims import Known
from irtest.ir.dtypes import Array, integer_range, is_float, to_numpy
from irtest.ir.operand import Condition, Operand
from irtest.ops.conversion import is_numpy_own
from irtest.ops.evaluator import Evaluator

Lower: TypeAlias = Callable[[NodeProto, TentativeBuilder, Sequence[Atom | None]], Sequence[Atom]]
"""Applies a node's rule to these inputs, in this builder."""

_VERDICTS: dict[Hashable, str | None] = {}
_MOST_REMEMBERED = 4096
_SMALL = 32
_TRIALS, _DRAWS = 4, 24
_COUNTS = ("int32", "int64")
_LARGEST_COUNTS = (8, 6, 5, 4, 3, 3, 2, 2, 1, 1, 1)
# Protobuf holds 2 GiB, and a check should take a fraction of the time that loading does.
_MOST_ELEMENTS = 1 << 26
_TOLERANCES = {"float32": 2e-4, "float64": 2e-4, "float16": 2e-2}


@frozen(eq=False)
class _Input:
    dtype: str
    shape: tuple[Known, ...]
    value: Array | None


@frozen(eq=False)
class _Case:
    """A node alone, with what is known of its inputs."""

    node: NodeProto
    inputs: tuple[_Input | None, ...]

    @property
    def given(self) -> dict[str, _Input]:
        return {name: x for name, x in zip(self.node.input, self.inputs, strict=True) if x}


def check(node: OnnxNode, inputs: Sequence[Any], lower: Lower) -> None:
    """Raises `Unsupported` if the kernel does otherwise, and `InvalidModel` if it cannot load."""
    operands = [x and node.b.operand(x) for x in inputs]
    if any(x and x.shape is None for x in operands) or (version := sessions.version()) is None:
        return
    attributes = sorted(x.SerializeToString() for x in node.attributes.values())
    wanted = tuple(map(bool, node.outputs))
    key = (version, node.op_type, *attributes, wanted, *(x and _look(x) for x in operands))
    if key not in _VERDICTS:
        if len(_VERDICTS) >= _MOST_REMEMBERED:
            _VERDICTS.clear()
        _VERDICTS[key] = _verdict(_case_of(node, operands), lower)
    if fault := _VERDICTS[key]:
        raise Unsupported(fault)


def _look(x: Operand) -> Hashable:
    """Weights count by their types alone. A few integers may be sizes, and count in full."""
    is_telling = x.value is not None and x.value.size <= _SMALL and x.dtype in _COUNTS
    return x.type, x.value is not None, tuple(x.integers() or ()) if is_telling else ()


def _case_of(node: OnnxNode, operands: Sequence[Operand | None]) -> _Case:
    def described(x: Operand) -> _Input:
        # Sizes that nothing states are taken to be equal on the same axis, as they mostly are.
        shape = (dims.symbol(f"?{at}") if n is None else n for at, n in enumerate(x.shape or ()))
        return _Input(x.dtype, tuple(shape), x.value)

    alone = NodeProto(
        op_type=node.op_type,
        domain=MICROSOFT,
        attribute=node.attributes.values(),
        input=[f"x{at}" if x else "" for at, x in enumerate(operands)],
        output=[name and f"y{at}" for at, name in enumerate(node.outputs)],
    )
    return _Case(alone, tuple(described(x) if x else None for x in operands))


def _verdict(case: _Case, lower: Lower) -> str | None:
    """A smaller copy can only clear the node: it may break a rule that the node itself keeps."""
    if (small := _shrunk(case, lower)) is not case:
        with suppress(InvalidModel):
            if _disagreement(small, lower) is None:
                return None
    return _disagreement(case, lower)


def _shrunk(case: _Case, lower: Lower) -> _Case:
    """Each large size made small wherever it occurs, as far as the rule still applies."""
    lengths = {n for x in case.given.values() for n in x.shape if isinstance(n, int)}
    for size in sorted((n for n in lengths if n >= 2 * _SMALL), reverse=True):
        for smaller, with_multiples in ((_SMALL, False), (_SMALL, True), (3 * _SMALL, True)):
            if smaller + size % _SMALL < size:
                tried = _resized(case, size, smaller + size % _SMALL, with_multiples)
                with suppress(Error, Unsupported):
                    _lowered(tried, lower)
                    case = tried
                    break
    return case


def _resized(case: _Case, size: int, smaller: int, with_multiples: bool) -> _Case:
    def new(n: Any) -> Any:
        is_multiple = with_multiples and isinstance(n, int) and n % size == 0
        return n // size * smaller if n == size or is_multiple else n

    def resized(x: _Input) -> _Input:
        shape = tuple(map(new, x.shape))
        corner: Any = (*map(slice, shape), ...)
        return evolve(x, shape=shape, value=None if x.value is None else x.value[corner])

    node = NodeProto()
    node.CopyFrom(case.node)
    for attribute in node.attribute:
        if attribute.type == AttributeProto.INT and attribute.name in ("K", "N"):
            attribute.i = new(attribute.i)
    return _Case(node, tuple(x and resized(x) for x in case.inputs))


def _lowered(case: _Case, lower: Lower) -> tuple[Function, list[Condition]]:
    b = TentativeBuilder()
    atoms: dict[str, Atom] = {
        name: b.param(name, TensorType(x.dtype, x.shape)) if x.value is None else Constant(x.value)
        for name, x in case.given.items()
    }
    results = lower(case.node, b, [atoms.get(name) for name in case.node.input])
    function = b.function(tuple(x for x, y in zip(results, case.node.output, strict=False) if y))
    calls = (x.value for x in function.bindings if isinstance(x.value, Call))
    return function, [condition for call in calls for condition in b.infer(call).conditions]


def _disagreement(case: _Case, lower: Lower) -> str | None:
    counts = (dims.product(n for n in x.shape if isinstance(n, int)) for x in case.given.values())
    if not dims.at_most(dims.total(counts), _MOST_ELEMENTS):
        return None
    try:
        function, conditions = _lowered(case, lower)
    except (Error, Unsupported):
        # The rule went by sizes that an input holds, which the node alone does not show.
        return None
    session = sessions.open_kernel(_model_of(case).SerializeToString())
    passed = [x.type.dtype for x in (*function.params, *function.result.fields)]  # type: ignore[union-attr]
    if session is None or not all(is_numpy_own(to_numpy(dtype)) for dtype in passed):
        return None
    rng = np.random.default_rng(0)
    for sizes, feeds, ours in islice(_runs(case, function, conditions, rng), _TRIALS):
        if not (fault := _gap(session, feeds, ours)):
            continue
        # Rounding may tip one quantised value or one choice of an expert, but hardly twice.
        floats = [name for name in feeds if is_float(case.given[name].dtype)]
        feeds |= {name: _drawn(case.given[name], sizes, rng) for name in floats}
        with suppress(Error):
            if _gap(session, feeds, Evaluator().run(function, list(feeds.values()), sizes)):
                return fault
    return None


def _runs(
    case: _Case, function: Function, conditions: Sequence[Condition], rng: np.random.Generator
) -> Iterator[tuple[dict[str, int], dict[str, Array], Any]]:
    """Sizes and inputs that the lowering accepts, with its results."""
    fed = {name: x for name, x in case.given.items() if x.value is None}
    symbols = dims.symbols_of(n for x in fed.values() for n in x.shape)
    space = SizeSpace(symbols, conditions)
    counts = [name for name, x in fed.items() if x.dtype in _COUNTS]
    for draw in range(_DRAWS if symbols or counts else 1):
        # A size of 1 broadcasts, and takes paths of its own in a kernel.
        wanted = [3] * len(symbols) if draw == 0 else rng.choice([1, 1, 2, 3, 5], len(symbols))
        sizes: Any = dict(zip(symbols, map(int, wanted), strict=True))
        if (sizes := sizes if space.admits(sizes) else space.nearest(sizes)) is None:
            continue
        feeds: dict[str, Array] = {}
        # Only trying can tell how large ids and lengths may be.
        for most in _LARGEST_COUNTS if counts else (0,):
            with suppress(Error):
                feeds |= {x: _drawn(fed[x], sizes, rng, most) for x in (counts if feeds else fed)}
                results = Evaluator().run(function, list(feeds.values()), sizes)
                yield sizes, feeds, results
                break


def _drawn(x: _Input, sizes: Mapping[str, int], rng: np.random.Generator, most: int = 0) -> Array:
    shape: Any = [dims.substitute(n, sizes) for n in x.shape]
    if not all(isinstance(n, int) and n >= 0 for n in shape) or math.prod(shape) > _MOST_ELEMENTS:
        raise Error("no input has this shape")
    if is_float(x.dtype):
        return np.asarray(rng.standard_normal(shape, np.float32), to_numpy(x.dtype))
    low, high = integer_range(x.dtype) if x.dtype != "bool" else (0, 1)
    if x.dtype in _COUNTS:
        low, high = 0, most
    return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(to_numpy(x.dtype))


def _gap(session: Any, feeds: Mapping[str, Array], ours: Sequence[Array]) -> str | None:
    try:
        theirs = session.run(None, feeds)
    except Exception as error:
        refusal = f"onnxruntime's kernel refuses it: {sessions.cause_of(error)}"
        return None if sessions.lacks_a_kernel(error) else refusal
    if len(ours) == len(theirs) and all(map(_are_close, ours, theirs)):
        return None
    return "onnxruntime's kernel computes it otherwise"


def _are_close(ours: Array, theirs: Array) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    counted = np.isfinite(ours) & np.isfinite(theirs)
    p, q = ours[counted].astype(float), theirs[counted].astype(float)
    allowed = _TOLERANCES.get(ours.dtype.name, 0) * np.abs(q).max(initial=0)
    # A quantised value may fall on the other side of a step.
    return bool((np.abs(p - q) <= max(allowed, ours.itemsize == 1)).all())


def _model_of(case: _Case) -> ModelProto:
    model = ModelProto(ir_version=10)
    model.opset_import.add(domain="", version=21)
    model.opset_import.add(domain=MICROSOFT, version=1)
    graph = model.graph
    graph.name = "check"
    graph.node.append(case.node)
    for name, x in case.given.items():
        if x.value is not None:
            graph.initializer.append(_tensor(name, x.dtype, x.value))
            continue
        declared = graph.input.add(name=name).type.tensor_type
        declared.elem_type = code_of(x.dtype)
        declared.shape.SetInParent()
        for n in x.shape:
            declared.shape.dim.add(
                **{"dim_param": str(n)} if isinstance(n, Sym) else {"dim_value": n}
            )
    for name in filter(None, case.node.output):
        graph.output.add(name=name)
    return model


def _tensor(name: str, dtype: str, value: Array) -> TensorProto:
    if is_numpy_own(value.dtype):
        code = code_of(dtype)
        return TensorProto(name=name, dims=value.shape, data_type=code, raw_data=value.tobytes())
    from onnx import numpy_helper

    return numpy_helper.from_array(np.ascontiguousarray(value), name)
