"""Reads the inputs that users bring, and writes witnesses."""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irtest.compare.signature import tensor_type
from irtest.ir import dims, files, types
from irtest.ir.dtypes import ANY, Array, holds_floats, is_float, name_of, to_numpy
from irtest.ir.errors import Error
from irtest.ir.expr import Function, Var
from irtest.ops.conversion import is_numpy_own

Arrays = dict[str, Array]


def read_samples(source: Any, function: Function, notes: list[str] | None = None) -> list[Arrays]:
    """Each sample as arrays that fit the function's parameters, by name and in their order."""
    is_path = isinstance(source, str | os.PathLike)
    if is_path:
        found = read_arrays(Path(source))
    elif isinstance(source, list) and all(
        isinstance(item, Mapping | tuple | str | os.PathLike) for item in source
    ):
        found = [
            s
            for item in source
            for s in (
                read_samples(item, function, notes)
                if isinstance(item, str | os.PathLike)
                else [item]
            )
        ]
    else:
        found = [source]
    try:
        if not found:
            raise Error("there are no samples")
        return [
            _fitted(sample, function.params, [] if notes is None else notes) for sample in found
        ]
    except Error as error:
        raise Error(f"{source if is_path else 'inputs'}: {error}") from None


def read_arrays(path: Path, stem: str = "input") -> list[Any]:
    """The samples in a file or folder, each a mapping of names or a tuple by position."""
    try:
        if path.is_dir():
            return _read_folder(path, stem)
        with path.open("rb") as file:
            start = file.read(6)
        if start.startswith(b"PK"):
            with np.load(path, allow_pickle=False) as archive:
                return [{name: archive[name] for name in archive.files}]
        if start == b"\x93NUMPY":
            return [(np.load(path, allow_pickle=False),)]
        if path.suffix.lower() == ".pb":
            return [_read_tensors([path])]
        if not start:
            raise ValueError("the file is empty")
        return _read_json(files.read_text(path))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise Error(f"cannot read {path}: {cause}") from None


def _numbered(folder: Path, pattern: str) -> list[Path]:
    found = ((re.fullmatch(pattern, path.name, re.IGNORECASE), path) for path in folder.iterdir())
    return [path for _, path in sorted((int(match[1]), path) for match, path in found if match)]


def _read_folder(folder: Path, stem: str) -> list[Any]:
    folders = _numbered(folder, r"test_data_set_(\d+)") or [folder]
    groups = [_numbered(inner, rf"{stem}_(\d+)\.pb") for inner in folders]
    if not all(groups):
        raise ValueError(f"it has no {stem}_0.pb")
    return list(map(_read_tensors, groups))


class _Tensors(dict[str, Array]):
    """Arrays in a known order, whose names may be missing or stale."""


def _read_tensors(paths: Sequence[Path]) -> _Tensors:
    import onnx
    from google.protobuf.message import DecodeError

    found = _Tensors()
    for path in paths:
        try:
            tensor = onnx.TensorProto.FromString(path.read_bytes())
            if tensor.data_location == tensor.EXTERNAL:
                raise TypeError
            name = tensor.name if tensor.name and tensor.name not in found else path.name
            found[name] = onnx.numpy_helper.to_array(tensor)
        except (DecodeError, TypeError, KeyError):
            raise ValueError(f"{path.name} is not a self-contained ONNX tensor") from None
    return found


def _read_json(text: str) -> list[Any]:
    def no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a name stands twice in one object")
        return dict(pairs)

    try:
        found = json.loads(text, object_pairs_hook=no_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"expected .npz, .npy, .pb or JSON, and as JSON: {error}") from None
    if isinstance(found, list) and found and all(isinstance(item, dict) for item in found):
        return found
    return [found if isinstance(found, dict) else (found,)]


def by_name(sample: Any, names: Sequence[str], what: str) -> list[Any]:
    """The items of a sample in the order of `names`."""
    if isinstance(sample, Mapping):
        if sample.keys() == set(names):
            return [sample[name] for name in names]
        unnamed = [f"arr_{at}" for at in range(len(sample))]
        if not isinstance(sample, _Tensors) and list(sample) != unnamed:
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
    arrays = [
        _as_dtype(as_array(item, p.name), p, notes) for item, p in zip(items, params, strict=True)
    ]
    for param, array in zip(params, arrays, strict=True):
        if tensor_type(param).rank not in (None, array.ndim):
            raise Error(f"{param.name} has shape {list(array.shape)}; the model takes {param.type}")
    sites = types.symbol_sites(param.type for param in params)
    sizes = {name: arrays[position].shape[axis] for name, (position, axis) in sites.items()}
    for param, array in zip(params, arrays, strict=True):
        shape = tensor_type(param).shape or ()
        wanted = [dims.substitute(dim, sizes) for dim in shape]
        if any(
            isinstance(n, int) and n != size for n, size in zip(wanted, array.shape, strict=False)
        ):
            where = ", ".join(
                f"{name}={sizes[name]}" for name in dims.symbols_of(shape) if name in sizes
            )
            takes = f"{param.type} with {where}" if where else param.type
            raise Error(f"{param.name} has shape {list(array.shape)}; the model takes {takes}")
    return {param.name: array for param, array in zip(params, arrays, strict=True)}


def as_array(item: Any, name: str) -> Array:
    """An array from nested lists, a framework's tensor, or `{"dtype", "shape", "data"}`."""
    try:
        if isinstance(item, Mapping):
            array = np.array(item["data"], to_numpy(item["dtype"]) if "dtype" in item else None)
            return array.reshape(item.get("shape", array.shape))
        return np.asarray(item.detach() if hasattr(item, "detach") else item)
    except KeyError:
        raise Error(f'{name} must be nested lists, or have "data", "shape" and "dtype"') from None
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f"{name} is not an array: {error}") from None


def _as_dtype(array: Array, param: Var, notes: list[str]) -> Array:
    dtype = tensor_type(param).dtype
    if dtype == ANY:
        return array
    target = to_numpy(dtype)
    if array.dtype.type is np.void and array.itemsize == target.itemsize:
        # NumPy saves bfloat16 and its kin as raw bytes.
        return array.view(target)
    if (array.dtype.kind in "OUS") != (dtype == "string"):
        raise Error(f"{param.name} must hold {dtype}, but has text, nulls or ragged rows")
    with np.errstate(all="ignore"):
        cast = (array.astype(str) if dtype == "string" else array).astype(target, copy=False)
        if cast is array or dtype == "string":
            return cast
        back = cast.astype(array.dtype)
        same = (back == array) | (array != array)
    if same.all() and (is_float(dtype) or not (array != array).any()):
        return cast
    if not is_float(dtype) or (np.isfinite(cast) != np.isfinite(array)).any():
        raise Error(f"{param.name} has values that {dtype} cannot hold")
    note = f"the given {param.name} was rounded from {name_of(array.dtype)} to {dtype}"
    notes.extend([note] if note not in notes else [])
    return cast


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
    files.write_whole(Path(path), buffer.getvalue())
