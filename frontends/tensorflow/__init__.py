"""Lowers TensorFlow: functions, Keras models, SavedModel folders, frozen graphs and `.keras`."""

from __future__ import annotations

from typing import Any

from irtest.io.model_files import ModelFile
from irtest.ir import Error, Module


def load(source: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model. `example_inputs` is needed only where the model declares no inputs."""
    from irtest.frontends.tensorflow.program import lower_programs
    from irtest.frontends.tensorflow.reading import read_programs
    from irtest.frontends.tensorflow.tracing import programs_of

    if example_inputs is not None and not isinstance(example_inputs, tuple | list):
        found = type(example_inputs).__name__
        raise Error(f"example_inputs must be a tuple of arguments, found a {found}; write (x,)")
    if not isinstance(source, ModelFile):
        return lower_programs(programs_of(source, example_inputs), opaque)
    try:
        return lower_programs(read_programs(source, example_inputs), opaque)
    except Error as error:
        raise type(error)(f"{source.path}: {error}") from error
