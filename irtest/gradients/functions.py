"""A NumPy function with a gradient of the user's own, and the inputs of any plain function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from irtest.arrays.samples import as_array
from irtest.base.errors import Error
from irtest.gradients.subject import BadGradient, Subject
from irtest.ir.dtypes import Array, holds_floats

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def autograd_function(function: Any) -> Any:
    """The `torch.autograd.Function` that this is, or is the `apply` of; else `None`."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, type) and hasattr(owner, "setup_context") else None


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    if isinstance(function, np.ufunc):
        names = ["x"] if function.nin == 1 else [f"x{at + 1}" for at in range(function.nin)]
        return [inspect.Parameter(name, _POSITIONAL[0]) for name in names]
    custom = autograd_function(function)
    try:
        signature = inspect.signature(getattr(custom or function, "forward", function))
    except (TypeError, ValueError):
        return []
    found = list(signature.parameters.values())
    if custom is not None and sum("setup_context" in vars(kind) for kind in custom.__mro__) == 1:
        # Without a `setup_context` of its own, `forward` takes the context first.
        del found[:1]
    return [parameter for parameter in found if parameter.kind in _POSITIONAL]


def named_arguments(function: Callable[..., Any], inputs: Any) -> dict[str, Any]:
    """The positional arguments, under the names of the parameters that take them."""
    names = [parameter.name for parameter in parameters_of(function)]
    if isinstance(inputs, Mapping):
        in_order = names[: len(inputs)]
        return {
            name: inputs[name] for name in (in_order if set(in_order) == set(inputs) else inputs)
        }
    is_several = isinstance(inputs, tuple) or (
        isinstance(inputs, list) and any(hasattr(item, "shape") for item in inputs)
    )
    items = list(inputs) if is_several else [inputs]
    names += [f"input_{at}" for at in range(len(names), len(items))]
    return dict(zip(names, items, strict=False))


def generated_arguments(
    function: Callable[..., Any],
    shape: tuple[int, ...],
    ranges: Mapping[str, tuple[float, float]],
    seed: int,
) -> Iterator[dict[str, Array]]:
    """One set of arguments for each of the ranges that domains usually have."""
    names = [p.name for p in parameters_of(function) if p.default is p.empty] or ["x"]
    if unknown := sorted(ranges.keys() - set(names)):
        raise Error(f"ranges: there is no input {unknown[0]!r}, only {', '.join(names)}")
    rng = np.random.default_rng(seed)
    for usual in ((-2.0, 2.0), (0.1, 0.9), (1.1, 3.0)):
        yield {
            name: rng.uniform(*ranges.get(name, usual), shape).astype(np.float32) for name in names
        }


def raised(what: str, error: Exception) -> str:
    return f"{what} raised {type(error).__name__}: {error}"


class NumpyFunction(Subject):
    """`grad(cotangent, *inputs)` gets a cotangent shaped as the function's result is."""

    def __init__(
        self, function: Callable[..., Any], grad: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> None:
        # Python's integers, strings and the like are options, and reach the function as they are.
        self._plain = {
            at: item
            for at, item in enumerate(arguments.values())
            if not isinstance(item, float | list) and not hasattr(item, "shape")
        }
        arrays = [
            np.zeros((), np.int64) if at in self._plain else as_array(item, name)
            for at, (name, item) in enumerate(arguments.items())
        ]
        super().__init__(list(arguments), arrays)
        self._function, self._grad = function, grad
        self._last: list[bytes] = []
        self._result: Any = None

    def _arguments(self, arrays: Sequence[Array]) -> list[Any]:
        return [self._plain.get(at, array.copy()) for at, array in enumerate(arrays)]

    def arguments(self) -> list[Any]:
        return self._arguments(self.arrays)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        self._last = []
        try:
            result = self._function(*self._arguments(arrays))
        except Exception as error:
            raise Error(raised("on these inputs, the function", error)) from error
        if result is None:
            raise Error("the function returned None, and not its outputs")
        self._last, self._result = [array.tobytes() for array in arrays], result
        if isinstance(result, Mapping):
            self.output_names = list(map(str, result))
        return [as_array(item, "an output").copy() for item in _items(result)]

    def gradient(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        if self._last != [array.tobytes() for array in arrays]:
            # A backward pass may rely on what its forward pass kept.
            self.runs += 1
            self.run(arrays)
        try:
            found = self._grad(self._like_result(cotangents), *self._arguments(arrays))
        except Exception as error:
            raise BadGradient(raised("grad", error)) from error
        return [_as_gradient(item, arrays[at], self.names[at]) for at, item in self._paired(found)]

    def _like_result(self, cotangents: Sequence[Array]) -> Any:
        pending = iter(cotangents)
        outputs = map(np.asarray, _items(self._result))
        items = [next(pending) if holds_floats(y.dtype) else np.zeros(y.shape) for y in outputs]
        if isinstance(self._result, Mapping):
            return dict(zip(self._result, items, strict=True))
        return tuple(items) if isinstance(self._result, tuple | list) else items[0]

    def _paired(self, found: Any) -> list[tuple[int, Any]]:
        if found is None:
            raise BadGradient("grad returned None, and not one array for each input")
        items = list(found) if isinstance(found, tuple | list) else [found]
        floats = [at for at, array in enumerate(self.arrays) if holds_floats(array.dtype)]
        for positions in (list(range(len(self.arrays))), floats):
            if len(items) == len(positions):
                return [(at, items[positions.index(at)]) for at in self.wrt]
        raise BadGradient(
            f"grad must return one array for each input ({', '.join(self.names)}), "
            f"but returned {len(items)}"
        )


def _items(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        return list(result.values())
    return list(result) if isinstance(result, tuple | list) else [result]


def _as_gradient(item: Any, like: Array, name: str) -> Array:
    """`None` stands for zeros, as it does in autograd."""
    array = np.zeros_like(like) if item is None else as_array(item, f"the gradient of {name}")
    if array.dtype.kind in "OUSc":
        raise BadGradient(f"the gradient of {name} must hold real numbers, not {array.dtype}")
    return array.copy()
