"""A module with all floats in one dtype, in which its gradient rules then write their constants."""

from __future__ import annotations

import numpy as np

from irtest.ir import Atom, Binding, Call, Constant, Module, TensorType, types
from irtest.ir.dtypes import is_float
from irtest.ir.op import Attrs, Role, Structure
from irtest.ir.signatures import entry
from irtest.ir.walk import constants_in
from irtest.passes.rewriter import Rewriter, Scope

_MASK, _ABSORBED = 1e18, 1e-17


def in_dtype(module: Module, dtype: str) -> Module:
    """`module` must have no calls left. No cast between floats rounds, as its gradient does not."""
    function = entry(module)
    constants = constants_in(function.bindings)
    retyping = _Retyping(dtype, any(map(_is_mask, filter(_floats, constants))))
    params = [
        retyping.param(
            param.name,
            TensorType(dtype, types.leaves(param.type)[0].shape) if _floats(param) else param.type,
            param.sources,
        )
        for param in function.params
    ]
    result = retyping.copy_body(function, params, Scope(module))
    retyping.function(result, outputs=function.outputs)
    return retyping.module()


def _is_mask(constant: Constant) -> bool:
    values = constant.data.astype(np.float32) if constant.data.itemsize < 4 else constant.data
    return bool(((values < -_MASK) & (values > -np.inf)).any())


def _floats(atom: Atom) -> bool:
    return isinstance(atom.type, TensorType) and is_float(atom.type.dtype)


class _Retyping(Rewriter):
    def __init__(self, dtype: str, has_masks: bool) -> None:
        super().__init__()
        self._dtype, self._has_masks = dtype, has_masks
        self._constants: dict[Constant, Constant] = {}

    def copy_atom(self, atom: Atom, scope: Scope) -> Atom:
        if not (isinstance(atom, Constant) and _floats(atom)):
            return super().copy_atom(atom, scope)
        if atom not in self._constants:
            self._constants[atom] = Constant(atom.data.astype(self._dtype, copy=False), atom.name)
        return self._constants[atom]

    def copy_binding(self, binding: Binding, scope: Scope) -> Atom:
        call = binding.value
        if not isinstance(call, Call):
            return self._as(super().copy_binding(binding, scope), self._dtype)
        operands = tuple(self._operand(call, at, scope) for at in range(len(call.operands)))
        attrs = call.attrs
        if call.op.name == "add" and self._has_masks and _floats(binding.var):
            operands = self._without_absorbed(operands)
        if call.op.name == "cast" and _floats(binding.var):
            attrs = Attrs(attrs, dtype=self._dtype)
        return self._as(self.emit(Call(call.op, operands, attrs), binding.var.name), self._dtype)

    def _without_absorbed(self, terms: tuple[Atom, ...]) -> tuple[Atom, ...]:
        """A term that a mask absorbs becomes zero, since no finite difference could measure it."""
        op, size = self.op, self.op.absolute(self.op.add(*terms))
        limit = op.where(op.greater(size, _MASK), op.multiply(size, _ABSORBED), 0.0)
        return tuple(op.where(op.less(op.absolute(term), limit), 0.0, term) for term in terms)

    def _operand(self, call: Call, position: int, scope: Scope) -> Atom:
        atom = call.operands[position]
        as_declared = (
            call.op.role is Role.OPAQUE
            or call.op.name == "bitcast"
            or isinstance(call.op.domains.get(position), Structure)
        )
        if not as_declared:
            return self.copy_atom(atom, scope)
        if isinstance(atom, Constant):
            return atom
        return self._as(self.copy_atom(atom, scope), types.leaves(atom.type)[0].dtype)

    def _as(self, atom: Atom, dtype: str) -> Atom:
        differs = _floats(atom) and types.leaves(atom.type)[0].dtype != dtype
        return self.op.cast(atom, dtype=dtype) if differs else atom
