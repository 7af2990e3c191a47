"""LegalizeOps takes `group_norm`'s variance as E[x²] - E[x]², which an offset wipes out."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 1, 2), "float32")) -> R.Tensor:
        gamma, beta = R.ones((1,), "float32"), R.zeros((1,), "float32")
        return R.nn.group_norm(x, gamma, beta, num_groups=1, channel_axis=1, axes=[2])


machine = relax.VirtualMachine(relax.build(Module, "llvm"), tvm.cpu())
x = np.array([[[10000, 10002]]], "float32")
found = machine["main"](tvm.runtime.tensor(x)).numpy().ravel()
print(f"expected: [-1, 1]\nfound:    {found}")
raise SystemExit(int(not np.allclose(found, [-1, 1], atol=0.01)))
