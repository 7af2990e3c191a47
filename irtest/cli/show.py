"""`irtest show`: a model in the text form."""

from __future__ import annotations

import click

from irtest.cli.output import print_source
from irtest.cli.progress import working


@click.command
@click.argument("model")
@click.option("--full", is_flag=True, help="Print large constants too, so that it reads back.")
def show(model: str, full: bool) -> None:
    """Print MODEL as irtest sees it.

    \b
    Example:
      irtest show model.onnx | less
    """
    with working("loading"):
        from irtest.ir.text.printer import print_module
        from irtest.testing.sources import find

        text = print_module(find(model).load(), elide=not full)
    print_source(text)
