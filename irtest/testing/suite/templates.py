"""Placeholders such as `{model}`, in a command or in the path of a model's companion."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

OF_MODEL = ("model", "name", "stem", "folder")
OF_STAGE = ("runtime", "precision", "threads", "seed", "trials", "rtol", "atol", "min_cosine")
PLACEHOLDERS = (*OF_MODEL, *OF_STAGE, "python")
TEMPLATED = ("command", "candidate", "inputs")

# Other braces stay as they are: an argument may be JSON, a program, or a shell's ${name}.
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{(\w+)\}")


def names_in(setting: str | tuple[str, ...]) -> list[str]:
    texts = [setting] if isinstance(setting, str) else setting
    return [found[2] for text in texts for found in _PLACEHOLDER.finditer(text) if found[2]]


def filled(settings: Mapping[str, Any], model: Path | None) -> dict[str, Any]:
    """The settings with their placeholders replaced."""
    values = {name: settings[name] for name in OF_STAGE if name in settings}
    values["python"] = sys.executable
    if model is not None:
        values.update(model=model, name=model.name, stem=model.stem, folder=model.parent)

    def fill(setting: Any) -> Any:
        if isinstance(setting, tuple):
            return tuple(map(fill, setting))
        return _PLACEHOLDER.sub(lambda m: m[1] or str(values.get(m[2], m[0])), setting)

    return {key: fill(value) if key in TEMPLATED else value for key, value in settings.items()}
