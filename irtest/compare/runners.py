"""Runs a side as its user would: generated code, a callable, or a recording."""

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
from irtest.arrays.samples import as_array, by_name, cast, with_numbers
from irtest.base.errors import CannotRun, Error, RunError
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


def takes_arrays(function: Any, example_inputs: Any) -> bool:
    """Whether a function that comes with PyTorch's tensors as examples works on NumPy arrays."""
    if not is_plain_callable(function, None):
        return False
    from irtest.frontends.torch.modules.sample import Sample

    with suppress(Exception), np.errstate(all="ignore"):
        tensors = Sample.of(function, example_inputs).tensors
        result = function(*(as_array(tensor, "an example").copy() for tensor in tensors))
        items = result.values() if isinstance(result, Mapping) else result
        items = items if isinstance(result, Mapping | tuple | list) else [result]
        return all(isinstance(item, np.ndarray | np.generic) for item in items)
    return False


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


def recorded(
    path: Any, declared: Sequence[str], matching: Matching, renamed: Mapping[str, str]
) -> tuple[list[Array], dict[str, Array]]:
    """The outputs being compared, and whatever else the recording holds, by name."""
    items, *more = read_arrays(Path(path), "output")
    if more:
        raise Error(f"{path} holds the outputs for {len(more) + 1} samples; give those for one")
    wanted = types.leaves(entry(matching.a).result.type)
    try:
        picked = _picked(items, declared, matching, renamed)
        outputs = list(map(_as_recorded, picked, wanted, matching.outputs))
    except Error as error:
        raise type(error)(f"{path}: {error}") from None
    names, dumps = [renamed.get(name, name) for name in declared], {}
    if isinstance(items, Mapping) and not items.keys().isdisjoint(names):
        for name in (name for name in items if name not in names):
            # A recording may also hold what is no array, such as the device's name.
            with suppress(Error):
                dumps[name] = with_numbers(as_array(items[name], name), "float32")
    return outputs, dumps


def _as_recorded(item: Any, wanted: TensorType, name: str) -> Array:
    """A recording keeps its dtype, unless its format could not say the one that `a` declares."""
    array = as_array(item, name)
    has_dtype = "dtype" in item if isinstance(item, Mapping) else isinstance(item, np.ndarray)
    if array.dtype.kind in "OUSmM" or array.dtype.type is np.void:
        return cast(with_numbers(array, wanted.dtype), wanted.dtype, name, [])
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
