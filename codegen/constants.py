"""Where generated code keeps its constants: in its text, in a file beside it, or in memory."""

from __future__ import annotations

import base64
import os
import textwrap
from collections.abc import Iterable

import numpy as np

from irtest.codegen import arrays
from irtest.codegen.source import INDENT, WIDTH, Source, import_lines, literal, quote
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
        self._imported: set[str] = set()
        self._declarations = Source()
        # Keyed by identity, since hashing a constant reads all of it.
        self._declared: dict[int, tuple[Constant, str]] = {}
        self._stored: dict[str, Constant] = {}

    def array(self, constant: Constant, namer: Namer) -> str:
        """An expression for the constant's array."""
        return self._spell(constant, namer, named=False)

    def operand(self, constant: Constant, namer: Namer) -> str:
        """An expression that the builder takes for the constant, name included."""
        return self._spell(constant, namer, named=bool(constant.name))

    def _spell(self, constant: Constant, namer: Namer, named: bool) -> str:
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
            self._imported.add("Constant")
            self._declarations.listing(f"{name} = Constant(", [text, quote(constant.name)])
        else:
            self._declarations.line(f"{name} = {text}")
        return name

    def _expression(self, constant: Constant, name: str) -> str:
        data, dtype = constant.data, quote(constant.type.dtype)
        shape = literal(list(data.shape))
        is_large = data.size > _AS_NUMBERS and data.dtype != object
        if is_large and self._path is not None:
            self._imported.add("open_weights")
            self._stored[name] = constant
            return f"stored({quote(name)}, {dtype}, {shape})"
        if not is_large and (values := _numbers(constant)) is not None:
            self._imported.add("array")
            return f"array({values}, {dtype})" if data.size else f"array([], {dtype}, {shape})"
        self._imported.add("decode")
        encoded = base64.b64encode(constant.bytes().data)
        if not is_large:
            return f'decode({dtype}, {shape}, "{encoded.decode()}")'
        return f'decode({dtype}, {shape}, """\n{_in_lines(encoded)}""")'

    def program(self, heading: str, imports: Iterable[tuple[str, str]], body: Source) -> str:
        """The whole source, once `body` has asked for its constants. Writes the weights' file."""
        homes = {"Constant": "irtest.ir"}
        helpers = [(homes.get(name, arrays.__name__), name) for name in self._imported]
        groups = [
            [f'"""{heading}"""'],
            import_lines([*imports, *helpers]),
            self._save(),
            self._declarations.lines,
        ]
        top = "\n\n".join("\n".join(group) for group in groups if group)
        return "\n".join([top, *body.lines, ""])

    def _save(self) -> list[str]:
        if self._path is None:
            return []
        write_whole(self._path, weights.serialise(self._stored))
        opening = Source()
        if self._stored:
            fingerprint = weights.fingerprint(self._stored)
            arguments = [quote(self._path), quote(fingerprint), 'globals().get("__file__")']
            opening.listing("stored = open_weights(", arguments)
        return opening.lines


class References(ConstantPool):
    """For source that is compiled at once: each constant is a global that holds its array."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Array] = {}

    def array(self, constant: Constant, namer: Namer) -> str:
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
