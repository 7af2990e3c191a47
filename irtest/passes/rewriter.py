"""The engine under most passes: it copies functions and applies rules to each call as it lands.

Operands are rewritten before their users, and whatever a rule emits meets the rules in its turn, so
one sweep reaches a fixed point.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeAlias

from attrs import evolve, frozen

from irtest import ir
from irtest.base import gc_pause
from irtest.base.errors import Error
from irtest.ir import dims, types, walk
from irtest.ir.builder import apply_to_sizes, symbol_values
from irtest.ir.dims import Known
from irtest.ir.expr import ATOMS
from irtest.ir.inference import Inferred
from irtest.ir.operand import Fact
from irtest.passes.rebuild import with_parts, with_sources

ELEMENTWISE = "<elementwise>"
"""In a rule's `ops`, stands for every elementwise op."""

Apply: TypeAlias = Callable[["Rewriter", ir.Call, Any], ir.Atom | None]

_MAX_RULE_DEPTH = 48


class NotConverging(Error):
    """Rules keep rewriting each other's results."""


@frozen
class Rule:
    """A named rewrite of one call.

    `apply(rewriter, call, result)` returns the atom that replaces the call, or `None` to decline.
    `result` is what is known of the call's value. It looks upstream with `rewriter.definition` and
    emits with `rewriter.op`, but only once it is sure to fire.
    """

    name: str
    ops: tuple[str, ...]
    """The names of the ops it may fire on; empty for all."""
    apply: Apply
    exact: bool
    """Whether it keeps every bit in IEEE arithmetic, and not only the value over the reals."""
    keeps_failures: bool = False
    """Whether what it emits fails whenever the call would, shape conditions aside."""


def rule(*ops: str, exact: bool, keeps_failures: bool = False) -> Callable[[Apply], Rule]:
    """Make a function a rule of the same name."""
    return lambda apply: Rule(apply.__name__, ops, apply, exact, keeps_failures)


def rules_in(namespace: Mapping[str, Any]) -> tuple[Rule, ...]:
    """The rules among a module's `globals()`, in the order of their definition."""
    return tuple(item for item in namespace.values() if isinstance(item, Rule))


class Scope:
    """What the variables and symbols of the function being copied have become."""

    def __init__(self, module: ir.Module, symbols: Mapping[str, ir.Dim] | None = None) -> None:
        self.module = module
        self.values: dict[ir.Var, ir.Atom] = {}
        self.symbols = symbols or {}
        self.symbol_sites: dict[str, tuple[ir.Atom, int]] = {}
        """Where to read, at run time, the symbols whose new value is unknown."""
        self.call_sources: tuple[str, ...] = ()
        """The source names of the call being inlined, for values that have none of their own."""


