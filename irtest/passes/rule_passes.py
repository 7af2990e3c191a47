"""Makes a pass of some rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from irtest.ir import Atom, Binding, Error, Function, Module, Var, walk
from irtest.passes.cleanup import eliminate_dead_code
from irtest.passes.manager import MAX_ROUNDS, Pass
from irtest.passes.rewriter import NotConverging, Rewriter, Rule, Scope


def use_counts(function: Function) -> Counter[Var]:
    """How often each value is read, by bindings and by the results of bodies."""
    atoms: list[Atom] = [function.result]
    for binding in walk.all_bindings(function.bindings):
        atoms += walk.operands_of(binding.value)
        atoms += (body.result for body in walk.bodies_of(binding.value))
    return Counter(atom for atom in walk.flatten(atoms) if isinstance(atom, Var))


class CountingRewriter(Rewriter):
    """A rewriter that knows how often the function it copies reads each value."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        super().__init__(rules, forward=True)
        self._old_uses: Counter[Var] = Counter()
        self._uses: Counter[Var] = Counter()

    def rewrite_function(self, function: Function, module: Module) -> Function:
        self._old_uses = use_counts(function)
        self._uses = Counter({param: self._old_uses[param] for param in function.params})
        return super().rewrite_function(function, module)

    def copy_binding(self, binding: Binding, scope: Scope) -> Atom:
        value = super().copy_binding(binding, scope)
        if isinstance(value, Var):
            # If the binding was dropped, `value` gains its readers and loses it as a reader.
            self._uses[value] += self._old_uses[binding.var] - (value in self._uses)
        return value

    def uses(self, var: Var) -> int:
        return self._uses.get(var, 1)


def rule_pass(name: str, rules: Iterable[Rule], doc: str = "") -> Pass:
    """A pass that applies `rules` until none fires.

    If any does, trivial bindings and dead code go too; if not, the module is returned as it is.
    """
    rules = tuple(rules)
    if strangers := [item for item in rules if not isinstance(item, Rule)]:
        raise Error(f"{name} takes rules, made by @rewrite or @rule, not {strangers[0]!r:.80}")

    def apply_rules(module: Module) -> Module:
        for _ in range(MAX_ROUNDS):
            rewriter = CountingRewriter(rules)
            rewritten = rewriter.rewrite(module)
            if not rewriter.fired:
                return module
            module = eliminate_dead_code(rewritten)
        names = ", ".join(rewriter.fired)
        raise NotConverging(f"these rules still fire after {MAX_ROUNDS} sweeps: {names}")

    apply_rules.__doc__ = doc
    return Pass(apply_rules, name)
