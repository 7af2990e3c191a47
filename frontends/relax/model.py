"""Lowers the functions of a module, callees first."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import tvm
from attrs import evolve
from tvm import relax

from irtest.base.errors import InvalidModel
from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax import rules  # noqa: F401
from irtest.frontends.relax.library import Library, as_module
from irtest.frontends.relax.machine import summary
from irtest.frontends.relax.objects import array_from, identity, plain
from irtest.frontends.relax.scope import Callee, RelaxScope
from irtest.ir import Constant, Error, Function, Module
from irtest.ir.names import Namer

_SHOWN_PLACES = 3


def lower_model(source: Any, opaque: bool) -> Module:
    module = as_module(source)
    model = RelaxModel(Library(module))
    try:
        for name in model.library.relax_names:
            model.callee(name)
    except Error as error:
        # A function on its own may only lack the module that it came from.
        if module is source and _flaw(module):
            raise InvalidModel(str(error)) from error
        raise
    if flaw := _flaw(module):
        raise InvalidModel(f"TVM finds the module ill-formed: {flaw}")
    if model.unlowered and not opaque:
        lines = [
            f"\n  {label} at {', '.join(places[:_SHOWN_PLACES])}"
            f"{' and more' * (len(places) > _SHOWN_PLACES)}: {reason}"
            for (label, reason), places in sorted(model.unlowered.items())
        ]
        raise Error(f"these have no lowering; allow opaque calls to load them:{''.join(lines)}")
    if unused := model.library.unused_kernels():
        note = f"kernels that no Relax function calls are left out: {', '.join(unused)}"
        model.notes[note] = None
    return Module(tuple(model.functions.values()), tuple(model.notes))


def _flaw(module: Any) -> str | None:
    try:
        if not relax.analysis.check_well_formed(module):
            # A module that was put together by hand may lack nothing but its types.
            relax.analysis.well_formed(relax.transform.Normalize()(module))
    except Exception as error:
        return summary(error)
    return None


class RelaxModel:
    """What the functions of one module share while they are lowered."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.functions: dict[str, Function] = {}
        self.unlowered: dict[tuple[str, str], list[str]] = defaultdict(list)
        """Where each opaque call stands, by its label and the reason."""
        self.notes: dict[str, None] = {}
        self._public = library.entry_points()
        self._callees: dict[str, Callee | None] = {}
        self._copies: dict[str, Callee] = {}
        self.local_names = Namer(library.sources)
        self._constants: dict[int, Constant] = {}
        self._made: list[Any] = []

    def callee(self, name: str) -> Callee:
        name = plain(name)
        if name not in self._callees:
            self._callees[name] = None
            scope = RelaxScope(self, name, name in self._public)
            self._callees[name] = scope.lower(self.library.sources[name])
        if (found := self._callees[name]) is None:
            raise Unsupported(f"{name} is recursive, which irtest cannot express")
        return found

    def callable(self, callee: Callee) -> Callee:
        """A public function tells only the model's caller of its writes, so calls get a copy."""
        if not callee.written or callee.name not in self._public:
            return callee
        if callee.name not in self._copies:
            scope = RelaxScope(self, self.local_names.fresh(callee.name), False)
            self._copies[callee.name] = scope.lower(callee.source)
        return evolve(self._copies[callee.name], bound=callee.bound)

    def new_var(self, type_: Any) -> Any:
        """A variable that is kept, so that no other gets its identity."""
        self._made.append(tvm.ir.Var("made", type_))
        return self._made[-1]

    def constant(self, tensor: Any) -> Constant:
        if identity(tensor) not in self._constants:
            self._constants[identity(tensor)] = Constant(array_from(tensor))
        return self._constants[identity(tensor)]
