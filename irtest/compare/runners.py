"""Runs a side as its user would: generated code, a callable, a runtime, or a recording."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from irtest import codegen
from irtest.arrays.files import holds_arrays, read_arrays
from irtest.arrays.samples import as_array, by_name, cast
from irtest.base.errors import CannotRun, Error, RunError
from irtest.compare.options import Options
from irtest.compare.proof.interface import InterfaceMismatch, Matching
from irtest.compare.rounding.judge import Runner
from irtest.frontends import frontend_of
from irtest.ir import Block, Module, TensorType, types, walk
from irtest.ir.dtypes import SHORT_NAMES, Array, cast_floats, to_numpy
from irtest.ir.op import Value
from irtest.ir.signatures import entry, tensor_type
from irtest.ops.conversion import is_numpy_own


def as_written(module: Module, completed: Runner) -> Runner:
    """The generated code of a module, less its dead code, taking floats of any width.

    `completed` works out the inputs that follow from others.
    """
    function = entry(module)
    dtypes = [tensor_type(param).dtype for param in function.params]

    @cache
    def compiled() -> codegen.Compiled:
        live = evolve(function, blocks=(Block(tuple(walk.live_bindings(function))),))
        return codegen.compile(Module((live,)))

    latest: list[tuple[Sequence[Array], Sequence[Value]]] = []

    def run(arrays: Sequence[Array]) -> Sequence[Value]:
        # A finding is validated, confirmed and described on the same trial.
        if not latest or latest[0][0] is not arrays:
            latest[:] = [(arrays, compiled()(*map(cast_floats, completed(arrays), dtypes)))]
        return latest[0][1]

    return run


def is_recording(model: Any) -> bool:
    """A folder of ONNX test data that has its model too stands for the model."""
    if not isinstance(model, str | os.PathLike):
        return False
    return holds_arrays(Path(model), "output") and not any(Path(model).glob("*.onnx"))


def is_plain_callable(model: Any, example_inputs: Any) -> bool:
    return callable(model) and frontend_of(model, example_inputs) is None


def is_black_box(b: Any, example_inputs: Any) -> bool:
    return is_recording(b) or is_plain_callable(b, example_inputs)


def _picked(
    result: Any, declared: Sequence[str], matching: Matching, renamed: Mapping[str, str]
) -> list[Any]:
    """The outputs being compared, out of a result that has all of `a`'s or just those."""
    if result is None:
        raise InterfaceMismatch("b returned None")
    if isinstance(result, Mapping):
        wanted = [renamed.get(name, name) for name in matching.outputs]
        if all(name in result for name in wanted):
            return [result[name] for name in wanted]
    try:
        items = by_name(result, declared, "outputs")
    except Error as error:
        raise InterfaceMismatch(f"from b, {error}") from None
    return [items[at] for at in matching.b_outputs]


def calling(
    function: Callable[..., Any],
    declared: Sequence[str],
    matching: Matching,
    renamed: Mapping[str, str],
) -> Runner:
    """`function` takes the inputs of `a` in order. If it raises, it does not run on them."""

    def run(arrays: Sequence[Array]) -> Sequence[Value]:
        try:
            with np.errstate(all="ignore"):
                result = function(*(array.copy() for array in arrays))
        except CannotRun:
            raise
        except Exception as error:
            raise RunError(f"{type(error).__name__}: {error}") from error
        return list(map(as_array, _picked(result, declared, matching, renamed), matching.outputs))

    return run


def replaying(
    path: Any, declared: Sequence[str], matching: Matching, renamed: Mapping[str, str]
) -> Runner:
    recorded, *more = read_arrays(Path(path), "output")
    if more:
        raise Error(f"{path} holds the outputs for {len(more) + 1} samples; give those for one")
    wanted = types.leaves(entry(matching.a).result.type)
    try:
        items = _picked(recorded, declared, matching, renamed)
        outputs = list(map(_as_recorded, items, wanted, matching.outputs))
    except Error as error:
        raise type(error)(f"{path}: {error}") from None
    return lambda arrays: outputs


def _as_recorded(item: Any, wanted: TensorType, name: str) -> Array:
    """A recording keeps its dtype, unless its format could not say the one that `a` declares."""
    array = as_array(item, name)
    has_dtype = "dtype" in item if isinstance(item, Mapping) else isinstance(item, np.ndarray)
    if array.dtype.kind in "OUSmM" or array.dtype.type is np.void:
        return cast(array, wanted.dtype, name, [])
    if array.dtype.name not in SHORT_NAMES:
        raise Error(f"{name} has the dtype {array.dtype.name}, which no model gives")
    if has_dtype and is_numpy_own(to_numpy(wanted.dtype)):
        return array
    rounded: list[str] = []
    # Numbers that the dtype cannot hold are a difference, and not a broken file.
    with suppress(Error):
        narrow = cast(array, wanted.dtype, name, rounded)
        return array if has_dtype and rounded else narrow
    return array


def black_box(b: Any, declared: Sequence[str], matching: Matching, options: Options) -> Runner:
    """`b` is a callable or a recording, and `declared` are all the outputs of `a`."""
    return (replaying if is_recording(b) else calling)(b, declared, matching, options.map)


def on_runtime(model: Any, matching: Matching, options: Options) -> Runner:
    """`model` is `b` as the user gave it, so that a runtime can run its own format untouched."""
    function = entry(matching.b)
    compiled = codegen.compile(
        model, options.runtime, function=function.name, example_inputs=options.example_inputs
    )

    def run(arrays: Sequence[Array]) -> Sequence[Value]:
        dtypes = [tensor_type(param).dtype for param in function.params]
        results = compiled(*(cast_floats(arrays[at], dtypes[at]) for at in matching.b_inputs))
        return [results[at] for at in matching.b_outputs]

    return run
