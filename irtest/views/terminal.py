"""Text for a terminal, in which nothing that came from a model can act as a control sequence."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TextIO

from irtest.base.wording import Line

# By style: the colour, and whether it is bold.
_STYLES = {
    "good": ("green", True),
    "bad": ("red", True),
    "unsure": ("yellow", True),
    "removed": ("red", False),
    "added": ("green", False),
    "dim": ("bright_black", False),
}


def printable(text: str) -> str:
    """`text` on one line, with each control character spelled as Python would."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO | None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or is_terminal(stream)


def render(lines: Iterable[Line], colour: bool) -> str:
    return "\n".join(_styled(printable(text), style if colour else "") for style, text in lines)


def _styled(text: str, style: str) -> str:
    if style not in _STYLES or not text:
        return text
    import click

    colour, bold = _STYLES[style]
    return click.style(text, fg=colour, bold=bold or None)
