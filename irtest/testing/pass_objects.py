"""How the frameworks' passes are named, and how they hand back a model. It loads nothing heavy."""

from __future__ import annotations

from functools import partial
from typing import Any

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


def model_in(returned: Any, given: Any) -> Any:
    """The model that a pass has made. One that hands back none has edited the one it was given.

    A pass may return a result object, a tuple that holds the model, or a count or a list of
    what it rewrote.
    """
    # onnxscript edits a message in place, and reports on the model that it made of it.
    if hasattr(returned, "modified") and type(given).__name__ == "ModelProto":
        return given
    if hasattr(returned, "modified"):
        held = (getattr(returned, name, None) for name in ("model", "graph_module"))
        return next((model for model in held if model is not None), given)
    if type(returned) is tuple and returned:
        return next((item for item in returned if not isinstance(item, int)), given)
    return given if returned is None or isinstance(returned, int | list) else returned
