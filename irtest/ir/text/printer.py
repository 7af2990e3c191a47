"""Writes the text form, whole or as short lines for reports."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from irtest.ir import walk
from irtest.ir.dims import FUNCTIONS
from irtest.ir.dtypes import SHORT_NAMES
from irtest.ir.expr import Atom, Binding, Call, Constant, Function, Module, ShapeExpr, Var
from irtest.ir.names import Hint, Namer, clean, is_safe
from irtest.ir.op import registry
from irtest.ir.text.layout import Printer
from irtest.ir.text.literals import (
    FORMAT_VERSION,
    NUMBERS,
    implied_sources,
    quote,
    type_text,
    value_text,
)

_BUILT_IN_CALLS = ("block", "complex", "dataflow", "loop", "shape", "symbol")

Store = Callable[[Mapping[str, Constant]], str]
"""Saves large constants elsewhere, and returns the `weights(...)` line that finds them again."""


def print_module(module: Module, elide: bool = False, store: Store | None = None) -> str:
    """The text form. With `elide`, large constants show only their types, and it cannot be read."""
    return "".join(f"{line}\n" for line in _ModulePrinter(module, elide).lines(store))


def print_bindings(
    bindings: Iterable[Binding], names: Mapping[Var, str] | None = None
) -> list[str]:
    """Short lines for reports: no types, no large constants, values under their source names."""
    bindings = list(bindings)
    printer = _ReportPrinter(names)
    printer.name_results(bindings)
    return [line for binding in bindings for line in printer.binding(binding)]


class ShortPrinter(Printer):
    """Prints pieces of a graph for people. Names are the users' own, so it is not always Python."""

    def __init__(self, names: Mapping[Var, str] | None = None) -> None:
        self._given = names or {}
        self._names: dict[Var, str] = {}
        self._uses: dict[str, int] = {}

    def name_results(self, bindings: Sequence[Binding]) -> None:
        """A source op may have become several; give its name to the last, which holds its value."""
        for binding in reversed(bindings):
            if binding.var.sources:
                self.var(binding.var)

    def var(self, var: Var) -> str:
        if var in self._given:
            return self._given[var]
        if var not in self._names:
            name = var.name if var.name in var.sources or not var.sources else var.sources[-1]
            earlier = self._uses[name] = self._uses.get(name, -1) + 1
            self._names[var] = shown(name) + (f"~{earlier}" if earlier else "")
        return self._names[var]

    def atom(self, atom: Atom, number_dtype: str | None = None) -> str:
        if isinstance(atom, ShapeExpr):
            return f"[{', '.join(shown(str(dim)) for dim in atom.dims)}]"
        return super().atom(atom, number_dtype)

    def callee(self, name: str) -> str:
        return shown(name)

    def large(self, constant: Constant) -> str:
        type_ = type_text(constant.type)
        return f"<{shown(constant.name)}: {type_}>" if constant.name else f"<{type_}>"


class _ReportPrinter(ShortPrinter):
    """Shortens float attributes. A structural diff must not, or its two sides could look alike."""

    def attribute(self, value: Any) -> str:
        # ONNX keeps attributes as float32, and users know them by those digits.
        if isinstance(value, float) and 0 < abs(value) < 1e38 and float(np.float32(value)) == value:
            value = float(str(np.float32(value)))
        return super().attribute(value)


def shown(name: str) -> str:
    """A user's name as it is, or quoted where it would break a line or a terminal."""
    return str(name) if name and name.isprintable() else quote(name)


