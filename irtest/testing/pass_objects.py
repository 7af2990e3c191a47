"""How the frameworks' passes are named, and how they hand back a model. It loads nothing heavy."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from irtest.io.onnx_objects import is_a

_NAMED = 3


def name_of(function: Any) -> str:
    if isinstance(function, partial):
        return name_of(function.func)
    if name := getattr(function, "__name__", None):
        return str(name)
    # A TVM pass keeps its name in `info`, and a rewrite rule in `name`.
    own = getattr(getattr(function, "info", function), "name", None)
    parts = getattr(function, "passes", None) or getattr(function, "rules", None)
    if parts is not None and own in (None, "sequential"):
        parts = list(getattr(parts, "rules", parts))
        names = list(dict.fromkeys(map(name_of, parts)))
        if 0 < len(names) <= _NAMED:
            return "+".join(names)
    return own if isinstance(own, str) and own else type(function).__name__


class Returned(NamedTuple):
    """What a pass handed back. Its result is the first model among `parts`, or else its input.

    A wrapper that hides a new model must not pass for "nothing changed". So the input counts only
    if `is_report`, or if it was edited.
    """

    parts: list[Any]
    """All but the pass's input."""
    is_report: bool
    """Whether it speaks of the input: as that itself, `None`, counts or a result object."""

    @classmethod
    def of(cls, returned: Any, given: Any) -> Returned:
        parts = _parts(returned, given)
        is_plain = all(x is None or isinstance(x, int | float) for x in parts)
        is_report = is_plain or hasattr(returned, "modified") or any(x is given for x in parts)
        return cls([x for x in parts if x is not given], is_report)


def _parts(returned: Any, given: Any) -> list[Any]:
    if is_a(returned, "torch", "Graph") and hasattr(returned, "nodes"):
        from torch.fx import GraphModule

        is_own = returned is getattr(given, "graph", None)
        return [given if is_own else GraphModule(given, copy.deepcopy(returned))]
    if is_a(returned, "torch", "Module") or is_a(returned, "torch", "ExportedProgram"):
        return [returned]
    if isinstance(returned, Mapping | list | tuple):
        return list(returned.values() if isinstance(returned, Mapping) else returned)
    held = (getattr(returned, name, None) for name in ("model", "graph_module"))
    return [x for x in held if x is not None] or [returned]
