"""A function whose values are all kept, so that a change reruns only what lies downstream."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from irtest import ops
from irtest.analysis.dataflow import Dataflow
from irtest.compare.rounding.narrow import WideRun, dtype_of, in_float32
from irtest.compare.rounding.runs import Meter, Trial
from irtest.ir import Atom, Binding, Builder, Call, Constant, Function, Role, TupleExpr, Var, walk
from irtest.ir.dtypes import cast_floats
from irtest.ir.op import Value
from irtest.ir.signatures import output_names, result_leaves
from irtest.ops.evaluator import Env, Evaluator, symbol_sizes
from irtest.passes.rebuild import one_block


def label(var: Var) -> str:
    """The user's name for a value."""
    return var.name if var.name in var.sources or not var.sources else var.sources[0]


class Program(Dataflow):
    """Each output has a binding of its own. Narrow floats are held in float32."""

    def __init__(
        self, params: Sequence[Var], bindings: Iterable[Binding], outputs: Sequence[Var]
    ) -> None:
        super().__init__(params, bindings)
        self.outputs = tuple(outputs)
        self.meter = Meter()
        self.plain = WideRun(self.meter)

    @classmethod
    def of(cls, function: Function, prune: bool = True) -> Program:
        builder = Builder()
        leaves = result_leaves(builder, function.result)
        outputs = [
            Var(name, x.type) for name, x in zip(output_names(function), leaves, strict=True)
        ]
        items = builder.function(tuple(leaves)).bindings
        own = walk.live_bindings(function) if prune else function.bindings
        bindings = (*own, *items, *map(Binding, outputs, leaves))
        return cls(function.params, bindings, outputs)

    @cached_property
    def body(self) -> Function:
        """For a run that frees each value after its last use."""
        return Function(self.params, one_block(self.bindings.values()), TupleExpr(self.outputs))

    def weight_names(self, atoms: Sequence[Atom]) -> list[str]:
        """Those of the constants that `atoms` come from, the largest first."""
        cone = self.cone(atoms)
        named = {id(x.value): label(x.var) for x in cone if isinstance(x.value, Constant)}
        found = sorted(walk.constants_in(cone, atoms), key=lambda x: -x.data.size)
        names = (x.name or named.get(id(x)) for x in found if x.data.size > 1)
        return list(dict.fromkeys(filter(None, names)))

    def call(self, atom: Atom) -> Call | None:
        binding = self.bindings.get(atom) if isinstance(atom, Var) else None
        return binding.value if binding and isinstance(binding.value, Call) else None

    @cached_property
    def data_reads(self) -> Mapping[Var, list[Var]]:
        """For each value that depends on what the inputs hold, the like values that it reads."""
        found: dict[Var, list[Var]] = {param: [] for param in self.params}
        for var in self.bindings:
            call = self.call(var)
            reads = [read for read in dict.fromkeys(self.reads[var]) if read in found]
            if reads and not (call and call.op is ops.shape_of):
                found[var] = reads
        return found

    @cached_property
    def users(self) -> Mapping[Var, list[Var]]:
        found: dict[Var, list[Var]] = {var: [] for var in self.reads}
        for var, reads in self.data_reads.items():
            for read in reads:
                found[read].append(var)
        return found

    @cached_property
    def constants(self) -> Env:
        """The values that no input changes, such as decoded weights. They are computed once."""
        env: Env = {}
        moving = self.varying | self.sized
        fixed = [var for var in self.bindings if var not in moving]
        read = {x for var in (*moving, *self.outputs) for x in (var, *self.reads[var])}
        last = {x: var for var in fixed for x in self.reads[var]}
        for var in fixed:
            self.compute([var], env, {})
            for done in {x for x in self.reads[var] if last[x] is var} - read:
                del env[done]
        return env

    @cached_property
    def steps(self) -> list[Var]:
        return [var for var in self.bindings if var in self.varying or var in self.sized]

    @cached_property
    def _finished(self) -> Mapping[Var, list[Var]]:
        return dict(zip(self.bindings, walk.last_uses(self.body), strict=True))

    def release(self, step: Var, env: Env) -> None:
        """Frees the values that nothing after `step` reads."""
        for var in self._finished[step]:
            env.pop(var, None)

    def outputs_on(self, trial: Trial) -> list[Value]:
        env, sizes = self.start(trial)
        for step in self.steps:
            self.compute([step], env, sizes)
            self.release(step, env)
        return [in_float32(env[output]) for output in self.outputs]

    def start(self, trial: Trial) -> tuple[Env, dict[str, int]]:
        """The values before the first step, and the sizes."""
        given = zip(self.params, trial.arrays, strict=True)
        env = {param: in_float32(cast_floats(x, dtype_of(param))) for param, x in given}
        return self.constants | env, symbol_sizes(self.params, trial.arrays)

    def compute(
        self, steps: Iterable[Var], env: Env, sizes: Mapping[str, int], by: Evaluator | None = None
    ) -> None:
        with np.errstate(all="ignore"):
            for var in steps:
                env[var] = (by or self.plain).evaluate(var, self.bindings[var].value, env, sizes)

    def run(self, trial: Trial) -> Run:
        env, sizes = self.start(trial)
        self.compute(self.steps, env, sizes)
        return Run(self, env, sizes)

    def has_products(self, var: Var) -> bool:
        exprs = (x.value for x in walk.all_bindings([self.bindings[var]]))
        return any(
            isinstance(x, Call) and (x.op.is_product or x.op.role is Role.OPAQUE) for x in exprs
        )


class Run:
    """The values of a program on one trial."""

    def __init__(self, program: Program, env: Env, sizes: Mapping[str, int]) -> None:
        self.program, self.env, self.sizes = program, env, sizes
        self.outputs = [in_float32(env[var]) for var in program.outputs]

    def value(self, atom: Atom) -> Value:
        return in_float32(self.program.plain.atom(atom, self.env, self.sizes))

    def outputs_with(self, var: Var, value: Value) -> list[Value]:
        """The outputs if `var` held `value`."""
        program, env, changed = self.program, self.env | {var: value}, {var}
        for step in program.steps:
            if not changed.isdisjoint(program.reads[step]):
                changed.add(step)
                program.compute([step], env, self.sizes)
                program.release(step, env)
        return [in_float32(env[output]) for output in program.outputs]
