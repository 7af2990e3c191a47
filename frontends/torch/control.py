"""Ops that take graphs: branches, loops, and regions that run in another mode."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule

from irtest.frontends.torch import scalars, values
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.node import AtenNode
from irtest.ir import Atom, Error
from irtest.ir.dims import END

if TYPE_CHECKING:
    from irtest.frontends.torch.graph import Lowerer


def lower(lowerer: Lowerer, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if op.name() not in _LOWERINGS:
        raise Error(f"the higher-order op {op.name()} is not supported")
    return _LOWERINGS[op.name()](lowerer, *args, **kwargs)


def as_atom(lowerer: Lowerer, value: Any) -> Atom:
    if isinstance(value, Tensor):
        return value.read()
    number = values.current(value)
    return scalars.to_atom(lowerer.builder, number, scalars.dtype_of(number))


def _like(lowerer: Lowerer, atom: Atom, example: Any) -> Any:
    if not torch.is_tensor(example):
        return values.number(scalars.from_atom(lowerer.builder, atom), example)
    with lowerer.fake_mode:
        return Tensor.fresh(atom, torch.empty_like(example))


def _sealed(operands: Sequence[Any]) -> list[Any]:
    """Read-only copies of operands, so that no value of a nested body leaks into outer tensors."""

    def seal(value: Any) -> Any:
        if isinstance(value, Tensor):
            value = Tensor.fresh(value.read(), value.example)
            value.storage.read_only, value.storage.strides = True, None
        return value

    return values.each(seal, operands)


def _nested(lowerer: Lowerer, graph: GraphModule, operands: Any) -> tuple[list[Atom], list[Any]]:
    """A nested graph's results, and their examples; those may also be `None`."""
    with lowerer.builder.own_checks():
        results = values.leaves(lowerer.run(graph, _sealed(operands)))
        atoms = lowerer.checked([as_atom(lowerer, item) for item in results if item is not None])
    return atoms, values.examples(results)


def _truth(lowerer: Lowerer, atom: Atom) -> Atom:
    n = AtenNode(lowerer.builder, "", "bool")
    return n.cast(n.scalar(atom))


def _cond(lowerer: Lowerer, test: Any, then: Any, otherwise: Any, operands: Any) -> list[Any]:
    operands = _sealed(operands)
    examples: list[Any] = []

    def branch(graph: GraphModule) -> tuple[Atom, ...]:
        atoms, examples[:] = _nested(lowerer, graph, operands)
        return tuple(atoms)

    condition = _truth(lowerer, as_atom(lowerer, test))
    chosen = lowerer.builder.if_(condition, lambda: branch(then), lambda: branch(otherwise))
    items = iter(lowerer.builder.items(chosen))
    return [None if x is None else _like(lowerer, next(items), x) for x in examples]


def _while_loop(lowerer: Lowerer, test: Any, step: Any, carried: Any, others: Any) -> list[Any]:
    others, examples = _sealed(others), values.examples(carried)

    def rebuilt(atoms: Sequence[Atom]) -> list[Any]:
        return [_like(lowerer, *pair) for pair in zip(atoms, examples, strict=True)]

    def goes_on(state: Sequence[Atom]) -> Atom:
        return _truth(lowerer, _nested(lowerer, test, [*rebuilt(state), *others])[0][0])

    def trip(at: Atom, *state: Atom) -> tuple[Atom, ...]:
        with lowerer.in_loop(at):
            after = _nested(lowerer, step, [*rebuilt(state), *others])[0]
            return goes_on(after), *after

    initial = [as_atom(lowerer, item) for item in carried]
    final = lowerer.builder.loop(END, goes_on(initial), initial, trip)
    return rebuilt(lowerer.builder.items(final))


def _scan(lowerer: Lowerer, step: Any, carried: Any, rows: Any, others: Any) -> list[Any]:
    n, others, rows = AtenNode(lowerer.builder, "", "int64"), _sealed(others), _sealed(rows)
    before = values.examples(carried)
    after: list[Any] = []
    with lowerer.fake_mode:
        before += [row.example[0] for row in rows]

    def trip(at: Atom, *state: Atom) -> tuple[Any, ...]:
        atoms = [*state, *(n.op.gather(row.read(), at) for row in rows)]
        operands = [_like(lowerer, *pair) for pair in zip(atoms, before, strict=True)]
        with lowerer.in_loop(at):
            results, after[:] = _nested(lowerer, step, [*operands, *others])
        return True, *results

    count, initial = n.cast(n.size(rows[0].read(), 0)), values.current(carried)
    final = lowerer.builder.items(lowerer.builder.loop(count, True, initial, trip))
    with lowerer.fake_mode:
        stacks = [x.new_empty(len(rows[0].example), *x.shape) for x in after[len(carried) :]]
    examples = [*after[: len(carried)], *stacks]
    return [_like(lowerer, *pair) for pair in zip(final, examples, strict=True)]


def _autocast(
    lowerer: Lowerer, device: str, dtype: Any, enabled: bool, cached: Any, graph: Any, *args: Any
) -> Any:
    if not enabled:
        return lowerer.run(graph, args)

    def region(given: Sequence[Any]) -> Any:
        with torch.autocast(device, dtype, cache_enabled=False):
            return graph(*given)

    return lowerer.run_python(region, list(args))


def _functionalized(name: str, lowerer: Lowerer, op: Any, /, **kwargs: Any) -> Any:
    """An op that changes its arguments, called on copies of them."""
    from torch._higher_order_ops import auto_functionalize

    dense = getattr(auto_functionalize, f"{name}_dense")
    return lowerer.run_python(lambda given: dense(op, **given), kwargs)


_LOWERINGS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda lowerer, step, rows, others: _scan(lowerer, step, [], rows, others),
    "wrap_with_autocast": _autocast,
    "wrap_with_set_grad_enabled": lambda lowerer, _, graph, *args: lowerer.run(graph, args),
    "invoke_subgraph": lambda lowerer, graph, _, *args: lowerer.run(graph, args),
    "auto_functionalized": partial(_functionalized, "auto_functionalized"),
    "auto_functionalized_v2": partial(_functionalized, "auto_functionalized_v2"),
}
