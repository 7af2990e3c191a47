"""The few things that a lower layer needs from a higher one. `irtest.wiring` fills them in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

load_ops: Callable[[], None]
"""Registers the standard ops, so that the parser can look them up."""

opaque_runner: Callable[[str], Callable[..., tuple[Any, ...]] | None]
"""The `run(payload, operands, results)` of a home runtime, if there is one of that name."""

module_text: Callable[[Any], str]
report_text: Callable[[Any], str]
precision_text: Callable[[Any], str]
