"""Holds values against types, as TVM does at a `match_cast` and where a function starts or ends.

The first mention of a symbol defines it. All else that is not known to hold becomes ops that fail
where TVM's check would.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import tvm
from tvm import relax

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax import fallback
from irtest.frontends.relax.objects import extents_of, found_in, lower_type, plain
from irtest.frontends.relax.sizes import Sizes
from irtest.ir import Atom, Dim, TensorType, TupleExpr, TupleType, dims
from irtest.ir.dtypes import ANY

if TYPE_CHECKING:
    from irtest.frontends.relax.scope import RelaxScope

_TENSOR_LIKE = (relax.TensorType, relax.ShapeType, tvm.ir.PrimType)
_NEVER_FITS = relax.analysis.BaseCheckResult.FAIL_L0


class Matcher:
    """The types that values have are read in `scope`, the wanted ones with `sizes`."""

    def __init__(self, scope: RelaxScope, sizes: Sizes) -> None:
        self._scope, self._sizes, self._b = scope, sizes, scope.b
        self._read_at: dict[Dim, tuple[Atom, int]] = {}
        self._opened: dict[Atom, list[Atom]] = {}

    def match(self, values: Sequence[Atom], have: Sequence[Any], want: Sequence[Any]) -> list[Atom]:
        """The values once they are checked. In `have`, `None` stands for a type not known."""
        triples = list(zip(values, have, want, strict=True))
        for triple in triples:
            self._define(*triple)
        return [self._check(*triple) for triple in triples]

    def result(self, value: Atom, have: Any, want: Any) -> Atom:
        """TVM's passes drop a declared type that the body can never have, so no build checks it."""
        is_typed = not have.is_missing() and not want.is_missing()
        if is_typed and relax.analysis.type_base_check(want, have) == _NEVER_FITS:
            return value
        return self.match([value], [have], [want])[0]

    def check_upper_bounds(self, params: Sequence[Any], bounds: Mapping[str, Any]) -> None:
        """A function may promise these, and a memory plan then holds only within them."""
        for var in found_in([param.ty for param in params], tvm.ir.Var) if bounds else ():
            if self._sizes.defines(var) and isinstance(most := plain(bounds.get(var.name)), int):
                size = self._sizes.dim(var)
                self._b.insist(self._b.op.less_equal(self._sizes.scalar(size), most))
                self._sizes.cap(size, most)

    def _fields(self, value: Atom, have: Any, want: Any) -> list[tuple[Atom, Any, Any]]:
        if not isinstance(value.type, TupleType) or len(value.type.fields) != len(want.fields):
            raise Unsupported(f"cannot match a value of {value.type} against {want}")
        is_tuple = isinstance(have, tvm.ir.TupleType)
        haves = have.fields if is_tuple else [None] * len(want.fields)
        if value not in self._opened:
            self._opened[value] = self._scope.fields(value)
        return list(zip(self._opened[value], haves, want.fields, strict=True))

    def _candidates(self, value: Atom, have: Any, want: Any) -> list[list[Dim]]:
        """For each of the wanted extents, the dims that it is known to be."""
        operand, count = self._b.operand(value), len(extents_of(want) or ())
        inferred = operand.shape if isinstance(want, relax.TensorType) else operand.elements()
        declared = self._scope.sizes.of_type(have) if type(have) is type(want) else None
        known = [
            sizes for sizes in (declared, inferred) if sizes is not None and len(sizes) == count
        ]
        return [[sizes[at] for sizes in known if sizes[at] is not None] for at in range(count)]

    def _read(self, value: Atom, want: Any, axis: int) -> Atom:
        is_tensor = isinstance(want, relax.TensorType)
        return self._b.op.gather(self._b.op.shape_of(value) if is_tensor else value, axis)

    def _define(self, value: Atom, have: Any, want: Any) -> None:
        if isinstance(want, tvm.ir.TupleType):
            if not self._is_settled(have, want):
                for triple in self._fields(value, have, want):
                    self._define(*triple)
            return
        for axis, extent in enumerate(extents_of(want) or ()):
            if isinstance(extent, tvm.ir.Var) and self._sizes.is_new(extent):
                size = next(iter(self._candidates(value, have, want)[axis]), None)
                if size is None:
                    read = partial(self._read, value, want, axis)
                    size = self._sizes.local_symbol(extent.name, read)
                    self._read_at[size] = value, axis
                self._sizes.define(extent, size)

    def _is_settled(self, have: Any, want: Any) -> bool:
        """Whether a tuple's type neither defines nor asks anything, so it need not be opened."""
        if not isinstance(have, tvm.ir.TupleType) or have != want:
            return False
        here = self._scope.sizes
        symbols = found_in(want, tvm.ir.Var)
        return all(self._sizes.defines(s) and self._sizes.dim(s) == here.dim(s) for s in symbols)

    def _check(self, value: Atom, have: Any, want: Any) -> Atom:
        if isinstance(want, tvm.ir.TupleType):
            if self._is_settled(have, want):
                return value
            triples = self._fields(value, have, want)
            checked_fields = tuple(self._check(*triple) for triple in triples)
            same = all(new is old for new, (old, _, _) in zip(checked_fields, triples, strict=True))
            return value if same else TupleExpr(checked_fields)
        if not isinstance(want, _TENSOR_LIKE):
            return value
        checked = self._check_kind(value, have, want)
        extents = extents_of(want) or []
        for axis, known in enumerate(self._candidates(checked, have, want)):
            size = self._sizes.dim(extents[axis])
            if size in known or self._read_at.get(size) == (value, axis):
                continue
            if isinstance(want, relax.TensorType):
                checked = self._with_size(checked, axis, size)
            else:
                found = self._read(checked, want, axis)
                self._b.insist(self._b.op.equal(found, self._sizes.scalar(size)))
        if isinstance(want, relax.TensorType) and want.shape is not None and not extents:
            self._check_shape(checked, have, want)
        if checked is not value:
            self._b.checks.append(checked)
        return checked

    def _check_kind(self, value: Atom, have: Any, want: Any) -> Atom:
        """The dtype and the rank."""
        operand, wanted = self._b.operand(value), lower_type(want)
        assert isinstance(wanted, TensorType)
        if operand.dtype == ANY and (wanted.dtype != ANY or type(have) is not type(want)):
            return value if have is None else fallback.checked_object(self._scope, value, want)
        other_kind = isinstance(have, _TENSOR_LIKE) and type(have) is not type(want)
        other_rank = None not in (operand.rank, wanted.rank) and operand.rank != wanted.rank
        if other_kind or other_rank or wanted.dtype not in (ANY, operand.dtype):
            raise Unsupported(f"a value of {have or value.type} can never match {want}")
        if wanted.rank is not None and operand.rank is None:
            return self._b.op.transpose(value, perm=tuple(range(wanted.rank)))
        if isinstance(want, relax.ShapeType) and want.ndim >= 0 and operand.size != want.ndim:
            return self._with_size(value, 0, want.ndim)
        return value

    def _with_size(self, value: Atom, axis: int, size: Dim) -> Atom:
        if dims.differ(self._b.operand(value).dim(axis), size):
            self._b.insist(self._b.atom(False))
            return value
        # A split into one part fails unless the size fits, as a condition that `diff` can solve.
        return self._b.item(self._b.op.split(value, self._sizes.vector([size]), axis=axis), 0)

    def _check_shape(self, value: Atom, have: Any, want: Any) -> None:
        """For a type whose shape is a variable with unknown contents."""
        if isinstance(want.shape, tvm.ir.Var) and have != want:
            shape = self._scope.value(want.shape)
            self._b.insist(self._b.op.equal(self._b.op.shape_of(value), shape))
