import copy

import pytest

import irtest

torch = pytest.importorskip("torch")


@pytest.mark.slow
def test_a_module_in_half_takes_the_examples_of_its_original():
    torch.manual_seed(0)
    model, examples = torch.nn.Linear(8, 8), (torch.randn(2, 8),)
    half = copy.deepcopy(model).half()
    assert irtest.precision(model, half, example_inputs=examples).ranking[0].sqnr > 50
    assert irtest.diff(model, half, example_inputs=examples).verdict == "different"
    irtest.assert_equivalent(model, half, example_inputs=examples, min_cosine=0.999)
