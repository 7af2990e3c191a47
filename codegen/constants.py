"""Where generated code keeps its constants: in its text, in a file beside it, or in memory."""

from __future__ import annotations

import base64
import os
import textwrap

import numpy as np

from irtest.codegen import arrays
from irtest.codegen.source import INDENT, WIDTH, Source, literal, quote
from irtest.io.writing import write_whole
from irtest.ir import Constant
from irtest.ir.dtypes import Array, is_float, is_integer
from irtest.ir.names import Namer
from irtest.ir.text import weights

# The most elements of a constant that is written where it is used, and as numbers at all.
_IN_PLACE = 8
_AS_NUMBERS = 64


class ConstantPool:
    """Spells constants exactly. Large ones are declared once, at the top of the source."""

    reserved = ("array", "decode", "stored", "open_weights", "Constant")

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._path = None if path is None else os.fspath(path)
        self.imports: set[tuple[str, str]] = set()
        self._declarations = Source()
        # Keyed by identity, since hashing a constant reads all of it.
        self._declared: dict[int, tuple[Constant, str]] = {}
        self._stored: dict[str, Constant] = {}

    def spell(self, constant: Constant, namer: Namer, named: bool = False) -> str:
        """An expression for the constant's array or, if `named`, for the `Constant` itself."""
        if id(constant) in self._declared:
            return self._declared[id(constant)][1]
        if constant.data.size <= _IN_PLACE and not named:
            return self._expression(constant, "")
        name = namer.fresh(constant.name or "weight")
        self._declared[id(constant)] = constant, name
        text = self._expression(constant, name)
        if text.startswith("array(") and constant.type.dtype != "string":
            text = textwrap.fill(
                text, WIDTH - len(INDENT), subsequent_indent=INDENT * 2, break_on_hyphens=False
            )
        if named:
            self.imports.add(("irtest.ir", "Constant"))
            self._declarations.listing(f"{name} = Constant(", [text, quote(constant.name)])
        else:
            self._declarations.line(f"{name} = {text}")
        return name

    def _expression(self, constant: Constant, name: str) -> str:
        data, dtype = constant.data, quote(constant.type.dtype)
        shape = literal(list(data.shape))
        is_large = data.size > _AS_NUMBERS and data.dtype != object
        if is_large and self._path is not None:
            self.imports.add((arrays.__name__, "open_weights"))
            self._stored[name] = constant
            return f"stored({quote(name)}, {dtype}, {shape})"
        if not is_large and (values := _numbers(constant)) is not None:
            self.imports.add((arrays.__name__, "array"))
            return f"array({values}, {dtype})" if data.size else f"array([], {dtype}, {shape})"
        self.imports.add((arrays.__name__, "decode"))
        encoded = base64.b64encode(constant.bytes().data)
        if not is_large:
            return f'decode({dtype}, {shape}, "{encoded.decode()}")'
        return f'decode({dtype}, {shape}, """\n{_in_lines(encoded)}""")'

    def finish(self) -> list[list[str]]:
        """Write the weights' file. Gives the lines that open it, and the declarations."""
        opening = Source()
        if self._path is not None:
            write_whole(self._path, weights.serialise(self._stored))
            if self._stored:
                fingerprint = weights.fingerprint(self._stored)
                arguments = [quote(self._path), quote(fingerprint), 'globals().get("__file__")']
                opening.listing("stored = open_weights(", arguments)
        return [opening.lines, self._declarations.lines]


class References(ConstantPool):
    """For source that is compiled at once: each constant is a global that holds its array."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Array] = {}

    def spell(self, constant: Constant, namer: Namer, named: bool = False) -> str:
        if id(constant) not in self._declared:
            name = namer.fresh("constant")
            self._declared[id(constant)] = constant, name
            self.arrays[name] = constant.data
        return self._declared[id(constant)][1]


def _in_lines(encoded: bytes) -> str:
    """Wrap base64 text. NumPy does it, since a model has millions of such lines."""
    characters = np.frombuffer(encoded, np.uint8)
    whole = len(encoded) // WIDTH * WIDTH
    rows = characters[:whole].reshape(-1, WIDTH)
    lines = np.pad(rows, [(0, 0), (0, 1)], constant_values=ord("\n"))
    return str(lines.data, "ascii") + encoded[whole:].decode()


def plain_number(constant: Constant) -> str | None:
    """A nameless, finite scalar as a Python number, if that keeps its bits."""
    dtype = constant.type.dtype
    if constant.name or constant.data.ndim or not (is_float(dtype) or is_integer(dtype)):
        return None
    return _numbers(constant) if np.isfinite(float(constant.data)) else None


def _numbers(constant: Constant) -> str | None:
    """The elements as nested lists, if reading those gives back the very same bits."""
    data, dtype = constant.data, constant.type.dtype
    if dtype == "string":
        return literal(data.tolist())
    if data.dtype.kind == "c":
        return None
    values = data
    if is_float(dtype):
        # The shortest decimal that names each number in its own dtype: 0.1, not 0.10000000149.
        values = np.array([float(str(item)) for item in data.flat]).reshape(data.shape)
    with np.errstate(all="ignore"):
        exact = arrays.array(values.tolist(), dtype).tobytes() == data.tobytes()
    return literal(values.tolist()) if exact else None
