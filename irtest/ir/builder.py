"""Builds functions one binding at a time, inferring each type as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from irtest.base import deadline
from irtest.base.errors import Error, TypeMismatch
from irtest.ir import dims, limits, types
from irtest.ir.control_types import if_type, loop_results, loop_type
from irtest.ir.dims import Dim, Sym
from irtest.ir.dtypes import ANY, array_of
from irtest.ir.expr import (
    ATOMS,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Constant,
    Expr,
    Function,
    FunctionCall,
    If,
    Loop,
    Module,
    ShapeExpr,
    TupleExpr,
    TupleItem,
    Var,
)
from irtest.ir.inference import Inferred, fact_of_atom, infer_call
from irtest.ir.names import Hint
from irtest.ir.op import Attrs, Op, Role, lookup
from irtest.ir.operand import Fact, Operand, fact_of_type, type_of_fact
from irtest.ir.types import TensorType, TupleType, Type

_DRAWS = Role.DRAWS
_hint = cache(Hint)


class _Frame:
    """A body under construction."""

    def __init__(self) -> None:
        self.params: list[Var] = []
        self.blocks: list[Block] = []
        self.open: list[Binding] = []
        self.dataflow = False

    def close_block(self) -> None:
        if self.open:
            self.blocks.append(Block(tuple(self.open), self.dataflow))
            self.open = []


class _Ops:
    """`builder.op.add(x, y)` is `builder.call("add", x, y)`."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def __getattr__(self, name: str) -> Callable[..., Atom]:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self.__dict__[name] = partial(self._builder.call, lookup(name))
        return found


