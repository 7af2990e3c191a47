"""Calls a model for real, sees what that changes, and takes it all back."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from attrs import evolve, frozen
from torch.utils import _pytree as pytree

from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.eager.snapshot import Snapshot, is_users
from irtest.frontends.torch.eager.undo import ESCAPES, Backup, is_plain, preserved
from irtest.frontends.torch.errors import first_line

UNINITIALISED = ("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided")


class CallFailed(Exception):
    """The model raised an exception, which is the cause of this one."""


@frozen(eq=False)
class Example:
    """The flat arguments of a call, and the seed of its random numbers."""

    leaves: list[Any]
    spec: pytree.TreeSpec
    seed: int = 0

    def is_degenerate(self) -> bool:
        """Whether some floats are all alike, or all 0 and 1, which many functions agree on."""
        floats = [x.double() for x in self.leaves if is_plain(x) and x.is_floating_point()]
        return any(
            ((x == 0) | (x == 1)).all() or (len(x.unique()) < min(x.numel(), 2)) for x in floats
        )

    def tamed(self) -> Example:
        """With values that most models accept."""
        leaves = [
            torch.full_like(x, x.is_floating_point()) if is_plain(x) else x for x in self.leaves
        ]
        return evolve(self, leaves=leaves)

    def lengthened(self) -> list[Example]:
        """With one more element on each set of axes that may have to change together."""
        groups: dict[object, list[tuple[int, int]]] = {}
        for at, x in enumerate(self.leaves):
            for axis, size in enumerate(x.shape if is_plain(x) and x.numel() else ()):
                for key in (size, (axis, size)):
                    groups.setdefault(key, []).append((at, axis))
        found = []
        for group in dict.fromkeys(map(tuple, groups.values())):
            leaves = list(self.leaves)
            for at, axis in group:
                leaves[at] = torch.cat([leaves[at], leaves[at].narrow(axis, 0, 1)], axis)
            found.append(evolve(self, leaves=leaves))
        return found

    def varied(self, integers: bool = False) -> Example:
        generator = torch.Generator().manual_seed(self.seed + 1)

        def vary(x: Any) -> Any:
            if is_plain(x) and x.is_floating_point():
                return torch.randn(x.shape, generator=generator).to(x)
            if not is_plain(x) or not integers:
                return x
            # The values of the example are the likeliest to be valid.
            rolled = x.roll(1)
            return (x == 0).to(x.dtype) if torch.equal(rolled, x) else rolled

        return evolve(self, leaves=list(map(vary, self.leaves)), seed=self.seed + 1)


@frozen(eq=False)
class Call:
    """What one call did. Its values are copies, by the labels of a `Snapshot`."""

    example: Example
    outputs: list[Any]
    arguments: list[Any]
    """The example's leaves, as the call left them."""
    replaced: list[int]
    """The positions of those for which it put another tensor into the caller's list or dict."""
    before: Snapshot
    after: Snapshot
    changed: dict[str, Any]
    in_place: set[str]
    """The labels of tensors that were written to, as opposed to replaced."""
    read: set[str]
    escapes: list[str]
    """The methods by which it got at the memory of a tensor."""
    asks_of_export: bool
    """Whether the user's own code asked if it is being compiled or exported."""


class _Flag(int):
    """A flag of `torch.compiler` that knows whether the user's own code has tested it."""

    is_tested = False

    def __bool__(self) -> bool:
        self.is_tested |= is_users(sys._getframe(1).f_globals.get("__name__"))
        return self != 0


@contextmanager
def export_flags(compiling: Any, exporting: Any) -> Iterator[None]:
    """Sets what `torch.compiler.is_compiling()` and `is_exporting()` answer."""
    compiler = torch.compiler
    flags = compiler._is_compiling_flag, compiler._is_exporting_flag
    compiler._is_compiling_flag, compiler._is_exporting_flag = compiling, exporting
    try:
        yield
    finally:
        compiler._is_compiling_flag, compiler._is_exporting_flag = flags


