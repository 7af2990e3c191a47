"""`irtest roundtrip`: does a model mean the same after it has left the IR and come back?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from irtest.cli import flags
from irtest.cli.output import print_report
from irtest.cli.progress import working


@click.command
@click.argument("model")
@click.option(
    "--via",
    default="builder",
    metavar="ROUTE",
    help="builder (default), text, onnx, torch, or your own MODULE:FUNCTION.",
)
@flags.passes(help="Run these passes on the way out.")
@flags.as_json
@flags.search
def roundtrip(model: str, via: str, passes: Sequence[str], as_json: bool, **options: Any) -> int:
    """Take MODEL out of the IR and back, and compare the two ends.

    A failure names the stage that lost the meaning. The exit codes are those of diff.

    \b
    Example:
      irtest roundtrip model.onnx --via builder --passes canonicalize,fuse
    """
    from irtest.ir import Error
    from irtest.passes.catalog import load_object
    from irtest.testing import CheckFailed, assert_roundtrip
    from irtest.testing.sources import find

    try:
        with working("loading") as progress:
            source = find(model)
            route: Any = load_object(via) if ":" in via else via
            options.update(example_inputs=source.example_inputs, progress=progress)
            report = assert_roundtrip(source.model, route, passes, **options)
    except CheckFailed as failure:
        if failure.report is None:
            raise Error(str(failure)) from failure
        return print_report(failure.report, as_json, failure)
    return print_report(report, as_json)
