"""A model that computes in another float dtype."""

from __future__ import annotations

from functools import cache
from typing import TypeVar

import numpy as np
from attrs import evolve

from irtest import ir
from irtest.ir import Error, types, verify, walk
from irtest.ir.dtypes import Array, float_format, is_float
from irtest.ops.conversion import cast
from irtest.passes.rebuild import with_parts

B = TypeVar("B", bound=ir.Body)


def in_precision(module: ir.Module, dtype: str) -> ir.Module:
    """`module` with `dtype` wherever it has its working dtype, inputs and weights included.

    The working dtype is that of its first float input, or else output. Other floats stay.
    """
    ends = [end for f in module.public for end in (*f.params, f.result)]
    floats = (leaf.dtype for end in ends for leaf in types.leaves(end.type) if is_float(leaf.dtype))
    working = next(floats, "float32")
    if working == dtype:
        return module

    def retyped(type_: ir.Type) -> ir.Type:
        if isinstance(type_, ir.TupleType):
            return ir.TupleType(tuple(map(retyped, type_.fields)))
        return evolve(type_, dtype=dtype) if type_.dtype == working else type_

    @cache
    def var(old: ir.Var) -> ir.Var:
        return evolve(old, type=retyped(old.type))

    def atom(old: ir.Atom) -> ir.Atom:
        if isinstance(old, ir.TupleExpr):
            return ir.TupleExpr(tuple(map(atom, old.fields)))
        if isinstance(old, ir.Constant) and old.type.dtype == working:
            return evolve(old, data=_converted(old, dtype))
        return var(old) if isinstance(old, ir.Var) else old

    def binding(old: ir.Binding) -> ir.Binding:
        operands = [atom(operand) for operand in walk.operands_of(old.value)]
        value = with_parts(old.value, operands, [body(b) for b in walk.bodies_of(old.value)])
        if isinstance(value, ir.Call) and value.op.role is ir.Role.OPAQUE:
            raise Error(f"cannot set the precision of the opaque op {value.attrs['label']}")
        if isinstance(value, ir.Call) and value.attrs.get("dtype") == working:
            value = evolve(value, attrs=ir.Attrs(value.attrs, dtype=dtype))
        return ir.Binding(var(old.var), value)

    def body(old: B) -> B:
        blocks = tuple(ir.Block(tuple(map(binding, b.bindings)), b.dataflow) for b in old.blocks)
        params = tuple(map(var, old.params))
        return evolve(old, params=params, blocks=blocks, result=atom(old.result))

    converted = evolve(module, functions=tuple(map(body, module.functions)))
    try:
        verify(converted)
    except Error as error:
        raise Error(f"the model cannot compute in {dtype}: {error}") from None
    return converted


def _converted(constant: ir.Constant, dtype: str) -> Array:
    """Finite numbers stay finite: a mask of -3.4e38 that became -inf would make NaN."""
    wide = constant.data.astype(np.float64)
    largest = float_format(dtype).largest
    return cast(np.where(np.isfinite(wide), wide.clip(-largest, largest), wide), dtype=dtype)
