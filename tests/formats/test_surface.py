"""Names, arguments and flags may be added. None may go, or change its name or its place."""

import pytest

import irtest
from tests.formats.surface import arguments, breaches, pinned, surface


def test_nothing_that_was_promised_is_gone():
    promised = pinned()
    assert {"irtest.diff", "report Report", "options of diff", "$ irtest diff"} <= promised.keys()
    assert list(breaches(promised, surface())) == []


def test_check_grad_keeps_its_options():
    model = irtest.parse("def main(x: f32[n]):\n    return tanh(x)")
    options = {"wrt": ["x"], "rtol": 1e-3, "atol": 1e-6, "seed": 1, "example_inputs": None}
    report = irtest.check_grad(model, dims={"n": 2}, ranges={"x": (0, 1)}, **options)
    assert report.verdict == "passed"


@pytest.mark.parametrize(
    ("later", "breach"),
    [
        (lambda a, b=0, c=0, *, d=0: None, None),
        (lambda a=0, b=0: None, None),
        (lambda a: None, "f has lost b="),
        (lambda a, renamed=0: None, "f has lost b="),
        (lambda a, inserted=0, b=0: None, "f has lost 1:b"),
        (lambda a, *, b=0: None, "f has lost 1:b"),
        (lambda a, b: None, "f now requires b"),
        (lambda a, b=0, *, c: None, "f now requires c"),
    ],
)
def test_additions_pass_and_other_changes_do_not(later, breach):
    then, now = ({"f": set(arguments(f))} for f in (lambda a, b=0: None, later))
    found = list(breaches(then, now))
    assert breach in found if breach else found == []


def test_a_name_that_is_gone_is_a_breach():
    assert list(breaches({"f": set()}, {"g": set()})) == ["f is gone"]
