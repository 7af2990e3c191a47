"""Recognises norms, scales and biases folded into a weight, by comparing the numbers themselves.

Such a region is affine, so its coefficients say all there is to say of it. Checking each of them
is surer than trials, in which one weight among thousands hardly shows, and far cheaper.
Coefficients that disagree accuse nobody: that region is left to the trials.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from irtest.analysis.affine import Affine, affine_form, is_product
from irtest.compare.proof.graph import Graph
from irtest.ir import Atom, Binding, Var

_ULPS = 3
"""What folding in the declared dtype can err by: a sum, a root, a quotient and a product."""

_CHUNK = 1 << 15


def folded_ops(graph: Graph, a: Sequence[Atom], b: Sequence[Atom]) -> list[Binding]:
    """The ops of `b` that have constants of `a` folded in, provided that nothing else differs."""
    in_a = graph.cone(a)
    if not any(is_product(binding) for binding in in_a):
        return []
    graph = graph.copy()
    forms: dict[Atom, Affine] = {}
    by_product: dict[Hashable, list[Var]] = defaultdict(list)
    folded = []
    with np.errstate(all="ignore"):
        for binding in in_a:
            if form := affine_form(graph, binding, forms):
                forms[binding.var] = form
                by_product[form.product].append(binding.var)
        by_key = graph.by_key(in_a)
        for binding in graph.cone(b, [binding.var for binding in in_a]):
            twin = by_key.get(graph.key(binding))
            if form := affine_form(graph, binding, forms):
                forms[binding.var] = form
            if twin is None and form and form.plain:
                folded.append(binding)
                alike = reversed(by_product.get(form.product, ()))
                twin = next((var for var in alike if _agree(forms[var], form)), None)
            if twin is not None:
                graph.define(binding.var, twin)
    return folded if list(map(graph.resolve, a)) == list(map(graph.resolve, b)) else []


def _agree(a: Affine, b: Affine) -> bool:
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
