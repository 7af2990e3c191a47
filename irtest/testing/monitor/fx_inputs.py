"""Example inputs for an FX graph, which a pass is seldom given."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch

_ROWS, _SIDE, _RANKS = 2, 16, 2
_PLAIN_SHAPES = ((3, 5), (4, 4), (2, 3, 4), (2, 3, 8, 8), (5,))


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


def recorded_inputs(module: Any) -> list[Spec] | None:
    """What tracing or shape propagation has left on the placeholders."""
    found = []
    for node in getattr(getattr(module, "graph", None), "nodes", ()):
        if node.op == "placeholder":
            notes = (node.meta.get(key) for key in ("val", "example_value", "tensor_meta"))
            if (note := next((x for x in notes if hasattr(x, "dtype")), None)) is None:
                return None
            # A symbolic size gives the one that it was traced at, and `int` would pin it to that.
            sizes = (getattr(getattr(size, "node", None), "hint", size) for size in note.shape)
            found.append(Spec(tuple(_ROWS if n is None else n for n in sizes), note.dtype))
    return found or None


def example_inputs(module: Any, recorded: list[Spec] | None) -> list[tuple[torch.Tensor, ...]]:
    """The recorded ones. Or else guesses on which the module runs, since each may hide a fault.

    Those are of different ranks, and one also fills the arguments that have defaults.
    """
    if recorded is not None:
        return [tuple(map(_filled, recorded))]
    params = inspect.signature(module.forward).parameters.values()
    plain = [x for x in params if x.kind is x.POSITIONAL_OR_KEYWORD]
    count = sum(x.default is x.empty for x in plain)
    by_rank: dict[int, Spec] = {}
    for spec in _guesses(module):
        is_wanted = len(spec.shape) not in by_rank and len(by_rank) < _RANKS
        if is_wanted and _runs(module, spec, count):
            by_rank[len(spec.shape)] = spec
    found = [(spec, count) for spec in by_rank.values()]
    if found and count < len(plain) and _runs(module, found[0][0], len(plain)):
        found.append((found[0][0], len(plain)))
    return [tuple(_filled(spec) for _ in range(count)) for spec, count in found]


def new_failure(
    before: Any, after: Any, recorded: list[Spec] | None, inputs: tuple[torch.Tensor, ...]
) -> str:
    """What `after` raises on inputs that `before` runs on, unless it is meant to take others."""
    counts = {len(inspect.signature(x.forward).parameters) for x in (before, after)}
    if len(counts) > 1 or recorded not in (None, [Spec(tuple(x.shape), x.dtype) for x in inputs]):
        return ""
    if _raised(before, inputs) or not (error := _raised(after, inputs)):
        return ""
    # An op may have a kernel only for another device.
    if isinstance(error, NotImplementedError):
        return ""
    shapes = ", ".join(str(list(x.shape)) for x in inputs)
    return f"on inputs of shape {shapes} it raises {type(error).__name__}: {error}"


def _raised(module: Any, inputs: Iterable[torch.Tensor]) -> Exception | None:
    try:
        with torch.no_grad():
            copy.deepcopy(module)(*(x.clone() for x in inputs))
    except Exception as error:
        return error
    return None


def _runs(module: Any, spec: Spec, count: int) -> bool:
    return _raised(module, [_filled(spec)] * count) is None


def _guesses(module: Any) -> Iterator[Spec]:
    weights = [x for x in module.parameters() if x.dim() and x.is_floating_point()]
    shapes = []
    for weight in weights[:1]:
        for width in dict.fromkeys(reversed(weight.shape[:2])):
            shapes.append((_ROWS, width, *(max(_SIDE, 2 * n) for n in weight.shape[2:])))
            shapes += [(_ROWS, 3, width), (_ROWS, width, _SIDE, _SIDE)]
    for dtype in (weights[0].dtype if weights else torch.float32, torch.int64):
        yield from (Spec(shape, dtype) for shape in (*shapes, *_PLAIN_SHAPES))


def _filled(spec: Spec) -> torch.Tensor:
    if not spec.dtype.is_floating_point:
        return torch.zeros(spec.shape, dtype=spec.dtype)
    return (torch.rand(spec.shape, generator=torch.Generator().manual_seed(0)) + 0.5).to(spec.dtype)
