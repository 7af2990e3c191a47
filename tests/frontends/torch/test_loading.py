"""Every kind of PyTorch model loads, and is left as it was."""

import collections
import copy
import inspect

import pytest
import torch
from torch import nn
from torch.export import Dim

import irtest
from irtest.ir import RunError
from irtest.passes import state
from tests.frontends.torch.support import arrays, assert_runs_like, check, export, floats

X = floats(2, 4)


def network():
    torch.manual_seed(0)
    layers = {"first": nn.Linear(4, 3), "norm": nn.BatchNorm1d(3), "act": nn.ReLU(inplace=True)}
    return nn.Sequential(collections.OrderedDict(layers)).eval()


def input_types(module):
    return {param.name: str(param.type) for param in module.main.params}


def test_every_kind_of_source_gives_the_same_function(tmp_path):
    model = network()
    program = torch.export.export(model, (X,))
    torch.export.save(program, tmp_path / "model.pt2")
    modules = [
        irtest.load(model, (X,)),
        irtest.load(lambda x: model(x), (X,)),
        irtest.load(torch.fx.symbolic_trace(model), X),
        irtest.load(program),
        irtest.load(program.module()),
        irtest.load(tmp_path / "model.pt2"),
        irtest.load(program.run_decompositions()),
    ]
    for module in modules:
        assert_runs_like(module, model, X)
        assert module.notes == ()
        assert irtest.diff(modules[0], module).evidence in ("structural", "proved")


def test_nested_inputs_and_outputs_are_flattened_and_named():
    def model(pair, extra, scale):
        return {"sum": pair[0] + pair[1] * scale, "parts": [extra["mask"] > 0, None, 3]}

    module = irtest.load(model, ((X, X), {"mask": X}, 2))
    assert list(input_types(module)) == ["pair_0", "pair_1", "extra_mask"]
    assert module.main.outputs == ("sum", "parts.0", "parts.2")
    assert module.notes == ("the PyTorch model was traced with scale=2",)
    total, _, three = irtest.compile(module)(*arrays([X, -X, X]))
    assert (total.tolist(), three) == ((-X).tolist(), 3)


def test_a_mapping_holds_keyword_arguments():
    module = irtest.load(lambda *, left, right: left - right, {"right": X, "left": X})
    assert (irtest.compile(module)(left=X.numpy(), right=X.numpy() * 0)[0] == X.numpy()).all()


def test_dynamic_sizes_keep_their_names_and_relations():
    batch = Dim("batch", min=3, max=9)
    shapes = ({0: batch}, {0: 2 * batch, 1: Dim.DYNAMIC})
    function = lambda x, y: (x.repeat(2, 1).sum(1) + y.sum(1)) / y.shape[1]  # noqa: E731
    module = irtest.load(export(function, floats(3, 4), floats(6, 5), shapes=shapes))
    assert list(input_types(module).values()) == ["f32[batch, 4]", "f32[2 * batch, inputs_1_1]"]
    assert module.main.attrs["bounds"] == (("batch", 3, 9),)
    assert_runs_like(module, function, floats(5, 4), floats(10, 1))


def test_a_graph_module_remembers_its_dynamic_sizes():
    program = torch.export.export(network(), (X,), dynamic_shapes=({0: Dim("batch")},))
    assert_runs_like(irtest.load(program.module()), network(), floats(5, 4))


def test_sources_hold_the_module_path_and_the_line():
    def activation(x):
        return x.tanh()

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(4, 4)])

        def forward(self, x):
            return activation(self.layers[0](x))

    module = irtest.load(nn.Sequential(Block()), (X,))
    inner, outer = (inspect.getsourcelines(f)[1] + 1 for f in (activation, Block.forward))
    assert {source for binding in module.main.bindings for source in binding.var.sources} == {
        f"0.layers.0/linear (test_loading.py:{outer})",
        f"0/tanh (test_loading.py:{inner})",
    }


def test_a_culprit_is_named_by_its_module():
    broken = network()
    broken.norm.eps = 0.1
    report = irtest.diff(network(), broken, example_inputs=(X,))
    assert [name.partition(" ")[0] for name in report.culprit.b] == ["norm/batch_norm"]