class _Watcher(torch.overrides.TorchFunctionMode):
    """Under any such mode, PyTorch's layers also leave the fast paths that a trace never takes."""

    def __init__(self) -> None:
        super().__init__()
        self.operands: set[int] = set()
        self.assigned: set[int] = set()
        """The tensors whose `.data` was set, though perhaps set back."""
        self.escapes: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        self.operands.update(map(id, pytree.tree_leaves((args, kwargs))))
        if func == torch.Tensor.data.__set__:  # type: ignore[attr-defined]
            self.assigned.add(id(args[0]))
        self.escapes += [name] * (name in ESCAPES)
        result = func(*args, **(kwargs or {}))
        if name.partition(".")[0] in UNINITIALISED:
            result.detach().zero_()
        return result


def is_calling() -> bool:
    """Whether the code that runs now is the model's."""
    return any(isinstance(x, _Watcher) for x in torch.overrides._get_current_function_mode_stack())  # type: ignore[no-untyped-call]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with quietly(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def copied(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.detach().clone() if is_plain(value) else value


def has_hooks(model: torch.nn.Module) -> bool:
    """Whether the user has added any. `torch.export` has its own, which check the inputs."""
    hooks = [*model._forward_pre_hooks.values(), *model._forward_hooks.values()]
    return any(not getattr(hook, "__module__", "").startswith("torch.export") for hook in hooks)


def invoke(model: Any, args: Any, kwargs: Any) -> Any:
    """An FX module means its graph, also where a pass has not recompiled it."""
    if isinstance(model, torch.fx.GraphModule) and not has_hooks(model):
        return torch.fx.Interpreter(model).run(*args, *kwargs.values())
    return model(*args, **kwargs)


@contextmanager
def called(model: Any, example: Example) -> Iterator[Call]:
    """Within the block, the model is in the state that the call left it in."""
    with preserved(model) as (before, backup):
        yield _call(model, example, before, backup)


def call_once(model: Any, example: Example) -> Call:
    with called(model, example) as call:
        return call


def _call(model: Any, example: Example, before: Snapshot, backup: Backup) -> Call:
    leaves, watcher = list(map(copied, example.leaves)), _Watcher()
    args, kwargs = pytree.tree_unflatten(leaves, example.spec)
    # A model may switch autograd off and never on again.
    grad_mode = torch.set_grad_enabled(torch.is_grad_enabled())
    flags = _Flag(torch.compiler.is_compiling()), _Flag(torch.compiler.is_exporting())
    try:
        with (
            seeded(example.seed),
            grad_mode,
            torch.compiler.set_stance("force_eager"),
            export_flags(*flags),
            backup.watching(strangers=True),
            watcher,
        ):
            result = invoke(model, args, kwargs)
    except Exception as error:
        raise CallFailed(first_line(error)) from error
    outputs = [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]
    left, spec = pytree.tree_flatten((args, kwargs))
    replaced = [
        at
        for at, (given, now) in enumerate(zip(leaves, left, strict=False))
        if spec == example.spec and is_plain(given) and is_plain(now)
        # What is returned too is compared as an output.
        if all(now is not other for other in (given, *outputs))
    ]
    after, old = Snapshot(model), before.values()
    in_place = {
        label
        for label, value in old.items()
        if id(value) in watcher.assigned or backup.is_written(value)
    }
    changed = {
        label: value
        for label, value in after.values().items()
        if label in in_place or label not in old or not _is_kept(old[label], value)
    }
    changed |= dict.fromkeys(old.keys() - after.slots.keys())
    # What moves to another slot may be read there.
    moved = (value for label, value in changed.items() if value is not old.get(label))
    used = {*watcher.operands, *map(id, outputs), *map(id, moved)}
    return Call(
        example,
        list(map(copied, outputs)),
        [copied(left[at] if at in replaced else x) for at, x in enumerate(leaves)],
        replaced,
        before,
        after,
        {label: copied(value) for label, value in changed.items()},
        in_place,
        {label for label, value in old.items() if torch.is_tensor(value) and id(value) in used},
        watcher.escapes,
        any(flag.is_tested for flag in flags),
    )


def _is_kept(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and type(old) in (int, float, str) and old == new)
