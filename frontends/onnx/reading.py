"""Reads a model file in any of ONNX's encodings, or says what the file is instead."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from google.protobuf import message

from irtest.base.errors import Error, LimitExceeded
from irtest.frontends.onnx.fast_import import ModelProto
from irtest.frontends.onnx.skeleton import Skeleton, Unusual
from irtest.io import formats
from irtest.io.formats import Format
from irtest.io.model_files import ModelFile
from irtest.io.reading import decode, read_bytes
from irtest.ir.dtypes import Array

_BINARY = (Format.ONNX, Format.BINARY)
_MIN_SIZE_READ_APART = 1 << 18
# How protobuf's parsers, and Python under them, say that they gave up.
_TOO_DEEP = re.compile(r"MaxDepth|recursion (depth|limit)|too deep", re.IGNORECASE)
_SYNTAX_ERROR = re.compile(
    r"\[ParseError at position \(line: (\d+) column: (\d+)\)\]\nError context: [^\n]*\n(.*)",
    re.DOTALL,
)


def read_model(file: ModelFile) -> ModelProto:
    """The model in a file. External data stays where it is."""
    path, data = file.path, read_bytes(file.path)
    # A pipe can only be looked into once it has been read.
    found = formats.format_of_bytes(data) if file.format is Format.UNSEEN else file.format
    if found not in formats.ONNX_FORMATS | formats.UNKNOWN_FORMATS:
        raise formats.misplaced(path, "an ONNX model", found)
    if found not in _BINARY:
        return _parse_text(path, decode(data, path), found)
    try:
        return ModelProto.FromString(data)
    except message.DecodeError as error:
        _check_depth(path, str(error))
        raise Error(f"{path}: not an ONNX model, or one that is truncated or corrupt") from error


def read_apart(file: ModelFile) -> tuple[ModelProto, dict[bytes, Array]]:
    """The model and the weights that were taken out of it, for a `TensorReader`."""
    # On any failure `read_model` reads the file again and reports it. It also reads pipes.
    with suppress(OSError, EOFError, ValueError, Unusual, message.DecodeError):
        size = file.path.stat().st_size
        if size >= _MIN_SIZE_READ_APART and file.format in _BINARY:
            with file.path.open("rb") as stream:
                skeleton = Skeleton(stream, size)
            return ModelProto.FromString(skeleton.data), skeleton.weights
    return read_model(file), {}


def read_whole(file: ModelFile) -> ModelProto:
    """The model with its external data inside it."""
    from irtest.frontends.onnx.tensors import TensorReader

    path, model = file.path, read_model(file)
    try:
        TensorReader(path).bring_inside(model)
    except Error as error:
        raise type(error)(f"{path}: {error}") from error
    return model


def _parse_text(path: Path, text: str, found: Format) -> ModelProto:
    import onnx
    from google.protobuf import json_format, text_format

    try:
        if found is Format.ONNX_JSON:
            return json_format.Parse(text, ModelProto())
        if found is Format.ONNX_TEXTPROTO or re.match(r"(\s|#.*)*+\w+\s*[:{]", text):
            return text_format.Parse(text, ModelProto())
        return onnx.parser.parse_model(text)
    except Exception as error:
        # Damaged text gets almost any kind of exception out of these three parsers.
        cause = error.args[0] if error.args else ""
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        if parts := _SYNTAX_ERROR.match(cause):
            cause = f"line {parts[1]}, column {parts[2]}: {parts[3]}"
        _check_depth(path, cause)
        what = "not valid ONNX text"
        if found is Format.TEXT and path.suffix.lower() not in (".onnx", ".onnxtxt"):
            what = "expected a model, but this is text in no form that irtest reads; as ONNX text"
        raise Error(f"{path}: {what}: {' '.join(cause.split()):.300}") from error


def _check_depth(path: Path, cause: str) -> None:
    if _TOO_DEEP.search(cause):
        raise LimitExceeded(
            f"{path}: it nests too deeply; ONNX's parsers read about 30 levels of subgraphs"
        ) from None