def test_training_mode_gets_a_note_and_is_lowered_as_it_is():
    model = network().train()
    module = irtest.load(model, (X,))
    assert "training mode" in module.notes[0] and ".eval()" in module.notes[0]
    assert "norm.running_mean" in state.writes(module.main)
    assert "training mode" in irtest.load(torch.export.export(model, (X,))).notes[0]
    assert_runs_like(module, model, floats(2, 4, seed=1))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.calls, self.seen, self.total = network().train(), 0, [], torch.zeros(1)

    def forward(self, x):
        self.calls += 1
        self.seen.append(self.calls)
        self.total.add_(1)
        return self.inner(x.mul_(2)) + self.total


def test_the_model_its_inputs_and_the_generator_are_left_alone():
    model, x = Stateful(), X.clone()
    weights, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    irtest.load(model, (x,))
    closure = irtest.load(lambda x: (model.inner(x), model.total.add_(1) * 2), (x,))
    assert irtest.compile(closure)(X.numpy())[1] == 2
    assert (model.calls, model.seen, model.total.item(), model.training) == (0, [], 0, True)
    torch.testing.assert_close((model.state_dict(), x), (weights, X), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_loaded_model_does_not_follow_later_changes_to_the_weights():
    model = network()
    before = irtest.load(model, (X,))
    model.first.weight.data.mul_(2)
    assert irtest.diff(before, model, example_inputs=(X,)).verdict == "different"


def test_a_program_edited_in_place_is_read_as_it_now_is():
    program = export(lambda i: (i * i) + 1, torch.tensor([3, 4]))
    (node,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor)
    node.target = torch.ops.aten.div.Tensor
    assert_runs_like(irtest.load(program), lambda i: i / i + 1, torch.tensor([3, 4]))


def test_layers_that_torch_builds_from_other_ops():
    torch.manual_seed(0)
    check(nn.GRU(4, 3, bidirectional=True), floats(2, 1, 4))
    check(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval(), floats(2, 3, 4))


def test_an_embedding_refuses_negative_indices():
    run = irtest.compile(irtest.load(nn.Embedding(5, 2), (torch.tensor([1]),)))
    with pytest.raises(RunError):
        run([-1])


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (nn.ReLU(), None, "pass example_inputs"),
        (nn.Linear(3, 3), (X,), "cannot trace Linear.*runs on example_inputs"),
        (lambda x: x if x.sum() > 0 else -x, (X,), "use torch.cond"),
        (X, None, "expected a torch module"),
        (nn.Linear(4, 4, device="meta"), (X.to("meta"),), "weight has no values"),
    ],
)
def test_bad_models_are_explained(model, inputs, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.load(model, inputs)


def test_bad_files_are_explained(tmp_path):
    with pytest.raises(irtest.Error, match=r"cannot read .*No such file"):
        irtest.load(tmp_path / "missing.pt2")
    (tmp_path / "text.pt2").write_text("hello")
    with pytest.raises(irtest.Error, match="not an archive"):
        irtest.load(tmp_path / "text.pt2")


def test_the_callers_modes_do_not_matter():
    with torch.inference_mode():
        check(network(), X)
        check(lambda x: torch.nn.functional.normalize(x.clone().t_()).isfinite(), X)


def test_check_pass_takes_an_fx_pass():
    from torch.fx.experimental.optimization import fuse

    def drop_norm(graph_module):
        node = next(node for node in graph_module.graph.nodes if node.target == "norm")
        node.replace_all_uses_with(node.args[0])
        return graph_module

    model = torch.fx.symbolic_trace(network())
    model.norm.running_mean.fill_(-3)
    irtest.check_pass(fuse, model, example_inputs=(X,))
    with pytest.raises(AssertionError, match="drop_norm"):
        irtest.check_pass(drop_norm, model, example_inputs=(X,))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_tensors_of_narrow_floats_can_be_given_as_inputs(dtype):
    x = X.to(dtype)
    a, b = (irtest.load(f, (x,)) for f in (lambda x: x.float(), lambda x: x.float().abs()))
    assert irtest.diff(a, b, inputs=(x,)).verdict == "different"
    assert irtest.diff(a, b, inputs=(X.abs().to(dtype),)).verdict == "equivalent"
