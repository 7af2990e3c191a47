"""Python source that runs a module on NumPy arrays, by calling the ops' own kernels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from irtest import ir, ops
from irtest.base.errors import CannotRun
from irtest.codegen.constants import ConstantPool
from irtest.codegen.source import (
    BUILTINS,
    Identifiers,
    Source,
    computed_dims,
    dim_source,
    keywords_of,
    literal,
    quote,
)
from irtest.ir import dims, types, walk
from irtest.ir.names import is_safe
from irtest.ir.text.literals import tuple_text
from irtest.ops.evaluator import empty_stacks

RESERVED = (*BUILTINS, "np", "ops", "control", "dims", "lookup", "main")

# Freeing a value below this many elements would only clutter the source.
_WORTH_FREEING = 4096

_DIM_FUNCTIONS = {
    "floordiv": "({} // {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "broadcast": "dims.broadcast({}, {})",
}


class NumpyWriter:
    """Writes one Python function for each function of a module."""

    public_decorator = '@np.errstate(all="ignore")'

    def __init__(self, module: ir.Module, pool: ConstantPool) -> None:
        self.source = Source()
        self.preamble = Source()
        """What runs once, ahead of the functions."""
        self.imports = {("", "numpy as np")}
        self._pool = pool
        self._namer = Identifiers((*RESERVED, *pool.reserved))
        self.functions = {
            name: name if name == "main" else self._namer.fresh(name) for name in module.by_name
        }
        """What each function is called in the source."""
        self._names: dict[ir.Var, str] = {}
        self._symbols: dict[str, str] = {}
        for function in module.functions:
            self._function(function)
        if "main" not in module.by_name and len(module.public) == 1:
            self.source.line()
            self.source.line()
            self.source.line(f"main = {self.functions[module.main.name]}")

    def _function(self, function: ir.Function) -> None:
        self.source.line()
        self.source.line()
        if function.public and self.public_decorator:
            self.source.line(self.public_decorator)
        self.source.listing(f"def {self.functions[function.name]}(", self._params(function), "):")
        with self.source.indented():
            self._read_symbols(function)
            self._bindings(function)
            self.source.line(f"return {self._atom(function.result)}")

    def _params(self, body: ir.Body) -> list[str]:
        return [self._define(param) for param in body.params]

    def _define(self, var: ir.Var) -> str:
        self._names[var] = self._namer.fresh(var.name)
        return self._names[var]

    def _symbols_needed(self, function: ir.Function) -> list[str]:
        return dims.symbols_of(computed_dims(function))

    def _read_symbols(self, function: ir.Function) -> None:
        sites = types.symbol_sites(param.type for param in function.params)
        self._symbols = {}
        for name in self._symbols_needed(function):
            if name not in sites:
                raise CannotRun(f"no input of {function.name} has an axis of size {name!r}")
            position, axis = sites[name]
            self._symbols[name] = self._namer.fresh(name)
            holder = self._names[function.params[position]]
            self.source.line(f"{self._symbols[name]} = {holder}.shape[{axis}]")

    def _bindings(self, body: ir.Body) -> None:
        outer = self.source.owner
        for binding, finished in zip(body.bindings, walk.last_uses(body), strict=True):
            self.source.owner = binding.var
            self._binding(binding)
            self._free(_large(finished))
        self.source.owner = outer

    def _free(self, values: Sequence[ir.Var]) -> None:
        if values:
            self.source.line(f"del {', '.join(self._names[var] for var in values)}")

    def _binding(self, binding: ir.Binding) -> None:
        expr, target = binding.value, self._define(binding.var)
        operands = [self._atom(atom) for atom in walk.operands_of(expr)]
        if isinstance(expr, ir.Call):
            keywords = keywords_of(expr.attrs, expr.op.defaults)
            self.source.listing(f"{target} = {self._op(expr.op)}(", [*operands, *keywords])
        elif isinstance(expr, ir.FunctionCall):
            self.source.listing(f"{target} = {self.functions[expr.function]}(", operands)
        elif isinstance(expr, ir.TupleItem):
            self.source.line(f"{target} = {operands[0]}[{expr.index}]")
        elif isinstance(expr, ir.If):
            self.imports.add(("irtest.ops", "control"))
            self._branch(f"if control.holds({operands[0]}):", expr.then, target)
            self._branch("else:", expr.otherwise, target)
        elif isinstance(expr, ir.Loop):
            self._loop(expr, binding.var, operands)
        else:
            self.source.line(f"{target} = {operands[0]}")

    def _branch(self, header: str, body: ir.Body, target: str) -> None:
        self.source.line(header)
        with self.source.indented():
            self._bindings(body)
            self.source.line(f"{target} = {self._atom(body.result)}")
            own = {binding.var for binding in body.bindings}
            self._free(_large(var for var in walk.free_vars(body.result) if var in own))

    def _nested(self, hint: str, body: ir.Body, seen: Sequence[str] = ()) -> str:
        """Define a function for `body` that also takes `seen`, and give its name."""
        name = self._namer.fresh(hint)
        self.source.gap()
        self.source.listing(f"def {name}(", [*self._params(body), *seen], "):")
        with self.source.indented():
            self._bindings(body)
            self.source.line(f"return {self._atom(body.result)}")
        self.source.line()
        return name

    def _loop(self, loop: ir.Loop, var: ir.Var, operands: Sequence[str]) -> None:
        self.imports.add(("irtest.ops", "control"))
        trip = self._nested(f"{self._names[var]}_body", loop.body)
        trips, condition, *state = operands
        arguments = [trips, condition, f"[{', '.join(state)}]", trip]
        if scanned := empty_stacks(loop, var.type):
            arguments.append(f"scanned={literal(scanned)}")
        self.source.listing(f"{self._names[var]} = control.run_loop(", arguments)

    def _op(self, op: ir.Op) -> str:
        if is_safe(op.name) and getattr(ops, op.name, None) is op:
            self.imports.add(("irtest", "ops"))
            return f"ops.{op.name}"
        self.imports.add(("irtest.ir.op", "lookup"))
        return f"lookup({quote(op.name)})"

    def _atom(self, atom: ir.Atom) -> str:
        if isinstance(atom, ir.Var):
            return self._names[atom]
        if isinstance(atom, ir.Constant):
            return self._pool.array(atom, self._namer)
        if isinstance(atom, ir.ShapeExpr):
            sizes = ", ".join(dim_source(dim, self._symbol, _DIM_FUNCTIONS) for dim in atom.dims)
            if "dims.broadcast(" in sizes:
                self.imports.add(("irtest.ir", "dims"))
            return f"np.array([{sizes}], np.int64)"
        return tuple_text(map(self._atom, atom.fields))

    def _symbol(self, symbol: dims.Symbol) -> str:
        return self._symbols[symbol.name]


def write(module: ir.Module, pool: ConstantPool) -> str:
    writer = NumpyWriter(module, pool)
    heading = "Generated by irtest. Each function takes and returns NumPy arrays."
    return pool.program(heading, writer.imports, writer.source)


def _large(values: Iterable[ir.Var]) -> list[ir.Var]:
    def is_large(var: ir.Var) -> bool:
        sizes = (leaf.size if leaf.is_static else None for leaf in types.leaves(var.type))
        return any(not isinstance(size, int) or size >= _WORTH_FREEING for size in sizes)

    return [var for var in dict.fromkeys(values) if is_large(var)]
