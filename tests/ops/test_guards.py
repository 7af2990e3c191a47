import numpy as np
import pytest

import irtest

GUARDED = """
def main(x: f32[n]):
    fits = require([n], [300], message="there are too many tokens")
    both = (x, fits)
    return both[0]
"""


def test_a_guard_between_sizes_is_broken_on_purpose():
    report = irtest.diff(irtest.parse("def main(x: f32[n]): return x"), irtest.parse(GUARDED))
    assert report.verdict == "different"
    assert "too many tokens" in str(report)


def test_a_guard_of_a_bounds_the_sizes_that_are_tried():
    looser = irtest.parse(GUARDED.replace("300", "400"))
    assert irtest.diff(irtest.parse(GUARDED), looser).verdict == "equivalent"


def test_a_guard_that_never_holds_fails_only_when_it_is_run():
    run = irtest.compile(
        irtest.parse(GUARDED.replace("f32[n]", "f32[301]").replace("[n]", "[301]"))
    )
    with pytest.raises(irtest.Error, match="too many tokens"):
        run(np.zeros(301, np.float32))
