"""Reads files of arrays: .npz, .npy, JSON and ONNX tensors, told apart by content."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from irtest.io import formats
from irtest.io.formats import Format
from irtest.io.reading import decode, read_bytes, without_repeats
from irtest.ir import Error, limits
from irtest.ir.dtypes import Array

SUFFIXES = (".npz", ".npy")
"""Those that no model has."""

_EXPECTED = "expected .npz, .npy, JSON or ONNX tensors"


class Ordered(dict[str, Array]):
    """Arrays in a known order, whose names may be missing or stale."""


def holds_arrays(path: Path, stem: str) -> bool:
    """Whether `read_arrays` is the reader for a path that could also be a model."""
    found = formats.format_of(path)
    if found in formats.ARRAY_FORMATS:
        return True
    try:
        if found is Format.UNSEEN and path.is_dir():
            return any(_groups(path, stem))
    except OSError:
        return False
    return path.suffix.lower() in SUFFIXES and found not in formats.MODEL_FORMATS


def read_arrays(path: Path, stem: str = "input", names: Sequence[str] = ()) -> list[Any]:
    """The samples in a file or folder, each a mapping of names or a tuple by position.

    Given the `names` of a model's inputs, a folder may also hold one sample a file or a subfolder.
    """
    try:
        if names and path.is_dir() and (samples := _sample_folder(path, stem, names)):
            return samples
        groups = _groups(path, stem) if path.is_dir() else None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    if groups is None:
        return _read_file(path)
    if not all(groups):
        others = ", and no .npz, .npy or .json file" if names else ""
        raise Error(f"cannot read {path}: it has no {stem}_0.pb{others}")
    return list(map(_read_group, groups))


def _sample_folder(folder: Path, stem: str, names: Sequence[str]) -> list[Any]:
    """Empty for a folder in ONNX's layout, where the files are the inputs of one sample."""
    entries = sorted((x for x in folder.iterdir() if not x.name.startswith(".")), key=_natural)
    files = [x for x in entries if x.is_file() and x.suffix.lower() in (*SUFFIXES, ".json")]
    (first, *_) = _groups(folder, stem)
    # Several arrays for a single input, and archives, can only be samples.
    kinds = {x.suffix.lower() for x in first if x.parent == folder}
    if first and not (kinds == {".npz"} or (kinds == {".npy"} and len(names) == 1 < len(first))):
        return []
    named = {x.stem: x for x in files if x.stem in names and x.suffix.lower() == ".npy"}
    if len(named) > 1 or len(named) == len(files) == 1:
        return [dict(zip(named, _read_group([*named.values()]).values(), strict=True))]
    if first or files:
        return [sample for file in first or files for sample in _read_file(file)]
    inner = (x for x in entries if x.is_dir() and not x.is_symlink())
    return [sample for x in inner for sample in read_arrays(x, stem, names)]


def _natural(path: Path) -> list[Any]:
    """Sorts sample_2 before sample_10."""
    return [
        int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path.name))
    ]


def _groups(folder: Path, stem: str) -> list[list[Path]]:
    folders = _numbered(folder, r"test_data_set_(\d+)") or [folder]
    # Beside the .pb files there may be the same arrays in another format.
    suffixes = (r"\.pb", r"\.npy", r"(?:\.\w+)?")
    return [
        next(filter(None, (_numbered(inner, rf"{stem}_(\d+){end}") for end in suffixes)), [])
        for inner in folders
    ]


def _numbered(folder: Path, pattern: str) -> list[Path]:
    found = ((re.fullmatch(pattern, path.name, re.IGNORECASE), path) for path in folder.iterdir())
    return [path for _, path in sorted((int(match[1]), path) for match, path in found if match)]


def _read_group(paths: Sequence[Path]) -> Ordered:
    found = Ordered()
    for path in paths:
        match _read_file(path):
            case [Ordered() as tensor]:
                ((name, array),) = tensor.items()
            case [(array,)]:
                name = ""
            case _:
                raise Error(f"cannot read {path}: expected one array without a name")
        found[name if name and name not in found else path.name] = array
    return found


def _read_file(path: Path) -> list[Any]:
    data = read_bytes(path)
    found = formats.format_of_bytes(data)
    if found in (Format.JSON, Format.TEXT):
        text = decode(data, path)
    try:
        if found is Format.NPZ:
            return [_read_npz(data)]
        if found is Format.NPY:
            return [(_read_npy(io.BytesIO(data), len(data), "the array"),)]
        if found in (Format.JSON, Format.TEXT):
            return _read_json(text, "not valid JSON" if found is Format.JSON else _EXPECTED)
        # Only by parsing can a tensor whose fields stand in an unusual order be known.
        if found is Format.TENSOR or (found is Format.BINARY and path.suffix.lower() == ".pb"):
            return [_read_tensor(data, path.name)]
        raise Error(f"{_EXPECTED}, but this is {found.value}")
    except Error as error:
        raise type(error)(f"cannot read {path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        # Damage gets almost any kind of exception out of zipfile, its codecs and NumPy.
        raise Error(f"cannot read {path}: it is truncated or corrupt ({error})") from error


def _read_npz(data: bytes) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [
            (member.filename.removesuffix(".npy"), member)
            for member in archive.infolist()
            # An archiver adds entries of its own.
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        ]
        return {
            name: _read_npy(archive.open(member), member.file_size, repr(name))
            for name, member in without_repeats(members).items()
        }


def _read_npy(file: IO[bytes], size: int, what: str) -> Array:
    npy = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise Error(
            f"{what} holds pickled objects, which could run code and are never loaded; "
            "save plain arrays, as in np.savez(file, **inputs), and text with .astype(str)"
        )
    if (needed := math.prod(shape) * dtype.itemsize) > size - file.tell():
        raise Error(f"{what} is truncated: shape {list(shape)} takes {needed:,} bytes")
    limits.check_size(shape, dtype.itemsize)
    file.seek(0)
    array = npy.read_array(file, allow_pickle=False)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def _read_tensor(data: bytes, default_name: str) -> Ordered:
    from google.protobuf.message import DecodeError

    from irtest.frontends.onnx.fast_import import TensorProto
    from irtest.frontends.onnx.tensors import TensorReader

    try:
        tensor = TensorProto.FromString(data)
    except DecodeError:
        raise Error("not an ONNX tensor, or one that is truncated or corrupt") from None
    if tensor.data_location == TensorProto.EXTERNAL:
        raise Error("the tensor keeps its data in another file; save it whole")
    return Ordered({str(tensor.name) or default_name: TensorReader(None).read(tensor)})


def _read_json(text: str, complaint: str) -> list[Any]:
    try:
        found = json.loads(text, object_pairs_hook=without_repeats, parse_float=_finite)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 10, 0) : error.pos + 20]
        place = f"line {error.lineno}, column {error.colno}, near {near!r}"
        raise Error(f"{complaint}: {place}: {error.msg}") from None
    except RecursionError:
        raise Error("its lists nest too deeply") from None
    if isinstance(found, list) and found and all(isinstance(item, dict) for item in found):
        return found
    return [found if isinstance(found, dict) else (found,)]


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise Error(f"{text:.40} is too large for any float; write Infinity if that is meant")
    return number
