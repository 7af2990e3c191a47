"""Reads the inputs that users bring, and writes witnesses."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from irtest.arrays.files import Ordered, read_arrays
from irtest.frontends import frontend_of
from irtest.io.writing import write_whole
from irtest.ir import Error, Function, TensorType, TypeMismatch, Var, types
from irtest.ir.dtypes import ANY, Array, array_of, holds_floats, is_integer, to_numpy
from irtest.ir.signatures import tensor_type
from irtest.ops.conversion import is_numpy_own
from irtest.ops.evaluator import symbol_sizes

__all__ = ["Arrays", "as_array", "by_name", "cast", "read_arrays", "read_samples", "write_arrays"]

Arrays = dict[str, Array]

_PATH = (str, os.PathLike)
_DESCRIPTION = {"data", "shape", "dtype"}


def read_samples(
    source: Any,
    function: Function,
    notes: list[str] | None = None,
    defaults: Mapping[str, Array] | None = None,
) -> list[Arrays]:
    """Each sample as arrays that fit the function's parameters, by name and in their order."""
    is_path = isinstance(source, _PATH)
    if is_path:
        found = read_arrays(Path(source), names=[param.name for param in function.params])
    elif isinstance(source, list) and all(isinstance(x, (Mapping, tuple, _PATH)) for x in source):
        found = []
        for item in source:
            is_file = isinstance(item, _PATH)
            found += read_samples(item, function, notes, defaults) if is_file else [item]
    else:
        found = [source]
    try:
        if not found:
            raise Error("there are no samples")
        found = [_with_defaults(x, function, defaults) for x in found] if defaults else found
        return [_fitted(x, function.params, [] if notes is None else notes) for x in found]
    except Error as error:
        raise Error(f"{source if is_path else 'inputs'}: {error}") from None


def _with_defaults(sample: Any, function: Function, defaults: Mapping[str, Array]) -> Any:
    if not isinstance(sample, Mapping) or defaults.keys().isdisjoint(sample):
        required = [param.name for param in function.params if param.name not in defaults]
        sample = dict(zip(required, by_name(sample, required, "inputs"), strict=True))
    return {**defaults, **sample}


def by_name(sample: Any, names: Sequence[str], what: str) -> list[Any]:
    """The items of a sample in the order of `names`."""
    if isinstance(sample, Mapping):
        if sample.keys() == set(names):
            return [sample[name] for name in names]
        if len(names) == 1 and sample.keys() == _DESCRIPTION:
            return [sample]
        unnamed = [f"arr_{at}" for at in range(len(sample))]
        if not isinstance(sample, Ordered) and list(sample) != unnamed:
            given = ", ".join(map(str, sample)) or "none"
            raise Error(f"expected the {what} {', '.join(names)}; found {given}")
        sample = tuple(sample.values())
    is_several = isinstance(sample, tuple) or (
        isinstance(sample, list)
        and (len(names) > 1 or all(hasattr(item, "shape") for item in sample))
    )
    items = list(sample) if is_several else [sample]
    if len(items) != len(names):
        raise Error(f"expected {len(names)} {what} ({', '.join(names)}); found {len(items)}")
    return items


def _fitted(sample: Any, params: Sequence[Var], notes: list[str]) -> Arrays:
    items = by_name(sample, [param.name for param in params], "inputs")
    wanted_dtypes = [(param.name, tensor_type(param).dtype) for param in params]
    arrays = [
        cast(with_numbers(as_array(item, name), dtype), dtype, name, notes)
        for item, (name, dtype) in zip(items, wanted_dtypes, strict=True)
    ]
    for param, array in zip(params, arrays, strict=True):
        if tensor_type(param).rank not in (None, array.ndim):
            raise Error(f"{param.name} has shape {list(array.shape)}; the model takes {param.type}")
    sizes = symbol_sizes(params, arrays)
    for param, array in zip(params, arrays, strict=True):
        if not types.may_fit(TensorType(ANY, array.shape), types.substitute(param.type, sizes)):
            known = (name for name in types.symbols_of(param.type) if name in sizes)
            where = ", ".join(f"{name}={sizes[name]}" for name in known)
            takes = f"{param.type} with {where}" if where else param.type
            raise Error(f"{param.name} has shape {list(array.shape)}; the model takes {takes}")
    return {param.name: array for param, array in zip(params, arrays, strict=True)}


