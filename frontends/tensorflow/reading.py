"""Reads the files that TensorFlow and Keras write."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from irtest.frontends.tensorflow.graph_defs import program_of_graph
from irtest.frontends.tensorflow.program import Program
from irtest.frontends.tensorflow.saved_models import programs_of_saved_model
from irtest.frontends.tensorflow.tracing import programs_of
from irtest.io.external_files import check_downloaded
from irtest.io.formats import UNKNOWN_FORMATS, Format
from irtest.io.model_files import ModelFile
from irtest.ir import Error

_SAVED_MODEL = "saved_model.pb"


def read_programs(file: ModelFile, examples: Sequence[Any] | None) -> dict[str, Program]:
    path, found, _ = file
    if not path.exists():
        raise Error("there is no such file")
    is_named_keras = path.suffix.lower() == ".keras" and not (path / _SAVED_MODEL).exists()
    if found is Format.KERAS or (is_named_keras and found in UNKNOWN_FORMATS):
        return programs_of(_keras_model(path), examples)
    if path.is_dir():
        path /= _SAVED_MODEL
        check_downloaded(path, _SAVED_MODEL)
    if found is Format.SAVED_MODEL or (path.name == _SAVED_MODEL and found is not Format.GRAPH_DEF):
        saved = _parse(path, SavedModel, "a SavedModel")
        return programs_of_saved_model(saved, path.parent, examples)
    graph = _parse(path, tf.compat.v1.GraphDef, "a frozen TensorFlow graph")
    if not graph.node:
        raise Error("not a frozen TensorFlow graph: it holds no nodes")
    return {"main": program_of_graph(graph, examples)}


def _parse(path: Path, message: Any, what: str) -> Any:
    try:
        return message.FromString(path.read_bytes())
    except OSError as error:
        raise Error(f"cannot read {path.name}: {error.strerror}") from error
    except DecodeError as error:
        raise Error(f"not {what}, or a truncated one") from error


def _keras_model(path: Path) -> Any:
    import keras

    if not path.is_dir() and not zipfile.is_zipfile(path):
        raise Error("not a Keras model, or a truncated one: it is no zip archive")
    if path.is_file() and path.suffix != ".keras":
        # Keras goes by the suffix.
        with TemporaryDirectory() as folder:
            return _keras_model(Path(shutil.copyfile(path, Path(folder, "model.keras"))))
    try:
        # An absolute path cannot be taken for a URL.
        return keras.saving.load_model(str(path.absolute()), compile=False, safe_mode=True)
    except Exception as error:
        cause = str(error).rpartition("Exception encountered: ")[2][:300]
        raise Error(
            f"Keras cannot load it in safe mode: {cause}\n"
            "If you trust the file, load it in Python and pass the model"
        ) from error
