import numpy as np
import pytest
from scipy import special as witness

from irtest import ops
from irtest.ops import special

POINTS = np.concatenate([np.linspace(-40, 40, 200_001), np.geomspace(1e-300, 1, 2000)])


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 0.501), (np.float64, 4)])
def test_erf_is_accurate(dtype, ulps):
    x = POINTS.astype(dtype)
    exact = witness.erf(x.astype(np.float64))
    assert (abs(special.erf(x) - exact) / np.spacing(abs(exact).astype(dtype))).max() <= ulps


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 6.1e-8), (np.float64, 1e-12)])
def test_the_normal_distribution_keeps_its_digits_in_the_tail(dtype, rtol):
    x = POINTS.astype(dtype)
    exact, tiny = witness.ndtr(x.astype(np.float64)), np.finfo(dtype).tiny
    np.testing.assert_allclose(special.normal_distribution(x), exact, rtol=rtol, atol=tiny)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_odd_to_the_bit(dtype):
    x = np.append(POINTS, [0, np.inf]).astype(dtype)
    assert ops.erf(-x).tobytes() == (-ops.erf(x)).tobytes()


def test_erf_of_nan_a_scalar_and_nothing():
    assert np.isnan(ops.erf(np.float32("nan")))
    assert ops.erf(np.float32("inf")).tolist() == 1
    assert ops.erf(np.zeros((0, 2))).shape == (0, 2)
