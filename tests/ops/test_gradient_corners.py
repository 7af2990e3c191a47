"""Gradients where the samples do not go: kinks, repeated indices, odd geometry, extremes."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

from irtest import ops
from irtest.ops import resizing, slicing
from tests.ops.gradients import (
    SHAPES,
    assert_matches_differences,
    cotangents_for,
    gradients,
    one_call,
)

STEPS = np.array([-1.0, 0, 0, 1, 1, 2])
TIES = np.array([[1.0, 3, 3], [0, 0, 2], [0, 5, 4]])
PLACES, UPDATES = np.array([0, 0, 1, 3, 3, 5]), np.array([-1.0, -1, 0, 2, 0, 2])


def normal(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape)


def assert_right(name, *operands, **attrs):
    for shapes in SHAPES.values():
        module, arguments = one_call(getattr(ops, name), operands, attrs, shapes)
        assert_matches_differences(module, *arguments)


def scattering(how):
    return lambda x, at, updates: x.scatter_reduce(0, at, updates, how)


@pytest.mark.parametrize(
    ("name", "operands", "attrs", "witness"),
    [
        ("relu", [STEPS], {}, torch.relu),
        ("absolute", [STEPS], {}, torch.abs),
        ("sign", [STEPS], {}, torch.sign),
        ("floor", [STEPS], {}, torch.floor),
        ("leaky_relu", [STEPS], {"alpha": 0.01}, functional.leaky_relu),
        ("elu", [STEPS], {"alpha": 0.5}, lambda x: functional.elu(x, 0.5)),
        ("clip", [STEPS, 0.0, 1.0], {}, torch.clamp),
        ("clip", [STEPS, 1.0, 0.0], {}, torch.clamp),
        ("maximum", [STEPS, 1.0], {}, torch.maximum),
        ("minimum", [STEPS, 0.0], {}, torch.minimum),
        ("power", [[0.0, 0, 0, 2], [0.0, 1, 2, 0]], {}, torch.pow),
        ("mod", [STEPS * 2, -2.0], {}, torch.remainder),
        ("fmod", [STEPS * 2, 2.0], {}, torch.fmod),
        ("reduce_max", [TIES, [1]], {}, lambda x: x.amax(1)),
        ("reduce_min", [TIES, [0, 1]], {}, lambda x: x.amin()),
        ("reduce_prod", [TIES, [1]], {}, lambda x: x.prod(1)),
        ("cumprod", [TIES, 1], {}, lambda x: x.cumprod(1)),
        ("max_pool", [TIES[None]], {"window": (2,)}, lambda x: functional.max_pool1d(x, 2, 1)),
        ("scatter_elements", [STEPS, PLACES, UPDATES], {"reduction": "max"}, scattering("amax")),
        ("scatter_elements", [STEPS, PLACES, UPDATES], {"reduction": "min"}, scattering("amin")),
    ],
)
def test_kinks_are_as_in_pytorch(name, operands, attrs, witness):
    module, arguments = one_call(getattr(ops, name), operands, attrs)
    cotangents = cotangents_for(module, arguments)
    tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in arguments]
    leaves = [x for x in tensors if x.requires_grad]
    expected = torch.autograd.grad(witness(*tensors), leaves, torch.tensor(cotangents[0]))
    for mine, theirs in zip(gradients(module, arguments, cotangents), expected, strict=True):
        np.testing.assert_allclose(mine, theirs.numpy(), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    "name", ["sigmoid", "tanh", "softplus", "gelu", "elu", "erf", "atan", "asinh", "softmax"]
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_bounded_slope_is_finite_at_the_ends_of_the_range(name, dtype):
    op, x = getattr(ops, name), np.array([-1, -1e-3, 0, 1e-3, 1], dtype) * np.finfo(dtype).max
    for sample in op.samples(np.random.default_rng(0)):
        module, arguments = one_call(op, [x], sample.attrs)
        assert np.isfinite(gradients(module, arguments, [np.ones(5, dtype)])[0]).all()


@pytest.mark.parametrize("reduction", ["none", "add", "multiply"])
def test_scattering_twice_to_one_place(reduction):
    assert_right("scatter_elements", STEPS, PLACES, UPDATES, reduction=reduction)
    assert_right("scatter_nd", STEPS, PLACES[:, None], UPDATES, reduction=reduction)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_running_products_through_zeros(exclusive, reverse):
    assert_right("cumprod", np.stack([STEPS, STEPS + 1]), -1, exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ii", [(3, 3)]),
        ("ij->", [(2, 3)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        ("...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("i...i,...->...i", [(2, 3, 2), (4, 1)]),
        ("a,,ab,bc->ca", [(2,), (), (2, 3), (3, 2)]),
    ],
)
def test_einsums(equation, shapes):
    assert_right("einsum", *(normal(*shape) for shape in shapes), equation=equation)


@pytest.mark.parametrize(
    "shapes", [[(3,), (3,)], [(2, 2, 3), (3,)], [(2, 3), (2, 3, 1)], [(1, 2, 3), (4, 3, 2)]]
)
def test_products_of_vectors_and_batches(shapes):
    assert_right("matmul", *(normal(*shape) for shape in shapes))


@pytest.mark.parametrize("shapes", [[(1, 3), (2, 1)], [(), (2,)], [(1,), (0,)], [(0, 1), (0, 2)]])
def test_sizes_that_turn_out_to_be_one_or_zero(shapes):
    assert_right("multiply", *(normal(*shape) for shape in shapes))


@pytest.mark.parametrize("mode", slicing.PAD_MODES)
def test_pads_wider_than_the_tensor(mode):
    assert_right("pad", normal(2, 3), [5, -1], [0, 7], 0.5, mode=mode)


@pytest.mark.parametrize("name", ["conv", "conv_transpose", "max_pool", "average_pool"])
def test_windows_of_random_geometry(name):
    rng = np.random.default_rng(0)
    for shapes in [*SHAPES.values()] * 6:
        rank = rng.integers(1, 3)
        window, strides = rng.integers(1, 4, (2, rank)).tolist()
        pads = [rng.integers(0, min(window), 2 * rank).tolist(), "same_upper", "same_lower"]
        attrs = {"strides": strides, "dilations": rng.integers(1, 3, rank).tolist()}
        attrs["pads"] = pads[rng.integers(3)]
        operands = [rng.standard_normal((3 - rank, 2, *rng.integers(5, 7, rank)))]
        if name == "conv_transpose":
            attrs["pads"] = rng.integers(-2, 3, 2 * rank).tolist()
            attrs["output_padding"] = rng.integers(0, 3, rank).tolist()
        if "conv" in name:
            attrs["groups"] = groups = int(rng.integers(1, 3))
            operands.append(rng.standard_normal((2, 2 // groups, *window)))
        else:
            attrs |= {"window": window, "ceil_mode": bool(rng.integers(2))}
            attrs |= {"count_pads": bool(rng.integers(2))} if name == "average_pool" else {}
        module, arguments = one_call(getattr(ops, name), operands, attrs, shapes)
        assert_matches_differences(module, *arguments)


@pytest.mark.parametrize("coordinates", resizing.COORDINATES)
def test_every_way_to_resize(coordinates):
    region = np.array([-0.25, 0, 1, 1.5])
    for mode, aspect in itertools.product(resizing.MODES, resizing.ASPECTS):
        attrs = {"mode": mode, "aspect": aspect, "coordinates": coordinates, "extrapolation": 2.0}
        operands = [normal(3, 1, 4), [7, 2], region]
        module, arguments = one_call(ops.resize, operands, {"axes": (-1, 0), **attrs})
        assert_matches_differences(module, *arguments)


def test_a_saturating_cast_is_flat_past_the_range():
    attrs = {"dtype": "float16", "saturate": True}
    module, arguments = one_call(ops.cast, [np.float32([1, 1e6])], attrs)
    assert gradients(module, arguments, [np.float16([2, 2])])[0].tolist() == [2, 0]
