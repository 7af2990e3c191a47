"""Exports that load on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from threading import RLock
from typing import Any


def lazy_exports(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` has the names that each module gives.

    The package also imports them under `TYPE_CHECKING`, where mypy and import-linter see them.
    """
    home_of = {name: home for home, names in homes.items() for name in names.split()}
    # Two threads that load different names would otherwise take import locks in opposite orders.
    loading = RLock()

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with loading:
            return getattr(import_module(f"{package}.{home_of[name]}"), name)

    return find, lambda: sorted({*vars(sys.modules[package]), *home_of})
