"""Gradients of whole networks, by their inputs and their weights, against PyTorch's autograd."""

import numpy as np
import pytest
import torch
from torch import nn

import irtest
from irtest.passes.differentiation import differentiate


def cnn():
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(4, 8, 3, 2, 1, groups=2), nn.GELU(), nn.Upsample(scale_factor=2)]
    layers += [nn.AvgPool2d(2), nn.Flatten(), nn.Linear(72, 5), nn.LogSoftmax(1)]
    return nn.Sequential(*layers), torch.randn(2, 3, 10, 10)


def transformer_block():
    block = nn.TransformerEncoderLayer(16, 4, 32, 0, "gelu", batch_first=True)
    return block, torch.randn(2, 5, 16)


class WeightsAsInputs(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.held = [model]
        self.names = [*dict(model.named_parameters())]

    def forward(self, x, *weights):
        named = dict(zip(self.names, weights, strict=True))
        return torch.func.functional_call(self.held[0], named, (x,))


@pytest.mark.parametrize("make", [cnn, transformer_block])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float64, 1e-11)])
def test_gradients_match_autograd(make, dtype, tolerance):
    torch.manual_seed(0)
    model, x = make()
    function = WeightsAsInputs(model.to(dtype).eval())
    inputs = tuple(item.detach().to(dtype).requires_grad_() for item in (x, *model.parameters()))
    output = function(*inputs)
    cotangent = torch.randn_like(output)
    expected = torch.autograd.grad(output, inputs, cotangent)
    backward = differentiate(irtest.load(function, inputs, opaque=False))
    arguments = [item.detach().numpy() for item in (*inputs, cotangent)]
    for runtime in ("numpy", "onnxruntime")[: 1 + (dtype == torch.float32)]:
        found = irtest.compile(backward, runtime)(*arguments)
        for mine, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(mine, theirs.numpy(), tolerance, tolerance, strict=True)
