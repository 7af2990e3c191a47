"""Branches and loops for emitted source. They are plain Python, except under `torch.export`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from irtest.base.errors import CannotRun
from irtest.frontends.torch.tensors import torch_dtype
from irtest.ops.control import TripCounter

Body = Callable[..., Any]


def _copied(values: Any) -> Any:
    """PyTorch's control flow takes no tensor that shares memory, or that is laid out otherwise."""
    return pytree.tree_map_only(
        Tensor, lambda x: x.clone(memory_format=torch.contiguous_format), values
    )


def cond(condition: Tensor, then: Body, otherwise: Body, seen: Sequence[Any]) -> Any:
    """`seen` is what both branches take."""
    if not torch.compiler.is_exporting():
        return then(*seen) if condition.item() else otherwise(*seen)
    operands, given = pytree.tree_flatten(_copied(seen))
    layouts = []

    def flat(branch: Body) -> Body:
        def run(*leaves: Any) -> tuple[Any, ...]:
            results, layout = pytree.tree_flatten(branch(*pytree.tree_unflatten(leaves, given)))
            layouts.append(layout)
            return _copied(tuple(results))

        return run

    results = torch.ops.higher_order.cond(condition, flat(then), flat(otherwise), tuple(operands))
    return pytree.tree_unflatten(results, layouts[0])


def loop(
    trips: Tensor,
    condition: Tensor,
    state: Sequence[Any],
    body: Body,
    seen: Sequence[Any],
    scanned: Sequence[tuple[str, Sequence[int]]] = (),
) -> tuple[Any, ...]:
    """`body` takes the trip, the state and `seen`. `scanned` describes the stacks of no trips."""
    if torch.compiler.is_exporting():
        if scanned:
            raise CannotRun("a loop that stacks its results cannot be traced")
        return _traced_loop(trips.reshape(()), condition.reshape(()), state, body, seen)
    stacks: list[list[Any]] = [[] for _ in scanned]
    trip, count = 0, int(trips.item())
    with TripCounter(count) as counter:
        while trip < count and condition.item():
            counter.count(trip, state, stacks)
            condition, *results = body(torch.tensor(trip), *state, *seen)
            state = results[: len(state)]
            for stack, item in zip(stacks, results[len(state) :], strict=True):
                stack.append(item)
            trip += 1
    stacked = (
        torch.stack(stack) if stack else torch.zeros(shape, dtype=torch_dtype(dtype))
        for stack, (dtype, shape) in zip(stacks, scanned, strict=True)
    )
    return (*state, *stacked)


def _traced_loop(
    trips: Tensor, condition: Tensor, state: Sequence[Any], body: Body, seen: Sequence[Any]
) -> tuple[Any, ...]:
    first = torch.zeros((), dtype=torch.int64)
    leaves, layout = pytree.tree_flatten(_copied(([first, condition, *state], [trips, *seen])))
    carried = len(pytree.tree_leaves(state)) + 2

    def goes_on(*leaves: Any) -> Tensor:
        (trip, condition, *_), (trips, *_) = pytree.tree_unflatten(leaves, layout)
        return (trip < trips) & condition

    def step(*leaves: Any) -> Any:
        (trip, _, *state), (_, *seen) = pytree.tree_unflatten(leaves, layout)
        condition, *after = body(trip, *state, *seen)
        return _copied((trip + 1, condition.reshape(()), *pytree.tree_leaves(after)))

    initial, fixed = tuple(leaves[:carried]), tuple(leaves[carried:])
    final = torch.ops.higher_order.while_loop(goes_on, step, initial, fixed)
    return tuple(pytree.tree_unflatten([*final, *fixed], layout)[0][2:])
