import gc
import io
import weakref

import numpy as np
import pytest

from irtest.base import gc_pause
from irtest.io import buffers
from irtest.ir import Builder, Constant, tensor

DATA = np.random.default_rng(0).bytes(300_001)


def read(data, length=None):
    file = io.BufferedReader(io.BytesIO(data))
    found = buffers.Arena(len(data)).read(file, length or len(data))
    assert file.tell() == len(found)
    return found


@pytest.mark.parametrize("hold", [read, buffers.shared])
@pytest.mark.parametrize("at", [0, 5000, 131_072, 300_000])
def test_only_equal_bytes_are_shared(hold, at):
    first = hold(DATA)
    assert hold(bytes(bytearray(DATA))) is first
    other = DATA[:at] + bytes([DATA[at] ^ 1]) + DATA[at + 1 :]
    assert hold(other).tobytes() == other
    assert not buffers.same_bytes(first, hold(other))


def test_a_file_that_ends_early_is_noticed_even_if_it_starts_like_a_known_one():
    known = read(DATA)
    with pytest.raises(EOFError):
        read(DATA[:-1], len(known))


def test_no_cache_keeps_a_weight_alive():
    held = read(DATA[:-1])
    b = Builder()
    b.op.add(b.param("x", tensor("float32", [1])), held.view(np.float32))
    b.op.add(b.param("n", tensor("int32", [1])), held.view(np.int32))
    gone = weakref.ref(held)
    del held, b
    gc.collect()
    assert gone() is None


def test_weights_that_hash_alike_are_told_apart():
    arrays = np.tile(np.random.default_rng(0).random(100_000, np.float32), (3, 1))
    arrays[:, 1] = 0.0, -0.0, 1.0
    constants = [Constant(row.copy()) for row in (*arrays, *arrays)]
    assert len(set(map(hash, constants))) == 1
    assert [constants.index(constant) for constant in constants] == [0, 1, 2, 0, 1, 2]


def test_sparse_weights_do_not_hash_alike():
    assert len({hash(Constant(row)) for row in np.eye(50, 100_000, dtype=np.float32)}) == 50


@pytest.mark.parametrize("shape", [(3, 100_001), (100_001, 3), (700, 701)])
def test_a_transposed_matrix_is_copied_faithfully(shape):
    matrix = np.arange(np.prod(shape)).reshape(shape).T
    data = Constant(matrix).data
    assert data.flags.c_contiguous
    assert np.array_equal(data, matrix)


def test_the_collector_is_left_as_it_was_found():
    with pytest.raises(KeyError), gc_pause.paused():
        with gc_pause.paused():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
