"""`irtest precision`: where float16 breaks, what to keep in float32, and what int8 hurts."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from irtest.base.errors import Error
from irtest.cli import flags
from irtest.cli.output import print_json, print_lines
from irtest.cli.progress import working
from irtest.views.terminal import printable

_SAMPLE_SUFFIXES = (".npz", ".npy", ".json", ".pb")


@click.command(short_help="Repair a float16 model, or rank quantised layers by harm.")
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
    _check_paths(output, html, [a, b] if b else [a], options["inputs"])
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
        click.echo(f"irtest: wrote {printable(str(output))}", err=True)
    elif output is not None:
        click.echo("irtest: the mixed model failed its check, and was not written", err=True)
    return report.exit_code


def _check_paths(
    output: Path | None, html: Path | None, models: list[str], inputs: str | None
) -> None:
    """Before the work starts: nothing that is written may replace what is read or written."""
    data = output and output.with_name(f"{output.name}.data")
    named = (("'-o'", output), ("'-o'", data), ("'--html'", html))
    targets = [(flag, path) for flag, path in named if path is not None]
    # Listing the parts of a model means reading it, which only an existing file calls for.
    may_replace = any(path.exists() for _, path in targets)
    taken = set(map(os.path.realpath, _files_read(models, inputs) if may_replace else ()))
    for flag, path in targets:
        if os.path.realpath(path) in taken:
            problem = f"{str(path)!r} is also a model, its weights, an input or the other output"
            raise click.BadParameter(f"{problem}; name another file", param_hint=flag)
        taken.add(os.path.realpath(path))


def _files_read(models: list[str], inputs: str | None) -> Iterator[str | Path]:
    from irtest.lossy.onnx_source import OnnxSource

    for model in models:
        # `file.py:name` is a model too.
        yield from (model, model.rpartition(":")[0] or model)
        if Path(model).is_file() and (source := OnnxSource.of(model)):
            yield from source.data_files
    if inputs:
        yield inputs
        yield from (x for x in Path(inputs).rglob("*") if x.suffix.lower() in _SAMPLE_SUFFIXES)
