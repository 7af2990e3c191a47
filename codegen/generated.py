"""Source that is run at once, on the module's own constants."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

from irtest.codegen.constants import References
from irtest.codegen.numpy_target import NumpyWriter
from irtest.codegen.source import import_lines
from irtest.ir import Module, Var

_FILE_NAME = "<irtest.compile>"


class Generated:
    def __init__(self, module: Module, writer_class: type[NumpyWriter]) -> None:
        pool = References()
        self._writer = writer = writer_class(module, pool)
        # Given a `__name__`, Dynamo would look for these globals in the module of that name.
        self._namespace: dict[str, Any] = dict(pool.arrays)
        exec("\n".join([*import_lines(writer.imports), *writer.preamble.lines]), self._namespace)
        exec(compile("\n".join(writer.source.lines), _FILE_NAME, "exec"), self._namespace)

    def function(self, name: str) -> Callable[..., Any]:
        return self._namespace[self._writer.functions[name]]

    def failing_value(self, error: BaseException) -> Var | None:
        """The innermost binding that was running when the error arose."""
        frames, owners = traceback.walk_tb(error.__traceback__), self._writer.source.owners
        found = [owners[line - 1] for frame, line in frames if frame.f_globals is self._namespace]
        return next((var for var in reversed(found) if var is not None), None)
