"""`irtest emit`: a model as Python source or as ONNX."""

from __future__ import annotations

from pathlib import Path

import click

from irtest.cli import flags
from irtest.cli.output import print_source
from irtest.cli.progress import working


@click.command
@click.argument("model")
@click.option(
    "--target",
    type=click.Choice(["numpy", "builder", "torch", "onnx"]),
    help="What to write (default: onnx for a file named so, and otherwise numpy).",
)
@flags.output_file("-o", "--output", help="Write here, and not to standard output.")
@flags.output_file("--weights", help="Keep large constants out of the source, in this file.")
def emit(model: str, target: str | None, output: Path | None, weights: Path | None) -> None:
    """Write MODEL as Python source or as ONNX.

    Source for numpy and torch defines main(); source for builder defines build().

    \b
    Example:
      irtest emit model.onnx --target numpy -o model.py --weights weights.safetensors
    """
    target = target or ("onnx" if output is not None and flags.names_onnx(output) else "numpy")
    if target == "onnx" and output is None:
        raise click.UsageError("--target onnx needs a file to write: add -o FILE.onnx")
    if target == "onnx" and weights is not None:
        raise click.UsageError("--weights is for Python source; an ONNX file holds its weights")
    if output is not None and weights is not None and output.resolve() == weights.resolve():
        raise click.UsageError("-o and --weights must name different files")
    with working("writing"):
        from irtest import codegen
        from irtest.io.writing import write_whole
        from irtest.testing.sources import find

        module = find(model).load()
        if target == "onnx" and output is not None:
            codegen.save_onnx(module, output)
            return
        source = codegen.emit(module, target, weights)
    if output is None:
        print_source(source)
    else:
        write_whole(output, source)