class Builder:
    """Builds the functions of one module, callees first.

    >>> b = Builder()
    >>> x = b.param("x", tensor("float32", ["n", 4]))
    >>> b.function(b.op.add(b.op.relu(x), 1.0))
    >>> module = b.module()

    Operands may be atoms, arrays, lists of integers or dims (an int64 vector), or Python numbers,
    which take the dtype of the call's other data operands.
    """

    def __init__(self) -> None:
        self.op = _Ops(self)
        self.functions: dict[str, Function] = {}
        self.sources: tuple[str, ...] = ()
        """The source names that new values get."""
        self._frames = [_Frame()]
        self._facts: dict[Var, Fact] = {}
        self._definitions: dict[Var, Expr] = {}
        self._streams = 0

    def param(self, name: str, type_: Type, sources: tuple[str, ...] | None = None) -> Var:
        var = Var(name, type_, (name,) if sources is None else sources)
        self._frames[-1].params.append(var)
        return var

    def call(self, op: Op | str, /, *operands: Any, name: str = "", **attrs: Any) -> Atom:
        op = lookup(op) if isinstance(op, str) else op
        if op.role is _DRAWS:
            stream = attrs.setdefault("stream", self._streams)
            self._streams = max(self._streams, stream + 1 if isinstance(stream, int) else 0)
        return self.emit(Call(op, self.operands(op, operands), op.complete(attrs)), name)

    def call_function(self, function: str, /, *operands: Any, name: str = "") -> Atom:
        return self.emit(FunctionCall(function, tuple(map(self.atom, operands))), name)

    def item(self, value: Atom, index: int, name: str = "") -> Atom:
        return self.emit(TupleItem(value, index), name)

    def items(self, value: Atom) -> list[Atom]:
        """Every field of a tuple."""
        if not isinstance(value.type, TupleType):
            raise TypeMismatch(f"expected a tuple, found {value.type}")
        return [self.item(value, index) for index in range(len(value.type.fields))]

    def bind(self, value: Any, name: str = "") -> Atom:
        """Give an atom a binding of its own: `a = b`, or a constant that is not inline."""
        return self.emit(self.atom(value), name)

    def if_(
        self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any], name: str = ""
    ) -> Atom:
        """Each callback emits one branch and returns its result."""
        return self.emit(If(self.atom(condition), self.body(then), self.body(otherwise)), name)

    def loop(
        self,
        trips: Any,
        condition: Any,
        state: Sequence[Any],
        body: Callable[..., Any],
        name: str = "",
        names: Sequence[str] = (),
    ) -> Atom:
        """`body(trip, *state)` emits one trip and returns `(condition, *state, *scanned)`.

        It is called again with wider types for as long as a trip changes the state's shape.
        `names` are the names of its parameters.
        """
        initial = tuple(map(self.atom, state))
        names = names or ["trip", *(["state"] * len(initial))]
        carried = [atom.type for atom in initial]
        streams = self._streams
        while True:
            self._streams = streams
            built = self.body(body, zip(names, [TensorType("int64", ()), *carried], strict=True))
            after = loop_results(built, len(initial))[: len(initial)]
            widened = list(map(types.join, carried, after))
            if widened == carried:
                return self.emit(Loop(self.atom(trips), self.atom(condition), initial, built), name)
            carried = widened

    def body(self, build: Callable[..., Any], params: Iterable[tuple[str, Type]] = ()) -> Body:
        """A nested body. `build` takes its parameters, emits bindings and returns the result."""
        limits.check_nesting(len(self._frames))
        frame = _Frame()
        self._frames.append(frame)
        try:
            result = self.atom(build(*(self.param(*param) for param in params)))
        finally:
            self._frames.pop()
        frame.close_block()
        return Body(tuple(frame.params), tuple(frame.blocks), result)

    @contextmanager
    def block(self, dataflow: bool = False) -> Iterator[None]:
        """Put what is emitted inside into a block of its own."""
        frame = self._frames[-1]
        frame.close_block()
        outer, frame.dataflow = frame.dataflow, dataflow
        try:
            yield
        finally:
            frame.close_block()
            frame.dataflow = outer

    def dataflow(self) -> AbstractContextManager[None]:
        return self.block(dataflow=True)

    @contextmanager
    def source(self, *names: str) -> Iterator[None]:
        """Mark what is emitted inside as coming from these names in the user's model."""
        outer, self.sources = self.sources, names
        try:
            yield
        finally:
            self.sources = outer

    def function(
        self,
        result: Any,
        name: str = "main",
        outputs: Sequence[str] = (),
        public: bool = True,
        attrs: Mapping[str, Any] | None = None,
    ) -> Function:
        """Finish the current function and start the next."""
        if name in self.functions:
            raise Error(f"there is already a function called {name!r}")
        frame, self._frames[0] = self._frames[0], _Frame()
        frame.close_block()
        self.functions[name] = Function(
            tuple(frame.params),
            tuple(frame.blocks),
            self.atom(result),
            name,
            tuple(outputs),
            public,
            Attrs(attrs),
        )
        return self.functions[name]

    def module(self, notes: Iterable[str] = ()) -> Module:
        return Module(tuple(self.functions.values()), tuple(notes))

    def emit(self, expr: Expr, name: str = "") -> Atom:
        """Bind `expr` to a new variable. Subclasses simplify here, so the result is any atom."""
        return self.append(expr, self.infer(expr).fact, name)

    def append(self, expr: Expr, fact: Fact, name: str = "") -> Var:
        """Bind `expr` as it is."""
        deadline.check()
        hint = name or _hint(expr.op.name if isinstance(expr, Call) else "value")
        sources = self.sources or (() if isinstance(hint, Hint) else (hint,))
        var = Var(hint, type_of_fact(fact), sources)
        self._facts[var] = fact
        self._definitions[var] = expr
        self._frames[-1].open.append(Binding(var, expr))
        return var

    def definition(self, atom: Atom) -> Expr | None:
        """The expression that a variable is bound to; `None` for parameters and literals."""
        return self._definitions.get(atom) if isinstance(atom, Var) else None

    def fact(self, atom: Atom) -> Fact:
        return fact_of_atom(atom, self._facts)

    def operand(self, atom: Atom) -> Operand:
        """What is known of a tensor: its dtype, its shape, and its contents if they are known."""
        fact = self._facts.get(atom) if isinstance(atom, Var) else None
        if fact is None:
            fact = self.fact(atom)
        if isinstance(fact, tuple):
            raise TypeMismatch(f"expected a tensor, found the tuple {atom.type}")
        return fact

    def atom(self, value: Any) -> Atom:
        """`value` as an atom. A Python tuple is a tuple, a list a vector, a float a float32."""
        if isinstance(value, ATOMS):
            return value
        if isinstance(value, tuple):
            return TupleExpr(tuple(map(self.atom, value)))
        if isinstance(value, np.ndarray | np.generic):
            return Constant(value)
        if type(value) is list and all(type(item) is int and abs(item) < 2**63 for item in value):
            return Constant(np.array(value, np.int64))
        if isinstance(value, list) and any(isinstance(item, Sym | str) for item in value):
            if not all(isinstance(item, int | np.integer | Sym | str) for item in value):
                raise TypeMismatch(f"a shape holds integers and dims, not {value!r:.80}")
            sizes: Any = tuple(map(dims.as_dim, value))
            return ShapeExpr(sizes)
        try:
            value = np.array(value, object)
        except ValueError:
            raise TypeMismatch("cannot use lists of unequal lengths as an operand") from None
        kinds = {np.dtype(kind).kind for kind in set(map(type, value.reshape(-1)))}
        if not kinds <= set("biuf"):
            raise TypeMismatch(f"cannot use {value.tolist()!r:.80} as an operand")
        dtype = "float32" if "f" in kinds else "bool" if kinds == {"b"} else "int64"
        return Constant(array_of(value, dtype))

    def operands(self, op: Op, values: Sequence[Any]) -> tuple[Atom, ...]:
        """`values` as the operands of `op`, with a dtype for each Python number."""
        for value in values:
            if not isinstance(value, ATOMS):
                break
        else:
            return tuple(values)
        atoms = [None if type(value) in (int, float) else self.atom(value) for value in values]
        if all(atom is not None for atom in atoms):
            return tuple(atoms)  # type: ignore[arg-type]
        dtypes = number_dtypes(op, [None if atom is None else atom.type for atom in atoms])
        return tuple(
            atom or (scalar(value, dtype) if dtype else self.atom(value))
            for atom, value, dtype in zip(atoms, values, dtypes, strict=True)
        )

    def infer(self, expr: Expr) -> Inferred:
        """What would be known of `expr` if it were bound here."""
        if isinstance(expr, Call):
            return infer_call(expr, list(map(self.operand, expr.operands)))
        if isinstance(expr, TupleItem):
            fields = self.fact(expr.value)
            if not isinstance(fields, tuple) or not 0 <= expr.index < len(fields):
                raise TypeMismatch(f"{expr.value.type} has no item {expr.index}")
            return Inferred(fields[expr.index])
        if isinstance(expr, FunctionCall):
            return Inferred(fact_of_type(self._call_type(expr)), unsure=True)
        if isinstance(expr, If):
            return Inferred(fact_of_type(if_type(expr, self.fact)), unsure=True)
        if isinstance(expr, Loop):
            return Inferred(fact_of_type(loop_type(expr, self.fact)), unsure=True)
        if isinstance(expr, TupleExpr):
            types.check_tuple(expr.type)
        return Inferred(self.fact(expr))

    def _call_type(self, call: FunctionCall) -> Type:
        if call.function not in self.functions:
            raise Error(f"{call.function!r} is called before it is defined")
        callee = self.functions[call.function]
        return types.substitute(callee.result.type, symbol_values(callee, call.operands))


