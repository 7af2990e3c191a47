"""ConvertLayout lets `repeat(axis=None)` flatten a tensor that it has turned to NHWC."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Before:
    @R.function
    def main(
        x: R.Tensor((1, 2, 1, 2), "float32"), w: R.Tensor((2, 2, 1, 1), "float32")
    ) -> R.Tensor:
        with R.dataflow():
            y = R.repeat(R.nn.conv2d(x, w), 1)
            R.output(y)
        return y


def run(module: tvm.IRModule) -> list[float]:
    x = np.arange(4, dtype="float32").reshape(1, 2, 1, 2)
    w = np.eye(2, dtype="float32").reshape(2, 2, 1, 1)
    machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    return machine["main"](tvm.runtime.tensor(x), tvm.runtime.tensor(w)).numpy().tolist()


after = relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})(Before)
expected, found = run(Before), run(after)
print(f"before: {expected}\nafter:  {found}")
raise SystemExit(int(found != expected))
