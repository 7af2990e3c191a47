"""The inputs that both functions accept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve, frozen

from irtest.analysis.decoders import MASK_NAME, Decoder, find_decoder
from irtest.analysis.size_formulas import read_formula
from irtest.base.errors import Error
from irtest.base.wording import listed
from irtest.compare.options import Options, dim_text
from irtest.compare.proof.interface import InterfaceMismatch
from irtest.ir import Atom, Builder, Dim, Function, Sym, Var, dims, types
from irtest.ir.dims import Known
from irtest.ir.dtypes import ANY, Array, is_float
from irtest.ir.operand import Condition
from irtest.ir.signatures import symbols_in, tensor_type
from irtest.ir.types import Shape, TensorType
from irtest.ops.evaluator import Evaluator, symbol_sizes


@frozen(eq=False)
class Signature:
    """Shared parameters, named as in `a`, and what each side's symbols are in their terms."""

    params: tuple[Var, ...]
    a_symbols: Mapping[str, Dim]
    b_symbols: Mapping[str, Dim]
    bounds: tuple[Condition, ...]
    """The limits that either side or the user puts on the sizes."""
    notes: tuple[str, ...] = ()
    decoder: Decoder | None = None
    """The roles of the inputs, where drawn ones keep to a decoder's conventions."""
    derived: tuple[int, ...] = ()
    """The inputs of a decoder that are not drawn: its positions, and a mask that has to be full."""
    narrowed: tuple[Condition, ...] = ()
    """What `b` declares of the sizes and `a` does not, in the terms of `of_a`."""
    of_a: Signature | None = None
    """That of `a` alone, if `b` declares fewer inputs."""

    @property
    def may_be_empty(self) -> list[str]:
        past = self.decoder.past(self.params) if self.decoder else None
        return [past.symbol.name] if isinstance(past, Sym) and past.symbol else []

    def admits(self, arrays: Sequence[Array]) -> bool:
        pairs = list(zip(self.params, arrays, strict=True))
        if any(tensor_type(param).rank not in (None, array.ndim) for param, array in pairs):
            return False
        sizes = symbol_sizes(self.params, arrays)
        wanted = ((types.substitute(param.type, sizes), array) for param, array in pairs)
        fit = all(types.may_fit(TensorType(ANY, array.shape), type_) for type_, array in wanted)
        return fit and all(bound.holds(sizes) for bound in self.bounds)

    def completed(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """`arrays`, with the values that the derived inputs have."""
        if not self.derived:
            return arrays
        builder = Builder()
        function = builder.function(tuple(self.arguments(builder)))
        return Evaluator().run(evolve(function, params=self.params), arrays)

    def arguments(self, b: Builder) -> list[Atom]:
        """The parameters, with what is emitted for the derived ones in their place."""
        found: list[Atom] = list(self.params)
        for at in self.derived:
            assert self.decoder is not None
            with b.source(self.params[at].name):
                found[at] = self.decoder.emit(b, at, self.params, self.decoder.mask in self.derived)
        return found


class _Narrowing:
    """Equations between the symbols of `a`, solved as they come."""

    def __init__(self) -> None:
        self.values: dict[str, Dim] = {}
        self.unsolved: list[tuple[Dim, Dim]] = []

    def equate(self, p: Dim, q: Dim) -> bool:
        """Make `p` equal `q`, and say if that narrowed. Raises ValueError if they cannot be."""
        p, q = dims.substitute(p, self.values), dims.substitute(q, self.values)
        if p == q or p is None or q is None:
            return False
        if dims.differ(p, q):
            raise ValueError
        for in_a, other in ((p, q), (q, p)):
            if (
                isinstance(in_a, Sym)
                and in_a.symbol
                and in_a.symbol.name not in dims.symbols_of([other])
            ):
                solved = {in_a.symbol.name: other}
                self.values = {name: dims.substitute(v, solved) for name, v in self.values.items()}
                self.values.update(solved)
                return True
        match p - q:
            case Sym(terms=(((dims.Symbol() as unknown,), times), ((), offset))):
                if offset % times:
                    raise ValueError
                return self.equate(dims.symbol(unknown.name), -offset // times)
        self.unsolved.append((p, q))
        return True

    def applied(self, signature: Signature, least: int) -> Signature:
        """`signature` in the symbols that are left. Only a decoder's past may be empty."""
        past = signature.decoder.past(signature.params) if signature.decoder else None
        past = dims.substitute(past, self.values)
        free = {
            name: dims.symbol(name, 0 if dims.symbol(name) == past else least)
            for name in symbols_in(signature.params)
        }

        def final(dim: Dim) -> Dim:
            return dims.substitute(dims.substitute(dim, self.values), free)

        def final_param(param: Var) -> Var:
            dtype, shape = tensor_type(param).dtype, tensor_type(param).shape
            return evolve(param, type=TensorType(dtype, shape and tuple(map(final, shape))))

        stated: list[tuple[str, Dim, Dim]] = [
            (c.relation, c.left, c.right) for c in signature.bounds
        ]
        stated += [("==", p, q) for p, q in self.unsolved]
        bounds = (_condition(relation, final(p), final(q)) for relation, p, q in stated)
        return evolve(
            signature,
            params=tuple(map(final_param, signature.params)),
            a_symbols={name: final(dim) for name, dim in signature.a_symbols.items()},
            b_symbols={name: final(dim) for name, dim in signature.b_symbols.items()},
            bounds=tuple(dict.fromkeys(filter(None, bounds))),
        )


def _condition(relation: Any, p: Dim, q: Dim) -> Condition | None:
    """`None` for one that always holds."""
    if p is None or q is None or p == q or (relation == "<=" and dims.at_most(p, q)):
        return None
    return Condition(relation, p, q)


def joint_signature(
    fa: Function, fb: Function, options: Options, least: int = 1, drawn: bool = False
) -> Signature:
    """`least` is the smallest size of a free symbol. Only `drawn` inputs keep to conventions."""
    declared, narrowing = _declared(fa, fb, options), _Narrowing()
    if drawn:
        declared = _with_conventions(declared, fa, fb, options)
    declared = _with_dims(declared, narrowing, options)
    for p, q in declared.decoder.relations(declared.params) if declared.decoder else ():
        with suppress(ValueError):
            narrowing.equate(p, q)
    own = narrowing.applied(declared, least)
    if impossible := _impossible(own):
        raise Error(f"a accepts no such size: it would take {impossible}")
    in_b = _bounds(fb, declared.b_symbols)
    narrowed = [bound for bound in _bounds(fb, own.b_symbols) if bound not in own.bounds]
    for param, in_a, other in zip(declared.params, own.params, fb.params, strict=True):
        shapes = (tensor_type(x).shape or () for x in (param, in_a, other))
        for size, left, wanted in zip(*shapes, strict=False):
            try:
                if narrowing.equate(size, dims.substitute(wanted, declared.b_symbols)):
                    wanted = dims.substitute(wanted, own.b_symbols)
                    if not _ties_rows_of_a_mask(own.params, left, wanted):
                        narrowed += filter(None, [_condition("==", left, wanted)])
            except ValueError:
                raise _mismatch(in_a, other) from None
    joint = narrowing.applied(evolve(declared, bounds=(*declared.bounds, *in_b)), least)
    if impossible := _impossible(joint):
        raise InterfaceMismatch(f"no size suits both models: it would take {impossible}")
    any_rank = {at for at, param in enumerate(fa.params) if tensor_type(param).shape is None}
    any_rank -= {at for at, param in enumerate(fb.params) if tensor_type(param).shape is None}
    if not narrowed and not any_rank:
        return joint
    params = tuple(fa.params[at] if at in any_rank else x for at, x in enumerate(own.params))
    own = evolve(own, params=params, b_symbols=own.a_symbols)
    return evolve(joint, narrowed=tuple(narrowed), of_a=own)


def _ties_rows_of_a_mask(params: Sequence[Var], p: Dim, q: Dim) -> bool:
    """A mask has a row for each of the batch, even where a graph would let spare ones pass."""
    shapes = [(x.name, shape) for x in params if len(shape := tensor_type(x).shape or ()) > 1]
    of_masks = {shape[0] for name, shape in shapes if MASK_NAME.search(name)}
    of_others = {shape[0] for name, shape in shapes if not MASK_NAME.search(name)}
    pairs = ((p, q), (q, p)) if isinstance(p, Sym) and isinstance(q, Sym) else ()
    return any(x in of_masks - of_others and y in of_others for x, y in pairs)


def _impossible(signature: Signature) -> Condition | None:
    constant = (c for c in signature.bounds if not dims.symbols_of([c.left, c.right]))
    return next((bound for bound in constant if not bound.holds({})), None)


def _declared(fa: Function, fb: Function, options: Options) -> Signature:
    """The inputs as `a` declares them, with a symbol for each unknown size."""
    taken, notes = set(symbols_in(fa.params)), list[str]()
    params = []
    for param, other in zip(fa.params, fb.params, strict=True):
        shape, dtype = _named_shape(param, other, taken), _joint_dtype(param, other, options, notes)
        params.append(Var(param.name, TensorType(dtype, shape), param.sources))
    sites = types.symbol_sites(param.type for param in fb.params)
    b_symbols = {x: (tensor_type(params[at]).shape or ())[axis] for x, (at, axis) in sites.items()}
    a_symbols = {name: dims.symbol(name) for name in symbols_in(fa.params)}
    bounds = tuple(_bounds(fa, a_symbols))
    return Signature(tuple(params), a_symbols, b_symbols, bounds, tuple(notes))


def _with_conventions(
    signature: Signature, fa: Function, fb: Function, options: Options
) -> Signature:
    params, ranges = signature.params, options.ranges
    # The names of either side may be the telling ones.
    renamed = [evolve(p, name=q.name) for p, q in zip(params, fb.params, strict=True)]
    decoder = find_decoder(fa, params) or find_decoder(fb, renamed)
    if decoder is None:
        return signature
    ends = [ranges.get(param.name) for param in params]
    full = [at for at in [decoder.mask] if at is not None and tuple(ends[at] or ()) == (1, 1)]
    derived = (*full, *(at for at in decoder.positions if ends[at] is None))
    return evolve(signature, decoder=decoder, derived=derived)


def _bounds(function: Function, symbols: Mapping[str, Dim]) -> list[Condition]:
    """The conditions in a function's `bounds` attribute: (symbol, least, greatest) for each."""
    found = []
    for name, least, greatest in function.attrs.get("bounds", ()):
        for p, q in ((least, symbols.get(name)), (symbols.get(name), greatest)):
            if p is not None and q is not None and not dims.at_most(p, q):
                found.append(Condition("<=", p, q))
    return found


def _mismatch(param: Var, other: Var) -> InterfaceMismatch:
    return InterfaceMismatch(f"the input {param.name} is {param.type} in a and {other.type} in b")


def _named_shape(param: Var, other: Var, taken: set[str]) -> Shape | None:
    """The shape of an input of `a`, with a fresh symbol for each unknown size."""
    in_a, in_b = tensor_type(param), tensor_type(other)
    if None not in (in_a.rank, in_b.rank) and in_a.rank != in_b.rank:
        raise _mismatch(param, other)
    if in_a.shape is None and in_b.shape is None:
        return None
    sizes = list(in_a.shape or [None] * (in_b.rank or 0))
    for axis, size in enumerate(sizes):
        if size is None:
            name = f"{param.name}_{axis}"
            while name in taken:
                name += "_"
            taken.add(name)
            sizes[axis] = dims.symbol(name)
    return tuple(sizes)


def _with_dims(signature: Signature, narrowing: _Narrowing, options: Options) -> Signature:
    """Applies the user's `dims`: each is a number, a formula of other sizes, or a range."""
    known = dict(signature.b_symbols)
    known |= {name: dims.symbol(name) for name in symbols_in(signature.params)}

    def read(text: str) -> Known:
        found = known.get(text, dims.substitute(read_formula(text, known), known))
        if found is None:
            raise Error(f"there is no dim called {text!r}; there are {listed(known, 24)}")
        return found

    bounds, stated = list(signature.bounds), []
    for name, size in options.dims.items():
        stated.append(f"{name}={dim_text(size)}")
        if isinstance(size, tuple):
            bounds += [Condition("<=", size[0], read(name)), Condition("<=", read(name), size[1])]
            continue
        try:
            narrowing.equate(read(name), read(size) if isinstance(size, str) else size)
        except ValueError:
            forced = dims.substitute(read(name), narrowing.values)
            raise Error(f"{name} cannot be {size}: the models accept only {forced}") from None
    notes = [f"compared only at {', '.join(stated)}"] if stated else []
    return evolve(signature, bounds=tuple(bounds), notes=(*signature.notes, *notes))


def _joint_dtype(param: Var, other: Var, options: Options, notes: list[str]) -> str:
    in_a, in_b = tensor_type(param).dtype, tensor_type(other).dtype
    if in_a == in_b or ANY in (in_a, in_b):
        return in_b if in_a == ANY else in_a
    if not (is_float(in_a) and is_float(in_b)):
        raise _mismatch(param, other)
    if not options.lossy:
        raise InterfaceMismatch(f"{_mismatch(param, other)} (--min-cosine or --rtol would cast it)")
    notes.append(f"the input {param.name} is cast to {in_b} for b")
    return in_a
