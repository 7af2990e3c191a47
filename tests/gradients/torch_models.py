"""What the tests of autograd's gradients build their pairs from."""

import torch

import irtest


def through(backward):
    """The identity, with `backward(g, x)` as its gradient."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return backward(g, *ctx.saved_tensors)

    return Custom.apply


def diff(a, b, dtype=torch.float32, **options):
    return irtest.diff(a, b, example_inputs=(torch.ones(3, 4, dtype=dtype),), grad=True, **options)
