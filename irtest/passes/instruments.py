"""The instruments that need no comparison of meanings."""

from __future__ import annotations

import difflib
import sys
from typing import TextIO

from irtest.ir import Module, verify
from irtest.ir.text.printer import print_module
from irtest.passes.manager import Instrument, Step


class Verify(Instrument):
    """Checks that the module is well formed at the start and after each pass."""

    def start(self, module: Module) -> None:
        verify(module)

    def after(self, step: Step) -> None:
        if step.after is not step.before:
            verify(step.after)


class PrintChanges(Instrument):
    """Prints what each pass changed as a diff of the text form, by default to standard error."""

    def __init__(self, file: TextIO | None = None, context: int = 2) -> None:
        self._file = file
        self._context = context

    def after(self, step: Step) -> None:
        lines = [f"{step.name}: {'changed' if step.changed else 'no change'}"]
        if step.changed:
            old, new = (print_module(m, elide=True).splitlines() for m in (step.before, step.after))
            lines += list(difflib.unified_diff(old, new, lineterm="", n=self._context))[2:]
        print(*lines, sep="\n", file=self._file or sys.stderr)


class Timer(Instrument):
    """Adds up the time that each pass takes, without that of instruments. `str` gives a table."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def after(self, step: Step) -> None:
        self.seconds[step.name] = self.seconds.get(step.name, 0.0) + step.seconds

    def __str__(self) -> str:
        rows = [*self.seconds.items(), ("total", sum(self.seconds.values()))]
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:<{width}} {seconds * 1000:9.1f} ms" for name, seconds in rows)
