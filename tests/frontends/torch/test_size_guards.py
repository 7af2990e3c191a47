"""An exported program takes only the sizes that its guards allow."""

import pytest
import torch
from torch.export import Dim

import irtest
from tests.frontends.torch.support import export, floats

slow = pytest.mark.slow
X = floats(4, 6)
FREE = ({0: Dim.AUTO, 1: Dim.AUTO},)
GUARDS = {
    "even": lambda n, m: n % 2 == 0,
    "all but one": lambda n, m: n != 700,
    "product": lambda n, m: n * m < 5000,
    "ratio": lambda n, m: n / m < 2.5,
}


def guarded(guard):
    return export(lambda x: x * 2 if guard(*x.shape) else x, X, shapes=FREE)


def test_a_size_that_breaks_a_guard_is_refused():
    run = irtest.compile(irtest.load(guarded(GUARDS["even"])))
    run(floats(2, 3).numpy())
    with pytest.raises(irtest.Error, match=r"exported for sizes where .* % 2"):
        run(floats(3, 3).numpy())


@slow
@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_of_b_alone_narrows_it(name, tmp_path):
    torch.export.save(guarded(GUARDS[name]), path := tmp_path / "narrow.pt2")
    free = guarded(lambda n, m: True)
    report = irtest.diff(free, path)
    assert report.verdict == "different"
    assert "exported for sizes where" in str(report)
    assert irtest.diff(path, free).verdict == "equivalent"


@slow
def test_sizes_that_break_a_guard_of_a_are_not_tried():
    def by_parity(x):
        return x * 2 if x.shape[0] % 2 == 0 else x

    a = guarded(GUARDS["even"])
    b = export(lambda x: x * (2 + x.shape[0] % 2), X, shapes=FREE)
    assert irtest.diff(a, b).verdict == "equivalent"
    assert irtest.diff(a, by_parity, example_inputs=(X,)).verdict == "equivalent"


@slow
def test_a_derived_dim_takes_only_its_multiples():
    a, b = (export(torch.relu, X, shapes=({0: n},)) for n in (Dim("n"), 2 * Dim("n")))
    assert irtest.diff(a, b).verdict == "different"
    assert irtest.diff(b, a).verdict == "equivalent"
