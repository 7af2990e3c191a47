"""The two kinds of model that passes are fuzzed on: our modules, and ONNX's."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

from irtest.codegen import to_onnx
from irtest.fuzz.editing.edit_graph import EditGraph, Editor
from irtest.fuzz.editing.ir_graph import IrEditor
from irtest.io.writing import write_whole
from irtest.ir import Module, files, parse

_TRIVIAL = "def main(x: f32[2]):\n    y = sin(x)\n    return y"


def packed(model: Any) -> bytes:
    """A model as bytes, to copy, hash or send. The text form would be slower, and is a target."""
    return pickle.dumps(model, protocol=5)


def unpacked(data: bytes) -> Any:
    return pickle.loads(data)


def trivial(format: str | None) -> Any:
    """A model that no pass has a reason to change."""
    return to_onnx(parse(_TRIVIAL)) if format == "onnx" else parse(_TRIVIAL)


def editor_of(model: Any) -> Editor:
    if isinstance(model, Module):
        return IrEditor(model)
    from irtest.fuzz.editing.onnx_graph import OnnxEditor

    return OnnxEditor(model)


def outline(model: Any) -> EditGraph:
    """The graph of a model, without the work of inferring types."""
    editor: Any = editor_of(model)
    return editor.first if isinstance(model, Module) else editor.untyped


def suffix_of(model: Any) -> str:
    return files.SUFFIX if isinstance(model, Module) else ".onnx"


def write_model(model: Any, path: Path) -> None:
    if isinstance(model, Module):
        files.write(model, path)
    elif path.suffix.lower() == ".onnxtxt":
        from onnx.printer import to_text

        write_whole(path, to_text(model))
    else:
        write_whole(path, model.SerializeToString())
