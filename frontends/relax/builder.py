"""The builder of one function."""

from __future__ import annotations

from collections.abc import Sequence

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

    def require(self, holds: Atom) -> Atom:
        """A value that can only be computed where all of `holds` is true."""
        return formulas.failing(self.op, self.op.logical_not(holds))

    def after(self, checks: Sequence[Atom], result: Atom) -> Atom:
        """`result`, made to depend on each check, which would otherwise be dropped as dead."""
        if not checks:
            return result
        needed: set[Var] = set()
        pending = walk.free_vars(result)
        while pending:
            if (var := pending.pop()) not in needed:
                needed.add(var)
                definition = self.definition(var)
                pending += [] if definition is None else walk.free_vars(definition)
        unused = [check for check in checks if isinstance(check, Var) and check not in needed]
        return self.item(TupleExpr((result, *unused)), 0) if unused else result
