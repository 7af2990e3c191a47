import numpy as np
import pytest

import irtest
from irtest.arrays.samples import read_samples

ONE = irtest.parse("def main(x: f32): return x").main
TWO = irtest.parse("def main(x: f32, y: f32): return add(x, y)").main


@pytest.mark.parametrize(
    ("function", "files", "expected"),
    [
        (ONE, {"s10.npy": 1, "s2.npy": 2, ".hidden.npy": 3}, [[2], [1]]),
        (ONE, {"input_0.npy": 1, "input_1.npy": 2}, [[1], [2]]),
        (TWO, {"input_0.npy": 1, "input_1.npy": 2}, [[1, 2]]),
        (TWO, {"y.npy": 1, "x.npy": 2}, [[2, 1]]),
        (TWO, {"a/x.npy": 1, "a/y.npy": 2, "b/x.npy": 3, "b/y.npy": 4}, [[1, 2], [3, 4]]),
        (TWO, {"input_0.npz": (1, 2), "input_1.npz": (3, 4)}, [[1, 2], [3, 4]]),
    ],
)
def test_a_folder_holds_one_sample_or_many(tmp_path, function, files, expected):
    for name, numbers in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if name.endswith("npz"):
            np.savez(tmp_path / name, x=numbers[0], y=numbers[1])
        else:
            np.save(tmp_path / name, numbers)
    assert [list(sample.values()) for sample in read_samples(tmp_path, function)] == expected
