"""Both functions in canonical form on shared inputs, which circuit checkers call a miter."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from attrs import evolve, frozen

from irtest import ops
from irtest.base.errors import TypeMismatch
from irtest.compare.proof.graph import Graph, Pair, body_of
from irtest.compare.proof.signature import Signature
from irtest.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Constant,
    Dim,
    Function,
    FunctionCall,
    Module,
    TensorType,
    TupleExpr,
    TupleType,
    Type,
    Var,
    dims,
    types,
    walk,
)
from irtest.ir.dtypes import ANY, is_float
from irtest.ir.inference import Inferred
from irtest.ir.op import ARITHMETIC
from irtest.ir.operand import Condition, fact_of_type, type_of_fact
from irtest.ir.signatures import entry, result_leaves, tensor_type
from irtest.passes.canonical import RULES, Canonicalizer, folding
from irtest.passes.numbering import Need, unmet
from irtest.passes.rewriter import Rewriter, Rule, Scope


@frozen(eq=False)
class Side:
    """One function as written, and what became of it."""

    module: Module
    images: Mapping[Var, Atom]
    """The value in the miter that each written value is."""
    outputs: tuple[Atom, ...]
    needs: frozenset[Need]
    effects: tuple[int, ...]

    @property
    def function(self) -> Function:
        return entry(self.module)

    @property
    def conditions(self) -> list[Condition]:
        """What the sizes must satisfy for this side to run, whichever branches it takes."""
        found = [item for path, item in self.needs if not path and isinstance(item, Condition)]
        return sorted(found, key=str)


@frozen(eq=False)
class Miter:
    params: Sequence[Var]
    bindings: Sequence[Binding]
    """Those of both sides, dead ones too."""
    a: Side
    b: Side
    same: tuple[bool, ...]
    """For each output, whether the two are one value."""
    signature: Signature
    number: Callable[[Atom], Hashable]

    @property
    def proved(self) -> bool:
        runs = not unmet(self.b.needs, set(self.a.needs))
        return all(self.same) and runs and self.a.effects == self.b.effects

    @cached_property
    def graph(self) -> Graph:
        everything = Graph(self.params, self.bindings)
        cones = everything.cone(self.a.outputs), everything.cone(self.b.outputs)
        return Graph(self.params, dict.fromkeys(chain(*cones)))

    @cached_property
    def hidden_failures(self) -> bool:
        """Whether `b` may fail, where `a` does not, in an op that its canonical form lacks."""
        kept = {self.number(x.var) for x in walk.all_bindings(self.graph.cone(self.b.outputs))}
        return any(
            bool(path) if isinstance(item, Condition) else item not in kept
            for path, item in unmet(self.b.needs, set(self.a.needs))
        )

    @cached_property
    def hidden_checks(self) -> Body | None:
        """The ops of `b`'s own assertions, which the canonical outputs do not need."""
        if not self.hidden_failures:
            return None
        in_a = set(self.a.images.values())
        calls = (x for x in self.bindings if isinstance(x.value, Call) and x.var not in in_a)
        checks = [x.var for x in calls if x.value.op is ops.require]  # type: ignore[union-attr]
        return body_of((), Graph(self.params, self.bindings).cone(checks, self.graph.bindings), ())

    @property
    def live_count(self) -> int:
        results = TupleExpr((*self.a.outputs, *self.b.outputs))
        return len(walk.live_bindings(Body((), (Block(tuple(self.bindings)),), results)))

    @cached_property
    def pair(self) -> Pair:
        return self.graph.pair(self.a.outputs, self.b.outputs)


class _Joining(Canonicalizer):
    """Canonicalises for comparison.

    `folded`, when given, has the only float arithmetic on constants that may be folded.
    """

    def __init__(self, rules: Sequence[Rule], folded: Mapping[Var, Constant] | None) -> None:
        super().__init__(rules)
        self._folded = folded

    def copy_binding(self, binding: Binding, scope: Scope) -> Atom:
        var, call = binding.var, binding.value
        if not isinstance(call, Call):
            return super().copy_binding(binding, scope)
        if self._folded is not None and var in self._folded:
            return self._folded[var]
        try:
            if self._folded is not None and _rounds(binding):
                copied = self._copy_call(call, scope)
                if all(self.operand(atom).value is not None for atom in copied.operands):
                    hidden = fact_of_type(type_of_fact(self.infer(copied).fact))
                    return self.place(copied, Inferred(hidden), var.name)
            return super().copy_binding(binding, scope)
        except TypeMismatch:
            # On the shared inputs this call always fails. A run will show it, if it is reached.
            failing = Inferred(fact_of_type(_without_sizes(var.type)), unsure=True)
            return self.place(self._copy_call(call, scope), failing, var.name)

    def _copy_call(self, call: Call, scope: Scope) -> Call:
        return evolve(call, operands=tuple(self.copy_atom(atom, scope) for atom in call.operands))

    def side(self, module: Module, params: Sequence[Atom], symbols: Mapping[str, Dim]) -> Side:
        function, scope = entry(module), Scope(module, symbols)
        self.needs, self.effects = set(), []
        arguments: list[Atom] = []
        for shared, own in zip(params, function.params, strict=True):
            dtype = tensor_type(own).dtype
            needs_cast = is_float(dtype) and dtype != self.operand(shared).dtype
            arguments.append(self.op.cast(shared, dtype=dtype) if needs_cast else shared)
        outputs = result_leaves(self, self.copy_body(function, arguments, scope))
        return Side(
            module, scope.values, tuple(outputs), frozenset(self.needs), tuple(self.effects)
        )


