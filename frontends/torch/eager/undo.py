"""Takes back what a call, or a trace, writes to real tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes, is_traceable_wrapper_subclass

from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.memory import place_of

ESCAPES = ("numpy", "__array__", "data_ptr", "untyped_storage", "__dlpack__")
"""The methods by which code gets at a tensor's memory."""

_LARGE_BYTES = 1 << 16


def is_plain(value: Any) -> bool:
    """Whether it is a dense tensor with elements of its own."""
    if not torch.is_tensor(value) or torch.nn.parameter.is_lazy(value):
        return False
    is_special = value.is_meta or value.is_nested or value.is_quantized or is_fake(value)
    return value.layout == torch.strided and not (
        is_special or is_traceable_wrapper_subclass(value)
    )


class _BeforeWrites(torch.overrides.TorchFunctionMode):
    """Shows `save` each real tensor that an op is about to write to, or may."""

    def __init__(self, save: Callable[[torch.Tensor], None]) -> None:
        super().__init__()
        self._save = save

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_dynamo_compiling():
            for target in pytree.tree_leaves(_targets(func, args, kwargs)):
                with _disable_current_modes(), torch._C.DisableTorchFunction():
                    if is_plain(target):
                        self._save(target)
        return func(*args, **kwargs)


def _targets(func: Any, args: Any, kwargs: Any) -> Any:
    name = getattr(func, "__name__", "").partition(".")[0]
    is_op = isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    if kwargs.get("max_norm") or (is_op and not str(func).startswith("aten.")):
        return [args, kwargs]
    in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    if in_place or kwargs.get("inplace") or name in ("__setitem__", *ESCAPES):
        return args[:1]
    return kwargs.get("out")


class Backup:
    """The contents of the tensors, arrays and generators among `values`.

    With `lazily`, a large parameter is copied only if it is written to while `watching`.
    """

    def __init__(self, values: Iterable[Any], lazily: bool = False) -> None:
        held = list({id(value): value for value in values}.values())
        self._tensors = {
            id(x): (x, x.detach(), _version(x), x.is_leaf) for x in held if is_plain(x)
        }
        self._known = {place_of(x)[0] for x, *_ in self._tensors.values()}
        self._bytes: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        for tensor, *_ in self._tensors.values():
            is_large = isinstance(tensor, torch.nn.Parameter) and tensor.nbytes >= _LARGE_BYTES
            if not (lazily and is_large):
                self._save(tensor)
        self._arrays = {id(x): (x, x.copy()) for x in held if isinstance(x, np.ndarray)}
        self._generators = [(x, x.get_state()) for x in held if isinstance(x, torch.Generator)]

    def watching(self, strangers: bool = False) -> torch.overrides.TorchFunctionMode:
        """With `strangers`, tensors that are not among the values are saved too."""

        def save(tensor: torch.Tensor) -> None:
            if strangers or place_of(tensor)[0] in self._known:
                self._save(tensor)

        return _BeforeWrites(save)

    def _save(self, tensor: torch.Tensor) -> None:
        if (key := place_of(tensor)[0]) not in self._bytes:
            memory = _bytes(tensor)
            self._bytes[key] = memory, memory.clone()

    def is_written(self, value: Any) -> bool:
        """A write may store what was there already, and one through `.data` is not counted."""
        if id(value) in self._arrays:
            return bool(value.tobytes() != self._arrays[id(value)][1].tobytes())
        if id(value) not in self._tensors:
            return False
        _, alias, version, _ = self._tensors[id(value)]
        if place_of(value) != place_of(alias) or _version(value) != version:
            return True
        saved = self._bytes.get(place_of(alias)[0])
        return saved is not None and not torch.equal(*saved)

    def restore(self) -> None:
        for memory, before in self._bytes.values():
            if not torch.equal(memory, before):
                memory.copy_(before)
        for tensor, alias, _, was_leaf in self._tensors.values():
            if place_of(tensor) != place_of(alias):
                tensor.data = alias
            if was_leaf and not tensor.is_leaf:
                (tensor if tensor._base is None else tensor._base).detach_()
        for array, contents in self._arrays.values():
            if self.is_written(array):
                array[...] = contents
        for generator, state in self._generators:
            generator.set_state(state)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """All the memory behind a tensor, in the widest words that fill it."""
    storage = tensor.untyped_storage()
    dtype = torch.uint8 if storage.nbytes() % 8 else torch.int64
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(storage)


@contextmanager
def preserved(model: Any, contents: bool = True) -> Iterator[tuple[Snapshot, Backup]]:
    """Leaves a model as it was, if it runs under `backup.watching()`.

    Without `contents`, no tensor is copied until it is seen to be written to.
    """
    before = Snapshot(model)
    backup = Backup(before.values().values() if contents else (), lazily=True)
    try:
        yield before, backup
    finally:
        before.restore()
        backup.restore()
