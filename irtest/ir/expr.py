"""The nodes of the IR. All are immutable, and the operands of every expression are atoms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import xxhash
from attrs import field, frozen

from irtest.base import hooks
from irtest.base.errors import Error
from irtest.io.buffers import contiguous, same_bytes
from irtest.ir.dims import Known
from irtest.ir.dtypes import Array, is_integer
from irtest.ir.op import Attrs, Op
from irtest.ir.operand import Operand, fact_of_array
from irtest.ir.types import TensorType, TupleType, Type

_MAX_HASHED_BYTES = 1 << 17
_SAMPLES = 128
_MIN_DISTINCT_BYTES = 32


@frozen(eq=False, repr=False)
class Var:
    """A value, identified by the object itself.

    `name` is only a hint for printing. `sources` are the names the value had in the user's model.
    """

    name: str
    type: Type
    sources: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        """What messages call the value: its source names, or else its own."""
        return ", ".join(self.sources) or self.name

    def __repr__(self) -> str:
        return f"Var({self.name!r}: {self.type})"


def _read_only(data: Any) -> Array:
    array = contiguous(data)
    if array.dtype.kind in "US":
        if array.dtype.kind == "S":
            array = np.strings.decode(array, "utf-8", "surrogateescape")
        array = np.asarray(array).astype(object)
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    view = array.view()
    view.setflags(write=False)
    return view


@frozen(eq=False, repr=False)
class Constant:
    """A tensor literal. Constants compare by dtype, shape and bytes, so 0.0 is not -0.0.

    The array is not copied; whoever hands it over must not change it afterwards.
    """

    data: Array = field(converter=_read_only)
    name: str = ""
    _has_lookalike: bool = field(default=False, init=False)

    @cached_property
    def fact(self) -> Operand:
        return fact_of_array(self.data)

    @property
    def type(self) -> TensorType:
        return self.fact.type

    @cached_property
    def digest(self) -> int:
        return xxhash.xxh3_128_intdigest(self.bytes().data, seed=0)

    def bytes(self) -> Array:
        """The contents as a vector of uint8."""
        if self.data.dtype == object:
            return np.frombuffer(repr(self.data.tolist()).encode(), np.uint8)
        return self.data.reshape(-1).view(np.uint8)

    @cached_property
    def _hash(self) -> int:
        """A large weight is hashed by a sample of its elements; `__eq__` compares the rest."""
        data = self.data
        if data.dtype == object:
            return hash(self.digest)
        if data.nbytes <= _MAX_HASHED_BYTES:
            return xxhash.xxh3_64_intdigest(data.tobytes())
        # The step is odd, so that the sample does not stay in one column.
        sample = data.reshape(-1)[:: data.size // _SAMPLES | 1].tobytes()
        # Samples of masks and sparse weights look alike, so those are hashed whole.
        tells = len(set(sample)) >= _MIN_DISTINCT_BYTES
        return xxhash.xxh3_64_intdigest(sample) if tells else hash(self.digest)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Constant) or self._hash != other._hash or self.type != other.type:
            return False
        if self.data.nbytes <= _MAX_HASHED_BYTES and self.data.dtype != object:
            return self.data.tobytes() == other.data.tobytes()
        if (self._has_lookalike or other._has_lookalike) and self.digest != other.digest:
            return False
        if same_bytes(self.bytes(), other.bytes()):
            return True
        # Compare digests first from now on, or n weights that hash alike cost n * n reads.
        object.__setattr__(self, "_has_lookalike", True)
        return False

    def __repr__(self) -> str:
        return f"Constant({self.data.tolist() if self.data.size <= 8 else '...'}: {self.type})"


@frozen
class ShapeExpr:
    """A vector of int64 computed from the symbols of the function's parameters."""

    dims: tuple[Known, ...]

    @property
    def type(self) -> TensorType:
        return TensorType("int64", (len(self.dims),))


@frozen
class TupleExpr:
    fields: tuple[Atom, ...]

    @property
    def type(self) -> TupleType:
        return TupleType(tuple(item.type for item in self.fields))


Atom: TypeAlias = Var | Constant | ShapeExpr | TupleExpr
ATOMS = (Var, Constant, ShapeExpr, TupleExpr)
"""For `isinstance`, which is several times slower with a union that it has to build first."""


@frozen
class Call:
    """An op applied to tensors. `attrs` holds every attribute of the op, defaults included."""

    op: Op
    operands: tuple[Atom, ...]
    attrs: Attrs


@frozen
class FunctionCall:
    function: str
    operands: tuple[Atom, ...]


@frozen
class TupleItem:
    value: Atom
    index: int


@frozen(eq=False)
class If:
    """The result of one of two bodies, which have no parameters and see the values around them."""

    condition: Atom
    then: Body
    otherwise: Body


@frozen(eq=False)
class Loop:
    """Runs `body` while `condition` holds, at most `trips` times (an int64; negative means none).

    The body takes `(trip, *state)` and gives `(condition, *state, *scanned)`. The loop gives a
    tuple: the final state, then each scanned value stacked along a new first axis.
    """

    trips: Atom
    condition: Atom
    state: tuple[Atom, ...]
    body: Body


Expr: TypeAlias = Atom | Call | FunctionCall | TupleItem | If | Loop


@frozen(eq=False)
class Binding:
    var: Var
    value: Expr


@frozen(eq=False, repr=False)
class Block:
    """A run of bindings. A dataflow block holds no control flow and no side effects."""

    bindings: tuple[Binding, ...]
    dataflow: bool = False


@frozen(eq=False, repr=False)
class Body:
    params: tuple[Var, ...]
    blocks: tuple[Block, ...]
    result: Atom

    @property
    def bindings(self) -> Iterator[Binding]:
        """The bindings of all blocks in order, without those of nested bodies."""
        return chain.from_iterable([block.bindings for block in self.blocks])


@frozen(eq=False, repr=False)
class Function(Body):
    """A named body that sees nothing but its parameters.

    `outputs` names the tensors of the result, left to right, or is empty. `attrs` marks the
    function (a composite's pattern, say) and never changes what it computes.
    """

    name: str = "main"
    outputs: tuple[str, ...] = ()
    public: bool = True
    attrs: Attrs = field(factory=Attrs)


@frozen(eq=False, repr=False)
class Module:
    """Functions that may call each other, without recursion. `str(module)` is the text form.

    `notes` are what the frontend assumed; reports repeat them.
    """

    functions: tuple[Function, ...]
    notes: tuple[str, ...] = ()

    @cached_property
    def by_name(self) -> Mapping[str, Function]:
        return {function.name: function for function in self.functions}

    @property
    def public(self) -> tuple[Function, ...]:
        return tuple(function for function in self.functions if function.public)

    @property
    def main(self) -> Function:
        """The function called `main`, or else the only public one."""
        if "main" in self.by_name:
            return self.by_name["main"]
        if len(self.public) != 1:
            names = ", ".join(function.name for function in self.public) or "none"
            raise Error(f"expected `main` or exactly one public function, found {names}")
        return self.public[0]

    def __str__(self) -> str:
        return hooks.module_text(self)

    def __repr__(self) -> str:
        return f"<irtest.Module with {', '.join(self.by_name)}>"


def commutes(call: Call) -> bool:
    """Whether the operands may be swapped. A float `maximum` picks 0.0 or -0.0 by their order."""
    if call.op.name not in ("maximum", "minimum"):
        return call.op.commutative
    types = (atom.type for atom in call.operands)
    return all(isinstance(type_, TensorType) and is_integer(type_.dtype) for type_ in types)
