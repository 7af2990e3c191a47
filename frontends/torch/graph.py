"""Walks an FX graph of ATen ops, node by node."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.fx import GraphModule, Node

from irtest.frontends.torch import control, decomposition, python_ops, schemas, values
from irtest.frontends.torch.call import AtenCall
from irtest.frontends.torch.dispatch import lower_call
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.sources import source_name
from irtest.frontends.torch.tensors import to_array
from irtest.frontends.torch.unit_sizes import SharingBuilder, UnitSizes
from irtest.ir import Atom, Constant, Error, TupleExpr, Var


class Lowerer:
    """Lowers the graphs of one program into one function."""

    def __init__(self, shares_weights: bool = False, distrusted: Collection[Node] = ()) -> None:
        self.builder = SharingBuilder()
        self.unit_sizes = UnitSizes(self.builder)
        self.fake_mode = FakeTensorMode(allow_non_fake_inputs=True)
        self.unsupported: dict[str, list[str]] = {}
        """For each op left opaque, with the reason, where it is used."""
        self.seeds = itertools.count(1)
        self.is_decomposing = False
        self.is_distrusted = False
        """Whether the current node is to be left to PyTorch."""
        self.made: dict[Var, tuple[Node, int]] = {}
        """Which of the function's own values is which result of which node."""
        self.random: set[Node] = set()
        self._shares_weights, self._distrusted = shares_weights, distrusted
        self._trips: tuple[Atom, ...] = ()

    @contextmanager
    def in_loop(self, trip: Atom) -> Iterator[None]:
        outer, self._trips = self._trips, (*self._trips, trip)
        try:
            yield
        finally:
            self._trips = outer

    def constant(self, tensor: torch.Tensor, name: str = "") -> Constant:
        array = to_array(tensor)
        # Copy the weight, since the user may change the model and then compare it with this module.
        return Constant(array if self._shares_weights else array.copy(), name)

    def tensor(self, value: Atom, like: torch.Tensor) -> Tensor:
        """A tensor that comes from outside the graph, and lies in memory as `like` does."""
        with self.fake_mode:
            result = Tensor.fresh(value, values.stand_in(like))
        if not is_fake(like) and like.untyped_storage().nbytes() != like.nbytes:
            result.storage.strides = None
        return result

    def run(self, module: GraphModule, arguments: Sequence[Any]) -> Any:
        """The graph's result on these values."""
        env: dict[torch.fx.Node, Any] = {}
        env.update(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in module.graph.nodes:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), env.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "get_attr":
                found = operator.attrgetter(node.target)(module)
                is_tensor = torch.is_tensor(found)
                env[node] = self.tensor(self.constant(found), found) if is_tensor else found
            elif node.op != "placeholder":
                lower = self._call if self.is_decomposing else self._named_call
                env[node] = lower(node, args, kwargs)
        raise Error("the graph has no output")

    def run_decomposed(self, module: GraphModule, operands: Sequence[Any]) -> Any:
        outer, self.is_decomposing = self.is_decomposing, True
        try:
            return self.run(module, operands)
        finally:
            self.is_decomposing = outer

    def checked(self, results: Sequence[Atom]) -> list[Atom]:
        """`results`, made to fail where an assertion does not hold."""
        if not (checks := self.builder.checks):
            return list(results)
        # A tuple ties the checks to each result: they are not dead code, yet proofs see through it.
        with self.builder.source("an assertion in the model"):
            return [self.builder.item(TupleExpr((result, *checks)), 0) for result in results]

    def _named_call(self, node: torch.fx.Node, args: Any, kwargs: Any) -> Any:
        """For the user's own nodes, whose names go to their values and their errors."""
        source, (position, streams) = source_name(node), self.builder.mark()
        self.is_distrusted = node in self._distrusted
        with self.builder.located(source, f"cannot lower {source}"):
            result = self.unit_sizes.watch(
                node, args, kwargs, lambda: self._call(node, args, kwargs)
            )
        new = self.builder.made_since(position)
        if isinstance(result, Tensor) and isinstance(var := result.latest, Var) and var in new:
            self.builder.christen(var, node.name, var.sources)
        for at, tensor in enumerate(() if self.builder.is_nested else values.leaves(result)):
            if isinstance(tensor, Tensor) and isinstance(var := tensor.latest, Var) and var in new:
                self.made.setdefault(var, (node, at))
        is_seeded = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if self.builder.mark()[1] != streams or (is_seeded and self._is_opaque(source)):
            self.random.add(node)
        return result

    def _is_opaque(self, source: str) -> bool:
        return any(source in places for places in self.unsupported.values())

    def _call(self, node: torch.fx.Node, args: Any, kwargs: Any) -> Any:
        target = node.target
        if node.op != "call_function":
            raise Error(f"expected a call of an ATen op, found the {node.op} {target}")
        if _is_offset_check(node):
            return 0
        if isinstance(target, torch._ops.OpOverload):
            arguments = values.each(lambda x: x, schemas.bind(target, args, kwargs))
            call = AtenCall(target, arguments, node.meta.get("val"), _unused(node), self._trips)
            return lower_call(self, call)
        if isinstance(target, torch._ops.HigherOrderOperator):
            return control.lower(self, target, args, kwargs)
        if target is operator.getitem and isinstance(args[0], list | tuple):
            return args[0][args[1]]
        if not values.tensors_in([args, kwargs]) and not kwargs:
            return python_ops.lower(self.builder, target, args)
        return self.run_python(lambda given: node.target(*given[0], **given[1]), [args, kwargs])  # type: ignore[operator]

    def run_python(self, function: Any, nested: Any) -> Any:
        """Lower `function(nested)` by tracing it."""
        try:
            traced = decomposition.trace(function, nested)
        except Exception as error:
            raise Error(f"it cannot be traced: {first_line(error)}") from error
        return self.run_decomposed(*traced)


def _is_offset_check(node: torch.fx.Node) -> bool:
    """torch.export asserts that a slice with a computed start has an offset of at least 0."""
    return node.target is torch.ops.aten.sym_storage_offset.default and all(
        (user.target, user.args) == (operator.ge, (node, 0)) for user in node.users
    )


def _unused(node: torch.fx.Node) -> set[int]:
    """The results of a node that nothing reads."""
    if any(user.target is not operator.getitem for user in node.users):
        return set()
    count = len(node.target._schema.returns)  # type: ignore[union-attr]
    read = {user.args[1] % count for user in node.users if user.users}  # type: ignore[operator]
    return set(range(count)) - read if count > 1 or not node.users else set()
