"""Tracing runs some in-place ops for real, on tensors that a function only closes over."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes


class _Backups(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.saved: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            name = getattr(func, "__name__", "").partition(".")[0]
            in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
            self._save(args[0] if in_place and args else (kwargs or {}).get("out"))
        return func(*args, **(kwargs or {}))

    def _save(self, target: Any) -> None:
        if torch.is_tensor(target) and not is_fake(target) and id(target) not in self.saved:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                self.saved[id(target)] = target, target.detach().clone()


@contextmanager
def writes_undone() -> Iterator[None]:
    """Afterwards every real tensor holds what it held, which is also what the program expects."""
    backups = _Backups()
    try:
        with backups:
            yield
    finally:
        for target, before in reversed(backups.saved.values()):
            if target.shape == before.shape:
                target.data.copy_(before)