class Rewriter(ir.Builder):
    """A builder that copies existing functions. With no rules or options, the copy is exact."""

    def __init__(
        self, rules: Iterable[Rule] = (), *, forward: bool = False, inline: bool = False
    ) -> None:
        """`forward` drops trivial bindings; `inline` opens calls and branches on constants."""
        super().__init__()
        self.forward = forward
        self.inline = inline
        self.keep_blocks = True
        self.fired: dict[str, int] = defaultdict(int)
        """How often each rule fired."""
        self.folded: dict[ir.Call, ir.Atom] = {}
        """Calls on constants that were evaluated, so that shared weights are folded once."""
        self._merged_sources: dict[ir.Var, list[str]] = defaultdict(list)
        self._rules = tuple(rules)
        self._rules_by_op: dict[str, list[Rule]] = {}
        self._active: list[str] = []
        self._hint = ""

    def rewrite(self, module: ir.Module) -> ir.Module:
        """A copy of `module`. Functions keep their order; callees stand before their callers."""
        for function in module.functions:
            if function.public or not self.inline:
                self.rewrite_function(function, module)
        return self.module(module.notes)

    @gc_pause.paused()
    def rewrite_function(self, function: ir.Function, module: ir.Module) -> ir.Function:
        params = [self.adopt(param) for param in function.params]
        result = self.copy_body(function, params, Scope(module))
        name = function.name
        copy = self.function(result, name, function.outputs, function.public, function.attrs)
        self.functions[name] = with_sources(copy, self._merged_sources)
        self._merged_sources.clear()
        return self.functions[name]

    def again(self, call: ir.Call, *operands: Any, **attrs: Any) -> ir.Atom:
        """Emit `call` with other operands, if any are given, and with some attributes changed."""
        atoms = tuple(map(self.atom, operands)) or call.operands
        changed = ir.Attrs(call.attrs, **attrs) if attrs else call.attrs
        return self.emit(ir.Call(call.op, atoms, changed))

    def uses(self, var: ir.Var) -> int:
        """How often a value is read. Only the rewriter of a `rule_pass` counts."""
        raise Error("a pattern with used_once() can only run in a rule_pass")

    def producer(self, atom: ir.Atom, *ops: str) -> ir.Call | None:
        """The call that gives `atom`, if its op is one of `ops`."""
        found = self._definitions.get(atom) if isinstance(atom, ir.Var) else None
        return found if isinstance(found, ir.Call) and found.op.name in ops else None

    def adopt(self, param: ir.Var) -> ir.Var:
        """Take an existing variable as a parameter of the body being built."""
        self._frames[-1].params.append(param)
        return param

    def copy_body(
        self, body: ir.Body, arguments: Sequence[ir.Atom], scope: Scope, blocks: bool = True
    ) -> ir.Atom:
        """Emit the bindings of `body` here, and return its result."""
        scope.values.update(zip(body.params, arguments, strict=True))
        kept = self.kept_bindings(body, scope.module)
        for block in body.blocks:
            bindings = [b for b in block.bindings if kept is None or b.var in kept]
            with self.block(block.dataflow) if blocks and self.keep_blocks else nullcontext():
                self._copy_bindings(bindings, scope)
        return self.copy_atom(body.result, scope)

    def kept_bindings(self, body: ir.Body, module: ir.Module) -> set[ir.Var] | None:
        """The bindings of `body` to copy; `None` for all."""
        return None

    def _copy_bindings(self, bindings: Iterable[ir.Binding], scope: Scope) -> None:
        outer = self.sources, self._hint
        try:
            for binding in bindings:
                self.sources = binding.var.sources or scope.call_sources
                self._hint = binding.var.name
                value = scope.values[binding.var] = self.copy_binding(binding, scope)
                if isinstance(value, ir.Var) and value.sources is not binding.var.sources:
                    for name in binding.var.sources:
                        self._merged_sources[value].append(name)
        finally:
            self.sources, self._hint = outer

    def copy_binding(self, binding: ir.Binding, scope: Scope) -> ir.Atom:
        expr, name = binding.value, binding.var.name
        operands = tuple([self.copy_atom(atom, scope) for atom in walk.operands_of(expr)])
        if isinstance(expr, ir.Call):
            return self.emit(ir.Call(expr.op, operands, expr.attrs), name)
        if isinstance(expr, ir.FunctionCall) and self.inline:
            return self.inline_call(scope.module.by_name[expr.function], operands, scope.module)
        if isinstance(expr, ir.If):
            return self.copy_if(expr, operands[0], scope, name)
        if isinstance(expr, ir.Loop):
            names = [param.name for param in expr.body.params]

            def trip(*params: ir.Atom) -> ir.Atom:
                return self.copy_body(expr.body, params, scope)

            return self.loop(operands[0], operands[1], operands[2:], trip, name, names)
        return self.emit(with_parts(expr, operands), name)

    def copy_if(self, expr: ir.If, condition: ir.Atom, scope: Scope, name: str) -> ir.Atom:
        known = self.operand(condition).value
        if self.inline and known is not None and known.size == 1:
            return self.copy_body(expr.then if known.item() else expr.otherwise, (), scope, False)
        then, otherwise = (partial(self.copy_body, b, (), scope) for b in walk.bodies_of(expr))
        return self.if_(condition, then, otherwise, name)

    def inline_call(
        self, callee: ir.Function, arguments: Sequence[ir.Atom], module: ir.Module
    ) -> ir.Atom:
        scope = Scope(module, symbol_values(callee, arguments))
        scope.call_sources = self.sources
        for name, (position, axis) in types.symbol_sites(p.type for p in callee.params).items():
            scope.symbol_sites[name] = arguments[position], axis
        checked = [self._checked(arguments, at, callee, scope) for at in range(len(arguments))]
        return self.copy_body(callee, checked, scope, blocks=False)

    def _checked(
        self, arguments: Sequence[ir.Atom], position: int, callee: ir.Function, scope: Scope
    ) -> ir.Atom:
        """An argument behind ops that fail, as the call would, unless it has the declared shape."""
        value, declared = arguments[position], callee.params[position].type
        if not isinstance(declared, types.TensorType) or declared.shape is None:
            return value
        given = self.operand(value)
        if given.shape is None:
            value = self.op.transpose(value, perm=tuple(range(len(declared.shape))))
        sites = types.symbol_sites(param.type for param in callee.params).values()
        for axis, size in enumerate(declared.shape):
            if size is None or (position, axis) in sites:
                continue
            wanted = dims.substitute(size, scope.symbols)
            if wanted is None or wanted != given.dim(axis):
                length = self.atom([size]) if isinstance(size, int) else ir.ShapeExpr((size,))
                value = self.item(self.op.split(value, self.copy_atom(length, scope), axis=axis), 0)
        return value

    def copy_atom(self, atom: ir.Atom, scope: Scope) -> ir.Atom:
        if isinstance(atom, ir.Var):
            return scope.values[atom]
        if isinstance(atom, ir.TupleExpr):
            return ir.TupleExpr(tuple(self.copy_atom(item, scope) for item in atom.fields))
        if isinstance(atom, ir.Constant) or not scope.symbols:
            return atom
        sizes = [dims.substitute(dim, scope.symbols) for dim in atom.dims]
        if None not in sizes:
            return self.atom(sizes)
        return compute_dims(self, atom.dims, scope.symbol_sites)

    def emit(self, expr: ir.Expr, name: str = "") -> ir.Atom:
        if self.forward:
            if isinstance(expr, ATOMS):
                return expr
            if isinstance(expr, ir.TupleItem) and isinstance(expr.value, ir.TupleExpr):
                self.infer(expr)
                return expr.value.fields[expr.index]
        inferred = self.infer(expr)
        if isinstance(expr, ir.Call) and (made := self._apply_rules(expr, inferred)) is not None:
            return made
        return self.place(expr, inferred, name or self._hint)

    def place(self, expr: ir.Expr, inferred: Inferred, name: str) -> ir.Atom:
        """Bind an expression that no rule wanted."""
        return self.append(expr, inferred.fact, name)

    def append(self, expr: ir.Expr, fact: Fact, name: str = "") -> ir.Var:
        if self._frames[-1].dataflow and isinstance(expr, ir.If | ir.Loop):
            # Inlining can bring control flow into a dataflow block, which must not hold any.
            with self.block(dataflow=False):
                return super().append(expr, fact, name)
        return super().append(expr, fact, name)

    def replaced(self, call: ir.Call, inferred: Inferred, replacement: ir.Atom) -> None:
        """Called after a rule has fired. `inferred` holds the failures that it did not hand on."""

    def too_deep(self, names: Sequence[str]) -> None:
        """Called when rules nest past the limit. If it returns, the call is left as it is."""
        raise NotConverging(f"these rules keep firing on each other's results: {', '.join(names)}")

    def _apply_rules(self, call: ir.Call, inferred: Inferred) -> ir.Atom | None:
        name = call.op.name
        if name not in self._rules_by_op:
            kind = ELEMENTWISE if call.op.elementwise else name
            # A rule for all ops is not meant for the marks of state.
            is_plain = call.op.role is not ir.Role.STATE
            self._rules_by_op[name] = [
                r for r in self._rules if (is_plain and not r.ops) or name in r.ops or kind in r.ops
            ]
        if len(self._active) > _MAX_RULE_DEPTH:
            self.too_deep(list(dict.fromkeys(self._active[_MAX_RULE_DEPTH // 2 :])))
            return None
        for candidate in self._rules_by_op[name]:
            self._active.append(candidate.name)
            try:
                replacement = candidate.apply(self, call, inferred.fact)
            finally:
                self._active.pop()
            if replacement is not None:
                self.fired[candidate.name] += 1
                if inferred.unsure and candidate.keeps_failures:
                    inferred = evolve(inferred, unsure=False)
                self.replaced(call, inferred, replacement)
                return replacement
        return None


def compute_dims(
    builder: ir.Builder, sizes: Sequence[Known], sites: Mapping[str, tuple[ir.Atom, int]]
) -> ir.Atom:
    """Emit ops that compute `sizes` from the shapes of the tensors where their symbols stand."""

    def named(symbol: dims.Symbol) -> ir.Atom:
        holder, axis = sites[symbol.name]
        return builder.op.gather(builder.op.shape_of(holder), [axis])

    apply = partial(apply_to_sizes, builder)
    parts = [dims.interpret(size, lambda n: builder.atom([n]), named, apply) for size in sizes]
    return parts[0] if len(parts) == 1 else builder.op.concat(*parts)
