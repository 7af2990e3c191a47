"""Fills the templates, in which whatever comes from a model can only be text."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

from irtest.base.wording import counted
from irtest.views.terminal import printable

_MAX_TEXT = 1200
_MAX_LOG = 40_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> jinja2.Environment:
    def as_text(value: Any) -> Any:
        plain = isinstance(value, str) and not isinstance(value, Markup)
        return printable(_shortened(value, _MAX_TEXT)) if plain else value

    def log(text: str) -> Markup:
        lines = _shortened(_COLOUR.sub("", text), _MAX_LOG).replace("\r\n", "\n").split("\n")
        return escape("\n".join(printable(line.expandtabs()) for line in lines))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        log=log, fit=fit, counted=counted, duration=duration, number=lambda x: f"{x:.3g}"
    )
    return environment


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}… {len(text) - most:,} more characters …{text[-most // 2 :]}"


def columns(text: str) -> int:
    """The width of `text` in a monospaced font."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def fit(text: str, width: int, keep_end: bool = True) -> str:
    """`text` in `width` columns. Names in a model differ at their ends, so those are kept."""
    text = printable(text[-width - 1 :] if keep_end else text[: width + 1])
    if columns(text) <= width:
        return text
    while columns(text) >= width:
        text = text[1:] if keep_end else text[:-1]
    return f"…{text}" if keep_end else f"{text}…"


def duration(seconds: float) -> str:
    if seconds < 9.995:
        return f"{seconds:.2f} s"
    if seconds < 99.95:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
