"""NumPy source for a run in this process: calls on constants are made once, at compile time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest.codegen.constants import ConstantPool
from irtest.codegen.numpy_target import NumpyWriter
from irtest.io.paging import paged
from irtest.ir import Atom, Binding, Call, Constant, Error, Module, Role, Var, types
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import packed
from irtest.passes.canonical.folding import most_folded


class FoldingWriter(NumpyWriter):
    """Folds calls on constants. It runs the evaluator's kernels, so no bit of a result changes."""

    def __init__(self, module: Module, pool: ConstantPool) -> None:
        self._folded: dict[Var, Constant] = {}
        super().__init__(module, pool)

    def _binding(self, binding: Binding) -> None:
        expr = binding.value
        known = self._value(expr, binding.var) if isinstance(expr, Call) else self._known(expr)
        if known is None:
            super()._binding(binding)
        else:
            self._folded[binding.var] = known

    def _known(self, expr: object) -> Constant | None:
        if isinstance(expr, Var):
            return self._folded.get(expr)
        return expr if isinstance(expr, Constant) else None

    def _value(self, call: Call, var: Var) -> Constant | None:
        """A call that fails is left to the run, which may never reach it."""
        arrays = [known.data for known in map(self._known, call.operands) if known is not None]
        if len(arrays) < len(call.operands) or call.op.role is Role.OPAQUE:
            return None
        if not isinstance(var.type, types.TensorType) or not isinstance(var.type.size, int):
            return None
        if var.type.size > most_folded(arrays):
            return None
        try:
            with np.errstate(all="ignore"):
                return Constant(paged(packed(call.op(*arrays, **call.attrs))))
        except (Error, MemoryError, *KERNEL_FAILURES):
            return None

    def _atom(self, atom: Atom) -> str:
        return super()._atom(self._known(atom) or atom)

    def _free(self, values: Sequence[Var]) -> None:
        # A folded value needs no `del`. Forget it; the pool keeps those that the source reads.
        super()._free([var for var in values if self._folded.pop(var, None) is None])
