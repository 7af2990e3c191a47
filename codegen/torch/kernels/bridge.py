"""Constants and sizes as tensors, and the ops that are run outside PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from irtest.base.errors import CannotRun
from irtest.base.warnings import no_warnings
from irtest.codegen.torch.kernels.extents import larger, smaller
from irtest.frontends.torch import opaque as torch_calls
from irtest.frontends.torch.tensors import to_array, to_tensor, torch_dtype
from irtest.ir.dtypes import Array
from irtest.ir.op import lookup
from irtest.ops.conversion import is_numpy_own


def constant(array: Array) -> Tensor:
    """A tensor on the array's own memory, which must not be written."""
    if array.dtype == object or not is_numpy_own(array.dtype):
        return to_tensor(array)
    with no_warnings():  # PyTorch warns of an array that is not writable.
        return torch.from_numpy(array)


def sizes(numbers: Sequence[int]) -> Tensor:
    return torch.tensor(list(numbers), dtype=torch.int64)


def shape_of(x: Tensor) -> Tensor:
    return sizes(x.shape)


def broadcast_size(first: int, second: int) -> Any:
    return smaller(first * second, larger(first, second))


def on_arrays(op: str, /, *operands: Any, **attrs: Any) -> Any:
    """An op's own NumPy kernel, on tensors."""
    if torch.compiler.is_exporting() and any(map(torch.is_tensor, operands)):
        raise CannotRun(f"{attrs.get('label', op)} runs outside PyTorch, so it cannot be traced")
    arrays = [to_array(x) if torch.is_tensor(x) else x for x in operands]
    with np.errstate(all="ignore"):
        result = lookup(op)(*arrays, **attrs)
    if isinstance(result, tuple):
        return tuple(map(_as_tensor, result))
    return _as_tensor(result)


def _as_tensor(value: Any) -> Any:
    """Sequences and strings, which only opaque calls read, stay as they are."""
    is_numeric = isinstance(value, np.ndarray | np.generic) and value.dtype != object
    return to_tensor(value) if is_numeric else value


def opaque(*operands: Any, **attrs: Any) -> tuple[Any, ...]:
    if attrs["home"] != "torch":
        return on_arrays("opaque", *operands, **attrs)
    results = torch_calls.run_on_tensors(attrs["payload"], pytree.tree_leaves(operands))
    return tuple(
        item if torch.is_tensor(item) else torch.scalar_tensor(item, dtype=torch_dtype(dtype))
        for item, (dtype, _) in zip(results, attrs["results"], strict=True)
    )


def random_uniform(shape: Sequence[int], key: Sequence[int], **attrs: Any) -> Tensor:
    """The numbers that every runtime of irtest draws here."""
    return on_arrays("random_uniform", _integers(shape), _integers(key), **attrs)


def random_normal(shape: Sequence[int], key: Sequence[int], **attrs: Any) -> Tensor:
    return on_arrays("random_normal", _integers(shape), _integers(key), **attrs)


def _integers(numbers: Sequence[int]) -> Array:
    return np.array([int(number) for number in numbers], np.int64)
