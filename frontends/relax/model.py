"""Lowers the functions of a module, callees first."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import tvm
from tvm import relax

from irtest.frontends.relax import rules  # noqa: F401
from irtest.frontends.relax.objects import Unsupported, array_from, attributes_of, identity
from irtest.frontends.relax.scope import Callee, Scope
from irtest.ir import Constant, Error, Function, Module
from irtest.ir.names import Namer

# Partitioning exports the functions that it hands to a backend, but users do not call them.
_PARTS = frozenset({"Codegen", "Composite", "Primitive"})
_SHOWN_PLACES = 3


def as_module(source: Any) -> Any:
    """An `IRModule` for a model. A function alone is `main`."""
    if isinstance(source, relax.Function):
        return tvm.IRModule({"main": source.with_attr("global_symbol", "main")})
    if not isinstance(source, tvm.IRModule):
        raise Error(
            f"cannot load a {type(source).__name__}: expected an IRModule or relax.Function"
        )
    return source


def lower_model(source: Any, opaque: bool) -> Module:
    model = Model(as_module(source))
    for name in model.relax_names:
        model.callee(name)
    if model.unlowered and not opaque:
        lines = [
            f"\n  {label} at {', '.join(places[:_SHOWN_PLACES])}"
            f"{' and more' * (len(places) > _SHOWN_PLACES)}: {reason}"
            for (label, reason), places in sorted(model.unlowered.items())
        ]
        raise Error(f"these have no lowering; allow opaque calls to load them:{''.join(lines)}")
    return Module(tuple(model.functions.values()), tuple(model.notes))


class Model:
    def __init__(self, module: Any) -> None:
        self.sources = {str(var.name_hint): item for var, item in module.functions.items()}
        self.relax_names = sorted(
            name for name, item in self.sources.items() if isinstance(item, relax.Function)
        )
        if not self.relax_names:
            raise Error("the module has no Relax function; call its kernels with R.call_tir")
        self.functions: dict[str, Function] = {}
        self.unlowered: dict[tuple[str, str], list[str]] = defaultdict(list)
        """Where each opaque call stands, by its label and the reason."""
        self.notes: dict[str, None] = {}
        self._public = self._entry_points()
        self._callees: dict[str, Callee | None] = {}
        self._local_names = Namer(self.sources)
        self._constants: dict[int, Constant] = {}

    def _entry_points(self) -> set[str]:
        called = {
            str(var.name_hint)
            for name in self.relax_names
            for var in relax.analysis.all_global_vars(self.sources[name])
        }
        exported = set()
        for name, item in sorted(self.sources.items()):
            marks = attributes_of(item.attrs).keys()
            if isinstance(item, tvm.tirx.PrimFunc):
                if "global_symbol" in marks and name not in called:
                    self.notes[f"the kernel {name} is left out: no Relax function calls it"] = None
            elif name == "main" or ("global_symbol" in marks and not marks & _PARTS):
                exported.add(name)
        return exported or set(self.relax_names) - called

    def is_relax(self, expr: Any) -> bool:
        """Whether `expr` names a Relax function of the module."""
        if not isinstance(expr, tvm.ir.GlobalVar):
            return False
        return isinstance(self.definition(expr), relax.Function)

    def definition(self, var: Any) -> Any:
        if var.name_hint not in self.sources:
            raise Error(f"there is no function {var.name_hint}; pass the IRModule that holds it")
        return self.sources[var.name_hint]

    def callee(self, name: str) -> Callee:
        name = "".join(name)
        if name not in self._callees:
            self._callees[name] = None
            self._callees[name] = Scope(self, name, name in self._public).lower(self.sources[name])
        if (found := self._callees[name]) is None:
            raise Unsupported(f"{name} is recursive, which irtest cannot express")
        return found

    def local_name(self, outer: str, name: str) -> str:
        return self._local_names.fresh(f"{outer}_{name}")

    def constant(self, tensor: Any) -> Constant:
        if identity(tensor) not in self._constants:
            self._constants[identity(tensor)] = Constant(array_from(tensor))
        return self._constants[identity(tensor)]
