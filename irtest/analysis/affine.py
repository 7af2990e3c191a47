"""A product with a weight, and the norms, scales and shifts after it, as coefficients."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from attrs import evolve, frozen

from irtest import ops
from irtest.analysis.dataflow import Dataflow
from irtest.analysis.links import affine_step
from irtest.ir import Atom, Binding, Call, Constant, TensorType, Var
from irtest.ir.dtypes import Array


@frozen(eq=False)
class Affine:
    """`scale * product + shift` by channel, where the product is of a value and a weight."""

    product: Hashable
    """The op, its attributes, the value and the weight's type."""
    weight: Array
    """One row for each channel."""
    axis: int
    scale: Array
    shift: Array
    slack: Array
    """What computing `shift` step by step can err by, in units of the dtype's epsilon."""
    plain: bool = True
    """Whether it is the product and at most a bias, and so as accurate as any way to compute it."""

    def times(self, factor: Array) -> Affine:
        shift = self.shift * factor
        slack = self.slack * np.abs(factor) + 2 * np.abs(shift)
        return evolve(self, scale=self.scale * factor, shift=shift, slack=slack, plain=False)

    def plus(self, term: Array) -> Affine:
        shift, plain = self.shift + term, self.plain and not self.shift.any()
        slack = self.slack + np.where((self.shift == 0) | (term == 0), 0, np.abs(shift) / 2)
        return evolve(self, shift=shift, slack=slack, plain=plain)


def is_product(binding: Binding) -> bool:
    call = binding.value
    if not isinstance(call, Call) or call.op not in (ops.conv, ops.conv_transpose, ops.matmul):
        return False
    weight = call.operands[1]
    return (
        isinstance(weight, Constant)
        and weight.type.dtype in ("float32", "float64")
        and weight.data.size > 0
        and (call.op is not ops.matmul or weight.data.ndim == 2)
    )


def affine_form(graph: Dataflow, binding: Binding, forms: dict[Atom, Affine]) -> Affine | None:
    call, result = binding.value, binding.var.type
    if isinstance(call, Var):
        return forms.get(call)
    if not isinstance(call, Call) or not isinstance(result, TensorType) or not result.rank:
        return None
    if is_product(binding):
        value, weight = call.operands
        assert isinstance(weight, Constant)
        is_conv, rows = call.op is not ops.matmul, _by_channel(call, weight.data)
        product = call.op, call.attrs, graph.resolve(value), weight.type
        zeros = np.zeros(len(rows))
        return Affine(product, rows, 1 if is_conv else result.rank - 1, zeros + 1, zeros, zeros)
    if not any(atom in forms for atom in call.operands):
        return None
    if call.op is ops.batch_norm:
        return _normalised(forms.get(call.operands[0]), call, result.rank)
    if (step := affine_step(call)) is None or step[0].type != result or step[0] not in forms:
        return None
    form, (_, scale, shift) = forms[step[0]], step
    if scale.size != ((1,) * (result.rank - scale.ndim) + scale.shape)[form.axis]:
        return None
    return (form if (scale == 1).all() else form.times(scale.reshape(-1))).plus(shift.reshape(-1))


def _by_channel(call: Call, weight: Array) -> Array:
    if call.op is ops.matmul:
        return weight.T
    if call.op is ops.conv:
        return weight.reshape(len(weight), -1)
    groups = call.attrs["groups"]
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    return grouped.swapaxes(1, 2).reshape(groups * weight.shape[1], -1)


def _normalised(form: Affine | None, norm: Call, rank: int) -> Affine | None:
    constants = [x.data.astype(np.float64) for x in norm.operands[1:] if isinstance(x, Constant)]
    if form is None or norm.attrs["axis"] % rank != form.axis:
        return None
    if [data.shape for data in constants] != [form.scale.shape] * 4:
        return None
    scale, bias, mean, variance = constants
    return form.plus(-mean).times(scale / np.sqrt(variance + norm.attrs["epsilon"])).plus(bias)
