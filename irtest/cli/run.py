"""`irtest run`: a model's outputs for given or generated inputs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from irtest.cli import flags
from irtest.cli.output import print_lines
from irtest.cli.progress import working


@click.command
@click.argument("model")
@flags.inputs
@flags.dims
@flags.seed
@flags.runtime
@click.option("--function", metavar="NAME", help="Run this one of several public functions.")
@flags.output_file("-o", "--output", metavar="FILE.npz", help="Save the outputs.")
@flags.output_file("--save-inputs", metavar="FILE.npz", help="Save the inputs that were used.")
def run(
    model: str,
    inputs: str | None,
    dims: dict[str, int],
    seed: int | None,
    runtime: str | None,
    function: str | None,
    output: Path | None,
    save_inputs: Path | None,
) -> None:
    """Run MODEL and summarise its outputs. Without --inputs, valid ones are generated.

    \b
    Example:
      irtest run model.onnx --inputs sample.npz --runtime onnxruntime -o outputs.npz
    """
    if inputs is not None and (dims or seed is not None):
        raise click.UsageError("--dim and --seed are for generated inputs, not for --inputs")
    with working("loading") as progress:
        from irtest import codegen, compare
        from irtest.arrays.samples import read_samples, write_arrays
        from irtest.codegen.isolated import IsolatedRuntime
        from irtest.codegen.request import public_function
        from irtest.ir import Error, Module
        from irtest.ir.signatures import output_names
        from irtest.passes import inline_functions
        from irtest.passes.state import first_call
        from irtest.testing.sources import find
        from irtest.views.arrays import array_lines

        source = find(model)
        module = source.load()
        called = public_function(first_call(module), function)
        if runtime in (None, "numpy"):
            compiled: Callable[..., Any] = codegen.compile(module, function=function)
        else:
            # Another runtime is to run the model itself, and not our translation of it.
            model, examples = source
            compiled = IsolatedRuntime().compile(model, str(runtime), function, examples)
        notes = list(module.notes)
        if inputs is None:
            own = None if function is None else inline_functions(module).by_name[function]
            alone = module if own is None else Module((own,))
            samples = [compare.ordinary_inputs(alone, dims, seed or 0)]
        else:
            samples = read_samples(inputs, called, notes)
        if len(samples) > 1 and (output or save_inputs):
            problem = f"holds {len(samples)} samples, but an .npz file can take only one"
            raise Error(f"{inputs} {problem}")
        names, lines = output_names(called), []
        for done, sample in enumerate(samples):
            progress("running", done, len(samples))
            outputs = dict(zip(names, compiled(*sample.values()), strict=True))
            lines += [("dim", f"sample {done + 1}")] if len(samples) > 1 else []
            lines += array_lines(sample, outputs)
    for path, arrays in ((save_inputs, samples[0]), (output, outputs)):
        if path is not None:
            write_arrays(path, arrays)
    print_lines([*lines, *(("dim", f"note    {note}") for note in notes)])
