"""`irtest gradcheck`: does a model's gradient agree with finite differences?"""

from __future__ import annotations

from typing import Any

import click

from irtest.cli import flags
from irtest.cli.output import print_json, print_lines
from irtest.cli.progress import working


@click.command(short_help="Check the gradient of MODEL against finite differences.")
@click.argument("model")
@click.option("--sweep", is_flag=True, help="Also print the error against the step.")
@flags.as_json
@flags.inputs
@flags.dims
@flags.ranges
@click.option("--wrt", metavar="INPUT", multiple=True, help="Check just this input's gradient.")
@click.option("--rtol", type=float, metavar="R", help="Allow this relative error.")
@click.option("--atol", type=float, metavar="T", help="Allow this absolute error.")
@flags.seed
def gradcheck(model: str, sweep: bool, as_json: bool, wrt: tuple[str, ...], **options: Any) -> int:
    """Check the gradient of MODEL against finite differences in float64.

    MODEL may also be FILE.py:NAME of a torch function, or of a NumPy function that has a `grad`
    attribute. Exits 0 if it passes, 1 if it is wrong, 3 if nothing could be checked and 2 for
    trouble.

    \b
    Examples:
      irtest gradcheck model.onnx --dim batch=2 --range x=0.1:2
      irtest gradcheck model.onnx --inputs sample.npz --sweep
    """
    with working("checking"):
        from attrs import asdict

        from irtest import gradients
        from irtest.gradients.sweep import sweep as swept
        from irtest.gradients.sweep import sweep_lines
        from irtest.testing.sources import find
        from irtest.views.json import SCHEMA, plain

        source = find(model)
        subjects, settings = gradients.prepared(
            source.model, example_inputs=source.example_inputs, wrt=wrt or None, **options
        )
        report = gradients.check_all(subjects, settings)
        has_numbers = report.verdict == "passed" or report.wrong is not None
        rows = swept(subjects[0], settings.seed) if sweep and has_numbers else []
    if as_json:
        fields = {"schema": SCHEMA, **asdict(report, recurse=False), "sweep": rows or None}
        print_json(plain(fields))
    else:
        print_lines([*report.lines(), *([("plain", ""), *sweep_lines(rows)] if rows else [])])
    return report.exit_code
