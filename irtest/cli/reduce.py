"""`irtest reduce`: cut a model down to the few ops that break a pass."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from irtest.cli import flags, fuzz
from irtest.cli.progress import working
from irtest.views.terminal import printable_lines

if TYPE_CHECKING:
    from irtest.fuzz.api import Reduction


@click.command(short_help="Shrink MODEL while PASS fails on it in the same way.")
@click.argument("model")
@click.option(
    "--pass",
    "transform",
    metavar="PASS",
    required=True,
    help="The pass, as `irtest fuzz` takes it.",
)
@fuzz.model_format
@fuzz.timeout
@flags.output_file("-o", "--output", help="Write here: ONNX if it is named so, else the text form.")
def reduce(model: str, transform: str, output: Path | None, **options: Any) -> int:
    """Make MODEL as small as can be while PASS fails on it in the same way.

    Ctrl-C writes the smallest model so far.

    \b
    Example:
      irtest reduce model.onnx --pass onnxoptimizer -o small.onnx
    """
    if output is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    from irtest.fuzz import api
    from irtest.testing.sources import find

    try:
        with working("running the pass") as update:
            source = find(model)
            reduction = api.reduce(
                source.model,
                transform,
                example_inputs=source.example_inputs,
                progress=lambda steps, ops: update(f"step {steps}: {ops:,} ops", 0, 0),
                **options,
            )
    except api.Interrupted as interrupted:
        _deliver(interrupted.result, output)
        raise
    _deliver(reduction, output)
    return 0


def _deliver(reduction: Reduction, output: Path) -> None:
    from irtest.codegen import to_onnx
    from irtest.frontends import load
    from irtest.fuzz.models import write_model
    from irtest.ir import Module

    model, ops = reduction.model, reduction.ops
    converts = flags.names_onnx(output) == isinstance(model, Module)
    if converts:
        model = to_onnx(model) if isinstance(model, Module) else load(model)
    write_model(model, output)
    names = f" ({', '.join(ops)})" if 0 < len(ops) <= 8 else ""
    lines = [
        f"{output}: {len(ops):,} of {reduction.ops_before:,} ops{names} in {reduction.steps} steps",
        reduction.summary,
        *([str(reduction.onnxruntime)] if reduction.onnxruntime else ()),
    ]
    if converts:
        suffix = ".irt" if flags.names_onnx(output) else ".onnx"
        lines.append(f"note: the file is a translation, which may not fail; a {suffix} file does")
    click.echo(printable_lines("\n".join(lines)))
