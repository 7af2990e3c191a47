"""Shows what `torch.compile` hands to its backends while some code runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import torch
from attrs import frozen
from torch._dynamo.eval_frame import innermost_backend


@frozen(eq=False)
class Captured:
    """One call of one graph. Code with graph breaks makes several."""

    module: torch.fx.GraphModule
    arguments: Sequence[Any]
    backend: Any
    """The one that the user gave for this graph, with its mode and options."""

    @property
    def is_dynamic(self) -> bool:
        """Whether it was compiled for sizes that vary, which are then among its arguments."""
        return any(isinstance(argument, int) for argument in self.arguments)

    def fresh_arguments(self) -> list[Any]:
        return _copies(self.arguments)


_CALLS: ContextVar[list[Captured]] = ContextVar("irtest.captured")


@contextmanager
def capturing() -> Iterator[list[Captured]]:
    """Compiled code runs eagerly meanwhile, and the list fills with its calls."""
    token = _CALLS.set(calls := list[Captured]())
    try:
        with torch.compiler.set_stance(force_backend=_recording):
            yield calls
    finally:
        _CALLS.reset(token)


def _recording(module: torch.fx.GraphModule, _: Any, **__: Any) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        _CALLS.get().append(Captured(module, _copies(arguments), _own_backend()))
        return module.forward(*arguments)

    return run


def _copies(arguments: Sequence[Any]) -> list[Any]:
    """A graph may write to its inputs and buffers."""
    copied = (torch.is_tensor(x) and not isinstance(x, torch.nn.Parameter) for x in arguments)
    return [x.detach().clone() if is_so else x for x, is_so in zip(arguments, copied, strict=True)]


def _own_backend() -> Any:
    """That of the nearest `torch.compile` on the stack, since each child may have its own."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "compile_wrapper":
        frame = frame.f_back
    return None if frame is None else innermost_backend(frame.f_locals["self"].callback)
