"""A comparison traces a module at all the sizes that it takes, and says where it could not."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import irtest
from irtest.cli import main
from tests.frontends.torch.support import Wrapped, export, floats

slow = pytest.mark.slow
X = floats(2, 4)


def diff(a, b, *examples, **options):
    return irtest.diff(a, b, example_inputs=examples or (X,), **options)


def double(x):
    return x * 2


def test_load_keeps_the_sizes_of_the_examples():
    function = irtest.load(double, (X,)).main
    assert (str(function.params[0].type), function.attrs["traced"]) == ("f32[2, 4]", "examples")


def test_a_verdict_at_all_sizes_names_none():
    layer = nn.Linear(4, 3).eval()
    report = diff(layer, lambda input: input @ layer.weight.T + layer.bias)
    assert report.verdict == "equivalent"
    assert "at these sizes" not in report.reason


@pytest.mark.parametrize("batch", [1, pytest.param(2, marks=slow)])
def test_a_baked_batch_size_is_found(batch):
    report = diff(lambda x: x.mean(0), lambda x: x.sum(0) / batch, floats(batch, 4))
    assert (report.verdict, report.evidence) == ("different", "witness")
    assert len(report.witness["x"]) != batch


def test_a_branch_on_a_length_is_traced_on_both_sides_of_it():
    report = diff(double, lambda x: x * 3 if x.shape[1] > 512 else x + x)
    assert report.verdict == "different"
    assert report.witness["x"].shape[1] > 512


@slow
def test_branches_that_agree_are_equivalent():
    def chunked(x):
        return torch.cat([x[:, :512] * 2, x[:, 512:] * 2], 1) if x.shape[1] > 512 else x * 2

    for a, b in ((double, chunked), (chunked, double)):
        report = diff(a, b)
        assert report.verdict == "equivalent"
        assert any("x of shape [2, 513]" in note for note in report.notes)


@slow
@pytest.mark.parametrize(
    "is_special",
    [
        lambda x: x.shape[0] == 1,
        lambda x: x.shape[1] % 2,
        lambda x: x.shape[1] == 700,
        lambda x: x.shape[1] % 128 == 0,
        lambda x: x.numel() > 1000,
        lambda x: x.shape[0] > x.shape[1],
        lambda x: x.shape[1] > 16 and x.shape[0] > 8,
        lambda x: int(x.shape[1]) != 4,
    ],
)
def test_a_path_that_the_example_does_not_take_is_compared(is_special):
    def b(x):
        # The product makes PyTorch assume that sizes are not 1 before the model asks.
        y = (x.T.contiguous() * 2).T
        return y + 1 if is_special(x) else y

    report = diff(double, b)
    assert report.verdict == "different"
    assert is_special(torch.from_numpy(report.witness["x"]))


@slow
@pytest.mark.parametrize("wrong_at_one", [True, False])
def test_an_example_of_one_row_covers_both_paths(wrong_at_one):
    def b(x):
        return x * 3 if bool(x.shape[0] == 1) == wrong_at_one else x * 2

    report = diff(double, b, floats(1, 4))
    assert report.verdict == "different"
    assert (len(report.witness["x"]) == 1) == wrong_at_one


def test_a_module_that_refuses_other_sizes_accepts_fewer():
    def baked(x):
        return x.view(2, x.shape[1]) * 2

    report = diff(double, baked)
    assert (report.verdict, report.evidence) == ("different", "interface")
    assert "--dim x_0=2" in str(report)
    assert diff(double, baked, dims={"x_0": 2}).verdict == "equivalent"


@slow
def test_a_narrower_reference_is_no_fault():
    assert diff(lambda x: x.view(2, x.shape[1]) * 2, double).verdict == "equivalent"


@slow
def test_an_assertion_on_a_length_accepts_fewer():
    def even(x):
        assert x.shape[1] % 2 == 0
        return x * 2

    report = diff(double, even)
    assert (report.verdict, report.evidence) == ("different", "interface")
    assert "--dim x_1=4" in str(report)
    assert diff(even, double).verdict == "equivalent"
    assert diff(double, even, dims={"x_1": 10}).verdict == "equivalent"
    assert diff(double, even, dims={"x_1": 11}).verdict == "different"


@slow
def test_broadcasting_is_not_a_size_that_b_lacks():
    weight = floats(4)
    free = (torch.export.Dim.AUTO,) * 2

    def by_hand(x, y):
        z = x + y
        mean = z.mean(-1, keepdim=True)
        return (z - mean) * torch.rsqrt((z - mean).square().mean(-1, keepdim=True) + 1e-5) * weight

    def fused(x, y):
        return nn.functional.layer_norm(x + y, (4,), weight)

    assert diff(by_hand, fused, X, floats(1, 4)).verdict == "equivalent"
    assert diff(export(by_hand, X, X + 1, shapes=(free, free)), fused, X, X).verdict == "equivalent"


def unrolled(x):
    return torch.stack([row * 2 for row in x])


@slow
@pytest.mark.parametrize("b", [unrolled, lambda x: x * 3 if x.shape[0] > 8 else x * 2])
def test_dims_and_inputs_may_have_other_sizes(b):
    wanted = "equivalent" if b is unrolled else "different"
    small, large = (floats(rows, 6).numpy() for rows in (3, 9))
    assert diff(double, b, dims={"x_0": 3}).verdict == "equivalent"
    assert diff(b, double, dims={"x_0": 9}).verdict == wanted
    assert diff(double, b, inputs=(small,)).verdict == "equivalent"
    assert diff(double, b, inputs=[(small,), (large,)]).verdict == wanted


@slow
def test_a_black_box_gets_the_sizes_of_the_examples_or_of_the_inputs():
    layer = nn.Linear(4, 3).eval()
    fixed = irtest.compile(layer, example_inputs=(X,))
    report = diff(layer, fixed, X.numpy())
    assert report.verdict == "equivalent"
    assert "at these sizes" in report.reason
    weight, bias = (x.detach().numpy() for x in layer.parameters())
    given = (np.ones((7, 4), np.float32),)
    assert (
        diff(layer, lambda x: x @ weight.T + bias, X.numpy(), inputs=given).verdict == "equivalent"
    )


@slow
def test_what_cannot_be_dynamic_is_compared_at_the_examples_sizes():
    layer = nn.GRU(4, 3, batch_first=True).eval()
    report = diff(layer, Wrapped(layer).eval(), floats(2, 3, 4))
    assert report.verdict == "equivalent"
    assert "at these sizes" in report.reason
    assert not any("opaque" in note for note in report.notes)


def test_a_graph_that_was_made_at_fixed_sizes_is_not_blamed_for_them():
    def flat(x):
        return x.view(x.shape[0], 2, -1)

    report = diff(flat, make_fx(flat)(X))
    assert report.verdict == "equivalent"
    assert "at these sizes: x: f32[2, 4]" in report.reason


@slow
def test_sizes_stay_within_those_of_the_other_side():
    def a(x):
        return x * 3 if x.shape[0] > 64 else x * 2

    for greatest, verdict in ((64, "equivalent"), (65, "different")):
        program = export(double, X, shapes=({0: torch.export.Dim("rows", max=greatest)},))
        assert diff(a, program).verdict == diff(program, a).verdict == verdict


@slow
def test_probing_other_sizes_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    before, seed = {k: x.clone() for k, x in model.state_dict().items()}, torch.get_rng_state()
    assert diff(model, model).verdict == "equivalent"
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), seed)


@slow
def test_a_pass_that_bakes_in_a_size_fails_its_check():
    def fold_sizes(traced):
        for node in traced.graph.find_nodes(op="call_method", target="size"):
            node.replace_all_uses_with(X.size(node.args[1]))
        return traced

    traced = torch.fx.symbolic_trace(lambda x: x.sum(0) / x.size(0))
    with pytest.raises(AssertionError, match="fold_sizes"):
        irtest.check_pass(fold_sizes, traced, example_inputs=(X,))


@slow
def test_the_command_line_traces_both_models_dynamically(tmp_path):
    path = tmp_path / "baked_mean.py"
    path.write_text(
        "import torch\n"
        "a = (lambda x: x.mean(0), (torch.ones(2, 4),))\n"
        "b = (lambda x: x.sum(0) / 2, (torch.zeros(2, 4),))\n"
    )
    assert main(["diff", f"{path}:a", f"{path}:b"]) == 1


@slow
def test_an_image_that_is_flattened_keeps_its_size_and_frees_the_batch():
    model = nn.Sequential(nn.Conv2d(1, 4, 5), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(576, 2))
    image = floats(1, 1, 28, 28)
    model.eval()
    assert diff(model, lambda input: model(input * 4 - input * 3), image).verdict == "equivalent"
    assert diff(model, lambda input: model(input) / input.shape[0], image).verdict == "different"


@slow
def test_sizes_that_a_kernel_takes_only_for_want_of_a_check_do_not_count():
    def fused(q, k, v):
        return nn.functional.scaled_dot_product_attention(q, k, v)

    def by_hand(q, k, v):
        return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v

    examples = [floats(1, 2, 5, 8, seed=seed) for seed in range(3)]
    assert diff(fused, by_hand, *examples).verdict == "equivalent"


@slow
def test_sizes_far_past_a_fixed_one_are_run():
    def in_blocks(x):
        return torch.cat([x[:, at : at + 128].cumsum(1) for at in range(0, x.shape[1], 128)], 1)

    report = diff(lambda x: x.cumsum(1), in_blocks)
    assert report.verdict == "different"
    assert report.witness["x"].shape[1] == 129
    assert diff(lambda x: x.cumsum(1), in_blocks, dims={"x_1": (1, 128)}).verdict == "equivalent"


@slow
@pytest.mark.parametrize(("is_kept", "verdict"), [(True, "different"), (False, "equivalent")])
def test_a_memo_of_the_first_calls_size_is_state(is_kept, verdict):
    memo = {}

    def scaled(x):
        if not memo or not is_kept:
            memo["length"] = x.shape[1]
        return x / memo["length"]

    assert diff(lambda x: x / x.shape[1], scaled).verdict == verdict


@slow
def test_a_memo_of_the_longest_call_is_state():
    memo = {"longest": 0}

    def scaled(x):
        if x.shape[1] > memo["longest"]:
            memo["longest"] = x.shape[1]
        return x / memo["longest"]

    assert diff(lambda x: x / x.shape[1], scaled).verdict == "different"
