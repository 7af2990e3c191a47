"""Each lowering against PyTorch's own result, on the arguments that are easy to get wrong."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import irtest
from irtest.frontends.torch.node import RULES
from tests.frontends.torch.support import arrays, check, check_dynamic, floats, integers

aten = torch.ops.aten
EDGES = torch.tensor(
    [-math.inf, -30, -2.5, -1, -0.5, -0.0, 0, 0.5, 1, 1.5, 2.5, math.inf, math.nan]
)
FINITE = EDGES[1:-2]
X, ROW, IMAGE = floats(2, 3, 4), floats(4), floats(2, 4, 7, 6)
INTS, DIVISORS = integers(3, 4), torch.tensor([3, -3, 2, -7])
BYTES = torch.tensor([0, 1, 200, 255], dtype=torch.uint8)
MASK = integers(3, 4) > 0
INDEX = torch.tensor([2, 0, 2])


def calls(names, *arguments, home=torch):
    return [getattr(home, name)(*arguments) for name in names.split()]


ELEMENTARY = """acos acosh asin asinh atan atanh cos cosh erf exp exp2 expm1 log log10 log1p log2
    reciprocal rsqrt sigmoid sin sinh sqrt tan tanh"""
ROUNDING = "abs ceil floor neg round sign square trunc isnan isinf nan_to_num logical_not relu"
COMPARISONS = "eq ne lt le gt ge"
ACTIVATIONS = "celu elu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu6 selu silu"

CASES = {
    "elementary functions": (lambda x: calls(f"{ELEMENTARY} {ROUNDING} frac", x), EDGES),
    "integers become floats": (lambda i: calls(f"{ELEMENTARY} {ROUNDING}", i), INTS),
    "atan2 in every quadrant": (lambda x: torch.atan2(x[:, None], x), EDGES),
    "alpha": (
        lambda x, i: [x.add(i, alpha=2.5), x.sub(3, alpha=-2), torch.rsub(i, 5, alpha=3), 1 - x],
        *(X, INTS),
    ),
    "rounding modes": (
        lambda i, d: [
            [torch.div(p, q, rounding_mode=mode) for mode in (None, "floor", "trunc")]
            + calls("remainder fmod floor_divide", p, q)
            for p, q in ((i, d), (i, -2), (i * 0.75, d), (i, 2.5))
        ],
        *(INTS, DIVISORS),
    ),
    "promotion": (
        lambda h, i, b, d: [
            h + i,
            h * d,
            i + 0.5,
            b + b.char(),
            b + 100,
            i * d,
            (i > 0) + 1,
            b - i,
        ],
        *(ROW.half(), INTS, BYTES, floats(dtype=torch.float64)),
    ),
    "a scalar that does not fit a half": (lambda h: [h * 1e-3 * 1e5, h / 1e5 * 1e4], ROW.half()),
    "bfloat16": (lambda x: [x * 3 + x.exp(), x.softmax(-1), x @ x.mT, x.var(1)], X.bfloat16()),
    "comparisons promote": (
        lambda i, b, m: [
            calls(COMPARISONS, *pair) for pair in ((i, 2.5), (b, -56), (m, m[0]), (b, i))
        ],
        *(INTS, BYTES, MASK),
    ),
    "arithmetic on booleans": (
        lambda m: [calls("add mul maximum minimum", m, m[0]), m.sum(), m.cumsum(1), ~m, m.max()],
        MASK,
    ),
    "bits": (
        lambda i, m: (
            [
                i & 5,
                i | i[0],
                i ^ m,
                ~i,
                i << 2,
                i >> 1,
                m & m[0],
                m | False,
                m ^ True,
                *calls("logical_and logical_or logical_xor", i * 0.5, m),
            ]
        ),
        *(INTS, MASK),
    ),
    "powers": (
        lambda x, i: [
            x**2,
            x**0.5,
            x**-0.5,
            x**-1,
            2**x,
            i**2,
            i ** i[0],
            (i % 3 - 1) ** i,
            i**1.5,
        ],
        *(EDGES, INTS),
    ),
    "clamps": (
        lambda x, i: [x.clamp(1, -1), x.clamp(max=0.5), i.clamp(-0.5), x.clamp(x.flip(0), None)],
        *(EDGES, INTS),
    ),
    "fused arithmetic": (
        lambda x, y: [
            x.addcmul(y, y, value=2),
            x.addcdiv(x, y, value=-3),
            x.lerp(y, y),
            x.lerp(y, 2),
        ],
        *(X, ROW),
    ),
    "selection": (
        lambda x, m: (
            [
                torch.where(m, x, 1),
                torch.where(m, 1, 2.5),
                x.masked_fill(m, -math.inf),
                x.tril(-1),
                x.triu(2),
                m.tril(),
                x.nan_to_num(1, 2, 3),
            ]
        ),
        *(X, MASK),
    ),
    "differences": (lambda x, m: [x.diff(2, 1, x[:, :1]), x.diff(append=x), m.diff()], X, MASK),
    "searches": (
        lambda x: [
            calls("fmax fmin", x[:, None], x),
            torch.isin(x, x[3:6], invert=True),
            [torch.bucketize(x, x[2:5], right=right, out_int32=right) for right in (False, True)],
            x.take(torch.tensor([[-1, 3]])),
            x[:12].view(3, 4).diagonal_scatter(x[5:7], 2),
        ],
        EDGES,
    ),
    "activations": (lambda x: calls(f"{ACTIVATIONS} gelu softplus", x, home=F), FINITE),
    "activations with arguments": (
        lambda x: (
            [
                F.gelu(x, approximate="tanh"),
                F.softplus(x, 2, 1),
                F.celu(x, 0.5),
                F.glu(x, 0),
                aten.elu(x, 2, 3, 0.5),
                F.threshold(x, 0.5, 7),
                F.prelu(x, x[0, :, 0]),
                F.leaky_relu(x, -2),
            ]
        ),
        X,
    ),
    "softmax": (
        lambda x, i: [
            x.softmax(-2),
            x.log_softmax(0),
            i.softmax(1, torch.float64),
            x.sum().softmax(0),
        ],
        *(X, INTS),
    ),
    "creation": (
        lambda x: (
            [
                torch.full((2,), 3),
                torch.zeros(2, 0),
                x.new_ones(2, dtype=torch.bool),
                torch.full_like(x, 2.7, dtype=torch.int32),
                torch.eye(2, 3),
                torch.scalar_tensor(3),
                torch.arange(5, -4, -3),
                torch.arange(0, 1, 0.1),
                torch.tensor([1, 2]),
                x.fill_(2),
            ]
        ),
        X,
    ),
    "casts": (
        lambda x: [
            x.int(),
            x.bool(),
            x.half(),
            x.type_as(x.long()),
            x.view(torch.int32),
            x.double(),
        ],
        X,
    ),
    "reshapes": (
        lambda x: (
            [
                x.view(-1, 2),
                x.flatten(-2),
                x.unflatten(-1, (-1, 2)),
                x[:1].squeeze((0, 1)),
                x.squeeze(1),
                x.unsqueeze(-2),
                x.sum().flatten(),
                x[:0].reshape(4, 0),
                x.view_as(x.mT.clone()),
            ]
        ),
        X,
    ),
    "transposes": (
        lambda x: [
            x.permute(-1, 0, 1),
            x.transpose(-1, 0),
            x[0].t(),
            x[0, 0].t(),
            x.movedim(0, -1),
        ],
        X,
    ),
    "slices": (
        lambda x: (
            [
                x[:, -2:],
                x[..., 1:99:2],
                x[:, 2:1],
                x[-9:1],
                x[-1, :, -2],
                x.narrow(2, -3, 2),
                x[:, :1].expand(5, -1, 3, -1),
                x.diagonal(-1, 2, 1),
                x.diagonal(9),
                x.unfold(-1, 2, 2),
            ]
        ),
        X,
    ),
    "uneven parts": (
        lambda x: [
            x.split(3, -1),
            x.chunk(3, 2),
            x.split([1, 0, 2], 1),
            x.unbind(-2),
            x.chunk(2, 1),
        ],
        X,
    ),
    "joins": (
        lambda x, i: (
            [
                torch.cat([x[0], i, torch.zeros(0)], -1),
                torch.stack([x[0], i], -2),
                x.repeat(2, 1, 2, 0),
                x.repeat_interleave(2, -2),
                x.repeat_interleave(2),
                x.flip(0, -1),
                x.roll((1, -7), (1, 2)),
                x.roll(5),
            ]
        ),
        *(X, INTS),
    ),
    "uneven and negative pads": (
        lambda x: (
            [
                F.pad(x, widths, mode)
                for mode in ("constant", "reflect", "replicate", "circular")
                for widths in (
                    (1, 2, 0, 3),
                    (4, -3, -1, 2) if mode != "circular" else (2, -1, -1, 2),
                )
            ]
            + [F.pad(x, (1, 0), value=2.5), aten.reflection_pad2d(x, (1, 0, 2, 1))]
            + [aten.replication_pad1d(x[0], (0, 2))]
        ),
        IMAGE,
    ),
    "pixels": (lambda x: [F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[:, :, 1:], 3)], IMAGE),
    "gathers": (
        lambda x, i: (
            [
                x.index_select(-1, i),
                x.index_select(1, i[0]),
                F.embedding(i, x[0], 2),
                x.gather(-1, i.expand(1, 2, 3)),
                F.one_hot(i, 4),
                x.masked_select(x > 0),
                x.nonzero(),
            ]
        ),
        *(X, INDEX),
    ),
    "advanced indices": (
        lambda x, i: [
            x[:, i],
            x[:, i, i - 3],
            x[i // 2, :, i[:, None]],
            x[:, x[0] > 0],
            x[..., i, i],
        ],
        *(IMAGE, INDEX),
    ),
    "index_put": (
        lambda x, i: [
            aten.index_put(x, [None, i[:2], i[:2, None] - 3], x[0, 0, 0]),
            aten.index_put(x, [i // 2, None, i], x[0, :, 0], True),
            x.index_put((x[:, :, 0, 0] > 0,), x[0, 0, 0, 0]),
            x.index_put((x[:, :, 0, 0] > 0,), x[0, 0]),
            x.index_add(-1, i, x[..., :3], alpha=2),
            x.index_copy(1, i[:2], x[:, 2:]),
            x.index_fill(2, i, -1),
        ],
        *(IMAGE, INDEX),
    ),
    "scatters": (
        lambda x, i: (
            [x.scatter(1, i[:, :2], 5), x.scatter(1, i[:, :2], -x), x.scatter_add(-1, i, x)]
            + [
                x.scatter_reduce(1, i, x * 3, how, include_self=own)
                for how in ("sum", "prod", "mean", "amax", "amin")
                for own in (True, False)
            ]
            + [x.select_scatter(x[:, 0], 1, -1), x.slice_scatter(x[:, :2], 1, -3, None, 2)]
            + [x.masked_scatter(x[0] > 0, -x)]
        ),
        *(INTS, INDEX.expand(2, 3)),
    ),
    "bags": (
        lambda x, i: [
            F.embedding_bag(i, x, torch.tensor([0, 1, 1]), mode=mode, padding_idx=padding)
            for mode in ("sum", "mean", "max")
            for padding in (None, 0)
        ],
        *(X[0], torch.tensor([2, 0, 1, 2])),
    ),
    "reductions": (
        lambda x, b: (
            [
                x.sum((0, -1), True),
                x.sum(()),
                x.mean(-2),
                x.prod(1),
                x.amax((1, 2)),
                x.min(),
                b.sum(),
                b.prod(0),
                b.any(),
                b.all(0),
                x.sum(0, dtype=torch.int32),
                x.max(x[0]),
                aten.any.dims(x, []),
                x.count_nonzero(1),
                x[:, :0].sum(1),
                x.cumsum(-2),
                x.cumprod(0),
            ]
        ),
        *(X, BYTES),
    ),
    "ties": (
        lambda i: (
            [
                i.argmax(),
                i.argmin(-1, True),
                i.argmax(keepdim=True),
                i.max(0),
                i.min(1, True),
                i.sort(dim=0, descending=True, stable=True),
                i.argsort(stable=True),
                (i > 0).sort(stable=True),
            ]
        ),
        INTS // 5,
    ),
    "top k": (lambda x: [x.topk(2), x.topk(1, 0, largest=False), x.topk(0)], X),
    "spreads": (
        lambda x: (
            [x.var(), x.var(1, False), x.std((0, 2), correction=2, keepdim=True)]
            + [torch.var_mean(x, -1), torch.std_mean(x, 0, keepdim=True), x.logsumexp((0, -1))]
            + [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, -1, math.inf, -math.inf)]
        ),
        X,
    ),
    "logsumexp of infinities": (lambda x: x[:, None].logsumexp(1), EDGES),
    "products": (
        lambda x, v: (
            [
                x @ v,
                v @ x.mT,
                x.bmm(x.mT),
                x[0].mv(v),
                v.dot(v),
                F.linear(x, x[0], v[:3]),
                F.linear(x, v),
                torch.addmm(v[:3], x[0], x[1].T, beta=2, alpha=-0.5),
                torch.baddbmm(v[:3] * math.nan, x, x.mT, beta=0),
                torch.einsum("...ij,j", x, v),
                torch.cdist(x, x[0], 1.5),
                F.pdist(x[0]),
            ]
        ),
        *(X, ROW),
    ),
    "convolutions": (
        lambda x, w: [
            F.conv2d(x, w, w[:, 0, 0, 0], (2, 1), (1, 2), (1, 2), groups=2),
            F.conv2d(x[0], w, padding="same", dilation=(1, 3), groups=2),
            F.conv1d(x[..., 0], w[..., 0], padding="valid", groups=2),
            F.conv3d(x[:, None], w[:, None], stride=2),
            F.conv_transpose2d(x, w, w[:, 0, 0, 0], (3, 2), (2, 0), (2, 1), 2, (1, 2)),
            F.conv_transpose1d(x[0, :, 0], w[..., 0], stride=2),
        ],
        *(IMAGE, floats(4, 2, 3, 2)),
    ),
    "pools": (
        lambda x: [
            [
                F.max_pool2d(x, (3, 2), (2, 3), 1, (1, 2), ceil, return_indices=True),
                F.max_pool1d(x[0, 0], 2, None, 1, ceil_mode=ceil),
                F.max_pool3d(x, 2, ceil_mode=ceil),
                F.avg_pool2d(x, 3, 2, 1, ceil, count_include_pad=False),
                F.avg_pool2d(x, (2, 3), (3, 2), 1, ceil),
                F.avg_pool2d(x[0], 3, 2, 1, ceil, divisor_override=5),
                F.avg_pool1d(x[0], 4, ceil_mode=ceil),
            ]
            for ceil in (False, True)
        ],
        IMAGE,
    ),
    "adaptive pools": (
        lambda x: (
            [F.adaptive_avg_pool2d(x, size) for size in (1, (7, 2), (3, 4), (9, None))]
            + [F.adaptive_max_pool2d(x, size) for size in (1, (7, 3), (4, 5))]
            + [F.adaptive_avg_pool1d(x[0], 4), F.adaptive_avg_pool3d(x, 3)]
        ),
        IMAGE,
    ),
    "interpolation": (
        lambda x: (
            [
                F.interpolate(x, mode=mode, **corners, **target)
                for mode, corners in [("nearest", {}), ("nearest-exact", {})]
                + [
                    (m, {"align_corners": c})
                    for m in ("bilinear", "bicubic")
                    for c in (False, True)
                ]
                for target in ({"size": (1, 13)}, {"scale_factor": 2}, {"scale_factor": (1.7, 0.6)})
            ]
            + [F.interpolate(x[0], 9, mode="linear"), F.interpolate(x[None], 3, mode="trilinear")]
        ),
        IMAGE,
    ),
    "norms": (
        lambda x, v: [
            F.layer_norm(x, (7, 6), x[0, 0], None, 0.1),
            torch.native_layer_norm(x, (6,), None, x[0, 0, 0], 1e-3),
            F.rms_norm(x * 1e-4, (6,), x[0, 0, 0]),
            F.group_norm(x, 2, v, v, 0.5),
            torch.native_group_norm(x, None, v, 2, 4, 42, 2, 0.1),
            F.instance_norm(x, weight=v),
            F.instance_norm(x, v, v.abs(), use_input_stats=False),
            F.batch_norm(x, v, v.abs(), None, v, eps=0.1),
            F.batch_norm(x, None, None, v, training=True),
        ],
        *(IMAGE, ROW),
    ),
    "attention": (
        lambda x, m: [
            F.scaled_dot_product_attention(x, x, -x),
            F.scaled_dot_product_attention(x[:, :, :3], x, x, is_causal=True, scale=0.1),
            F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
            F.scaled_dot_product_attention(x, x, x, x[0, 0, :, :1]),
        ],
        *(IMAGE / 2, MASK),
    ),
    "attention with rows that see nothing": (
        lambda x, m: [
            F.scaled_dot_product_attention(x, x, x, mask) for mask in (m, m.float().log())
        ],
        *(IMAGE / 2, torch.ones(7, 7, dtype=torch.bool).tril(-2)),
    ),
    "inference dropout": (
        lambda x: [F.dropout(x, 0.5, False), F.dropout2d(x, 0.5, False), F.alpha_dropout(x, 0.5)],
        IMAGE,
    ),
    "made of other ops": (
        lambda x, i: (
            [
                F.cross_entropy(x[0, :3, 0], i),
                F.normalize(x),
                F.unfold(x, 2),
                x.isfinite(),
                F.fold(x[:, :, :6, 0], (3, 4), 2),
                F.grid_sample(x, x[..., :2] / 3, align_corners=False),
            ]
        ),
        *(IMAGE, INDEX),
    ),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CASES)
def test_a_lowering_computes_what_torch_does(name):
    check(*CASES[name])


def gradients(forward):
    def backward(x, w):
        x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
        y = forward(x, w)
        return torch.autograd.grad(y, (x, w), y.detach().cos(), allow_unused=True)

    return backward


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, w: F.conv2d(x, w, w[:, 0, 0, 0], (3, 2), (1, 2), (1, 2), groups=2),
        lambda x, w: F.conv_transpose2d(x, w, None, (3, 2), (2, 0), (2, 1), 2, (1, 2)),
        lambda x, w: F.avg_pool2d(F.max_pool2d(x, 2, 1), 3, 2, 1, True, False) * w.sum(),
        lambda x, w: F.adaptive_avg_pool2d(F.avg_pool2d(x, 2, 2, 1, True), 3) * w.sum(),
        lambda x, w: F.group_norm(F.layer_norm(x, (6,), w[0, 0].flatten()), 2, w[:, 0, 0, 0]),
        lambda x, w: F.embedding((x > 0).long() * 2, w.flatten(1), 0) * x.sum(),
    ],
)
def test_the_gradient_ops_of_the_core_set(forward):
    inputs = IMAGE.double(), floats(4, 2, 3, 2, dtype=torch.float64)
    check(torch.fx.experimental.proxy_tensor.make_fx(gradients(forward))(*inputs), *inputs)


def test_every_core_op_has_a_lowering_or_is_listed():
    packets = {
        name[6:].partition(".")[0]
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::")
    }
    overloads = (
        getattr(packet, name)
        for packet in (getattr(aten, p) for p in packets)
        for name in packet.overloads()
    )
    core = {op for op in overloads if torch.Tag.core in op.tags}
    ruled = {key.partition(".")[0] for key in RULES}
    decomposed = {"col2im", "grid_sampler_2d", "embedding_dense_backward"}
    decomposed |= {"native_group_norm_backward", "native_layer_norm_backward"}
    rest = {op.overloadpacket.__name__ for op in core} - ruled - decomposed
    assert rest == {"_fft_c2r", "_fft_r2c"}


def test_dynamic_sizes_reach_every_kind_of_argument():
    def model(x):
        batch, length = x.shape[0], x.shape[2]
        return [
            x.reshape(batch * 4, -1)[:, length // 2 :] / math.sqrt(2) / length,
            torch.arange(length) * (length % 3) + torch.ones(batch, 1),
            x.flatten(2).roll(2, -1).tril(1).var(-1),
            F.pad(x, (1, length), "constant").diagonal(1, 0, 2),
            F.interpolate(F.max_pool2d(x, 3, 2, 1, ceil_mode=True), scale_factor=2),
            F.adaptive_avg_pool2d(F.group_norm(x, 2), 1),
            F.scaled_dot_product_attention(x, x, x, is_causal=True),
            x.isfinite(),
            batch * length,
        ]

    check_dynamic(model, (IMAGE / 2,), (floats(3, 4, 10, 5) / 2,), (floats(5, 4, 5, 9) / 2,))


def test_numbers_can_come_from_data():
    def model(x, count):
        length = count.item()
        torch._check(length >= 0)
        torch._check(length <= 4)
        return x[..., :length].sum(-1) * x.max().item(), torch.zeros(length)

    module = check(model, X, torch.tensor(3))
    assert irtest.compile(module)(*arrays([X, torch.tensor(1)]))[1].shape == (1,)
    with pytest.raises(irtest.ir.RunError, match='assertion "u0 <= 4"'):
        irtest.compile(module)(*arrays([X, torch.tensor(5)]))


def test_random_ops_draw_from_the_right_distributions():
    def model(x):
        return torch.rand_like(x), torch.randn(4000), F.dropout(x, 0.25), torch.randperm(9)

    ones = torch.ones(4000)
    module = irtest.load(model, (ones,), opaque=False)
    uniform, normal, dropped, order = irtest.compile(module)(ones.numpy())
    measured = [uniform.mean(), normal.mean(), normal.std(), dropped.mean(), (dropped == 0).mean()]
    np.testing.assert_allclose(measured, [0.5, 0, 1, 1, 0.25], atol=0.05)
    assert sorted(order) == list(range(9)) != list(order)


def test_a_histogram_counts_its_ends_and_nothing_outside():
    check(lambda x: torch.histc(x, 4, -1, 3), torch.tensor([-1.5, -1, 0, 0.5, 2.9, 3, 3.5]))


def test_a_grouped_product_gives_each_row_its_own_matrix():
    x, weights = floats(6, 8, dtype=torch.bfloat16), floats(3, 8, 8, dtype=torch.bfloat16)
    offsets = torch.tensor([2, 2, 6], dtype=torch.int32)
    check(lambda x, w, at: torch._grouped_mm(x, w, offs=at), x, weights, offsets)


def test_fake_quantisation():
    scales, zeros = torch.tensor([0.1, 0.3, 0.02]), torch.tensor([0, 3, -2], dtype=torch.int32)

    def model(x, edges):
        return [
            torch.fake_quantize_per_tensor_affine(edges, 0.2, 3, -8, 7),
            torch.fake_quantize_per_tensor_affine(x, scales[1:2], zeros[1:2], 0, 15),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7),
        ]

    check(model, X, EDGES)