def scalar(value: float, dtype: str) -> Constant:
    """A constant of rank 0."""
    return Constant(array_of(value, dtype))


def number_dtypes(op: Op, operands: Sequence[Type | None]) -> list[str | None]:
    """The dtype that a Python number takes at each position; `None` among `operands` is a number.

    Where no other operand says, the answer is `None`: an int is an int64 and a float a float32.
    """
    is_data = [op.elementwise or at not in op.domains for at in range(len(operands))]
    data = (type_ for type_, counts in zip(operands, is_data, strict=True) if counts)
    dtypes = (type_.dtype for type_ in data if isinstance(type_, TensorType))
    shared = next((dtype for dtype in dtypes if dtype not in ("bool", ANY)), None)
    return [shared if counts else None for counts in is_data]


def apply_to_sizes(builder: Builder, function: str, p: Atom, q: Atom) -> Atom:
    """Emit one step of `dims.interpret`, on tensors that hold sizes."""
    if function == "broadcast":
        return builder.op.where(builder.op.equal(p, 1), q, p)
    return builder.call(dims.OP_NAMES.get(function, function), p, q)


def symbol_values(callee: Function, arguments: Sequence[Atom]) -> dict[str, Dim]:
    """What each symbol of `callee` stands for, in the caller's terms."""
    if len(arguments) != len(callee.params):
        count = len(callee.params)
        raise TypeMismatch(f"{callee.name} takes {count} arguments, not {len(arguments)}")
    values: dict[str, Dim] = {}
    for name, (position, axis) in types.symbol_sites(p.type for p in callee.params).items():
        given = arguments[position].type
        shape = (given.shape or ()) if isinstance(given, TensorType) else ()
        values[name] = shape[axis] if axis < len(shape) else None
    for param, argument in zip(callee.params, arguments, strict=True):
        if not types.may_fit(argument.type, types.substitute(param.type, values)):
            wanted = f"{param.name}: {param.type}"
            raise TypeMismatch(f"{callee.name} takes {wanted}, not {argument.type}")
    return values
