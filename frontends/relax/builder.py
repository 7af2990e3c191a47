"""The builder of one function."""

from __future__ import annotations

from irtest.frontends.common import formulas
from irtest.frontends.common.builder import TentativeBuilder
from irtest.ir import Atom, Function, Module, TupleExpr, Type, Var, walk


class FunctionBuilder(TentativeBuilder):
    """Shares `functions` with others, since a callee is built in the middle of its caller."""

    def __init__(self, functions: dict[str, Function]) -> None:
        super().__init__()
        self.functions = functions

    def capture(self, name: str, type_: Type) -> Var:
        """Add a parameter to the function, also from inside a branch."""
        var = Var(name, type_)
        self._frames[0].params.append(var)
        return var

    def leave_dataflow_if_needed(self) -> None:
        """Make the block plain if it has effects or branches, which only TVM allows in dataflow."""
        frame = self._frames[-1]
        if frame.dataflow:
            module = Module(tuple(self.functions.values()))
            exprs = (binding.value for binding in frame.open)
            frame.dataflow = not any(
                walk.bodies_of(e) or walk.has_effects(e, module) for e in exprs
            )

    def insist(self, holds: Atom) -> None:
        """Fail at run time unless all of `holds` is true."""
        self.checks.append(formulas.failing(self.op, self.op.logical_not(holds)))

    def after_checks(self, result: Atom) -> Atom:
        """`result`, made to depend on each check, which would otherwise be dropped as dead."""
        if not self.checks:
            return result
        needed: set[Var] = set()
        pending = walk.free_vars(result)
        while pending:
            if (var := pending.pop()) not in needed:
                needed.add(var)
                definition = self.definition(var)
                pending += [] if definition is None else walk.free_vars(definition)
        unused = [x for x in self.checks if isinstance(x, Var) and x not in needed]
        return self.item(TupleExpr((result, *unused)), 0) if unused else result
