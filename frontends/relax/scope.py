"""Lowers one function: its blocks, bindings, branches and calls."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import tvm
from attrs import evolve, frozen
from tvm import relax

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax import fallback
from irtest.frontends.relax.builder import FunctionBuilder
from irtest.frontends.relax.direct_calls import lower_direct
from irtest.frontends.relax.kills import Kills
from irtest.frontends.relax.matching import Matcher
from irtest.frontends.relax.node import RULES, lower_call, name_and_arguments
from irtest.frontends.relax.objects import (
    attributes_of,
    extents_of,
    found_in,
    identity,
    is_tensor_constant,
    leaves_of,
    lower_type,
    plain,
)
from irtest.frontends.relax.sizes import Sizes, is_size
from irtest.frontends.relax.views import View
from irtest.frontends.relax.writes import Writes
from irtest.ir import Atom, Dim, Error, TupleExpr, TupleType, Var, walk
from irtest.ir.dims import Known
from irtest.ir.signatures import result_leaves

if TYPE_CHECKING:
    from irtest.frontends.relax.model import RelaxModel


@frozen(eq=False)
class Callee:
    """A function as a value. It exists only while lowering."""

    name: str
    source: Any
    captured: tuple[Any, ...] = ()
    """The variables around a local function that it reads, which become its last parameters."""
    has_checks: bool = False
    is_local: bool = False
    bound: tuple[Any, ...] = ()
    """The last arguments, which `make_closure` has already given."""
    written: tuple[int, ...] = ()
    """The tensors of its arguments that it writes to. A private one returns them as well."""
    returned: tuple[int | None, ...] = ()
    """For each tensor of the result of one that writes, the argument that it is, if any."""


class RelaxScope:
    """A function being lowered. `outer` is the function around a local one."""

    def __init__(
        self, model: RelaxModel, name: str, public: bool, outer: RelaxScope | None = None
    ) -> None:
        self.model, self.name, self._public, self._outer = model, name, public, outer
        self.b = FunctionBuilder(model.functions)
        self.sizes: Sizes = Sizes(self.b, self.value, outer.sizes if outer else None)
        self.writes = Writes(self.b, self.sizes)
        self.kills = Kills()
        self._source: Any = None
        self._values: ChainMap[int, Atom | Callee] = ChainMap()
        self._captured: list[Any] = []
        self._params: list[Atom] = []

    def lower(self, function: Any) -> Callee:
        attrs = {name: plain(value) for name, value in attributes_of(function.attrs).items()}
        self._source = function
        self._take_params(function.params)
        matcher = Matcher(self, self.sizes)
        matcher.check_upper_bounds(function.params, attrs.get("tir_var_upper_bound", {}))
        result = self._sequence(function.body)
        result = matcher.result(result, function.body.ty, function.ret_ty)
        marks = {name: value for name, value in attrs.items() if isinstance(value, int | str)}
        marks.pop("global_symbol", None)
        result, written, returned = self._with_writes(result)
        self.b.function(self.b.after_checks(result), self.name, (), self._public, marks)
        callee = Callee(self.name, function, tuple(self._captured), bool(self.b.checks))
        return evolve(callee, is_local=self._outer is not None, written=written, returned=returned)

    @property
    def is_pure(self) -> bool:
        """Whether the function promises that its calls have no effect outside it."""
        forced = attributes_of(self._source.attrs).get("relax.force_pure")
        return bool(self._source.is_pure or plain(forced))

    @cached_property
    def used(self) -> set[int]:
        """The identities of the variables that the function may read."""
        exprs = [binding.value for binding in found_in(self._source, relax.Binding)]
        exprs += [sequence.body for sequence in found_in(self._source, relax.SeqExpr)]
        return set(map(identity, found_in(exprs, tvm.ir.Var)))

    def _with_writes(self, result: Atom) -> tuple[Atom, tuple[int, ...], tuple[int | None, ...]]:
        """The result once the caller is told of writes, and the two fields of `Callee` on those."""
        if not self.writes.exist:
            return result, (), ()
        result, origin = self._refreshed(result), self.writes.origin
        given = [leaf for param in self._params for leaf in result_leaves(self.b, param)]
        finals = list(map(self.writes.current, given))
        written = tuple(at for at, leaf in enumerate(given) if finals[at] is not leaf)
        places = {origin(final): at for at, final in enumerate(finals)}
        returned = tuple(places.get(origin(leaf)) for leaf in walk.flatten([result]))
        if not self._public:
            extended = TupleExpr((result, *(finals[at] for at in written)))
            return extended if written else result, written, returned
        for at in written:
            final = finals[at]
            with self.b.source(*final.sources if isinstance(final, Var) else ()):
                self.b.op.write(given[at], final)
        return result, written, returned

    def _refreshed(self, value: Atom) -> Atom:
        """`value` as it is now, also where a tensor was put into a tuple before a write to it."""
        if self.writes.exist and isinstance(value.type, TupleType):
            return TupleExpr(tuple(map(self._refreshed, self.fields(value))))
        return self.writes.current(value)

    def _take_params(self, params: Sequence[Any]) -> None:
        for param in params:
            for type_ in leaves_of(param.ty) if self._public else [param.ty]:
                extents = extents_of(type_) if isinstance(type_, relax.TensorType) else None
                for extent in extents or ():
                    if isinstance(extent, tvm.ir.Var) and not self.sizes.defines(extent):
                        self.sizes.define(extent, self.sizes.new_symbol(extent.name))
        taken: set[str] = set()
        values = [self._param(str(param.name), param.ty, taken) for param in params]
        for param, value in zip(params, values, strict=True):
            self._set(param, value)
        wanted = [param.ty for param in params]
        checked = Matcher(self, self.sizes).match(values, [None] * len(params), wanted)
        self._values.update(zip(map(identity, params), checked, strict=True))
        self._params += values
        for pair in zip(checked, values, strict=True):
            self.writes.alias(*pair)

    def _param(self, name: str, type_: Any, taken: set[str]) -> Atom:
        """The inputs of a model are tensors, so a public function has one for each item."""
        if self._public and isinstance(type_, tvm.ir.TupleType):
            items = enumerate(type_.fields)
            return TupleExpr(tuple(self._param(f"{name}_{at}", item, taken) for at, item in items))
        while name in taken:
            name = f"{name}_{len(taken)}"
        taken.add(name)
        return self.b.param(name, lower_type(type_, self._declared), (self.source_name(name),))

    def _declared(self, extent: Any) -> Dim:
        """A parameter's size, where the axes of the parameters alone give it."""
        if not all(map(self.sizes.defines, found_in(extent, tvm.ir.Var))):
            return None
        size = self.sizes.dim(extent)
        return None if self.sizes.is_local(size) else size

    def source_name(self, name: str) -> str:
        return name if self._public else f"{self.name}/{name}"

    def _sequence(self, expr: Any) -> Atom:
        if not isinstance(expr, relax.SeqExpr):
            return self.value(expr)
        for block in expr.blocks:
            with self.b.block(dataflow=isinstance(block, relax.DataflowBlock)):
                for binding in block.bindings:
                    self._bind(binding)
                self.b.leave_dataflow_if_needed()
        return self.value(expr.body)

    def _bind(self, binding: Any) -> None:
        var, name, start = binding.var, str(binding.var.name), self.b.position
        with self.b.located(self.source_name(name), f"in {self.name}, at {name}"):
            value = lower_direct(self, binding) or self._expr(binding.value, name)
            if isinstance(binding, relax.MatchCast) and not isinstance(value, Callee):
                matcher, given = Matcher(self, self.sizes), value
                (value,) = matcher.match([given], [binding.value.ty], [binding.ty])
                self.writes.alias(value, given)
            if isinstance(value, Var) and value in self.b.made_since(start):
                self.b.christen(value, name, self.b.sources)
            elif not isinstance(value, Callee):
                value = self.b.bind(value, name)
        self._set(var, value)

    def _set(self, var: Any, value: Atom | Callee) -> None:
        self._values[identity(var)] = value
        if is_size(var) and not isinstance(value, Callee):
            if self.sizes.defines(var):
                self.b.insist(self.b.op.equal(value, self.sizes.number(var)))
            else:
                self.sizes.define(var, self.sizes.holding(var.name, value))

    def value(self, expr: Any) -> Atom:
        found = self._expr(expr)
        if isinstance(found, Callee):
            raise Unsupported(f"the function {found.name} is used as a value, not only called")
        return found

    def name_of(self, var: Any) -> Atom:
        """What `writes` knows a tensor by. Unlike `value`, this does not read it."""
        if self.kills.has(var):
            self.b.insist(self.b.atom(False))
        found = self._values.get(identity(var))
        return self.value(var) if found is None or isinstance(found, Callee) else found

    def retyped(self, expr: Any, type_: Any) -> Any:
        """Another variable for the same tensor, of a type that it is known to have."""
        var = self.model.new_var(type_)
        self._values[identity(var)] = self.value(expr)
        return var

    def new_size(self, size: Known) -> Any:
        """A symbol of TVM's that stands for `size`."""
        var = self.model.new_var("int64")
        self.sizes.define(var, size)
        return var

    def view_of(self, expr: Any) -> View | None:
        """Where a variable's tensor lies, if its memory is explicit."""
        kinds = relax.TensorType, relax.AnyType
        if not isinstance(expr, tvm.ir.Var) or not isinstance(expr.ty, kinds):
            return None
        is_callee = isinstance(self._values.get(identity(expr)), Callee)
        return None if is_callee else self.writes.view_of(self.name_of(expr))

    def fields(self, value: Atom) -> list[Atom]:
        """The items of a tuple."""
        items = value.fields if isinstance(value, TupleExpr) else self.b.items(value)
        return list(map(self.writes.current, items))

    def _leaves(self, value: Atom) -> list[Atom]:
        if not isinstance(value.type, TupleType):
            return [value]
        return [leaf for item in self.fields(value) for leaf in self._leaves(item)]

    def _expr(self, expr: Any, name: str = "function") -> Atom | Callee:
        if isinstance(expr, tvm.ir.Var):
            return self._lookup(expr)
        if isinstance(expr, tvm.ir.Call) and not _is_arithmetic(expr):
            return self._call(expr)
        if is_tensor_constant(expr):
            return self.model.constant(expr.value)
        if isinstance(expr, tvm.ir.Tuple):
            return TupleExpr(tuple(map(self.value, expr.fields)))
        if isinstance(expr, tvm.ir.TupleGetItem):
            return self.b.item(self.value(expr.tuple_value), expr.index)
        if isinstance(expr, relax.ShapeExpr):
            return self.sizes.vector(list(map(self.sizes.dim, expr.values)))
        if isinstance(expr, relax.If):
            return self._if(expr)
        if isinstance(expr, relax.SeqExpr):
            return self._sequence(expr)
        if isinstance(expr, relax.Function):
            local_name = self.model.local_names.fresh(f"{self.name}_{name}")
            return RelaxScope(self.model, local_name, False, self).lower(expr)
        if isinstance(expr, tvm.ir.GlobalVar) and self.model.library.is_relax(expr):
            return self.model.callee(expr.name_hint)
        if tvm.ir.is_prim_expr(expr):
            return self.sizes.number(expr)
        return fallback.opaque(self, expr, "it is no tensor, shape or number")

    def _lookup(self, var: Any) -> Atom | Callee:
        if is_size(var) and self.sizes.defines(var) and identity(var) not in self._values:
            return self.sizes.number(var)
        value = self._values.get(identity(var))
        if value is None:
            value = self._values.maps[-1][identity(var)] = self._capture(var)
        return value if isinstance(value, Callee) else self.writes.current(self.name_of(var))

    def _capture(self, var: Any) -> Atom | Callee:
        if (callee := self._callee_around(var)) is not None:
            return callee
        if self._outer is None:
            raise Error(f"{var.name} is used where it is not defined, or by its own definition")
        self._captured.append(var)
        self._params.append(self.b.capture(str(var.name), lower_type(var.ty)))
        return self._params[-1]

    def _callee_around(self, var: Any) -> Callee | None:
        found = self._values.get(identity(var))
        if found is None and self._outer is not None:
            return self._outer._callee_around(var)
        if found is None and isinstance(var.ty, relax.FuncType):
            raise Unsupported(f"the local function {var.name} is recursive")
        return found if isinstance(found, Callee) else None

    def _if(self, expr: Any) -> Atom:
        condition, has_checks, inner = self.value(expr.cond), [], []
        kills = [Kills(self.kills), Kills(self.kills)]

        def branch(body: Any, own: Kills) -> Atom:
            outer = self._values, self.writes, self.sizes, self.kills
            self._values, self.writes = self._values.new_child(), self.writes.inner()
            self.sizes, self.kills = self.sizes.inner(), own
            try:
                with self.b.own_checks():
                    result = self._refreshed(self._sequence(body))
                    self.writes.refresh_views()
                    has_checks.append(bool(self.b.checks))
                    inner.append((self.writes, result))
                    return self.b.after_checks(result)
            finally:
                self._values, self.writes, self.sizes, self.kills = outer

        if self.b.operand(condition).dtype != "bool":
            condition = self.b.op.cast(condition, dtype="bool")
        self.writes.refresh_views()
        sides = zip((expr.true_branch, expr.false_branch), kills, strict=True)
        bodies = [self.b.body(partial(branch, *side)) for side in sides]
        self.kills.join(kills)
        result = self.writes.branch(condition, bodies, inner)
        self.b.checks += [result] * any(has_checks)
        return result

    def _call(self, call: Any) -> Atom | Callee:
        target, arguments = call.op, list(call.args)
        if isinstance(target, tvm.ir.Op):
            if target.name == "relax.make_closure" and self.model.library.is_relax(arguments[0]):
                callee = self.model.callee(arguments[0].name_hint)
                return evolve(callee, bound=tuple(arguments[1].fields))
            if target.name not in ("relax.invoke_closure", "relax.invoke_pure_closure"):
                return lower_call(self, call)
            target, arguments = arguments[0], list(arguments[1].fields)
        is_local = isinstance(target, tvm.ir.Var | relax.Function)
        is_ours = is_local or self.model.library.is_relax(target)
        if is_ours and isinstance(found := self._expr(target), Callee):
            return self._call_function(found, [*arguments, *found.bound])
        if name_and_arguments(call)[0] in RULES:
            return lower_call(self, call)
        if (formula := self.model.library.formula(target, arguments)) is not None:
            with suppress(Unsupported), self.b.attempt():
                return self.sizes.number(formula)
        return fallback.opaque(self, call, "it calls code outside Relax")

    def _call_function(self, callee: Callee, arguments: Sequence[Any]) -> Atom:
        callee, params = self.model.callable(callee), callee.source.params
        if len(params) != len(arguments):
            raise Error(f"{callee.name} takes {len(params)} arguments, not {len(arguments)}")
        # Inlining forgets the types of parameters, so the caller checks them.
        given = [self._refreshed(self.value(argument)) for argument in arguments]
        values = Matcher(self, self.sizes.inner(inherits=callee.is_local)).match(
            given,
            [argument.ty for argument in arguments],
            [param.ty for param in params],
        )
        if self.model.functions[callee.name].public:
            values = [leaf for value in values for leaf in self._leaves(value)]
        captured = list(map(self.value, callee.captured))
        result = self.b.call_function(callee.name, *values, *captured)
        self.b.checks += [result] * callee.has_checks
        if not callee.written:
            return result
        tensors = [leaf for value in (*given, *captured) for leaf in self._leaves(value)]
        result, *finals = self.b.items(result)
        for at, final in zip(callee.written, finals, strict=True):
            self.writes.record(self.writes.current(tensors[at]), final)
        pairs = zip(result_leaves(self.b, result), callee.returned, strict=True)
        leaves = (leaf if at is None else self.writes.current(tensors[at]) for leaf, at in pairs)
        return fallback.nested(leaves, result.type)


def _is_arithmetic(call: Any) -> bool:
    return isinstance(call.op, tvm.ir.Op) and not call.op.name.startswith("relax.")
