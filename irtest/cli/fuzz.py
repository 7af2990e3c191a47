"""`irtest fuzz`: look for graphs that break a pass."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from irtest.cli.progress import working
from irtest.views.terminal import is_terminal, printable

if TYPE_CHECKING:
    from irtest.fuzz.campaign.summary import Summary

_LOG_SECONDS = 10

model_format = click.option(
    "--format",
    type=click.Choice(["ir", "onnx"]),
    help="What the pass takes and returns (default: ir, unless it accepts only ONNX).",
)
timeout = click.option(
    "--timeout",
    type=float,
    metavar="S",
    help="A pass that takes longer on one graph hangs (default 10; more for large models).",
)


@click.command(short_help="Look for graphs that break PASS, and reduce each fault.")
@click.argument("transform", metavar="PASS")
@click.option(
    "--corpus",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Mutate and splice the models in this folder, instead of generating graphs.",
)
@model_format
@click.option("--cases", type=int, metavar="N", help="Stop after this many graphs.")
@click.option("--seconds", type=float, metavar="S", help="Stop after this long (default 60).")
@click.option("--seed", type=int, default=0, metavar="N", help="Which graphs to draw (default 0).")
@click.option("--jobs", "-j", type=int, metavar="J", help="Processes to use (default: all cores).")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@timeout
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="The folder for findings. A second run into it continues the first.",
)
def fuzz(transform: str, out: Path, **options: Any) -> int:
    """Look for graphs that break PASS, and reduce each fault to a few ops.

    PASS is MODULE:FUNCTION or FILE.py:FUNCTION; one of onnxoptimizer, onnxsim, onnxslim,
    onnxscript, onnxruntime, openvino, tvm, inductor and torch.onnx.export; or passes from
    `irtest opt --list`, with commas between. Exits 1 if there are findings, and 3 if no graph could
    be judged.

    \b
    Example:
      irtest fuzz my_passes.py:fold_pads --format onnx --seconds 60 --out findings
    """
    import logging

    from irtest.fuzz import api

    if options["cases"] is None and options["seconds"] is None:
        options["seconds"] = api.DEFAULT_SECONDS
    # Dask would log a traceback for each task that the end of the campaign cuts short.
    logging.disable(logging.ERROR if options["scheduler"] else logging.NOTSET)
    loaded = transform if options["corpus"] is None else f"{transform} and the corpus"
    try:
        with working(f"loading {loaded}") as update:
            progress = _reporter(update, options["cases"], options["seconds"])
            summary = api.fuzz(transform, out, progress=progress, **options)
    except api.Interrupted as interrupted:
        click.echo(str(interrupted.result))
        raise
    finally:
        logging.disable(logging.NOTSET)
    click.echo(str(summary))
    return summary.exit_code


def _reporter(
    update: Callable[[str, int, int], None], cases: int | None, seconds: float | None
) -> Callable[[Summary], None]:
    """Updates the bar. Without a terminal, it prints a line now and then and at each finding."""
    logged, findings = time.monotonic(), 0

    def report(summary: Summary) -> None:
        nonlocal logged, findings
        shares = (summary.cases / cases if cases else 0, summary.seconds / (seconds or 1e99))
        update(summary.line, int(1000 * min(max(shares), 1)), 1000)
        is_due = time.monotonic() > logged + _LOG_SECONDS or len(summary.findings) > findings
        if is_due and not is_terminal(sys.stderr):
            click.echo(printable(f"{summary.seconds:4.0f} s  {summary.line}"), err=True)
            logged, findings = time.monotonic(), len(summary.findings)

    return report