def _without_sizes(type_: Type) -> Type:
    if isinstance(type_, TupleType):
        return TupleType(tuple(map(_without_sizes, type_.fields)))
    return TensorType(type_.dtype, None if type_.rank is None else (None,) * type_.rank)


def _rounds(binding: Binding) -> bool:
    is_arithmetic = isinstance(binding.value, Call) and binding.value.op.role in ARITHMETIC
    return is_arithmetic and is_float(types.leaves(binding.var.type)[0].dtype)


def inlined(module: Module) -> Module:
    """`module` with its calls opened, so that each written value is computed in one place."""
    exprs = (binding.value for binding in walk.all_bindings(entry(module).bindings))
    if not any(isinstance(expr, FunctionCall) for expr in exprs):
        return module
    return Rewriter(inline=True).rewrite(module)


def build_miter(
    a: Module,
    b: Module,
    signature: Signature,
    folded: Mapping[Var, Constant] | None = None,
    rules: Sequence[Rule] = RULES,
) -> Miter:
    """`a` and `b` must have no calls left."""
    joining = _Joining(rules, folded)
    params = [joining.adopt(param) for param in signature.params]
    arguments = signature.arguments(joining)
    in_a = joining.side(a, arguments, signature.a_symbols)
    in_b = joining.side(b, arguments, signature.b_symbols)
    outputs = zip(in_a.outputs, in_b.outputs, strict=True)
    same = tuple(joining.number(p) == joining.number(q) for p, q in outputs)
    bindings = tuple(joining.function(()).bindings)
    return Miter(params, bindings, in_a, in_b, same, signature, joining.number)


def barely_rewritten(miter: Miter) -> Miter:
    """The same functions with only their constants folded.

    The other rules move ops past each other, which blurs where a fault begins and ends.
    """
    return build_miter(miter.a.module, miter.b.module, miter.signature, rules=folding.RULES)


def unfolded(miter: Miter) -> Miter:
    """The miter to test: float arithmetic on constants is left to the oracle.

    A fold stays only where the other side has the very same bytes.
    """
    folded: dict[Var, Constant] = {}
    lost = False
    for side, other in ((miter.a, miter.b), (miter.b, miter.a)):
        images = [
            (binding, image)
            for binding in walk.all_bindings(side.function.bindings)
            if isinstance(image := side.images.get(binding.var), Constant)
        ]
        shared = _constants(other) if any(_rounds(binding) for binding, _ in images) else None
        for binding, image in images:
            if shared is None or not is_float(image.type.dtype) or image in shared:
                folded[binding.var] = image
            else:
                lost |= _rounds(binding)
    return build_miter(miter.a.module, miter.b.module, miter.signature, folded) if lost else miter


def _constants(side: Side) -> set[Constant]:
    written = (walk.reads(binding.value) for binding in side.function.bindings)
    atoms = [*side.images.values(), *side.outputs, *(atom for reads in written for atom in reads)]
    return {atom for atom in atoms if isinstance(atom, Constant)}


def output_mismatch(miter: Miter, lossy: bool) -> int | None:
    """The first output whose dtype or shape is certain to differ."""
    for at, (p, q) in enumerate(zip(miter.a.outputs, miter.b.outputs, strict=True)):
        in_a, in_b = types.leaves(p.type)[0], types.leaves(q.type)[0]
        unknown = ANY in (in_a.dtype, in_b.dtype)
        castable = lossy and is_float(in_a.dtype) and is_float(in_b.dtype)
        if in_a.dtype != in_b.dtype and not (unknown or castable):
            return at
        if in_a.shape is None or in_b.shape is None:
            continue
        if in_a.rank != in_b.rank or any(map(dims.differ, in_a.shape, in_b.shape)):
            return at
    return None
