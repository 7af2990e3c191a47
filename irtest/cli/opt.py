"""`irtest opt`: run passes on a model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from irtest.cli import flags
from irtest.cli.output import print_report, print_source
from irtest.cli.progress import working
from irtest.views.terminal import printable_lines


def _list_passes(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if not wanted:
        return
    from irtest.passes.catalog import OURS, available

    names = available()
    width = max(map(len, names))
    for name in names:
        doc = (OURS[name].__doc__ or "") if name in OURS else "From another package."
        click.echo(f"{name:<{width}}  {''.join(doc.splitlines()[:1])}")
    context.exit()


@click.command
@click.argument("model")
@flags.passes(
    default=["canonicalize"], help="Names or MODULE:FUNCTION, in order (default: canonicalize)."
)
@flags.output_file("-o", "--output", help="Write here: ONNX if it is named so, else the text form.")
@click.option("--check", is_flag=True, help="Compare the meaning before and after each pass.")
@click.option("--print-changes", is_flag=True, help="Show what each pass changed, on stderr.")
@click.option("--time", "timed", is_flag=True, help="Show how long each pass took, on stderr.")
@click.option(
    "--list",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_passes,
    help="List the passes and exit.",
)
def opt(
    model: str,
    passes: Sequence[str],
    output: Path | None,
    check: bool,
    print_changes: bool,
    timed: bool,
) -> int:
    """Run passes on MODEL, verifying the result of each.

    With --check, nothing is written unless every pass keeps the meaning.

    \b
    Example:
      irtest opt model.onnx --passes canonicalize,fuse -o fused.irt
    """
    from irtest.codegen import save_onnx
    from irtest.ir import files
    from irtest.passes import Instrument, PrintChanges, Timer, Verify, resolve, run_passes
    from irtest.testing import CheckFailed, CheckSemantics
    from irtest.testing.sources import find

    timer = Timer()
    try:
        with working("running passes", bar=not print_changes) as progress:
            chosen = [resolve(name) for text in passes for name in text.split(",") if name.strip()]
            instruments: list[Instrument] = [Verify(), timer]
            instruments += [PrintChanges()] if print_changes else []
            instruments += [CheckSemantics(progress=progress)] if check else []
            module = run_passes(find(model).load(), chosen, instruments)
    except CheckFailed as failure:
        assert failure.report is not None
        return print_report(failure.report, as_json=False, failure=failure)
    if timed:
        click.echo(printable_lines(str(timer)), err=True)
    if output is None:
        print_source(str(module))
    elif flags.names_onnx(output):
        save_onnx(module, output)
    else:
        files.write(module, output)
    return 0
