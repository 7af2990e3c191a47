"""In-place ops, and views of the tensors that they change."""

import random

import pytest
import torch
import torch.nn.functional as F

import irtest
from tests.frontends.torch.support import assert_runs_like, check, check_dynamic, export, floats

X = floats(3, 4)


def a_view_sees_a_later_write(x):
    y = x + 1
    row, columns = y[1], y.t()[1:3]
    y.mul_(2)
    return row, columns


def a_write_through_a_view_reaches_the_base_and_its_siblings(x):
    y = x.clone()
    flat, column = y.view(-1), y[:, 1]
    y.t()[1:3][:, ::2].sub_(5)
    y.diagonal().zero_()
    return y, flat, column


def reshape_shares_memory_only_where_it_can(x):
    y = x.clone()
    shared, copied = y.reshape(-1), y.t().reshape(-1)
    shared.add_(1)
    copied.mul_(3)
    return y, shared, copied


def ops_that_may_return_their_operand(x):
    y = x.clone()
    same = [y.contiguous(), y.to(torch.float32), F.dropout(y, 0.5, False), y.type_as(x), y.detach()]
    apart = [y.t().contiguous(), y.double(), y.to(torch.float32, copy=True), y.clone()]
    for item in same + apart:
        item.add_(1)
    return y, same, apart


def an_earlier_result_keeps_its_value(x):
    y = x.clone()
    before = y * 1
    y.relu_()
    return before, y


def parts_of_a_split(x):
    y = x.clone()
    left, right = y.chunk(2, 1)
    left += right
    right.copy_(left[0])
    y.unbind(0)[2].neg_()
    return y, left, right


def a_row_of_an_expanded_tensor(x):
    y = x[0].clone()
    wide = y.expand(3, 4)
    wide[1].add_(1)
    return y, wide * 1


def assignments(x):
    y = torch.zeros_like(x)
    y[:, 1:] = x[:, :-1]
    y[0] = 7
    y[y < 0] = -1
    y[torch.tensor([2, 1]), 0] += x[0, :2]
    return y


def the_target_keeps_its_dtype(x):
    y, flags = x.clone(), x.clone()
    return y.add_(x.double() / 3), flags.lt_(0), x.long().copy_(x[0]), (x > 0).__iand__(x < 1)


def results_go_to_out(x):
    y, grown = x.clone(), torch.empty(0)
    torch.mul(x[0], 3, out=y[1])
    torch.add(x, 1, out=grown)
    return y, grown


def shapes_change_in_place(x):
    y = x.clone()
    row = y[0]
    y.t_().unsqueeze_(0)
    y[0, 1].fill_(9)
    return y, row, x.clone().resize_(2, 3)


def strides_address_the_memory_behind_a_view(x):
    y = x.t().clone()
    window = y[1:].as_strided((2, 2), (1, 5))
    window.mul_(-1)
    return y, window


def the_input_is_changed(x):
    view = x[0]
    x.add_(1)
    return view * 2


def an_opaque_op_in_place(x):
    y = x.clone()
    y[1].erfc_()
    return y


@pytest.mark.parametrize(
    "model",
    [
        a_view_sees_a_later_write,
        a_write_through_a_view_reaches_the_base_and_its_siblings,
        reshape_shares_memory_only_where_it_can,
        ops_that_may_return_their_operand,
        an_earlier_result_keeps_its_value,
        parts_of_a_split,
        a_row_of_an_expanded_tensor,
        assignments,
        the_target_keeps_its_dtype,
        results_go_to_out,
        shapes_change_in_place,
        strides_address_the_memory_behind_a_view,
        the_input_is_changed,
        an_opaque_op_in_place,
    ],
)
def test_writes_reach_what_they_reach_in_torch(model):
    check(model, X, opaque=model is an_opaque_op_in_place)


def test_writes_at_dynamic_sizes():
    model = a_write_through_a_view_reaches_the_base_and_its_siblings
    check_dynamic(model, (floats(5, 6),), (floats(7, 4),))


def test_strides_at_dynamic_sizes():
    def model(x):
        return (x + 1).as_strided((x.shape[0], 2), (x.shape[1], 1))

    check_dynamic(model, (floats(5, 6),), (floats(7, 4),))


def test_sharing_survives_saving(tmp_path):
    torch.export.save(export(reshape_shares_memory_only_where_it_can, X), tmp_path / "model.pt2")
    module = irtest.load(tmp_path / "model.pt2")
    assert_runs_like(module, reshape_shares_memory_only_where_it_can, X)


def test_random_programs_of_views_and_writes():
    views = [
        lambda t: t.transpose(0, -1),
        lambda t: t.reshape(-1, 1),
        lambda t: t[::2],
        lambda t: t[..., -2:],
        lambda t: t.contiguous(),
        lambda t: t.flatten(),
        lambda t: t.unsqueeze(0)[0],
        lambda t: t + 0.5,
    ]
    writes = [lambda t: t.mul_(-2), lambda t: t[0].add_(t.sum()), lambda t: t.copy_(t.flip(0))]

    def model(x):
        results = []
        for seed in range(6):
            rng, live = random.Random(seed), [x.clone()]
            for _ in range(12):
                live.append(rng.choice(views)(rng.choice(live)))
                if rng.random() < 0.4:
                    rng.choice(writes)(rng.choice(live))
            results.append(live)
        return results

    check(model, X.double())


def test_a_write_that_cannot_be_followed_is_refused():
    def model(x):
        y = x.clone()
        y.view(torch.int32).add_(1)
        return y

    with pytest.raises(irtest.Error, match="changed in place through a view"):
        irtest.load(model, (X,))


def test_a_batch_norm_updates_its_statistics_for_later_readers():
    def model(x, mean, variance):
        F.batch_norm(x, mean, variance, training=True, momentum=0.25)
        return mean * 1, variance * 1

    check(model, X, floats(4), floats(4).abs())


def test_a_copy_in_place_of_a_view_is_a_difference():
    def copying(x):
        y = x + 1
        row, columns = y[1].clone(), y.t()[1:3]
        y.mul_(2)
        return row, columns

    assert (
        irtest.diff(a_view_sees_a_later_write, copying, example_inputs=(X,)).verdict == "different"
    )


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.t().as_strided_scatter(x[0, :2], (2,), (1,)),
        lambda x: x.clone().set_(),
        lambda x: x.clone().resize_(9, 9),
    ],
)
def test_ops_that_reach_into_unknown_memory_are_refused(model):
    with pytest.raises(irtest.Error, match="memory"):
        irtest.load(model, (X,))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64, torch.bool])
def test_the_conversion_that_the_onnx_exporter_inserts_is_a_copy(dtype):
    def model(x):
        converted = torch.ops.prims.convert_element_type(x, dtype)
        return converted, x.add_(1)

    check(model, floats(2, 3))


def test_a_slice_whose_start_is_computed():
    def model(x, start):
        return x[start.item() :] + 1

    module = check(model, X, torch.tensor(1))
    assert_runs_like(module, model, X, torch.tensor(-1))
