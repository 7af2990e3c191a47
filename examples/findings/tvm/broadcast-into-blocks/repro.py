"""ConvertLayout to NCHW4c pads a bias of a symbolic number of channels, which may be 1.

The bias then reaches only the first channel of each block. With apache-tvm-ffi 0.1.15 or later,
the pass crashes instead.
"""

import numpy as np
import tvm
from tvm import relax
from tvm.relax.transform.legalize_ops.adreno import conv2d_NCHWc_OIHWo
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Before:
    @R.function
    def main(
        x: R.Tensor((1, 4, 1, 1), "float32"),
        w: R.Tensor((8, 4, 1, 1), "float32"),
        bias: R.Tensor((1, "c", 1, 1), "float32"),
    ) -> R.Tensor:
        with R.dataflow():
            y = R.add(R.nn.conv2d(x, w), bias)
            R.output(y)
        return y


def run(module: tvm.IRModule, kernels: dict) -> list[float]:
    # TVM compiles a sum only once it knows which side is broadcast.
    module = relax.transform.BindSymbolicVars({"c": 1})(module)
    module = relax.transform.LegalizeOps(kernels)(module)
    machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    inputs = np.zeros((1, 4, 1, 1)), np.zeros((8, 4, 1, 1)), np.ones((1, 1, 1, 1))
    tensors = (tvm.runtime.tensor(x.astype("float32")) for x in inputs)
    return machine["main"](*tensors).numpy().ravel().tolist()


after = relax.transform.ConvertLayout({"relax.nn.conv2d": ["NCHW4c", "OIHW4o"]})(Before)
expected, found = run(Before, {}), run(after, {"relax.nn.conv2d": conv2d_NCHWc_OIHWo})
print(f"before: {expected}\nafter:  {found}")
raise SystemExit(int(found != expected))
