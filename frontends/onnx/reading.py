"""Reads a model file in any of ONNX's encodings, or says what the file is instead."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from pathlib import Path

from google.protobuf import message

from irtest.frontends.onnx.library import ModelProto
from irtest.frontends.onnx.skeleton import Skeleton, Unusual
from irtest.ir.dtypes import Array
from irtest.ir.errors import Error
from irtest.ir.files import read_text

_IMPOSTORS = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"(?i)\s*<(!doctype|html|head|body|\?xml)\b": "a web page; download the raw file instead",
    rb"PK\x03\x04": "a zip archive, as PyTorch checkpoints are; export it with torch.onnx.export",
    rb"\x80[\x02-\x05]": "a pickle, as PyTorch checkpoints are; export it with torch.onnx.export",
    rb"\x89HDF": "an HDF5 file; export the model to ONNX",
    rb"\x1f\x8b": "a gzip archive; unpack it first",
    rb"\x93NUMPY": "a NumPy array",
    rb"GGUF": "a GGUF file; export the model to ONNX",
    rb"(?s).{4}ORTM": "in onnxruntime's own format; use the .onnx file it was made from",
    rb"(?s).{4}TFL3": "a TensorFlow Lite model; convert it to ONNX",
    rb'(?s).{4}\0{4}\{"': "a safetensors file, which holds weights and no graph",
}
_CONTROL_CHARACTERS = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_HEAD = 512
_MIN_SIZE_READ_APART = 1 << 18


def read_model(path: Path) -> ModelProto:
    """The model in a file, told apart by content. External data stays where it is."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Error(f"{path}: cannot read it: {error.strerror}") from error
    if len(data) <= _HEAD and not data.removeprefix(codecs.BOM_UTF8).strip():
        raise Error(f"{path}: expected an ONNX model, but the file is empty")
    if not _is_binary(path, data[:_HEAD]):
        return _parse_text(path)
    try:
        return ModelProto.FromString(data)
    except message.DecodeError as error:
        raise Error(f"{path}: not an ONNX model, or one that is truncated or corrupt") from error


def read_apart(path: Path) -> tuple[ModelProto, dict[bytes, Array]]:
    """The model and the weights that were taken out of it, for a `TensorReader`."""
    # What is wrong with a file is said by `read_model`. A pipe has no size, and goes there too.
    with suppress(OSError, Unusual, message.DecodeError):
        if (size := path.stat().st_size) >= _MIN_SIZE_READ_APART:
            with path.open("rb") as file:
                if _is_binary(path, file.read(_HEAD)):
                    file.seek(0)
                    skeleton = Skeleton(file, size)
                    return ModelProto.FromString(skeleton.data), skeleton.weights
    return read_model(path), {}


def _is_binary(path: Path, head: bytes) -> bool:
    head = head.removeprefix(codecs.BOM_UTF8)
    for signature, kind in _IMPOSTORS.items():
        if re.match(signature, head):
            raise Error(f"{path}: expected an ONNX model, but this is {kind}")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head[1:6:2] == bytes(3)
    return not wide and _CONTROL_CHARACTERS.search(head) is not None


def _parse_text(path: Path) -> ModelProto:
    import onnx
    from google.protobuf import json_format, text_format

    text = read_text(path)
    try:
        if text.lstrip().startswith("{"):
            return json_format.Parse(text, ModelProto())
        if re.match(r"(\s*#.*\n)*\s*\w+\s*[:{]", text):
            return text_format.Parse(text, ModelProto())
        return onnx.parser.parse_model(text)
    except (
        onnx.parser.ParseError,
        json_format.Error,
        text_format.Error,
        message.DecodeError,
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        cause = error.args[0] if error.args else ""
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise Error(f"{path}: not valid ONNX text: {' '.join(cause.split()):.300}") from error
