"""TVM's own passes, checked by irtest."""

import pytest
import tvm
import tvm_ffi
from tvm import relax
from tvm.relax import transform
from tvm.relax.dpl import is_op, wildcard
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.ops.evaluator import Evaluator
from tests.frontends.relax.support import f32, i64, module_of


@I.ir_module
class Untidy:
    @R.function(private=True)
    def unused(x: R.Tensor((4,), "float32")):
        return R.exp(x)

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32")):
        n, m = T.int64(), T.int64()
        alias = x
        named = R.match_cast(alias, R.Tensor((m, 4), "float32"))
        first = R.matmul(named, w)
        again = R.matmul(named, w)
        dead = R.sin(first)  # noqa: F841
        pair = (first, again)
        with R.dataflow():
            product = R.matmul(R.add(pair[0], pair[1]), w)
            hidden = R.nn.relu(product)
            output = R.nn.relu(R.matmul(hidden, w))
            R.output(output)
        return R.reshape(output, (n * 2, 2))


LINEAR_RELU = is_op("relax.nn.relu")(is_op("relax.matmul")(wildcard(), wildcard()))
fuse_by_pattern = transform.FuseOpsByPattern([("blas.matmul_relu", LINEAR_RELU)])
offload = transform.FuseOpsByPattern([("blas.matmul_relu", LINEAR_RELU)], annotate_codegen=True)

X, IMAGE, IDS = f32(6, 8), f32(2, 3, 6, 6), i64(6, low=0, high=10)
W = [relax.const(f32(8, 8)) for _ in range(3)]
CHANNELS = [relax.const(f32(4, low=0.5)) for _ in range(4)]
op = relax.op


def dense(x=X):
    return op.nn.relu(op.matmul(op.nn.relu(op.matmul(x, W[0])), W[1]))


def convolutional(x=IMAGE):
    y = op.nn.conv2d(x, relax.const(f32(4, 3, 3, 3)), padding=1)
    y = op.nn.batch_norm(y, *CHANNELS, axis=1, training=False)[0]
    return op.nn.max_pool2d(op.nn.relu(y), 2, 2)


def attention(ids=IDS):
    x = op.take(relax.const(f32(10, 8)), ids, 0)
    weights = op.nn.softmax(op.matmul(op.matmul(x, W[0]), op.permute_dims(x)))
    return op.nn.gelu(op.add(op.matmul(weights, x), x))


def branches(x=X, u=f32(8, 3), v=f32(8, 5), w=f32(8, 2)):  # noqa: B008
    return tuple(op.nn.relu(op.matmul(x, weight)) for weight in (u, v, w))


def low_rank(x=X, down=f32(8, 2), up=f32(2, 8)):  # noqa: B008
    return op.matmul(op.sum(x, 0, keepdims=True), op.matmul(down, up))


def after(passes, module):
    return tvm.transform.Sequential(passes)(module)


LEGAL = [transform.LegalizeOps(), transform.AnnotateTIROpPattern()]
DENSE = module_of((6,), main=dense)
MODELS = {
    "convolutional": module_of(main=convolutional),
    "attention": module_of((6,), main=attention),
}


def changed(tvm_pass, before):
    result = tvm_pass(before)
    assert not tvm_ffi.structural_equal(before, result)
    return result


@pytest.mark.parametrize(
    ("tvm_pass", "before"),
    [
        (transform.CanonicalizeBindings(), Untidy),
        (transform.ConvertToDataflow(), Untidy),
        (transform.ToNonDataflow(), Untidy),
        (transform.EliminateCommonSubexpr(), Untidy),
        (transform.DeadCodeElimination(), Untidy),
        (fuse_by_pattern, DENSE),
        (offload, DENSE),
        (transform.MergeCompositeFunctions(), fuse_by_pattern(DENSE)),
        (transform.InlinePrivateFunctions(), fuse_by_pattern(DENSE)),
        *((transform.FuseOps(), after(LEGAL, module)) for module in MODELS.values()),
    ],
    ids=lambda item: item.info.name if isinstance(item, tvm.transform.Pass) else "",
)
def test_a_pass_that_only_rearranges_is_proved_without_running(tvm_pass, before, monkeypatch):
    result = changed(tvm_pass, before)
    monkeypatch.delattr(relax, "build")
    monkeypatch.delattr(Evaluator, "run")
    report = irtest.diff(before, result)
    assert (report.structural_equal, report.evidence) == (False, "proved")


@pytest.mark.parametrize(
    ("tvm_pass", "before"),
    [
        (transform.DecomposeOpsForInference(), MODELS["convolutional"]),
        (transform.CombineParallelMatmul(), module_of(main=branches)),
        (transform.AdjustMatmulOrder(), module_of(main=low_rank)),
        (transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]}), MODELS["convolutional"]),
        *((transform.LegalizeOps(), module) for module in MODELS.values()),
        *((transform.FuseTIR(), after([*LEGAL, transform.FuseOps()], m)) for m in MODELS.values()),
    ],
    ids=lambda item: item.info.name if isinstance(item, tvm.transform.Pass) else "",
)
def test_a_pass_that_rewrites_arithmetic_is_equivalent(tvm_pass, before):
    report = irtest.assert_equivalent(before, changed(tvm_pass, before))
    assert not report.structural_equal


def test_decomposing_a_training_batch_norm_for_inference_is_a_difference():
    before = module_of(main=lambda x=f32(2, 4, 3): op.nn.batch_norm(x, *CHANNELS, axis=1)[0])  # noqa: B008
    result = changed(transform.DecomposeOpsForInference(), before)
    assert irtest.diff(before, result).verdict == "different"
    irtest.assert_equivalent(before, changed(transform.DecomposeOpsForTraining(), before))


def test_check_pass_takes_a_tvm_pass():
    report = irtest.check_pass(transform.CanonicalizeBindings(), Untidy, must_fire=True)
    assert report.evidence == "proved"


def test_check_pass_names_a_faulty_tvm_pass():
    @relax.expr_functor.mutator
    class DropRelu(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return call.args[0] if call.op.name == "relax.nn.relu" else call

    @transform.function_pass(opt_level=0, name="DropRelu")
    def drop_relu(function, module, context):
        return DropRelu().visit_expr(function)

    with pytest.raises(AssertionError, match="DropRelu"):
        irtest.check_pass(drop_relu, DENSE)


WIDE, TALL = f32(2, 1536), f32(1536, 8)


@pytest.mark.parametrize(
    "model",
    [
        lambda x=WIDE, w=TALL: op.matmul(x, w),
        lambda x=WIDE: op.nn.softmax(x),
        lambda x=X: op.nn.gelu_tanh(x),
    ],
    ids=["long_sum", "softmax", "saturating"],
)
def test_the_rounding_inside_a_kernel_is_no_difference(model):
    irtest.check_pass(transform.LegalizeOps(), module_of(main=model), must_fire=True)


def test_a_small_fault_inside_a_long_sum_is_found():
    exact = module_of(main=lambda x=WIDE: op.matmul(x, relax.const(TALL)))
    scaled = module_of(main=lambda x=WIDE: op.matmul(x, relax.const(TALL * 1.001)))
    assert irtest.diff(exact, transform.LegalizeOps()(scaled)).verdict == "different"
