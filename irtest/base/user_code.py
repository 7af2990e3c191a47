"""Finds what `FILE.py:NAME` names in a user's own code."""

from __future__ import annotations

import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from irtest.base.errors import Error


def import_file(path: Path) -> ModuleType:
    """A file runs once, so that two models from it can share random weights.

    It runs from its source: cached bytecode would hide an edit made within the same second.
    """
    name = path.stem.replace(".", "_")
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def find_name(module: ModuleType, name: str, where: object) -> Any:
    """`name` may have dots. `where` is the module as the user wrote it."""
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            items = getattr(found, "__dict__", {}).items()
            own = [key for key, item in items if key[0] != "_" and not inspect.ismodule(item)]
            raise Error(f"{where} has no {name!r}; it defines {', '.join(own) or 'nothing'}")
        found = getattr(found, part)
    return found
