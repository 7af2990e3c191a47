"""Finds the graphs that break a pass, and reduces them to a few ops."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irtest.fuzz.adapters import Refused
    from irtest.fuzz.api import assert_fixed, fuzz, reduce

__all__ = ["Refused", "assert_fixed", "fuzz", "reduce"]


def __getattr__(name: str) -> Any:
    # On first use, so that the generator alone stays quick to import.
    if name not in __all__:
        raise AttributeError(f"module 'irtest.fuzz' has no attribute {name!r}")
    return getattr(import_module(f"irtest.fuzz.{'adapters' if name == 'Refused' else 'api'}"), name)