def as_array(item: Any, name: str) -> Array:
    """An array from nested lists, a framework's tensor, or `{"dtype", "shape", "data"}`."""
    try:
        if not isinstance(item, Mapping):
            return _from_torch(item) if frontend_of(item) == "torch" else np.asarray(item)
        # As objects, since NumPy would make floats of integers that need both int64 and uint64.
        array = np.array(item["data"], object if "dtype" in item else None)
        if "dtype" in item:
            to_numpy(dtype := str(item["dtype"]))
            array = cast(with_numbers(array, dtype), dtype, name, [])
        shape = with_numbers(np.array(item.get("shape", array.shape), object), "int64")
        return array.reshape(cast(shape, "int64", f"the shape of {name}", []))
    except KeyError:
        raise Error(f'{name} must be nested lists, or have "data", "shape" and "dtype"') from None
    except (ValueError, TypeError, OverflowError) as error:
        cause = "its rows differ in length" if "inhomogeneous" in str(error) else error
        raise Error(f"{name} is not an array: {cause}") from None


def _from_torch(item: Any) -> Array:
    """NumPy cannot take bfloat16 or float8 from PyTorch, nor a tensor on another device."""
    from irtest.frontends.torch.tensors import to_array

    return to_array(item) if hasattr(item, "detach") else np.asarray(item)


def with_numbers(array: Array, dtype: str) -> Array:
    """JSON's writers put NaN and large integers in quotes. What is no number is left to `cast`."""
    if array.dtype.kind not in "OU" or dtype in ("string", ANY):
        return array
    items = [_number(item) if isinstance(item, str) else item for item in array.ravel().tolist()]
    try:
        wide = dtype if is_integer(dtype) else "complex128" if "complex" in dtype else "float64"
        return array_of(items, wide).reshape(array.shape)
    except TypeMismatch:
        if all(isinstance(item, int | float) for item in items):
            return np.array(items).reshape(array.shape)
        return array


def _number(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def cast(array: Array, dtype: str, name: str, notes: list[str]) -> Array:
    """`array` as `dtype`. Rounding a float is noted, and any other loss is an error."""
    target = to_numpy(dtype)
    if dtype == ANY or (array.dtype == target and dtype != "string"):
        return array
    if array.dtype.type is np.void:
        if array.dtype.names or is_numpy_own(target) or array.itemsize != target.itemsize:
            raise Error(f"{name} must hold {dtype}, but has records or raw bytes")
        # NumPy saves bfloat16 and its kin as raw bytes.
        return array.view(target)
    if not array.size:
        return np.empty(array.shape, target)
    if dtype == "string":
        return _as_text(array, name)
    if array.dtype.kind in "OUSTmM":
        raise Error(f"{name} must hold {dtype}, but has {_first_misfit(array)}")
    if array.dtype.kind == "c" and target.kind != "c":
        if array.imag.any():
            raise Error(f"{name} must hold {dtype}, but has complex numbers")
        array = array.real
    with np.errstate(all="ignore"):
        # Not every two of the small dtypes have a cast between them.
        wide = array if is_numpy_own(array.dtype) else array.astype(np.float64)
        result = wide.astype(target)
        is_kept = (result if target.kind == "c" else result.astype(_widest(target))) == wide
        if wide.dtype.kind in "iu" and target.kind not in "iu":
            # That comparison rounded the integers, which hides a loss.
            is_kept &= np.real(result).astype(wide.dtype) == wide
        if holds_floats(target) or target.kind == "c":
            is_kept |= np.isnan(wide) & np.isnan(result)
            is_held = is_kept | (np.isfinite(result) & np.isfinite(wide))
        else:
            is_held = is_kept
    if not is_held.all():
        raise Error(f"{name} has values that {dtype} cannot hold, such as {wide[~is_held][0]}")
    note = f"the given {name} was rounded from {array.dtype.name} to {dtype}"
    if not is_kept.all() and note not in notes:
        notes.append(note)
    return result


def _widest(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if is_numpy_own(dtype) else np.dtype(np.float64)


def _as_text(array: Array, name: str) -> Array:
    items = array.ravel().tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise Error(f"{name} must hold string, but has numbers or nulls")
    try:
        texts = [item.decode() if isinstance(item, bytes) else item for item in items]
    except UnicodeDecodeError:
        raise Error(f"{name} has bytes that are not UTF-8 text") from None
    return np.array(texts, object).reshape(array.shape)


def _first_misfit(array: Array) -> str:
    if array.dtype.kind in "mM":
        return "dates"
    for item in array.ravel().tolist():
        if item is None:
            return "null"
        if isinstance(item, list):
            return "rows that differ in length"
        if not isinstance(_number(item) if isinstance(item, str) else item, int | float):
            return f"text, such as {item!r:.40}" if isinstance(item, str) else f"{item!r:.40}"
    return "text" if array.dtype.kind == "U" else "integers of over 64 bits"


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Array]) -> None:
    """Write an .npz whole or not at all. Any name will do, which `np.savez` does not allow."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            if array.dtype == object:
                array = array.astype(str)
            elif not is_numpy_own(array.dtype):
                array = array.astype(np.float32 if holds_floats(array.dtype) else np.int8)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    write_whole(Path(path), buffer.getvalue())
