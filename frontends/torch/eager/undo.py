"""Takes back what a call, or a trace, writes to real tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes, is_traceable_wrapper_subclass

from irtest.frontends.torch.memory import place_of


def is_plain(value: Any) -> bool:
    """Whether it is a dense tensor with elements of its own."""
    if not torch.is_tensor(value) or torch.nn.parameter.is_lazy(value):
        return False
    is_special = value.is_meta or value.is_nested or value.is_quantized or is_fake(value)
    return value.layout == torch.strided and not (
        is_special or is_traceable_wrapper_subclass(value)
    )


class Backup:
    """The contents of the tensors, arrays and generators among `values`."""

    def __init__(self, values: Iterable[Any]) -> None:
        held = list({id(value): value for value in values}.values())
        self._tensors = {
            id(x): (x, x.detach(), _version(x), x.is_leaf) for x in held if is_plain(x)
        }
        storages = {place_of(x)[0]: x for x, *_ in self._tensors.values()}
        self._bytes = {key: _bytes(x).clone() for key, x in storages.items()}
        self._arrays = {id(x): (x, x.copy()) for x in held if isinstance(x, np.ndarray)}
        self._generators = [(x, x.get_state()) for x in held if isinstance(x, torch.Generator)]

    def is_written(self, value: Any) -> bool:
        """A write may store what was there already, and one through `.data` is not counted."""
        if id(value) in self._arrays:
            return bool(value.tobytes() != self._arrays[id(value)][1].tobytes())
        if id(value) not in self._tensors:
            return False
        _, alias, version, _ = self._tensors[id(value)]
        is_moved = place_of(value) != place_of(alias)
        return is_moved or _version(value) != version or self._differs(alias)

    def _differs(self, alias: torch.Tensor) -> bool:
        return not torch.equal(_bytes(alias), self._bytes[place_of(alias)[0]])

    def restore(self) -> None:
        for tensor, alias, _, was_leaf in self._tensors.values():
            if self._differs(alias):
                saved = self._bytes[place_of(alias)[0]]
                _bytes(alias)[: len(saved)] = saved
            if place_of(tensor) != place_of(alias):
                tensor.data = alias
            if was_leaf and not tensor.is_leaf:
                (tensor if tensor._base is None else tensor._base).detach_()
        for array, before in self._arrays.values():
            if self.is_written(array):
                array[...] = before
        for generator, state in self._generators:
            generator.set_state(state)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """All the memory behind a tensor, in the widest words that fill it."""
    storage = tensor.untyped_storage()
    dtype = torch.uint8 if storage.nbytes() % 8 else torch.int64
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(storage)


class _Targets(torch.overrides.TorchFunctionMode):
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
    """For a trace, which runs some in-place ops for real on tensors that it finds by itself."""
    targets = _Targets()
    try:
        with targets:
            yield
    finally:
        for target, before in reversed(targets.saved.values()):
            if target.shape == before.shape:
                target.data.copy_(before)
