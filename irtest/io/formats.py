"""Tells what a file holds by its contents, since a suffix may be missing or wrong."""

from __future__ import annotations

import io
import json
import os
import re
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from irtest.base.errors import Error

HEAD_BYTES = 1 << 16
"""How much of a file is looked at. Of an archive, the list of members is read too."""

_EXPORT = "export the model with torch.onnx.export or torch.export.save"


class Format(Enum):
    """Each value completes "this is ...", for a file that stands where another kind should."""

    IRT = "a model in irtest's text form"
    ONNX = "an ONNX model"
    ONNX_TEXT = "an ONNX model in ONNX's text syntax"
    ONNX_TEXTPROTO = "an ONNX model as a textproto"
    ONNX_JSON = "an ONNX model as JSON"
    PT2 = "an exported PyTorch program"
    KERAS = "a Keras model"
    GRAPH_DEF = "a frozen TensorFlow graph"
    SAVED_MODEL = "a TensorFlow SavedModel"

    NPZ = "an archive of NumPy arrays"
    NPY = "a NumPy array"
    TENSOR = "an ONNX tensor"
    JSON = "JSON data"

    EMPTY = "an empty file"
    LFS_POINTER = "a Git LFS pointer; fetch the file itself with `git lfs pull`"
    WEB_PAGE = "a web page; download the raw file instead"
    CHECKPOINT = f"a PyTorch checkpoint, which holds no graph; {_EXPORT}"
    TORCHSCRIPT = f"a TorchScript archive; {_EXPORT}"
    PICKLE = f"a pickle, as old PyTorch checkpoints are, and those are never loaded; {_EXPORT}"
    ZIP = "a zip archive; unpack it first"
    BROKEN_ZIP = "a zip archive (as .npz, .pt2, .keras and PyTorch checkpoints are), truncated"
    GZIP = "a gzip archive; unpack it first"
    HDF5 = "an HDF5 file; save a model as .keras or ONNX, and arrays as .npz"
    GGUF = "a GGUF file; export the model to ONNX"
    ORT = "in onnxruntime's own format; use the .onnx file it was made from"
    TFLITE = "a TensorFlow Lite model; convert it to ONNX"
    GRAPH_DEF_TEXT = "a TensorFlow graph as text; save it with as_text=False"
    SAFETENSORS = "a safetensors file, which holds weights and no graph"

    TEXT = "some other text"
    BINARY = "some other binary file"
    UNSEEN = "not a file that can be looked into"


ONNX_FORMATS = frozenset({Format.ONNX, Format.ONNX_TEXT, Format.ONNX_TEXTPROTO, Format.ONNX_JSON})
MODEL_FORMATS = frozenset(
    {*ONNX_FORMATS, Format.IRT, Format.PT2, Format.KERAS, Format.GRAPH_DEF, Format.SAVED_MODEL}
)
ARRAY_FORMATS = frozenset({Format.NPZ, Format.NPY, Format.TENSOR, Format.JSON})
UNKNOWN_FORMATS = frozenset({Format.TEXT, Format.BINARY, Format.UNSEEN})
"""Here the suffix chooses a reader, which then says what is wrong."""
STAND_INS = frozenset({Format.LFS_POINTER, Format.WEB_PAGE})
"""What a failed download leaves in the place of any file."""

