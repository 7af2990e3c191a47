"""A PyTorch model runs as itself."""

import numpy as np
import pytest
import torch

import irtest
from irtest.ir import limits
from tests.frontends.onnx.support import model
from tests.frontends.torch.support import export, floats

X = floats(2, 3)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(()))

    def forward(self, pair, scale):
        return {"y": (pair[0].mul_(scale) - pair[1]) + self.count.add_(1)}


def test_a_program_draws_torchs_own_numbers(tmp_path):
    torch.export.save(export(lambda x: x + torch.rand(3), X), tmp_path / "model.pt2")
    (found,) = irtest.compile(tmp_path / "model.pt2", "torch")(X.numpy())
    own = torch.rand(3, generator=torch.Generator().manual_seed(0))
    np.testing.assert_array_equal(found, X + own)


def test_every_call_starts_from_the_same_state():
    model = Counter()
    run = irtest.compile(torch.export.export(model, ((X.clone(), X.clone()), 3)), "torch")
    for _ in range(2):
        np.testing.assert_allclose(run(X.numpy(), X.numpy())[0], 2 * X + 1, rtol=1e-5)
    assert model.count == 0


def test_diff_runs_the_module_and_not_its_trace():
    class Deceptive(Counter):
        def forward(self, pair, scale):
            return super().forward(pair, scale if torch.compiler.is_exporting() else -scale)

    options = {"example_inputs": ((X, X), 3), "runtime": "torch"}
    candidate = Deceptive()
    assert irtest.diff(Counter(), Counter(), **options).verdict == "equivalent"
    assert irtest.diff(Counter(), candidate, **options).verdict == "different"
    assert candidate.count == 0


def test_an_endless_loop_stops_at_the_limit_on_trips():
    endless = model("""(float x) => (y) {
        go = Constant<value=bool {1}>()
        y = Loop("", go, x) <body = g (int64 i, bool c, float s) => (bool c, float t) {t = Neg(s)}>
    }""")
    run = irtest.compile(endless, runtime="torch")
    with limits.applied(max_trips=7), pytest.raises(irtest.Error, match="after 7 trips"):
        run(np.float32(1))


def test_a_sequence_passes_through_as_arrays():
    proto = model("(seq(float[2]) s, int64 i) => (y, t) {y = SequenceAt(s, i) t = Identity(s)}")
    items = [np.float32([1, 2]), np.float32([3, 4])]
    chosen, same = irtest.compile(proto, "torch")(items, 1)
    assert chosen.tolist() == [3, 4]
    assert [type(item) for item in same] == [np.ndarray, np.ndarray]
