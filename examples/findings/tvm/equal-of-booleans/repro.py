"""`equal` of two boolean tensors does not compile: LLVM is given a comparison of floats."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "bool"), y: R.Tensor((2,), "bool")) -> R.Tensor:
        return R.equal(x, y)


relax.build(Module, "llvm")
