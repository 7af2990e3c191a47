"""Runs a float32 function as if all but some of its units were narrow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from irtest.compare.rounding.narrow import rounded
from irtest.compare.rounding.runs import Metered, Trial
from irtest.ir import Call, Constant, Expr, Role, Var
from irtest.ir.dtypes import Array
from irtest.ir.op import Value
from irtest.lossy.narrowing.constants import fitted
from irtest.lossy.narrowing.units import Stored, Units
from irtest.ops.evaluator import Env, Sizes

Outputs = Sequence[Value]
Runner = Callable[[Trial], Outputs]


class NarrowWeights:
    """Each weight is rounded once, for all runs."""

    def __init__(self, to: str) -> None:
        self.to = to
        self._known: dict[int, tuple[Array, Array]] = {}

    def __call__(self, data: Array) -> Array:
        if id(data) not in self._known:
            self._known[id(data)] = data, rounded(fitted(data, self.to), self.to)
        return self._known[id(data)][1]


class Simulation(Metered):
    """No value is rounded on its way from one kept unit to another."""

    def __init__(
        self,
        units: Units,
        weights: NarrowWeights,
        kept: Collection[str],
        replaced: Mapping[Stored, Array],
    ) -> None:
        super().__init__(units.program.meter)
        self.units, self.weights = units, weights
        self.narrow = {var for var, unit in units.of.items() if unit not in kept}
        self.replaced = {id(constant.data): data for constant, data in replaced.items()}
        self._exact: set[Var] = set()
        """The values that only hold elements of narrow ones."""

    def __call__(self, trial: Trial) -> Outputs:
        return self.run(self.units.program.body, trial.arrays)

    def constant(self, constant: Constant) -> Value:
        return self.replaced.get(id(constant.data), constant.data)

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        if var not in self.narrow:
            return self.compute(call, operands)
        crossing = self.units.crossing.get(var, {})
        given = [
            self._read(crossing[at], x) if at in crossing else x for at, x in enumerate(operands)
        ]
        floats = (at for at, x in enumerate(operands) if x.dtype.kind == "f")
        if call.op.role is Role.MOVES and all(at in crossing for at in floats):
            self._exact.add(var)
        return self.compute(call, given)

    def _read(self, read: Var | Stored, value: Array) -> Array:
        if isinstance(read, Stored):
            return self.weights(value)
        return value if read in self.narrow else rounded(value, self.units.to)

    def evaluate(self, var: Var, expr: Expr, env: Env, sizes: Sizes) -> Value:
        value = super().evaluate(var, expr, env, sizes)
        if var not in self.narrow or var not in self.units.results or var in self._exact:
            return value
        is_copy = not isinstance(expr, Call) and (read := self.units.crossing.get(var, {}).get(0))
        return self._read(read, value) if is_copy and read else rounded(value, self.units.to)
