"""Tells whether a model goes through `torch.compile`, and runs the code that this made."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any, TypeVar

import numpy as np
import torch
from torch._dynamo.exc import FailOnRecompileLimitHit
from torch._dynamo.utils import counters
from torch.utils import _pytree as pytree

from irtest.frontends.torch.eager.calls import seeded
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.eager.undo import Backup, preserved
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.modules.sample import Sample
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.ir import CannotRun, RunError
from irtest.ir.dtypes import Array

# `torch.cond` and its like compile their operands in eager mode too.
_OWN_USE = re.compile(r"[/\\]torch[/\\](_higher_order_ops|nn[/\\]attention)[/\\]")

T = TypeVar("T")


class _Finder(torch.overrides.TorchFunctionMode):
    """A compiled part may be a child, a method or a closure's; on the stack all look alike."""

    found = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        frame: FrameType | None = sys._getframe(1)
        while not self.found and frame is not None and (caller := frame.f_back) is not None:
            if frame.f_code.co_name == "compile_wrapper":
                self.found = not _OWN_USE.search(caller.f_code.co_filename)
            frame = caller
        return func(*args, **(kwargs or {}))


def is_compiled(sample: Sample) -> bool:
    if sample.source is not sample.model or getattr(sample.model, "_compiled_call_impl", None):
        return True
    with suppress(Exception), (finder := _Finder()):
        sample.run()
    return finder.found


def _forget_giving_up() -> None:
    """Past its limit of recompilations, a function is marked to run eagerly from then on."""
    if any("recompile limit" in reason.lower() for reason in counters["unimplemented"]):
        torch.compiler.reset()


def never_eagerly(call: Callable[[], T]) -> T:
    """Where compiling fails or has been done too often, PyTorch would run the source instead."""
    try:
        with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True, suppress_errors=False):
            try:
                return call()
            except FailOnRecompileLimitHit:
                torch.compiler.reset()
                return call()
    except Exception as error:
        if "InvalidCxxCompiler" in str(error):
            raise CannotRun(f"b cannot be compiled here: {first_line(error)}") from error
        raise


def strictly_compiled(function: Any, **options: Any) -> Callable[..., Any]:
    _forget_giving_up()
    compiled = torch.compile(function, **options)
    return lambda *args, **kwargs: never_eagerly(partial(compiled, *args, **kwargs))


def warm_up_inductor() -> None:
    """Importing it and probing the CPU take seconds."""
    from torch._inductor import compile_fx, cpu_vec_isa  # noqa: F401

    with suppress(Exception):
        cpu_vec_isa.pick_vec_isa()


class CompiledCode:
    """Calls the user's own object on arrays, each time from the state that it has now."""

    def __init__(self, sample: Sample, names: Sequence[str], written: Collection[str]) -> None:
        """`names` are those of the inputs, and `written` those of all that the source writes to."""
        self._sample, self._names, self._written = sample, names, written
        _forget_giving_up()

    def __call__(self, arrays: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        """The outputs, and what each written input or buffer then holds."""
        return never_eagerly(partial(self._call, arrays))

    def _call(self, arrays: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        inputs = dict(zip(self._names, map(to_tensor, arrays), strict=True))
        args, kwargs = self._sample.with_tensors(list(inputs.values())).arguments
        source = self._sample.source
        with ExitStack() as stack, seeded(0), torch.no_grad():
            before, _ = stack.enter_context(preserved(source))
            # Compiled code writes unseen, so the weights that its source writes to are saved now.
            targets = (x for name, x in before.values().items() if name in self._written)
            stack.callback(Backup(x.detach() for x in targets if torch.is_tensor(x)).restore)
            leaves = pytree.tree_leaves(self._sample.model(*args, **kwargs))
            outputs = [_copied(leaf) for leaf in leaves if leaf is not None]
            held = {**Snapshot(source).values(), **inputs} if self._written else {}
            written = {name: _copied(held[name]) for name in self._written if name in held}
        for (name, tensor), array in zip(inputs.items(), arrays, strict=True):
            if name not in self._written and to_array(tensor).tobytes() != array.tobytes():
                raise RunError(f"it writes to the input {name}, which its source leaves alone")
        return outputs, written

    def shown(self) -> list[str]:
        """Those of the written names that a call reports."""
        held = {name for name, x in Snapshot(self._sample.source).values().items() if x is not None}
        return [name for name in self._written if name in held or name in self._names]


def _copied(value: Any) -> Array:
    return to_array(value).copy() if torch.is_tensor(value) else np.array(value)
