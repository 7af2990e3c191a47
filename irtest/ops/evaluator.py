"""Runs IR directly. Subclasses hook in to trace, widen or perturb; the kernels stay the same."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from irtest import ir
from irtest.base.errors import RunError
from irtest.ir import dims, limits, types, walk
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import Value
from irtest.ops.control import holds, run_loop

Env = dict[ir.Var, Value]
Sizes = Mapping[str, int]

_STEPS: WeakKeyDictionary[ir.Body, list[tuple[ir.Var, ir.Expr, list[ir.Var]]]] = WeakKeyDictionary()


class Evaluator:
    """Evaluates bodies. Override `apply`, `constant` or `entered` to hook in."""

    def __init__(self, module: ir.Module | None = None) -> None:
        self.module = module

    def apply(self, var: ir.Var, call: ir.Call, operands: Sequence[Value]) -> Value:
        """The value of one op call."""
        return call.op(*operands, **call.attrs)

    def constant(self, constant: ir.Constant) -> Value:
        return constant.data

    def entered(self, body: ir.Body) -> None:
        """Called each time a branch is taken or a loop takes a trip."""

    def run(self, body: ir.Body, arguments: Sequence[Value], sizes: Sizes | None = None) -> Value:
        """The result of a function. `sizes` gives symbols that its parameters do not."""
        known = {**(sizes or {}), **symbol_sizes(body.params, arguments)}
        with np.errstate(all="ignore"):
            return self._body(body, arguments, {}, known)

    def _body(self, body: ir.Body, arguments: Sequence[Value], env: Env, sizes: Sizes) -> Value:
        env.update(zip(body.params, arguments, strict=True))
        for var, expr, finished in _steps(body):
            env[var] = self.evaluate(var, expr, env, sizes)
            for done in finished:
                del env[done]
        return self.atom(body.result, env, sizes)

    def evaluate(self, var: ir.Var, expr: ir.Expr, env: Env, sizes: Sizes) -> Value:
        """The value of one binding, given those before it."""
        try:
            if isinstance(expr, ir.Call):
                operands = [
                    env[x] if type(x) is ir.Var else self.atom(x, env, sizes) for x in expr.operands
                ]
                return self.apply(var, expr, operands)
            return self._structured(var, expr, env, sizes)
        except KERNEL_FAILURES as error:
            raise RunError(f"{describe(var, expr)} failed: {error}", var) from error
        except MemoryError as error:
            raise limits.out_of_memory(describe(var, expr)) from error

    def _structured(self, var: ir.Var, expr: ir.Expr, env: Env, sizes: Sizes) -> Value:
        values = [self.atom(atom, env, sizes) for atom in walk.operands_of(expr)]

        def enter(body: ir.Body, *arguments: Value) -> Value:
            self.entered(body)
            return self._body(body, arguments, env, sizes)

        if isinstance(expr, ir.TupleItem):
            return values[0][expr.index]
        if isinstance(expr, ir.If):
            return enter(expr.then if holds(values[0]) else expr.otherwise)
        if isinstance(expr, ir.Loop):
            trips, condition, *state = values
            empty = empty_stacks(expr, var.type)
            return run_loop(trips, condition, state, lambda *args: enter(expr.body, *args), empty)
        if isinstance(expr, ir.FunctionCall):
            assert self.module is not None
            callee = self.module.by_name[expr.function]
            _check_shapes(callee.params, values)
            return self.run(callee, values)
        return values[0]

    def atom(self, atom: ir.Atom, env: Env, sizes: Sizes) -> Value:
        if isinstance(atom, ir.Var):
            return env[atom]
        if isinstance(atom, ir.Constant):
            return self.constant(atom)
        if isinstance(atom, ir.ShapeExpr):
            return np.array([dims.substitute(dim, sizes) for dim in atom.dims], np.int64)
        assert isinstance(atom, ir.TupleExpr)
        return tuple(self.atom(item, env, sizes) for item in atom.fields)


def symbol_sizes(params: Sequence[ir.Var], arguments: Sequence[Value]) -> dict[str, int]:
    """The value that each symbol takes from these arguments."""
    sites = types.symbol_sites(param.type for param in params)
    return {name: arguments[position].shape[axis] for name, (position, axis) in sites.items()}


def _check_shapes(params: Sequence[ir.Var], arguments: Sequence[Value]) -> None:
    """The type of a call's result holds only if the arguments have the shapes of the parameters."""
    sizes = symbol_sizes(params, arguments)
    for param, argument in zip(params, arguments, strict=True):
        wanted = types.substitute(param.type, sizes)
        if isinstance(wanted, types.TensorType) and wanted.shape is not None:
            shape = np.shape(argument)
            if not types.may_fit(types.TensorType(wanted.dtype, shape), wanted):
                raise ValueError(f"{param.name} must be {wanted}, found the shape {list(shape)}")


def empty_stacks(loop: ir.Loop, result: ir.Type) -> list[tuple[str, list[int]]]:
    """The dtype and shape of each scanned result after no trips; unknown sizes are then 0."""
    assert isinstance(result, types.TupleType)
    stacks = [leaf for item in result.fields[len(loop.state) :] for leaf in types.leaves(item)]
    return [
        (stack.dtype, [dim if isinstance(dim, int) else 0 for dim in stack.shape or (0,)])
        for stack in stacks
    ]


def describe(var: ir.Var, expr: ir.Expr) -> str:
    """A binding as messages name it."""
    what = expr.op.name if isinstance(expr, ir.Call) else type(expr).__name__.lower()
    return f"{what} at {var.place}"


def _steps(body: ir.Body) -> list[tuple[ir.Var, ir.Expr, list[ir.Var]]]:
    """Each binding, with the values that can be freed after it."""
    if (found := _STEPS.get(body)) is None:
        pairs = zip(body.bindings, walk.last_uses(body), strict=True)
        found = _STEPS[body] = [(binding.var, binding.value, done) for binding, done in pairs]
    return found
