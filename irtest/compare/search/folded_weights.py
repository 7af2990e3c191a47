"""Recognises norms, scales and biases folded into a weight, by comparing the numbers themselves.

Such a region is affine, so its coefficients say all there is to say of it. Checking each of them
is surer than trials, in which one weight among thousands hardly shows, and far cheaper.
Coefficients that disagree accuse nobody: that region is left to the trials.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from attrs import evolve, frozen

from irtest.compare.proof.graph import Graph
from irtest.ir import Atom, Binding, Call, Constant, TensorType, Var
from irtest.ir.dtypes import Array

_ULPS = 3
"""What folding in the declared dtype can err by: a sum, a root, a quotient and a product."""

_CHUNK = 1 << 15


@frozen(eq=False)
class _Affine:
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

    def times(self, factor: Array) -> _Affine:
        shift = self.shift * factor
        slack = self.slack * np.abs(factor) + 2 * np.abs(shift)
        return evolve(self, scale=self.scale * factor, shift=shift, slack=slack, plain=False)

    def plus(self, term: Array) -> _Affine:
        shift, plain = self.shift + term, self.plain and not self.shift.any()
        slack = self.slack + np.where(self.shift == 0, 0, np.abs(shift) / 2)
        return evolve(self, shift=shift, slack=slack, plain=plain)


def folded_ops(graph: Graph, a: Sequence[Atom], b: Sequence[Atom]) -> list[Binding]:
    """The ops of `b` that have constants of `a` folded in, provided that nothing else differs."""
    in_a = graph.cone(a)
    if not any(_is_product(binding) for binding in in_a):
        return []
    graph = graph.copy()
    forms: dict[Atom, _Affine] = {}
    by_product: dict[Hashable, list[Var]] = defaultdict(list)
    folded = []
    with np.errstate(all="ignore"):
        for binding in in_a:
            if form := _affine(graph, binding, forms):
                forms[binding.var] = form
                by_product[form.product].append(binding.var)
        by_key = graph.by_key(in_a)
        for binding in graph.cone(b, [binding.var for binding in in_a]):
            twin = by_key.get(graph.key(binding))
            if form := _affine(graph, binding, forms):
                forms[binding.var] = form
            if twin is None and form and form.plain:
                folded.append(binding)
                alike = reversed(by_product.get(form.product, ()))
                twin = next((var for var in alike if _agree(forms[var], form)), None)
            if twin is not None:
                graph.define(binding.var, twin)
    return folded if list(map(graph.resolve, a)) == list(map(graph.resolve, b)) else []


def _is_product(binding: Binding) -> bool:
    call = binding.value
    if not isinstance(call, Call) or call.op.name not in ("conv", "matmul"):
        return False
    weight = call.operands[1]
    return (
        isinstance(weight, Constant)
        and weight.type.dtype in ("float32", "float64")
        and weight.data.size > 0
        and (call.op.name == "conv" or weight.data.ndim == 2)
    )


def _affine(graph: Graph, binding: Binding, forms: dict[Atom, _Affine]) -> _Affine | None:
    call, result = binding.value, binding.var.type
    if isinstance(call, Var):
        return forms.get(call)
    if not isinstance(call, Call) or not isinstance(result, TensorType) or not result.rank:
        return None
    if _is_product(binding):
        value, weight = call.operands
        assert isinstance(weight, Constant)
        is_conv = call.op.name == "conv"
        rows = weight.data.reshape(len(weight.data), -1) if is_conv else weight.data.T
        product = call.op, call.attrs, graph.resolve(value), weight.type
        zeros = np.zeros(len(rows))
        return _Affine(product, rows, 1 if is_conv else result.rank - 1, zeros + 1, zeros, zeros)
    computed = [at for at, atom in enumerate(call.operands) if not isinstance(atom, Constant)]
    if len(computed) != 1 or (form := forms.get(value := call.operands[computed[0]])) is None:
        return None
    constants = [atom.data for atom in call.operands if isinstance(atom, Constant)]
    return _followed_by(form, call, computed[0], constants) if value.type == result else None


def _followed_by(form: _Affine, call: Call, at: int, constants: list[Array]) -> _Affine | None:
    """`form` after one more op, whose operand `at` it is."""
    name, type_ = call.op.name, call.operands[at].type
    assert isinstance(type_, TensorType) and type_.rank
    if name == "batch_norm" and at == 0 and call.attrs["axis"] % type_.rank == form.axis:
        if any(data.shape != form.scale.shape for data in constants):
            return None
        scale, bias, mean, variance = (data.astype(np.float64) for data in constants)
        return form.plus(-mean).times(scale / np.sqrt(variance + call.attrs["epsilon"])).plus(bias)
    if name not in ("add", "subtract", "multiply", "divide") or (name == "divide" and at):
        return None
    shape = (1,) * (type_.rank - constants[0].ndim) + constants[0].shape
    if constants[0].size != shape[form.axis]:
        return None
    number = constants[0].astype(np.float64).reshape(-1)
    if name == "subtract":
        return form.times(np.array(-1.0)).plus(number) if at else form.plus(-number)
    return (
        form.plus(number)
        if name == "add"
        else form.times(1 / number if name == "divide" else number)
    )


def _agree(a: _Affine, b: _Affine) -> bool:
    grid = np.finfo(a.weight.dtype)
    relative, least = _ULPS * float(grid.eps), _ULPS * float(grid.smallest_subnormal)
    # With no shift, the sign of a zero depends on where a negative scale is applied.
    usable = np.isfinite(a.slack) & np.isfinite(a.scale) & ((a.scale > 0) | (a.shift != 0))
    if not (usable & (np.abs(a.shift - b.shift) <= float(grid.eps) * a.slack + least)).all():
        return False
    step = max(_CHUNK // a.weight.shape[1], 1)
    for start in range(0, len(a.weight), step):
        rows = slice(start, start + step)
        wanted = a.weight[rows] * a.scale[rows, None]
        # Written so that an infinite or NaN weight gives NaN, which agrees with nothing.
        if not (np.abs(wanted - b.weight[rows]) - relative * np.abs(wanted)).max() <= least:
            return False
    return True
