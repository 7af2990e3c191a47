"""Python source that runs a module on torch tensors."""

from __future__ import annotations

from typing import Any

from irtest.codegen.constants import ConstantPool, plain_number
from irtest.codegen.numpy_target import NumpyWriter
from irtest.codegen.source import Source, dim_source, keywords_of, literal, quote
from irtest.codegen.torch.spelling import DIRECT, KERNELS, TAKES_NUMBERS
from irtest.ir import (
    Atom,
    Binding,
    Call,
    Constant,
    Function,
    If,
    Loop,
    Module,
    ShapeExpr,
    TupleExpr,
    TupleItem,
    Var,
    types,
    walk,
)
from irtest.ir.inference import fact_of_atom, infer_call
from irtest.ir.op import Structure
from irtest.ir.operand import Fact, Operand
from irtest.ir.text.literals import tuple_text
from irtest.ops.evaluator import empty_stacks

_PACKAGE = "irtest.codegen.torch"
_RESERVED = ("torch", "kernels", "flow")
_DIM_FUNCTIONS = {
    "floordiv": "({} // {})",
    "min": "torch.sym_min({}, {})",
    "max": "torch.sym_max({}, {})",
    "broadcast": "kernels.broadcast_size({}, {})",
}
_PLAIN_DTYPES = ("float32", "float64", "int64")


class TorchWriter(NumpyWriter):
    """Sizes and axes are written as Python numbers where they are known, so the source traces."""

    public_decorator = ""

    def __init__(self, module: Module, pool: ConstantPool) -> None:
        self._tensor_names: dict[int, tuple[Constant, str]] = {}
        self._facts: dict[Var, Fact] = {}
        super().__init__(module, pool)
        self.imports = {("", "torch"), (_PACKAGE, "kernels")} | {
            item for item in self.imports if item[0] == _PACKAGE
        }

    def _function(self, function: Function) -> None:
        for name in _RESERVED:
            self._namer.claim(name)
        for name in [name for name, chosen in self.functions.items() if chosen in _RESERVED]:
            self.functions[name] = self._namer.numbered(name)
        super()._function(function)

    def _binding(self, binding: Binding) -> None:
        expr, var = binding.value, binding.var
        if isinstance(expr, If | Loop):
            self.imports.add((_PACKAGE, "flow"))
        if isinstance(expr, Call):
            function, arguments = self._call(expr)
            self.source.listing(f"{self._define(var)} = {function}(", arguments)
            self._facts[var] = infer_call(expr, list(map(self._operand, expr.operands))).fact
        elif isinstance(expr, If):
            target, seen = self._define(var), self._seen_by(expr)
            then = self._nested(f"{target}_then", expr.then, seen)
            otherwise = self._nested(f"{target}_else", expr.otherwise, seen)
            arguments = [self._atom(expr.condition), then, otherwise, f"[{', '.join(seen)}]"]
            self.source.listing(f"{target} = flow.cond(", arguments)
        elif isinstance(expr, Loop):
            target, seen = self._define(var), self._seen_by(expr)
            body = self._nested(f"{target}_body", expr.body, seen)
            trips, condition, *state = map(self._atom, walk.operands_of(expr))
            arguments = [trips, condition, f"[{', '.join(state)}]", body, f"[{', '.join(seen)}]"]
            if scanned := empty_stacks(expr, var.type):
                arguments.append(f"scanned={literal(scanned)}")
            self.source.listing(f"{target} = flow.loop(", arguments)
        else:
            super()._binding(binding)
            if isinstance(expr, TupleItem):
                self._facts[var] = fact_of_atom(expr.value, self._facts)[expr.index]  # type: ignore[index]
            elif isinstance(expr, Atom):
                self._facts[var] = fact_of_atom(expr, self._facts)

    def _seen_by(self, expr: If | Loop) -> list[str]:
        """The outer values to pass to the bodies, since PyTorch cannot trace a closure reliably."""
        reads = (atom for atom in walk.reads(expr) if isinstance(atom, Var | Constant))
        return [*dict.fromkeys(map(self._atom, reads)), *self._symbols.values()]

    def _call(self, call: Call) -> tuple[str, list[str]]:
        name, keywords = call.op.name, keywords_of(call.attrs, call.op.defaults)
        if name not in DIRECT and name not in KERNELS:
            return "kernels.on_arrays", [quote(name), *map(self._atom, call.operands), *keywords]
        operands = [self._argument(call, at) for at in range(len(call.operands))]
        if name == "arange":
            keywords.append(f"dtype={quote(self._operand(call.operands[0]).dtype)}")
        return DIRECT.get(name, f"kernels.{name}"), [*operands, *keywords]

    def _argument(self, call: Call, position: int) -> str:
        atom, name = call.operands[position], call.op.name
        known = self._operand(atom)
        if isinstance(call.op.domains.get(position), Structure):
            return self._numbers(known) or f"{self._atom(atom)}.reshape(-1).tolist()"
        if position == TAKES_NUMBERS.get(name) and known.dtype in _PLAIN_DTYPES:
            number = plain_number(atom) if isinstance(atom, Constant) else None
            return number or self._atom(atom)
        return self._atom(atom)

    def _numbers(self, known: Operand) -> str | None:
        """The elements as a flat list, if they are known before a run."""
        if known.value is not None:
            return literal([item.item() for item in known.value.flat])
        elements = known.elements()
        if elements is None or None in elements:
            return None
        return self._sizes(elements)

    def _sizes(self, sizes: Any) -> str:
        return f"[{', '.join(dim_source(dim, self._symbol, _DIM_FUNCTIONS) for dim in sizes)}]"

    def _symbols_needed(self, function: Function) -> list[str]:
        """Any symbol may be needed, since inferred sizes are written out too."""
        sites = types.symbol_sites(param.type for param in function.params)
        return list(dict.fromkeys([*super()._symbols_needed(function), *sites]))

    def _operand(self, atom: Atom) -> Operand:
        fact = fact_of_atom(atom, self._facts)
        assert isinstance(fact, Operand)
        return fact

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Constant):
            return self._constant(atom)
        if isinstance(atom, ShapeExpr):
            return f"kernels.sizes({self._sizes(atom.dims)})"
        if isinstance(atom, TupleExpr):
            return tuple_text(map(self._atom, atom.fields))
        return self._names[atom]

    def _constant(self, constant: Constant) -> str:
        if id(constant) not in self._tensor_names:
            array = self._pool.array(constant, self._namer)
            name = array if array.isidentifier() else self._namer.fresh("constant")
            self.preamble.listing(f"{name} = kernels.constant(", [array])
            self._tensor_names[id(constant)] = constant, name
        return self._tensor_names[id(constant)][1]


def write(module: Module, pool: ConstantPool) -> str:
    writer = TorchWriter(module, pool)
    body = Source()
    gap = [""] if writer.preamble.lines else []
    body.lines = [*gap, *writer.preamble.lines, *writer.source.lines]
    heading = "Generated by irtest. Each function takes and returns torch tensors."
    return pool.program(heading, writer.imports, body)
