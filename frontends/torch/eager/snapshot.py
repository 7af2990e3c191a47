"""Finds every place where a model could keep something between calls, and can put all back."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import torch
from attrs import frozen
from torch import nn

from irtest.frontends.torch.values import SYMBOLIC_TYPES

Put = Callable[[Any], None]
Entry = tuple[str, Any, Put]

_LEAVES = (torch.Tensor, np.ndarray, np.generic, torch.Generator, int, float, str, type(None))
_CLASS_STATE = (*_LEAVES, *SYMBOLIC_TYPES, list, dict)
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "irtest"}
_WRAPPERS = "irtest.frontends.torch."
_REGISTRIES = ("_parameters", "_buffers", "_modules")


@frozen(eq=False)
class Slot:
    """A place that holds a tensor or a plain value."""

    value: Any
    put: Put


@frozen(eq=False)
class _Saved:
    """The items of one container. They are compared by identity."""

    read: Callable[[], list[Any]]
    write: Callable[[list[Any]], None]
    items: list[Any]

    def is_changed(self) -> bool:
        return list(map(id, self.read())) != list(map(id, self.items))


class Snapshot:
    """The attributes, containers, closures and globals that a model reaches, as they are now.

    Each slot has the name that a user would call it by: `bn.running_mean`, `caches.0`.
    """

    def __init__(self, model: Any) -> None:
        self.slots: dict[str, Slot] = {}
        self.containers: dict[str, tuple[Slot, int]] = {}
        """The plain lists, deques and dicts, with their lengths."""
        self._saved: list[_Saved] = []
        self._seen: dict[int, Any] = {}
        self._mappings: set[int] = set()
        self._pending: deque[Entry] = deque([("", model, _fixed)])
        self._layers: dict[str, Any] | None = None
        while self._pending:
            self._visit(*self._pending.popleft())

    def values(self) -> dict[str, Any]:
        return {label: slot.value for label, slot in self.slots.items()}

    def restore(self) -> None:
        self.undoing()()

    def undoing(self) -> Callable[[], None]:
        """A function that puts back those containers that have changed by now, and no others."""
        changed = [saved for saved in self._saved if saved.is_changed()]

        def undo() -> None:
            for saved in changed:
                saved.write(saved.items)

        return undo

    def _visit(self, label: str, value: Any, put: Put) -> None:
        if isinstance(value, _LEAVES + SYMBOLIC_TYPES):
            while label in self.slots:
                label += "_"
            self.slots[label] = Slot(value, put)
            if type(value) not in (torch.Tensor, nn.Parameter):
                return
        if isinstance(value, tuple):
            items = list(value)
            self._add(label, _items(items, partial(_put_in_tuple, type(value), items, put)))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if type(value) in (list, deque, dict):
                self.containers[label] = Slot(value, put), len(value)
            if isinstance(value, nn.Module):
                self._module(label, value)
            elif isinstance(value, FunctionType):
                self._add("", self._function(value))
            else:
                self._add(label, self._parts(value))

    def _add(self, prefix: str, entries: Iterable[Entry]) -> None:
        self._pending.extend((_joined(prefix, key), *rest) for key, *rest in entries)  # type: ignore[misc]

    def _module(self, label: str, root: nn.Module) -> None:
        # The first module keeps its own names, also inside a function or a wrapper of ours.
        if self._layers is None or self._layers is root._modules:
            label, self._layers = "", root._modules
        for path, module in root.named_modules():
            if module is root or id(module) not in self._seen:
                self._seen[id(module)] = module
                own = [x for name in _REGISTRIES for x in self._dict(vars(module)[name])]
                own += (entry for entry in self._parts(module) if entry[0] not in _REGISTRIES)
                self._add(_joined(label, path), own)

    def _function(self, function: FunctionType) -> Iterator[Entry]:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            yield from ((name, *rest) for _, *rest in self._attribute(cell, "cell_contents"))  # type: ignore[misc]
        yield from self._dict(vars(function))
        if is_users(function.__globals__.get("__name__")):
            yield "defaults", (function.__defaults__, function.__kwdefaults__), _fixed
            scope, names = function.__globals__, list(dict.fromkeys(_names(function.__code__)))
            modules = (x for x in map(scope.get, names) if isinstance(x, ModuleType))
            for held in (scope, *(vars(x) for x in modules if is_users(x.__name__))):
                for name in (name for name in names if name in held and name[:2] != "__"):
                    put = partial(held.__setitem__, name)
                    self._save(partial(_global, held, name), partial(_put_first, put))
                    yield name, held[name], put

    def _parts(self, value: Any) -> Iterator[Entry]:
        kind = type(value)
        if isinstance(value, dict):
            yield from self._dict(value)
        elif isinstance(value, list | deque | set):
            self._save(partial(list, value), partial(_refill, value))
            yield from () if isinstance(value, set) else _items(value, value.__setitem__)
        elif isinstance(value, ModuleType):
            # A lazy package is an object of its own class, and holds all that it has imported.
            return
        elif isinstance(value, MethodType):
            yield from (("", part, _fixed) for part in (value.__self__, value.__func__))
        elif isinstance(value, partial):
            yield from (("", part, _fixed) for part in (value.func, value.args, value.keywords))
        elif isinstance(value, type):
            for base in (base for base in value.__mro__ if is_users(base.__module__)):
                for name, item in list(vars(base).items()):
                    if isinstance(item, FunctionType | staticmethod | classmethod | property):
                        yield "", getattr(item, "fget", getattr(item, "__func__", item)), _fixed
                    elif isinstance(item, _CLASS_STATE) and not name.startswith("__"):
                        for _, *rest in self._attribute(base, name):
                            yield f"{base.__name__}.{name}", *rest  # type: ignore[misc]
        elif isinstance(value, nn.Module | torch.Tensor | SimpleNamespace) or not _is_library(kind):
            yield from self._dict(getattr(value, "__dict__", {}))
            for name in _slot_names(kind):
                yield from self._attribute(value, name)
            yield "", kind, _fixed

    def _dict(self, mapping: dict[Any, Any]) -> list[Entry]:
        if id(mapping) in self._mappings:
            return []
        self._mappings.add(id(mapping))
        self._save(partial(_flat_items, mapping), partial(_refill_dict, mapping))
        return [(str(key), x, partial(mapping.__setitem__, key)) for key, x in mapping.items()]

    def _attribute(self, owner: Any, name: str) -> list[Entry]:
        def read() -> list[Any]:
            with suppress(AttributeError, ValueError):
                return [getattr(owner, name)]
            return []

        def write(items: list[Any]) -> None:
            setattr(owner, name, *items) if items else delattr(owner, name)

        self._save(read, write)
        return [(name, value, partial(setattr, owner, name)) for value in read()]

    def _save(self, read: Callable[[], list[Any]], write: Callable[[list[Any]], None]) -> None:
        self._saved.append(_Saved(read, write, read()))


def _fixed(value: Any) -> None:
    """For a place that cannot be assigned to."""


def _joined(prefix: str, key: str) -> str:
    return f"{prefix}.{key}" if prefix and key else prefix or key


def _items(items: Iterable[Any], assign: Callable[[int, Any], None]) -> Iterator[Entry]:
    return ((str(at), item, partial(assign, at)) for at, item in enumerate(items))


def _put_in_tuple(kind: type, items: list[Any], put: Put, at: int, value: Any) -> None:
    items[at] = value
    put(getattr(kind, "_make", kind)(items))


def _global(scope: dict[str, Any], name: str) -> list[Any]:
    return [scope.get(name)]


def _put_first(put: Put, items: list[Any]) -> None:
    put(items[0])


def _flat_items(mapping: dict[Any, Any]) -> list[Any]:
    return [*mapping, *mapping.values()]


def _refill_dict(mapping: dict[Any, Any], items: list[Any]) -> None:
    mapping.clear()
    for key, value in zip(items, items[len(items) // 2 :], strict=False):
        mapping[key] = value


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()


def _slot_names(kind: type) -> list[str]:
    bases = (base for base in kind.__mro__ if "__slots__" in vars(base) and not _is_library(base))
    return [k for base in bases for k, v in vars(base).items() if type(v) is MemberDescriptorType]


def _is_library(kind: type) -> bool:
    """Our own wrappers are looked into, since they hold the user's model."""
    module = str(kind.__module__)
    return module.partition(".")[0] in _LIBRARIES and not module.startswith(_WRAPPERS)


@cache
def is_users(module: str | None) -> bool:
    """Whether the module of this name is the user's own, and not of an installed package."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return str(module).partition(".")[0] not in _LIBRARIES and "-packages" not in file
