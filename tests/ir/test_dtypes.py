import numpy as np
import pytest

from irtest.ir.dtypes import integer_range, is_float, is_lossless, name_of, to_numpy
from tests.ir.strategies import DTYPES

REAL = [dtype for dtype in DTYPES if not dtype.startswith("complex")]


def telling_values(dtype):
    """Every value of a small float dtype, and the extremes of the others, as Python numbers."""
    if not is_float(dtype):
        low, high = integer_range(dtype)
        return [low, low + 1, high - 1, high]
    numpy_dtype = to_numpy(dtype)
    if numpy_dtype.itemsize > 2:
        info = np.finfo(numpy_dtype)
        return [float(value) for value in (info.max, info.smallest_subnormal, 1 + info.eps)]
    bits = np.arange(256**numpy_dtype.itemsize, dtype=f"u{numpy_dtype.itemsize}")
    values = bits.view(numpy_dtype).astype(np.float64)
    return values[~np.isnan(values)].tolist()


@pytest.mark.parametrize("source", REAL)
def test_a_lossless_cast_keeps_every_value(source):
    with np.errstate(all="ignore"):
        values = telling_values(source)
        for target in REAL:
            if target != source and is_lossless(source, target):
                assert np.array(values).astype(to_numpy(target)).tolist() == values


@pytest.mark.parametrize("dtype", DTYPES)
def test_names_lead_to_numpy_and_back(dtype):
    assert name_of(to_numpy(dtype)) == dtype
