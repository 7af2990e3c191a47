"""`check_pass` with passes on other kinds of model than our own."""

import copy
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import irtest
from irtest import check_pass


@pytest.fixture
def proto():
    return onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        main (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {5, 6}> {
            product = MatMul(x, w)
            sum = Add(product, b)
            y = Relu(sum)
        }
    """)


def make_gemm(model):
    """Lowers to the same IR as what it replaces, and needs the two nodes side by side."""
    nodes = model.graph.node
    for at in range(len(nodes) - 1):
        if (nodes[at].op_type, nodes[at + 1].op_type) == ("MatMul", "Add"):
            inputs = [*nodes[at].input, nodes[at + 1].input[1]]
            nodes[at].CopyFrom(onnx.helper.make_node("Gemm", inputs, nodes[at + 1].output))
            del nodes[at + 1]
            return


def test_an_onnx_pass_may_edit_its_copy_in_place(proto):
    original = copy.deepcopy(proto)
    check_pass(make_gemm, proto, must_fire=True, idempotent=True)
    assert proto == original


def test_a_wrong_edit_in_place_is_caught(proto):
    def swap_activation(model):
        model.graph.node[-1].op_type = "Abs"
        return model

    with pytest.raises(AssertionError, match=r"^pass swap_activation changed the meaning"):
        check_pass(swap_activation, proto)


def test_a_path_is_given_as_a_proto_with_its_weights(proto, tmp_path):
    weight = np.arange(4, dtype="float32").reshape(2, 2)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    seen = []
    check_pass(seen.append, tmp_path / "m.onnx")
    assert onnx.numpy_helper.to_array(seen[0].graph.initializer[0]).tolist() == weight.tolist()


def test_our_own_passes_get_the_ir_whatever_the_model(proto):
    assert check_pass([make_gemm, "canonicalize", "fuse"], proto).evidence == "proved"


def unsort(model):
    model.graph.node.reverse()


def misdeclare(model):
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 7


@pytest.mark.parametrize("transform", [unsort, misdeclare])
def test_what_the_onnx_checker_refuses_fails_the_check(transform, proto):
    with pytest.raises(AssertionError, match=f"^pass {transform.__name__} .* not well formed"):
        check_pass(transform, proto)


def test_a_pass_is_not_blamed_for_what_the_checker_refused_before(proto):
    misdeclare(proto)
    assert check_pass(make_gemm, proto).verdict == "equivalent"


def test_a_result_of_another_kind_fails_the_check(proto):
    with pytest.raises(AssertionError, match="returned a GraphProto, and not a ModelProto"):
        check_pass(lambda model: (model.graph, True), proto)


def wrong(model):
    model = copy.deepcopy(model)
    model.graph.node[-1].op_type = "Abs"
    return model


@pytest.mark.parametrize(
    "wrap",
    [
        lambda other, made: [other, made],
        lambda other, made: ("done", other, [made]),
        lambda other, made: {"before": other, "after": made},
        lambda other, made: SimpleNamespace(model=other, optimized=made, modified=True),
    ],
)
@pytest.mark.parametrize("beside", [lambda old: 0, lambda old: old, copy.deepcopy])
def test_a_new_model_is_found_however_it_is_handed_back(wrap, beside, proto):
    with pytest.raises(AssertionError, match="changed the meaning"):
        check_pass(lambda model: wrap(beside(model), wrong(model)), proto)


def test_a_hidden_result_does_not_pass_for_an_unchanged_model(proto):
    with pytest.raises(AssertionError, match="returned a SimpleNamespace, and not a ModelProto"):
        check_pass(lambda model: [SimpleNamespace(best=wrong(model))], proto)


def test_a_pass_that_edits_may_list_what_it_rewrote(proto):
    check_pass(lambda model: make_gemm(model) or ["product", "sum"], proto, must_fire=True)


def test_a_renamed_output_changes_the_signature(proto):
    def rename(model):
        model.graph.output[0].name = model.graph.node[-1].output[0] = "out"

    with pytest.raises(AssertionError, match=r"signature: .*\(y: f32.*\(out: f32"):
        check_pass(rename, proto)


def test_an_onnx_fusion_that_an_identity_blinds_is_not_indifferent_to_spelling(proto):
    with pytest.raises(AssertionError, match=r"(?s)with Identity nodes added.*Gemm"):
        check_pass(make_gemm, proto, indifferent_to_spelling=True)


class TestTorch:
    @pytest.fixture
    def traced(self):
        torch = pytest.importorskip("torch")
        torch.manual_seed(0)

        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.dense = torch.nn.Linear(3, 2)

            def forward(self, x):
                return torch.relu(torch.relu(self.dense(x)))

        return torch.fx.symbolic_trace(Net().eval()), (torch.ones(2, 3),)

    def test_a_sound_fx_pass_with_a_pass_result(self, traced):
        from torch.fx.passes.infra.pass_base import PassResult

        def drop_second_relu(module):
            second = list(module.graph.nodes)[-2]
            second.replace_all_uses_with(second.args[0])
            module.graph.erase_node(second)
            return PassResult(module, True)

        model, examples = traced
        check_pass(drop_second_relu, model, example_inputs=examples, must_fire=True)
        assert len(model.graph.nodes) == 5

    def test_an_edited_graph_is_judged_even_if_the_pass_does_not_recompile(self, traced):
        import torch

        def use_tanh(module):
            list(module.graph.nodes)[-2].target = torch.tanh

        with pytest.raises(AssertionError, match=r"^pass use_tanh changed the meaning"):
            check_pass(use_tanh, traced[0], example_inputs=traced[1])

    def test_weights_are_edited_in_a_copy(self, traced):
        def zero_weights(module):
            module.dense.weight.data.zero_()

        with pytest.raises(AssertionError, match=r"^pass zero_weights changed the meaning"):
            check_pass(zero_weights, traced[0], example_inputs=traced[1])
        assert traced[0].dense.weight.any()

    def test_a_model_that_cannot_be_copied_is_no_fault_of_the_pass(self, traced):
        traced[0].dense.cached = traced[0].dense.weight * 2
        with pytest.raises(irtest.Error, match="deepcopy fails"):
            check_pass(id, traced[0], example_inputs=traced[1])

    def test_respelling_is_refused_and_not_skipped(self, traced):
        with pytest.raises(irtest.Error, match="Module or an ONNX model"):
            check_pass(id, traced[0], example_inputs=traced[1], indifferent_to_spelling=True)


class TestTvm:
    @pytest.fixture
    def relax(self):
        return pytest.importorskip("tvm.relax")

    def module(self, op):
        import tvm.script

        return tvm.script.from_source(f"""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        y = R.{op}(x)
        z = y
        return z
""")

    def test_a_tvm_pass_is_checked_and_named(self, relax):
        check_pass(relax.transform.CanonicalizeBindings(), self.module("exp"), must_fire=True)
        with pytest.raises(AssertionError, match=r"^pass ToNonDataflow did not fire"):
            check_pass(relax.transform.ToNonDataflow(), self.module("exp"), must_fire=True)

    def test_a_module_is_edited_in_a_copy(self, relax):
        def replace_main(module):
            module["main"] = self.module("tanh")["main"]

        model = self.module("exp")
        with pytest.raises(AssertionError, match=r"^pass replace_main changed the meaning"):
            check_pass(replace_main, model)
        assert "R.exp" in model.script()
