"""`irtest precision`: where float16 breaks, what to keep in float32, and what int8 hurts."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from irtest.base.errors import Error
from irtest.cli import flags
from irtest.cli.output import print_json, print_lines
from irtest.cli.progress import working


@click.command
@click.argument("a", metavar="MODEL")
@click.argument("b", required=False)
@click.option("--to", type=click.Choice(["float16", "bfloat16"]), help="The dtype to narrow to.")
@flags.output_file("-o", "--output", metavar="MIXED.onnx", help="Write the checked mixed model.")
@click.option("--headroom", type=float, metavar="F", help="Narrow only what could grow F times.")
@flags.as_json
@flags.output_file("--html", metavar="FILE.html", help="Also plot range and harm on a page.")
@flags.inputs
@flags.dims
@flags.ranges
@flags.measures
@flags.seed
@flags.pairing
@flags.only
def precision(
    a: str, b: str | None, output: Path | None, as_json: bool, html: Path | None, **options: Any
) -> int:
    """Find what of MODEL must stay in float32, or rank the layers of its lossy form B by harm.

    With --to, the measure is a cosine of 0.999 unless another is given. Exits 0 when done, 1 if
    the measure is missed or B overflows, and 2 for trouble.

    \b
    Examples:
      irtest precision model.onnx --to float16 --inputs samples/ -o mixed.onnx
      irtest precision model.onnx int8.onnx --inputs samples/ --html harm.html
    """
    _check_paths({"'-o'": output, "'--html'": html}, [a, b, options["inputs"]])
    with working("loading") as progress:
        from irtest import lossy
        from irtest.frontends import frontend_of_source
        from irtest.testing.sources import find, find_pair
        from irtest.views.precision import precision_lines, precision_object

        first, second, examples = (
            find_pair(a, b) if b else ((x := find(a)).model, None, x.example_inputs)
        )
        if output is not None and (b or frontend_of_source(first, examples) != "onnx"):
            raise Error("-o writes the mixed form of one ONNX model, and needs --to")
        report = lossy.precision(
            first, second, example_inputs=examples, progress=progress, **options
        )
    if as_json:
        print_json(precision_object(report))
    else:
        print_lines(precision_lines(report))
    if html is not None:
        from irtest.io.writing import write_whole
        from irtest.views.html.precision import precision_page

        write_whole(html, precision_page(report, [a, b] if b else [a]))
    if output is not None and report.passed:
        report.save(output)
    elif output is not None:
        click.echo("irtest: the mixed model failed its check, and was not written", err=True)
    return report.exit_code


def _check_paths(targets: dict[str, Path | None], read: list[str | None]) -> None:
    taken = [os.path.realpath(path) for path in read if path]
    for flag, path in targets.items():
        if path is not None:
            if os.path.realpath(path) in taken:
                problem = f"{str(path)!r} is also a model, the inputs or the other output"
                raise click.BadParameter(f"{problem}; name another file", param_hint=flag)
            taken.append(os.path.realpath(path))
