"""Constants keep their bits in emitted source, inline or in a file."""

import runpy
import shutil

import numpy as np
import pytest

import irtest
from tests.codegen.support import (
    DTYPES,
    assert_same_bits,
    evaluate,
    execute,
    random_bits,
    returning,
)

WEIGHT = np.arange(1000, dtype=np.float32)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("in_file", [False, True])
def test_every_dtype_and_size(dtype, in_file, tmp_path):
    data = tuple(random_bits(dtype, *shape) for shape in [(), (2, 0), (3,), (5, 7), (40, 30)])
    module, weights = returning(data), tmp_path / "w.safetensors" if in_file else None
    assert_same_bits(execute(irtest.emit(module, "numpy", weights))["main"](), data)
    rebuilt = execute(irtest.emit(module, "builder", weights))["build"]()
    assert_same_bits(evaluate(rebuilt, []), data)


def test_signs_of_zero_infinities_and_nans():
    odd_nan = np.array([0xFFC00123], np.uint32).view(np.float32)
    data = np.array([-0.0, np.inf, -np.inf, np.nan, 1e-45], np.float32), odd_nan
    assert_same_bits(execute(irtest.emit(returning(data)))["main"](), data)


def test_small_constants_are_readable():
    assert 'array([0.1, 2.0], "float32")' in irtest.emit(returning(np.array([0.1, 2], np.float32)))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_caller_cannot_change_a_weight(in_file, tmp_path):
    main = execute(irtest.emit(returning(WEIGHT), weights=tmp_path / "w" if in_file else None))[
        "main"
    ]
    with pytest.raises(ValueError, match="read-only"):
        main()[0] = 1


def test_the_weights_are_a_safetensors_file_and_not_in_the_source(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    assert len(irtest.emit(returning(WEIGHT), weights=tmp_path / "w.safetensors")) < 700
    assert_same_bits(safetensors.load_file(tmp_path / "w.safetensors").values(), [WEIGHT])


def test_source_and_weights_can_move_together(tmp_path):
    (before := tmp_path / "before").mkdir()
    (before / "m.py").write_text(irtest.emit(returning(WEIGHT), weights=before / "w.safetensors"))
    after = shutil.move(before, tmp_path / "after")
    assert_same_bits([runpy.run_path(f"{after}/m.py")["main"]()], [WEIGHT])


def test_missing_or_replaced_weights_are_an_error(tmp_path):
    path = tmp_path / "w.safetensors"
    source = irtest.emit(returning(WEIGHT), weights=path)
    irtest.emit(returning(WEIGHT + 1), weights=path)
    with pytest.raises(irtest.Error, match="holds other weights"):
        execute(source)
    path.unlink()
    with pytest.raises(irtest.Error, match="cannot find the weights"):
        execute(source)


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(irtest.Error, match="unknown target 'c'; the known ones are numpy, builder"):
        irtest.emit(returning(WEIGHT), "c")
