"""Python source that builds a module again, one `Builder` call for each binding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, zip_longest

from irtest import ir
from irtest.codegen.constants import ConstantPool, plain_number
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
from irtest.ir.builder import number_dtypes
from irtest.ir.dims import Symbol
from irtest.ir.names import is_safe
from irtest.ir.text.literals import tuple_text

_FROM_IR = ("Builder", "ShapeExpr", "TupleType", "dims", "symbol", "tensor")
RESERVED = (*BUILTINS, *_FROM_IR, "b", "build")

_LONGEST_LIST = 16

_DIM_FUNCTIONS = {
    "floordiv": "dims.floordiv({}, {})",
    "min": "dims.minimum({}, {})",
    "max": "dims.maximum({}, {})",
    "broadcast": "dims.broadcast({}, {})",
}

Sources = tuple[str, ...]


class BuilderWriter:
    def __init__(self, module: ir.Module, pool: ConstantPool) -> None:
        self.source = Source()
        self.imports = {("irtest.ir", "Builder")}
        self._pool = pool
        self._namer = Identifiers((*RESERVED, *pool.reserved))
        self._names: dict[ir.Var, str] = {}
        self._symbols: dict[Symbol, str] = {}
        self.source.line()
        self.source.line()
        self.source.line("def build():")
        with self.source.indented():
            self.source.line("b = Builder()")
            self._declare_symbols(module)
            for function in module.functions:
                self.source.line()
                self._function(function)
            self.source.line()
            if module.notes:
                self.source.listing("return b.module(notes=[", list(map(quote, module.notes)), "])")
            else:
                self.source.line("return b.module()")

    def _use(self, name: str) -> str:
        self.imports.add(("irtest.ir", name))
        return name

    def _declare_symbols(self, module: ir.Module) -> None:
        def declare(found: Symbol) -> None:
            if found not in self._symbols:
                self._symbols[found] = self._namer.fresh(found.name)
                arguments = quote(found.name) + (f", least={found.least}" if found.least else "")
                self.source.line(f"{self._symbols[found]} = {self._use('symbol')}({arguments})")

        for function in module.functions:
            tensors = [leaf for param in function.params for leaf in types.leaves(param.type)]
            sizes = [dim for tensor in tensors for dim in tensor.shape or ()]
            for dim in [*sizes, *computed_dims(function)]:
                if isinstance(dim, ir.Sym):
                    dims.interpret(dim, lambda _: None, declare, lambda *_: None)

    def _function(self, function: ir.Function) -> None:
        for param in function.params:
            arguments = [quote(param.name), self._type(param.type)]
            if param.sources != (param.name,):
                arguments.append(f"sources={literal(param.sources)}")
            self.source.listing(f"{self._define(param)} = b.param(", arguments)
        self._blocks(function, ())
        given = {"name": function.name, "outputs": [*function.outputs], "public": function.public}
        keywords = keywords_of(given, {"name": "main", "outputs": [], "public": True})
        if function.attrs:
            entries = (f"{quote(key)}: {literal(value)}" for key, value in function.attrs.items())
            keywords.append(f"attrs={{{', '.join(entries)}}}")
        self.source.listing("b.function(", [self._atom(function.result), *keywords])

    def _define(self, var: ir.Var) -> str:
        self._names[var] = self._namer.fresh(var.name)
        return self._names[var]

    @contextmanager
    def _within(self, manager: str | None, arguments: Sequence[str] = ()) -> Iterator[None]:
        if manager is None:
            yield
            return
        self.source.listing(f"with b.{manager}(", arguments, "):")
        with self.source.indented():
            yield

    def _blocks(self, body: ir.Body, around: Sources) -> None:
        """`around` are the source names that the builder has been told when it runs this code."""
        is_open = False
        for block in (block for block in body.blocks if block.bindings):
            manager = "dataflow" if block.dataflow else "block" if is_open else None
            is_open = manager is None
            with self._within(manager):
                self._bindings(block.bindings, around)

    def _bindings(self, bindings: Sequence[ir.Binding], around: Sources) -> None:
        def group(binding: ir.Binding) -> tuple[Sources, ir.Var | None]:
            # Bodies are defined outside `with b.source`, to stay within Python's indentation limit.
            return binding.var.sources, binding.var if walk.bodies_of(binding.value) else None

        for (sources, _), members in groupby(bindings, group):
            run = list(members)
            is_implied = not around and all(sources in ((), (item.var.name,)) for item in run)
            told = () if is_implied else sources
            bodies = self._bodies(run[0], told)
            with self._within(None if is_implied else "source", list(map(quote, sources))):
                for binding in run:
                    self._binding(binding, bodies, told)

    def _bodies(self, binding: ir.Binding, around: Sources) -> list[str]:
        """Define a callback for each body of a branch or a loop, and give their names."""
        bodies = walk.bodies_of(binding.value)
        roles = ("then", "otherwise") if len(bodies) == 2 else ("body",)
        names = [self._namer.fresh(role) for role in roles[: len(bodies)]]
        for name, body in zip(names, bodies, strict=True):
            self.source.gap()
            self.source.listing(f"def {name}(", list(map(self._define, body.params)), "):")
            with self.source.indented():
                self._blocks(body, around)
                self.source.line(f"return {self._atom(body.result)}")
            self.source.line()
        return names

    def _binding(self, binding: ir.Binding, bodies: Sequence[str], told: Sources) -> None:
        expr, var = binding.value, binding.var
        if isinstance(expr, ir.Call):
            method, arguments = self._call(expr)
        else:
            method, arguments = "bind", [self._atom(atom) for atom in walk.operands_of(expr)]
        if isinstance(expr, ir.FunctionCall):
            method, arguments = "call_function", [quote(expr.function), *arguments]
        elif isinstance(expr, ir.TupleItem):
            method, arguments = "item", [*arguments, str(expr.index)]
        elif isinstance(expr, ir.If):
            method, arguments = "if_", [*arguments, *bodies]
        elif isinstance(expr, ir.Loop):
            names = f"names={literal([param.name for param in expr.body.params])}"
            state = f"[{', '.join(arguments[2:])}]"
            method, arguments = "loop", [*arguments[:2], state, *bodies, names]
        # Outside `b.source`, `name=` also sets a source name, so omit it if the value had none.
        default = expr.op.name if isinstance(expr, ir.Call) else "value"
        if var.sources and not (told and var.name == default):
            arguments.append(f"name={quote(var.name)}")
        self.source.listing(f"{self._define(var)} = b.{method}(", arguments)

    def _call(self, call: ir.Call) -> tuple[str, list[str]]:
        pairs = zip_longest(call.operands, _as_numbers(call))
        arguments = [number or self._atom(atom, ranks=[1]) for atom, number in pairs]
        arguments += keywords_of(call.attrs, call.op.defaults)
        if is_safe(call.op.name) and not call.op.name.startswith("_"):
            return f"op.{call.op.name}", arguments
        return "call", [quote(call.op.name), *arguments]

    def _atom(self, atom: ir.Atom, ranks: Sequence[int] = (0, 1)) -> str:
        """An operand as source. Integers and booleans of `ranks` are written as Python's own."""
        if isinstance(atom, ir.Var):
            return self._names[atom]
        if isinstance(atom, ir.Constant):
            dtype, rank = atom.type.dtype, atom.type.rank
            is_plain = (dtype, rank) in (("int64", 1), ("int64", 0), ("bool", 0))
            if is_plain and not atom.name and atom.data.size <= _LONGEST_LIST and rank in ranks:
                return literal(atom.data.tolist())
            return self._pool.operand(atom, self._namer)
        if isinstance(atom, ir.ShapeExpr):
            if any(isinstance(dim, ir.Sym) for dim in atom.dims):
                return self._shape(atom.dims)
            return f"{self._use('ShapeExpr')}({literal(atom.dims)})"
        return tuple_text(map(self._atom, atom.fields))

    def _shape(self, sizes: Sequence[ir.Dim]) -> str:
        spelled = [
            "None" if dim is None else dim_source(dim, self._symbols.__getitem__, _DIM_FUNCTIONS)
            for dim in sizes
        ]
        if any("dims." in text for text in spelled):
            self._use("dims")
        return f"[{', '.join(spelled)}]"

    def _type(self, type_: ir.Type) -> str:
        if isinstance(type_, ir.TupleType):
            return f"{self._use('TupleType')}({tuple_text(map(self._type, type_.fields))})"
        shape = "None" if type_.shape is None else self._shape(type_.shape)
        arguments = quote(type_.dtype) + ("" if type_.shape == () else f", {shape}")
        return f"{self._use('tensor')}({arguments})"


def write(module: ir.Module, pool: ConstantPool) -> str:
    writer = BuilderWriter(module, pool)
    heading = "Generated by irtest. `build()` gives the module."
    return pool.program(heading, writer.imports, writer.source)


def _as_numbers(call: ir.Call) -> list[str | None]:
    """Each operand as a Python number, where the builder would give that the operand's dtype."""
    numbers = [plain_number(x) if isinstance(x, ir.Constant) else None for x in call.operands]
    others = [None if number else x.type for x, number in zip(call.operands, numbers, strict=True)]
    given = zip(call.operands, numbers, number_dtypes(call.op, others), strict=True)
    return numbers if all(not n or _gets_dtype(x, dtype) for x, n, dtype in given) else []


def _gets_dtype(number: ir.Atom, implied: str | None) -> bool:
    dtype = types.leaves(number.type)[0].dtype
    return dtype == implied if implied else dtype in ("float32", "int64")
