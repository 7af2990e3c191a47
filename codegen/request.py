"""What a runtime is asked to run, and how it says that it is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attrs import frozen

from irtest.base.wording import install_hint
from irtest.ir import Error, Function, Module


@frozen(eq=False)
class Request:
    """What a runtime is asked to run."""

    model: Any
    """The model as the user gave it. A runtime that reads this kind should run it untranslated."""
    module: Module
    function: Function
    option: str = ""
    """What follows the colon in `NAME:OPTION`."""
    example_inputs: Any = None

    def refuse_option(self, runtime: str) -> None:
        if self.option:
            raise Error(f"the {runtime} runtime takes no option, but got {self.option!r}")


@contextmanager
def importing(what: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Error(f"cannot import {what} ({error}); {install_hint(extra)}") from None


def public_function(module: Module, name: str | None) -> Function:
    if name is None:
        return module.main
    if name not in module.by_name:
        known = ", ".join(function.name for function in module.public)
        raise Error(f"the model has no function called {name!r}; it has {known}")
    return module.by_name[name]
