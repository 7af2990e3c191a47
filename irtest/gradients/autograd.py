"""A torch function or module, with the gradient that its autograd gives."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from irtest.base.errors import Error
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.frontends.torch.tracing import twin
from irtest.gradients.compare.autograd import pulled_back
from irtest.gradients.functions import autograd_function, raised
from irtest.gradients.subject import BadGradient, Subject
from irtest.ir.dtypes import Array

_READING_OPERATORS = ("__matmul__", "__rmatmul__")


class _Widening(torch.overrides.TorchFunctionMode):
    """Where float64 meets a narrower float, as in a weight that a closure holds, it prevails."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        leaves = pytree.tree_leaves((args, kwargs))
        name = getattr(func, "__name__", "")
        if any(torch.is_tensor(x) and x.dtype == torch.float64 for x in leaves):
            # What is written to has to stay the tensor that it is.
            kept = int(name.endswith("_") and name not in _READING_OPERATORS)
            rest, kwargs = pytree.tree_map_only(torch.Tensor, _as_double, (args[kept:], kwargs))
            args = (*args[:kept], *rest)
        return func(*args, **(kwargs or {}))


def _as_double(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


class TorchFunction(Subject):
    """The parameters of a module are inputs too. The module itself is left as it is."""

    def __init__(self, function: Any, arguments: Mapping[str, Any], by_name: bool = False) -> None:
        if autograd_function(function) is not None:
            function, by_name = getattr(function, "apply", function), False
        self._function: Callable[..., Any] = getattr(function, "_orig_mod", function)
        self._widens = False
        self._keywords = list(arguments) if by_name else None
        converted = pytree.tree_map_only(np.ndarray, to_tensor, dict(arguments))
        found, self._layout = pytree.tree_flatten_with_path(converted)
        self._leaves = [leaf for _, leaf in found]
        tensors = {
            f"{path[0].key}{pytree.keystr(path[1:])}": leaf  # type: ignore[attr-defined]
            for path, leaf in found
            if torch.is_tensor(leaf)
        }
        # As in PyTorch, inputs that require a gradient are the ones to check, if any is so marked.
        marked = any(tensor.requires_grad for tensor in tensors.values())
        checked = [tensor.requires_grad or not marked for tensor in tensors.values()]
        self._state: dict[str, torch.Tensor] = {}
        if isinstance(module := self._function, torch.nn.Module):
            self._function = twin(module)
            self._state = dict(itertools.chain(module.named_parameters(), module.named_buffers()))
            checked += [tensor.requires_grad for tensor in self._state.values()]
        names = [*tensors, *(f"self.{name}" if name in tensors else name for name in self._state)]
        super().__init__(names, [to_array(x) for x in (*tensors.values(), *self._state.values())])
        if left_out := [names[at] for at in self.wrt if not checked[at] and at < len(tensors)]:
            self.notes.append(f"left out, as they do not require a gradient: {', '.join(left_out)}")
        self.wrt = [at for at in self.wrt if checked[at]]

    def arguments(self) -> list[Any]:
        leaves = pytree.tree_map_only(torch.Tensor, to_array, self._leaves)
        return list(pytree.tree_unflatten(leaves, self._layout).values())

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        # With autograd on, as some modules take another path without it.
        with self._repeatable(arrays):
            return [to_array(output).copy() for output in self._call(arrays)[1]]

    def ways_to_widen(self) -> Iterator[str | None]:
        self._widens = False
        yield None
        self._widens = True
        yield "it holds tensors of float32 or less, which were cast to float64 as they were used"
        self._widens = False

    def gradient(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        with self._repeatable(arrays):
            leaves, outputs = self._call(arrays)
            try:
                found = pulled_back(outputs, list(map(to_tensor, cotangents)), leaves)
            except Exception as error:
                raise BadGradient(raised("autograd", error)) from error
        return list(map(to_array, found))

    @contextmanager
    def _repeatable(self, arrays: Sequence[Array]) -> Iterator[None]:
        """Dropout draws the same numbers each time, and new tensors are as wide as the inputs."""
        default = torch.get_default_dtype()
        if all(arrays[at].dtype == np.float64 for at in self.wrt) and self.wrt:
            torch.set_default_dtype(torch.float64)
        try:
            with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
                torch.default_generator.manual_seed(0)
                yield
        finally:
            torch.set_default_dtype(default)

    def _call(self, arrays: Sequence[Array]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The inputs to differentiate by, and the outputs."""
        tensors = list(map(to_tensor, arrays))
        leaves = [tensors[at].requires_grad_() for at in self.wrt]
        # Autograd lets a function write to a copy of a leaf, but not to the leaf.
        copies = (tensor.clone() for tensor in tensors)
        flat = [next(copies) if torch.is_tensor(leaf) else leaf for leaf in self._leaves]
        given = pytree.tree_unflatten(flat, self._layout)
        args, kwargs = ((), given) if self._keywords else (tuple(given.values()), {})
        state = dict(zip(self._state, copies, strict=True))
        widens = self._widens and torch.get_default_dtype() == torch.float64
        try:
            with _Widening() if widens else nullcontext():
                if isinstance(self._function, torch.nn.Module) and state:
                    result = torch.func.functional_call(self._function, state, args, kwargs)
                else:
                    result = self._function(*args, **kwargs)
        except Exception as error:
            raise Error(raised("on these inputs, the function", error)) from error
        outputs = [leaf for leaf in pytree.tree_leaves(result) if torch.is_tensor(leaf)]
        if not outputs:
            raise Error(f"the function must return tensors, but returned {result!r:.60}")
        return leaves, outputs
