"""Which values each value of a function is computed from."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

from irtest.ir import Role, dims, keys, walk
from irtest.ir.expr import ATOMS, Atom, Binding, Call, Expr, ShapeExpr, Var


class Dataflow:
    """Bindings in dependency order."""

    def __init__(self, params: Sequence[Var], bindings: Iterable[Binding]) -> None:
        self.params = tuple(params)
        self.bindings: dict[Var, Binding] = {}
        self.reads: dict[Var, list[Var]] = {param: [] for param in params}
        self.varying = set(params)
        """The values that depend on the contents of an input, or on chance."""
        self.sized: set[Var] = set()
        """The values that depend on sizes alone, such as a causal mask."""
        for binding in bindings:
            var, expr = binding.var, binding.value
            self.define(var, expr)
            draws = isinstance(expr, Call) and expr.op.role is Role.DRAWS
            if draws or not self.varying.isdisjoint(self.reads[var]):
                self.varying.add(var)
            elif any(map(self.is_sized, walk.reads(expr))):
                self.sized.add(var)
        self.order = {var: at for at, var in enumerate(self.reads)}

    def is_sized(self, atom: Atom) -> bool:
        return isinstance(atom, ShapeExpr) or (isinstance(atom, Var) and atom in self.sized)

    def define(self, var: Var, expr: Expr) -> None:
        """Define `var`, or redefine it in terms of earlier values."""
        self.bindings[var] = Binding(var, expr)
        self.reads[var] = walk.free_vars(expr)

    def resolve(self, atom: Atom) -> Atom:
        """What `atom` is another name for."""
        if isinstance(atom, Var) and atom in self.bindings:
            value = self.bindings[atom].value
            return value if isinstance(value, Var) else atom
        return atom

    def key(self, binding: Binding) -> Hashable:
        """Equal for the same op on the same values; `None` for another name of a value."""
        return (
            None if isinstance(binding.value, ATOMS) else keys.expr_key(binding.value, self.resolve)
        )

    def by_key(self, bindings: Iterable[Binding]) -> dict[Hashable, Var]:
        return {key: x.var for x in bindings if (key := self.key(x)) is not None}

    def cone(self, roots: Iterable[Atom], stop: Collection[Var] = ()) -> list[Binding]:
        """The bindings that `roots` need, in order, given the values in `stop`."""
        stop = set(stop)
        seen: set[Var] = set()
        stack = [atom for atom in roots if isinstance(atom, Var)]
        while stack:
            var = stack.pop()
            if var not in seen and var not in stop and var in self.bindings:
                seen.add(var)
                stack.extend(self.reads[var])
        return [self.bindings[var] for var in sorted(seen, key=self.order.__getitem__)]

    def sources(self, roots: Iterable[Atom]) -> set[Atom]:
        """`roots`, and all the values and inputs that they are computed from."""
        found = set(roots)
        return found.union(*(self.reads[binding.var] for binding in self.cone(found)))

    def symbols_behind(self, roots: Sequence[Atom]) -> list[str]:
        """The sizes that enter into the values of `roots`."""
        atoms = (*roots, *(x for binding in self.cone(roots) for x in walk.reads(binding.value)))
        return dims.symbols_of(dim for x in atoms if isinstance(x, ShapeExpr) for dim in x.dims)
