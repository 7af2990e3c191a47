"""What the Python targets share: names of values, atoms, nested functions and the whole file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from irtest import ir
from irtest.codegen.constants import ConstantPool
from irtest.codegen.source import Identifiers, Source, import_lines
from irtest.ir import dims, walk
from irtest.ir.text.literals import tuple_text

# Generated code calls these builtins, and so must not shadow them.
_BUILTINS = ("float", "globals", "max", "min")


class Writer:
    """A target sets the fields below, and writes the module as it is constructed."""

    heading: str
    reserved: tuple[str, ...]
    dim_functions: Mapping[str, str]
    """A format for each of `dims.FUNCTIONS`."""

    def __init__(self, pool: ConstantPool) -> None:
        self.source, self.preamble = Source(), Source()
        """The functions, and what runs once ahead of them."""
        self.imports: set[tuple[str, str]] = set()
        self._pool = pool
        self._namer = Identifiers((*_BUILTINS, *self.reserved, *pool.reserved))
        self._names: dict[ir.Var, str] = {}

    def program(self) -> str:
        """The whole source. Writes the weights' file, if there is one."""
        imports = import_lines(self.imports | self._pool.imports)
        groups = [[f'"""{self.heading}"""'], imports, *self._pool.finish(), self.preamble.lines]
        top = "\n\n".join("\n".join(group) for group in groups if group)
        return "\n".join([top, *self.source.lines, ""])

    def _define(self, var: ir.Var) -> str:
        self._names[var] = self._namer.fresh(var.name)
        return self._names[var]

    def _nested(
        self, name: str, body: ir.Body, write: Callable[[ir.Body], None], seen: Sequence[str] = ()
    ) -> str:
        """Define the function `name` for `body`, which also takes `seen`. `write` fills it."""
        self.source.gap()
        with self.source.suite(f"def {name}(", [*map(self._define, body.params), *seen], ")"):
            write(body)
            self.source.line(f"return {self._atom(body.result)}")
        self.source.line("")
        return name

    def _atom(self, atom: ir.Atom) -> str:
        if isinstance(atom, ir.Var):
            return self._names[atom]
        if isinstance(atom, ir.Constant):
            return self._constant(atom)
        if isinstance(atom, ir.ShapeExpr):
            return self._shape(atom)
        return tuple_text(map(self._atom, atom.fields))

    def _constant(self, constant: ir.Constant) -> str:
        return self._pool.spell(constant, self._namer)

    def _shape(self, shape: ir.ShapeExpr) -> str:
        raise NotImplementedError

    def _symbol(self, symbol: dims.Symbol) -> str:
        raise NotImplementedError

    def _sizes(self, sizes: Sequence[ir.Dim]) -> str:
        """A list of dims as source."""

        def apply(function: str, p: str, q: str) -> str:
            if function == "add":
                return f"{p} - {q[1:]}" if q.startswith("-") else f"{p} + {q}"
            if function == "multiply":
                return f"-{q}" if p == "-1" else f"{p} * {q}"
            spelling = self.dim_functions[function]
            if "//" in spelling:
                p, q = (text if text.isalnum() else f"({text})" for text in (p, q))
            if spelling.startswith("dims."):
                self.imports.add(("irtest.ir", "dims"))
            return spelling.format(p, q)

        spelled = (n if n is None else dims.interpret(n, str, self._symbol, apply) for n in sizes)
        return f"[{', '.join(map(str, spelled))}]"


def computed_dims(function: ir.Function) -> list[dims.Known]:
    """The dims of all shape expressions in a function."""
    exprs = [*(binding.value for binding in function.bindings), function.result]
    atoms = (atom for expr in exprs for atom in walk.reads(expr))
    return [dim for atom in atoms if isinstance(atom, ir.ShapeExpr) for dim in atom.dims]
