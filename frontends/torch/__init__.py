"""Lowers PyTorch models: modules, functions, FX graphs, exported programs and `.pt2` files."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from irtest.io.model_files import ModelFile
from irtest.ir import Function, Module

if TYPE_CHECKING:
    from irtest.frontends.torch.modules.sample import Sample


def load(source: Any, example_inputs: Any = None, opaque: bool = True) -> Module:
    """Lower a model. What is not yet an exported program is traced on `example_inputs`."""
    from irtest.frontends.torch.modules.tracer import Freedom, Tracer
    from irtest.frontends.torch.program import lower_program
    from irtest.frontends.torch.tracing import capture

    if not is_traced(source, example_inputs):
        is_file = isinstance(source, ModelFile)
        program, notes = capture(source.path if is_file else source, example_inputs)
        return lower_program(program, notes, opaque, shares_weights=is_file, is_guarded=True)
    sample = sample_of(source, example_inputs)
    # A cache grows with each call, so its one size would be of no use.
    is_dynamic = example_inputs is None or "past" in sample.labelled(sample.shapes)
    tracer = Tracer([sample], Freedom.BATCH if is_dynamic else Freedom.NONE, opaque=opaque)
    (trace,) = tracer.traces(sample.shapes)
    return tracer.region(0, trace, sample.shapes).lowered(is_open=False)


def is_traced(source: Any, example_inputs: Any) -> bool:
    """Whether the sizes of a model's inputs are ours to choose."""
    from irtest.frontends.torch.huggingface.interface import is_pretrained
    from irtest.frontends.torch.modules.sample import is_python

    return is_python(source) and (example_inputs is not None or is_pretrained(source))


def sample_of(source: Any, example_inputs: Any, other: Function | None = None) -> Sample:
    """A transformers model is called as `other`, the function that it is compared with, is."""
    from irtest.frontends.torch.huggingface.interface import flattened, needs_flattening
    from irtest.frontends.torch.modules.sample import Sample

    if example_inputs is None:
        return flattened(source, None, other)
    sample = Sample.of(source, example_inputs).in_own_dtype()
    return flattened(source, sample, other) if needs_flattening(sample) else sample


def load_like(main: Callable[..., Any], function: Function) -> Module:
    """Lower a function of torch tensors that has the inputs and outputs of `function`."""
    from irtest.frontends.torch.signature import lower_with_signature

    return lower_with_signature(main, function)
