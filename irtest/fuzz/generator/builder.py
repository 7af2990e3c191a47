"""The builder that steps grow a graph on. It runs each op as it lands, on one example input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any, TypeVar

import numpy as np
from attrs import frozen

from irtest import ir
from irtest.fuzz.generator.idioms import IDIOMS
from irtest.fuzz.generator.portable import is_portable
from irtest.ir import Error, dims, tensor, types, walk
from irtest.ir.dtypes import Array, is_float, to_numpy
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import Value
from irtest.ops.evaluator import Evaluator

T = TypeVar("T")

EXAMPLE_SIZES = {"n": 3, "m": 2}
"""The symbols that inputs use, and their sizes in the example."""

# A graph has to run at any sizes, and is checked at these.
_TRIED_SIZES = (EXAMPLE_SIZES, {"n": 1, "m": 1}, {"n": 2, "m": 7})
_MAX_ELEMENTS = 50_000
# Names such as exporters give, which may trip up a printer.
_ODD_NAMES = ("/block.0/Op_output_0", "onnx::Add_7", "input:0", "12", "lambda", "np", 'na"ïve')


def is_plain(size: ir.Dim) -> bool:
    """Whether a size is a number or a symbol. One such as `n - 1` can be 0, where many ops fail."""
    return isinstance(size, int) or (size is not None and size.symbol is not None)


def _sizes(var: ir.Var) -> list[ir.Dim]:
    return [size for leaf in types.leaves(var.type) for size in leaf.shape or ()]


class Unfit(Error):
    """What a step drew does not suit its operands. The step is taken back."""


@frozen(eq=False)
class Application:
    """An op or an idiom as a step applied it."""

    name: str
    operands: tuple[ir.Atom | None, ...]
    attrs: Mapping[str, Any]
    result: ir.Var


class GraphBuilder(ir.Builder):
    def __init__(self, for_onnx: bool) -> None:
        super().__init__()
        self.for_onnx = for_onnx
        self.rng = Random(0)
        self.numbers = np.random.default_rng(0)
        self.pool: list[ir.Atom] = []
        """What a step may take as its operand, oldest first."""
        self.applied: list[Application] = []
        """What was applied outside of branches and loops."""
        self.idioms: dict[ir.Var, Application] = {}
        self.hidden: set[ir.Var] = set()
        """The inner values of idioms, which ONNX has no name for."""
        self.examples: dict[ir.Var, Value] = {}
        self.constants_only = False
        """While set, there are constants in place of inputs."""
        self._odd_name = ""

    def seed(self, seed: int) -> None:
        self.rng.seed(seed)
        self.numbers = np.random.default_rng(self.rng.getrandbits(64))
        self._odd_name = self.one(*_ODD_NAMES) if self.chance(0.06) else ""

    def one(self, *options: T) -> T:
        return self.rng.choice(options)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def require(self, holds: object) -> None:
        if not holds:
            raise Unfit("the operands do not suit this step")

    @property
    def inputs(self) -> list[ir.Var]:
        return self._frames[0].params

    def input(
        self, dtype: str, shape: Sequence[ir.Dim], example: Any = None, name: str = "x"
    ) -> ir.Atom:
        """A new input. One with an `example` has a meaning of its own, and joins no pool."""
        self.require(all(map(is_plain, shape)))
        sizes: Any = [dims.substitute(dim, EXAMPLE_SIZES) for dim in shape]
        data = self._ordinary(dtype, sizes) if example is None else np.broadcast_to(example, sizes)
        data = data.astype(to_numpy(dtype))
        if self.constants_only:
            return ir.Constant(data)
        name = f"{name}{self._odd_name}{len(self.inputs)}"
        var = ir.Var(name, tensor(dtype, shape), (name,))
        self.inputs.append(var)
        self.examples[var] = data
        if example is None:
            self.pool.insert(0, var)
        return var

    def _ordinary(self, dtype: str, sizes: list[int]) -> Array:
        if is_float(dtype):
            return self.numbers.standard_normal(sizes)
        if dtype == "bool":
            return np.asarray(self.numbers.random(sizes) < 0.6)
        return self.numbers.integers(0 if dtype.startswith("u") else -9, 10, sizes)

    def example(self, atom: ir.Atom) -> Value:
        if isinstance(atom, ir.Var):
            return self.examples[atom]
        if isinstance(atom, ir.Constant):
            return atom.data
        if isinstance(atom, ir.ShapeExpr):
            return np.array([dims.substitute(dim, EXAMPLE_SIZES) for dim in atom.dims], np.int64)
        return tuple(map(self.example, atom.fields))

    def call(self, op: ir.Op | str, /, *operands: Any, name: str = "", **attrs: Any) -> ir.Var:
        """Apply an op, or an idiom by its ONNX name."""
        if isinstance(op, str) and op in IDIOMS:
            return self._idiom(op, operands, attrs)
        result = super().call(op, *operands, name=name, **attrs)
        call = self.definition(result)
        assert isinstance(call, ir.Call) and isinstance(result, ir.Var)
        self._note(Application(call.op.name, call.operands, call.attrs, result))
        return result

    def _idiom(self, name: str, operands: Sequence[Any], attrs: dict[str, Any]) -> ir.Var:
        atoms = tuple(None if operand is None else self.atom(operand) for operand in operands)
        bindings = self._frames[-1].open
        start, known = len(bindings), len(self.applied)
        # ONNX stores a float attribute in 32 bits.
        floats = {key: float(np.float32(x)) for key, x in attrs.items() if isinstance(x, float)}
        result = IDIOMS[name](self, *atoms, **attrs | floats)
        if len(bindings) == start or bindings[-1].var is not result:
            result = self.bind(result)
        assert isinstance(result, ir.Var) and atoms[0] is not None
        self.require(not self.for_onnx or is_portable(name, [self.operand(atoms[0])], attrs))
        del self.applied[known:]
        self.hidden.update(binding.var for binding in bindings[start:-1])
        self.idioms[result] = Application(name, atoms, attrs, result)
        self._note(self.idioms[result])
        return result

    def _note(self, application: Application) -> None:
        if len(self._frames) == 1:
            self.applied.append(application)

    def emit(self, expr: ir.Expr, name: str = "") -> ir.Var:
        inferred = self.infer(expr)
        self.require(all(c.holds(sizes) for c in inferred.conditions for sizes in _TRIED_SIZES))
        if self.for_onnx and isinstance(expr, ir.Call):
            operands = [self.operand(atom) for atom in expr.operands]
            self.require(is_portable(expr.op.name, operands, expr.attrs))
        try:
            example = self._run(expr)
        except (Error, *KERNEL_FAILURES) as error:
            raise Unfit(str(error)) from error
        sizes = [array.size for array in (example if isinstance(example, tuple) else [example])]
        self.require(max(sizes, default=0) <= _MAX_ELEMENTS)
        if 0 in sizes:
            # Only a step that starts with an empty tensor wants one.
            self.require(any(0 in _sizes(var) for var in walk.free_vars(expr)))
        var = self.append(expr, inferred.fact, name or self._odd_name)
        self.examples[var] = example
        return var

    def _run(self, expr: ir.Expr) -> Value:
        if isinstance(expr, ir.Call):
            return expr.op(*map(self.example, expr.operands), **expr.attrs)
        if isinstance(expr, ir.TupleItem):
            return self.example(expr.value)[expr.index]
        if isinstance(expr, ir.If):
            taken = expr.then if self.example(expr.condition) else expr.otherwise
            return self.example(taken.result)
        if isinstance(expr, ir.Loop):
            # The example of a loop is the result of its first trip.
            assert isinstance(expr.body.result, ir.TupleExpr)
            _, *results = self.example(expr.body.result)
            kept = len(expr.state)
            return (*results[:kept], *(scanned[None] for scanned in results[kept:]))
        if isinstance(expr, ir.FunctionCall):
            arguments = list(map(self.example, expr.operands))
            return Evaluator(self.module()).run(self.functions[expr.function], arguments)
        return self.example(expr)

    def values_read(self) -> set[ir.Var]:
        return {var for binding in self._frames[0].open for var in walk.free_vars(binding.value)}

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Take back whatever was added inside, if that ends in an error."""
        main = self._frames[0]
        before = len(main.params), len(main.open), len(self.applied)
        pool, functions = list(self.pool), dict(self.functions)
        try:
            yield
        except Error:
            del main.params[before[0] :], main.open[before[1] :], self.applied[before[2] :]
            self.pool, self.functions = pool, functions
            raise