class _ModulePrinter(Printer):
    def __init__(self, module: Module, elide: bool) -> None:
        self.elide = elide
        self._module = module
        self._callees = Namer([*registry(), *_BUILT_IN_CALLS, *FUNCTIONS, *SHORT_NAMES.values()])
        self._functions = {f.name: f.name for f in module.functions if self._callees.claim(f.name)}
        self._large: dict[int, tuple[str, Constant]] = {}
        self._vars: dict[Var, str] = {}
        self._namer = Namer()
        # A variable would hide a constant of its name, so constants keep clear of all of them.
        self._globals = Namer([*NUMBERS, "__metadata__"])

    def lines(self, store: Store | None) -> Iterator[str]:
        yield f"irt_version({FORMAT_VERSION})"
        yield from (f"note({quote(note)})" for note in self._module.notes)
        namers = [self._name_values(function) for function in self._module.functions]
        for function, naming in zip(self._module.functions, namers, strict=True):
            self._namer, self._vars = naming
            yield from ("", "", *self._decorators(function))
            returns = f" -> {type_text(function.result.type)}"
            yield from self.definition(self.callee(function.name), function, returns)
        if self._large:
            yield from ("", "", *self._constants(store))

    def _decorators(self, function: Function) -> Iterator[str]:
        if self.callee(function.name) != function.name:
            yield f"@named({quote(function.name)})"
        if not function.public:
            yield "@private"
        if function.attrs and all(map(is_safe, function.attrs)):
            yield f"@attrs({', '.join(f'{k}={value_text(v)}' for k, v in function.attrs.items())})"
        elif function.attrs:
            pairs = (f"{quote(k)}: {value_text(v)}" for k, v in function.attrs.items())
            yield f"@attrs({{{', '.join(pairs)}}})"
        if function.outputs:
            yield f"@outputs({', '.join(map(quote, function.outputs))})"

    def _name_values(self, function: Function) -> tuple[Namer, dict[Var, str]]:
        bindings = list(walk.all_bindings(function.bindings))
        inner = [p for b in bindings for body in walk.bodies_of(b.value) for p in body.params]
        values = [binding.var for binding in bindings]
        namer = Namer(NUMBERS)
        own = [*function.params, *(v for v in reversed(values) if v.sources == (v.name,)), *inner]
        names = {var: var.name for var in own if namer.claim(var.name)}
        names.update((p, namer.fresh(p.name)) for p in (*function.params, *inner) if p not in names)
        for binding in bindings:
            if binding.var not in names:
                names[binding.var] = _made_up_name(binding, namer)
        for name in names.values():
            self._globals.claim(name)
        return namer, names

    def var(self, var: Var) -> str:
        # Only a malformed module has a variable that nothing binds, but it must print too.
        if var not in self._vars:
            self._vars[var] = self._namer.fresh(var.name)
        return self._vars[var]

    def callee(self, name: str) -> str:
        if name not in self._functions:
            self._functions[name] = self._callees.fresh(name, "function")
        return self._functions[name]

    def body_name(self, loop: Var) -> str:
        return self._globals.numbered("body")

    def large(self, constant: Constant) -> str:
        if id(constant) not in self._large:
            hint = constant.name or "_constant"
            self._large[id(constant)] = self._globals.fresh(hint, "constant"), constant
        return self._large[id(constant)][0]

    def param(self, var: Var) -> str:
        text = f"{self.var(var)}: {type_text(var.type)}"
        if var.name != self.var(var):
            text += f" @ {quote(var.name)}"
        return text if var.sources == (var.name,) else f"{text} @ {value_text(var.sources)}"

    def assignment(self, var: Var, value: str) -> str:
        name = self.var(var)
        text = f"{name}: {type_text(var.type)} = {value}"
        # The parser reads the last `@` as the sources, so they must follow a constant's own `@`.
        if var.sources == implied_sources(name) and not value.endswith(("'", '"')):
            return text
        return f"{text} @ {value_text(var.sources[0] if len(var.sources) == 1 else var.sources)}"

    def _constants(self, store: Store | None) -> Iterator[str]:
        named = dict(self._large.values())
        stored = {name: c for name, c in named.items() if c.type.dtype != "string"}
        if store is not None and stored:
            yield store(stored)
        for name, constant in named.items():
            if self.elide:
                contents = "..."
            elif name not in stored:
                contents = value_text(constant.data.tolist())
            elif store is not None:
                contents = f"weights={quote(name)}"
            else:
                contents = f'base64="{base64.b64encode(constant.bytes().data).decode()}"'
            implied = (constant.name,) if constant.name else ()
            source = "" if implied == implied_sources(name) else f" @ {quote(constant.name)}"
            yield f"{name} = {type_text(constant.type)}({contents}){source}"


def _made_up_name(binding: Binding, namer: Namer) -> str:
    var, expr = binding.var, binding.value
    if not var.sources:
        return namer.fresh("_" + clean(var.name).lstrip("_"))
    if not isinstance(var.name, Hint) and namer.claim(var.name):
        return var.name
    return namer.numbered(expr.op.name if isinstance(expr, Call) else "value")
