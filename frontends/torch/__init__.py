"""Lowers PyTorch models: modules, functions, FX graphs, exported programs and `.pt2` files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.io.model_files import ModelFile
from irtest.ir import Function, Module


def load(source: Any, example_inputs: Any = None, opaque: bool = True) -> Module:
    """Lower a model. What is not yet an exported program is traced on `example_inputs`."""
    from irtest.frontends.torch.program import lower_program
    from irtest.frontends.torch.tracing import capture

    is_file = isinstance(source, ModelFile)
    program, notes = capture(source.path if is_file else source, example_inputs)
    return lower_program(program, notes, opaque, shares_weights=is_file)


def load_like(main: Callable[..., Any], function: Function) -> Module:
    """Lower a function of torch tensors that has the inputs and outputs of `function`."""
    from irtest.frontends.torch.signature import lower_with_signature

    return lower_with_signature(main, function)
