"""How the frameworks' passes are named, and how they hand back a model. It loads nothing heavy."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from irtest.io.onnx_objects import is_a

_NAMED, _DEPTH = 3, 3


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
    """What a pass handed back.

    Its result is the first model among `parts` that is not as the input was, since it may hand back
    the original too. Where there is no model, it is the input. But a wrapper that hides a new model
    must not pass for "nothing changed", so the input then counts only if `is_report` or if edited.
    """

    parts: list[Any]
    is_report: bool
    """Whether it only says how an edit in place went: `None`, counts, or that nothing changed."""

    @classmethod
    def of(cls, returned: Any, given: Any) -> Returned:
        parts = _parts(returned, given, _DEPTH)
        is_plain = all(x is None or isinstance(x, int | float) for x in parts)
        others = [x for x in parts if x is not given]
        is_idle = getattr(returned, "modified", None) is False
        return cls(others + [given] * (len(others) < len(parts)), is_plain or is_idle)


def _parts(value: Any, given: Any, depth: int) -> list[Any]:
    if is_a(value, "torch", "Graph") and hasattr(value, "nodes"):
        from torch.fx import GraphModule

        is_own = value is getattr(given, "graph", None)
        return [given if is_own else GraphModule(given, copy.deepcopy(value))]
    if isinstance(value, Mapping | list | tuple) and depth:
        items = value.values() if isinstance(value, Mapping) else value
        return [part for item in items for part in _parts(item, given, depth - 1)]
    is_model = callable(value) or any(hasattr(value, name) for name in ("graph", "functions"))
    if is_model or depth < _DEPTH:
        return [value]
    names = dict.fromkeys(("model", "graph_module", *getattr(value, "__dict__", ())))
    held = [getattr(value, name, None) for name in names if not name.startswith("_")]
    return [value, *_parts(held, given, depth - 1)]
