"""Holds a lowering against PyTorch's own result."""

import numpy as np
import torch
from torch.utils import _pytree as pytree

import irtest
from irtest.frontends.torch.tensors import to_array
from irtest.ir import Call, walk

_TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-12}


def floats(*shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(hash((seed, *shape)) % 2**31)
    return (2 * torch.randn(shape, generator=generator)).to(dtype)


def integers(*shape, low=-9, high=10, dtype=torch.int64, seed=0):
    generator = torch.Generator().manual_seed(hash((seed, *shape)) % 2**31)
    return torch.randint(low, high, shape, generator=generator).to(dtype)


def arrays(nested):
    leaves = (leaf for leaf in pytree.tree_leaves(nested) if leaf is not None)
    return [to_array(leaf) if torch.is_tensor(leaf) else np.array(leaf) for leaf in leaves]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for at, (mine, theirs) in enumerate(zip(found, expected, strict=True)):
        assert (at, mine.dtype, mine.shape) == (at, theirs.dtype, theirs.shape)
        if "float" in theirs.dtype.name:
            tolerance = _TOLERANCES[theirs.itemsize]
            mine, theirs = mine.astype(float), theirs.astype(float)
            np.testing.assert_allclose(mine, theirs, tolerance, tolerance, err_msg=f"output {at}")
        else:
            np.testing.assert_array_equal(mine, theirs, err_msg=f"output {at}")


def assert_runs_like(module, model, *inputs):
    found = irtest.compile(module)(*arrays(inputs))
    assert_same(found, arrays(model(*pytree.tree_map(torch.clone, inputs))))


def check(model, *inputs, opaque=False):
    """Lower a model, and see that it computes what PyTorch does."""
    module = irtest.load(model, inputs, opaque=opaque)
    irtest.ir.verify(module)
    assert_runs_like(module, model, *inputs)
    return module


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def export(function, *inputs, shapes=None):
    return torch.export.export(Wrapped(function), inputs, dynamic_shapes=shapes and (shapes,))


def check_dynamic(function, traced_on, *others):
    """Trace with every size free that may be, and run at other sizes too."""
    shapes = tuple([torch.export.Dim.AUTO] * x.ndim for x in traced_on)
    module = irtest.load(export(function, *traced_on, shapes=shapes), opaque=False)
    for inputs in (traced_on, *others):
        assert_runs_like(module, function, *inputs)
    return module


def opaque_labels(module):
    values = (binding.value for binding in walk.all_bindings(module.main.bindings))
    return [x.attrs["label"] for x in values if isinstance(x, Call) and x.op.name == "opaque"]
