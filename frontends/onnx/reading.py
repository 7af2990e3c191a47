"""Reads a model file in any of ONNX's encodings, or says what the file is instead."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

import onnx
from google.protobuf import json_format, message, text_format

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


def read_model(path: Path) -> onnx.ModelProto:
    """The model in a file, told apart by content. External data stays where it is."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Error(f"{path}: cannot read it: {error.strerror}") from error
    head = data[:_HEAD].removeprefix(codecs.BOM_UTF8)
    if not head.strip() and len(data) <= _HEAD:
        raise Error(f"{path}: expected an ONNX model, but the file is empty")
    for signature, kind in _IMPOSTORS.items():
        if re.match(signature, head):
            raise Error(f"{path}: expected an ONNX model, but this is {kind}")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head[1:6:2] == bytes(3)
    if wide or not _CONTROL_CHARACTERS.search(head):
        return _parse_text(path)
    try:
        return onnx.ModelProto.FromString(data)
    except message.DecodeError as error:
        raise Error(f"{path}: not an ONNX model, or one that is truncated or corrupt") from error


def _parse_text(path: Path) -> onnx.ModelProto:
    text = read_text(path)
    try:
        if text.lstrip().startswith("{"):
            return json_format.Parse(text, onnx.ModelProto())
        if re.match(r"(\s*#.*\n)*\s*\w+\s*[:{]", text):
            return text_format.Parse(text, onnx.ModelProto())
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
