"""The functions and kernels of a module, and which of them users call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx

from irtest.frontends.relax.objects import attributes_of, identity, plain
from irtest.ir import Error

# Partitioning exports the functions that it hands to a backend, but users do not call them.
_PARTS = frozenset({"Codegen", "Composite", "Primitive"})
_COMPILED_PARTS = frozenset({"external_mods", "const_name_to_constant"})


def as_module(source: Any) -> Any:
    """An `IRModule` for a model. A function alone is `main`."""
    if isinstance(source, relax.Function):
        return tvm.IRModule({"main": source.with_attr("global_symbol", "main")})
    if not isinstance(source, tvm.IRModule):
        kind = type(source).__name__
        raise Error(f"cannot load a {kind}: expected an IRModule or a relax.Function")
    return source


class Library:
    def __init__(self, module: Any) -> None:
        if _COMPILED_PARTS & attributes_of(module.attrs).keys():
            raise Error(
                "the module holds a backend's compiled code, which irtest cannot see into; pass it "
                "as it was before RunCodegen, or build it and pass a function that runs it as b"
            )
        self.sources = {plain(var.name_hint): item for var, item in module.functions.items()}
        self.relax_names = sorted(
            name for name, item in self.sources.items() if isinstance(item, relax.Function)
        )
        if not self.relax_names:
            raise Error("the module has no Relax function; call its kernels with R.call_tir")
        self._marks = {name: attributes_of(item.attrs) for name, item in self.sources.items()}
        self.by_symbol = {
            plain(marks["global_symbol"]): module.get_global_var(name)
            for name, marks in self._marks.items()
            if "global_symbol" in marks
        }
        """The global variable of each function that is linked, by the name that it has there."""
        self._read: set[str] = set()

    def entry_points(self) -> set[str]:
        exported = {
            name
            for name in self.relax_names
            if name == "main"
            or self._marks[name].keys() & {"global_symbol", *_PARTS} == {"global_symbol"}
        }
        functions = map(self.sources.get, self.relax_names)
        called = (
            var.name_hint for item in functions for var in relax.analysis.all_global_vars(item)
        )
        return exported or set(self.relax_names).difference(called)

    def is_relax(self, expr: Any) -> bool:
        """Whether `expr` names a Relax function of the module."""
        is_global = isinstance(expr, tvm.ir.GlobalVar)
        return is_global and isinstance(self.definition(expr), relax.Function)

    def definition(self, var: Any) -> Any:
        if var.name_hint not in self.sources:
            raise Error(f"there is no function {var.name_hint}; pass the IRModule that holds it")
        self._read.add(var.name_hint)
        return self.sources[var.name_hint]

    def formula(self, target: Any, arguments: Sequence[Any]) -> Any:
        """What a call gives, if it is of a kernel that only returns arithmetic on its numbers."""
        kernel = self.definition(target) if isinstance(target, tvm.ir.GlobalVar) else None
        if not isinstance(kernel, tirx.PrimFunc) or not isinstance(kernel.body, tirx.Return):
            return None
        if [getattr(x, "ty", None) for x in arguments] != [param.ty for param in kernel.params]:
            return None
        given = dict(zip(map(identity, kernel.params), arguments, strict=True))
        substitute = tvm.ir.Var, lambda var: given.get(identity(var), var)
        return tvm_ffi.structural_map(kernel.body.value, substitute)

    def unused_kernels(self) -> list[str]:
        """The exported kernels whose definition nothing has asked for."""
        exported = {plain(var.name_hint) for var in self.by_symbol.values()}
        return sorted(exported.difference(self.relax_names, self._read))