_MAGIC = (
    (rb"\x93NUMPY", Format.NPY),
    (rb"\x80[\x02-\x05]", Format.PICKLE),
    (rb"\x89HDF", Format.HDF5),
    (rb"\x1f\x8b", Format.GZIP),
    (rb"GGUF[\x01-\x09]", Format.GGUF),
    (rb".\0\0\0ORTM", Format.ORT),
    (rb".\0\0\0TFL3", Format.TFLITE),
    (rb'.{4}\0{4}\{"', Format.SAFETENSORS),
)
# Protobuf has no magic number, but writes fields in order, and these messages begin differently.
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_MESSAGES = (
    (rb"\x08\x01\x12%b[\x0a\x12]" % _VARINT, Format.SAVED_MODEL),
    (rb"(\x08%b)*\x10[\x01-\x3f]" % _VARINT, Format.TENSOR),
    (rb"\x08", Format.ONNX),
    (rb"\x0a%b\x0a%b[ -~]+\x12" % (_VARINT, _VARINT), Format.GRAPH_DEF),
    (rb"\x0a[\x01-\x20][^\x10]{1,32}\x10[\x01-\x3f][\x22\x2a\x32\x3a\x42\x4a\x52]", Format.TENSOR),
)
_ARCHIVES = (
    (r"([^/]*/)?(archive_format|serialized_exported_program\.json)", Format.PT2),
    (r"[^/]*/constants\.pkl", Format.TORCHSCRIPT),
    (r"[^/]*/data\.pkl", Format.CHECKPOINT),
    (r"model\.weights\.(h5|npz)", Format.KERAS),
    (r".*\.npy", Format.NPZ),
)
_TEXTS = (
    (r"version https://git-lfs", Format.LFS_POINTER),
    (r"(?i)<(!doctype|!--|html|head|body|meta|title|script|\?xml)(?!\w)", Format.WEB_PAGE),
    (
        r"""(irt_version|note|weights)\(\s*["'\d]|def\s+\w+\s*\((?![^()]*\)\s*=>)"""
        r"""|@(private|named|outputs|attrs)\b|\w+\s*=\s*\w+[\[(]|"{3}""",
        Format.IRT,
    ),
    (r"""<\s*\w+\s*:|[\w"][^(){}]*\([^{}]*=>""", Format.ONNX_TEXT),
    (r"node\s*\{", Format.GRAPH_DEF_TEXT),
    (r"(ir_version|producer_name|opset_import|graph)\s*[:{]", Format.ONNX_TEXTPROTO),
    (r'\{.*"(ir_?[vV]ersion|opset_?[iI]mport|op_?[tT]ype)"\s*:', Format.ONNX_JSON),
    (r"[{\[]", Format.JSON),
)
_COMMENTS = re.compile(r"(\s|#[^\r\n]*)*+")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x19]")


def format_of(path: str | os.PathLike[str]) -> Format:
    """Only a regular file is opened: a pipe can be read just once."""
    try:
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return _format_in(file)
    except (OSError, ValueError):
        pass
    return Format.UNSEEN


def format_of_bytes(data: bytes) -> Format:
    return _format_in(io.BytesIO(data))


def misplaced(path: str | os.PathLike[str], expected: str, found: Format) -> Error:
    return Error(f"{path}: expected {expected}, but this is {found.value}")


def _format_in(file: BinaryIO) -> Format:
    head = file.read(HEAD_BYTES)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _archive_format(file)
    for pattern, found in _MAGIC:
        if re.match(pattern, head, re.DOTALL):
            return found
    text = head.decode(json.detect_encoding(head), "replace").lstrip("\ufeff")
    if _CONTROL_CHARACTERS.search(text[:512]):
        matches = (found for pattern, found in _MESSAGES if re.match(pattern, head, re.DOTALL))
        return next(matches, Format.BINARY)
    if not text.strip() and len(head) < HEAD_BYTES:
        return Format.EMPTY
    text = _COMMENTS.sub("", text, count=1)
    matches = (found for opening, found in _TEXTS if re.match(opening, text, re.DOTALL))
    return next(matches, Format.TEXT)


def _archive_format(file: BinaryIO) -> Format:
    import zipfile

    try:
        names = zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError):
        return Format.BROKEN_ZIP
    for pattern, found in _ARCHIVES:
        if any(re.fullmatch(pattern, name, re.DOTALL) for name in names):
            return found
    return Format.ZIP if names else Format.NPZ


PathLike = str | os.PathLike[str]
