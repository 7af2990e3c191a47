"""Finds the graphs that break a pass, and reduces them to a few ops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from irtest.base.lazy import lazy_exports

if TYPE_CHECKING:
    from irtest.fuzz.answers import Refused
    from irtest.fuzz.api import assert_fixed, draw_case, fuzz, reduce

__all__ = ["Refused", "assert_fixed", "draw_case", "fuzz", "reduce"]

# The generator alone has to stay quick to import.
_HOMES = {"answers": "Refused", "api": "assert_fixed draw_case fuzz reduce"}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
