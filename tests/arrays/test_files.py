"""Whatever is wrong with a file of arrays, only our own error comes out."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import irtest
from irtest.arrays.samples import cast, read_samples
from irtest.ir.dtypes import to_numpy
from tests.cli.files_support import INPUTS, X
from tests.compare.support import graph
from tests.ir.damage import damaged_bytes, damaged_value, read_or_refused
from tests.ir.strategies import seeded

DTYPES = ["f32", "i64", "u8", "bool", "bf16", "i4", "string", "c64"]
FUNCTIONS = [graph(f"x: {dtype}[n, 2]", "x").main for dtype in DTYPES]
DOCUMENTS = [json.loads(data) for name, data in INPUTS.items() if name.endswith(".json")]
NUMERIC = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]

damaged = st.one_of(*map(damaged_bytes, INPUTS.values())) | st.one_of(
    *map(damaged_value, DOCUMENTS)
).map(json.dumps)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "sample.pb"


@seeded(200)
@given(damaged, st.sampled_from(FUNCTIONS))
def test_damaged_inputs_fit_or_are_refused(path, data, function):
    for sample in read_or_refused(lambda path: read_samples(path, function), path, data) or []:
        assert sample["x"].dtype == to_numpy(function.params[0].type.dtype)
        assert sample["x"].shape[1:] == (2,)


@seeded(50)
@given(damaged)
def test_a_damaged_recording_is_judged_or_refused(path, data):
    model = graph("x: f32[n, 2]", "x")
    report = read_or_refused(
        lambda path: irtest.diff(model, path, inputs=X), path.with_suffix(".npz"), data
    )
    assert report is None or report.evidence in ("tested", "witness", "interface")


@seeded(200)
@given(st.sampled_from(NUMERIC).flatmap(lambda dtype: arrays(dtype, 1)), st.sampled_from(NUMERIC))
def test_a_cast_keeps_the_value_or_says_so(array, dtype):
    notes = []
    try:
        result = cast(array, dtype, "x", notes)
    except irtest.Error:
        with np.errstate(all="ignore"):
            assert array.astype(dtype).item() != array.item()
        return
    is_kept = result.item() == array.item() or (np.isnan(array) & np.isnan(result)).all()
    assert is_kept == (not notes)
    assert is_kept or result.dtype.kind == "f"
