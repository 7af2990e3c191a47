import onnx
import pytest
from hypothesis import HealthCheck, find, given, settings

import irtest
from irtest.fuzz.strategies import cases, graphs
from irtest.ir import verify

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)


@settings(seeded, max_examples=60)
@given(graphs())
def test_graphs_are_modules(module):
    verify(module)


@settings(seeded, max_examples=40)
@given(graphs(format="onnx"))
def test_graphs_can_be_onnx(model):
    onnx.checker.check_model(model, full_check=True)


@settings(seeded, max_examples=20)
@given(cases(features=["roll", "relu"], max_steps=2))
def test_features_limit_what_is_drawn(case):
    assert set(case.features) <= {"roll", "relu"}


@pytest.mark.parametrize("op", ["transpose", "max_pool"])
def test_a_graph_shrinks_to_the_one_step_that_matters(op):
    drawn = cases(features=["roll", "relu", "casts:chain", "branch:flag", op])
    smallest = find(drawn, lambda case: f"{op}(" in str(case.module), settings=seeded)
    assert smallest.features == (op,)


def test_a_failure_shows_the_graph():
    @seeded
    @given(graphs(features=["tanh"]))
    def has_no_tanh(module):
        assert not module.main.params

    with pytest.raises(AssertionError) as caught:
        has_no_tanh()
    assert "tanh(" in "\n".join(caught.value.__notes__)


@pytest.mark.parametrize("options", [{"features": ["rol"]}, {"features": []}, {"max_steps": 0}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(irtest.Error, match="expected"):
        graphs(**options)
