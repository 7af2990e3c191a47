"""FoldBatchnormToConv2D folds the running statistics of a batch norm that uses the batch's own.

`training=True` is the default of `R.nn.batch_norm`, and the pass does not look at it.
"""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

WEIGHT = relax.const(np.ones((1, 1, 1, 1), "float32"))
ONE, ZERO = (relax.const(np.full(1, value, "float32")) for value in (1, 0))


@I.ir_module
class Before:
    @R.function
    def main(x: R.Tensor((1, 1, 1, 2), "float32")) -> R.Tensor:
        with R.dataflow():
            y = R.nn.batch_norm(R.nn.conv2d(x, WEIGHT), ONE, ZERO, ZERO, ONE, 1, training=True)[0]
            R.output(y)
        return y


def run(module: tvm.IRModule) -> np.ndarray:
    machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    return machine["main"](tvm.runtime.tensor(np.array([[[[3, 5]]]], "float32"))).numpy().ravel()


expected, found = run(Before), run(relax.transform.FoldBatchnormToConv2D()(Before))
print(f"before: {expected}\nafter:  {found}")
raise SystemExit(int(not np.allclose(found, expected, atol=1e-3)))
