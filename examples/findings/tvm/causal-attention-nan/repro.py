"""LegalizeOps masks scores with 0 before it takes their maximum, so low ones all underflow."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 2, 1, 1), "float32")) -> R.Tensor:
        return R.nn.attention(x, R.negative(x), x, causal_mask="TopLeft")


machine = relax.VirtualMachine(relax.build(Module, "llvm"), tvm.cpu())
x = np.full((1, 2, 1, 1), 11, "float32")
found = machine["main"](tvm.runtime.tensor(x)).numpy().ravel()
print(f"expected: [11, 11]\nfound:    {found}")
raise SystemExit(int(not np.allclose(found, 11)))
