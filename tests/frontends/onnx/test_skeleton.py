import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import irtest
from irtest.frontends.onnx.reading import read_apart
from irtest.io.model_files import identify
from irtest.ir import Constant, structural_equal, walk
from tests.frontends.onnx.support import model

SIZE = 20_000


def weight(seed, name=""):
    return numpy_helper.from_array(np.random.default_rng(seed).random(SIZE, np.float32), name)


def branch(seed):
    output = helper.make_tensor_value_info(f"r{seed}", onnx.TensorProto.FLOAT, [SIZE])
    node = helper.make_node("Neg", [f"w{seed}"], [output.name])
    return helper.make_graph([node], "branch", [], [output], [weight(seed, f"w{seed}")])


def heavy(first=0):
    """Weights in an initializer, a constant node and two subgraphs."""
    proto = model("(bool c) => (y) {y = Sum(w, v, u)}")
    proto.graph.initializer.append(weight(first, "w"))
    proto.graph.node.append(helper.make_node("Constant", [], ["v"], value=weight(1)))
    proto.graph.node.append(
        helper.make_node("If", ["c"], ["u"], then_branch=branch(2), else_branch=branch(3))
    )
    return proto


def saved(proto, path):
    path.write_bytes(proto.SerializeToString())
    return path


def weights(module):
    atoms = (atom for binding in module.main.bindings for atom in walk.reads(binding.value))
    return [atom.data for atom in atoms if isinstance(atom, Constant)]


def test_weights_are_kept_from_protobuf_wherever_they_stand(tmp_path):
    proto, found = read_apart(identify(saved(heavy(), tmp_path / "m.onnx")))
    assert proto.ByteSize() < 1000
    assert sorted(x.tobytes() for x in found.values()) == sorted(
        weight(n).raw_data for n in range(4)
    )


def test_weights_are_aligned_and_read_only(tmp_path):
    found = weights(irtest.load(saved(heavy(), tmp_path / "m.onnx")))
    assert [(x.ctypes.data % 64, x.flags.writeable) for x in found] == [(0, False)] * 4


def test_both_sides_hold_equal_weights_once(tmp_path):
    a = irtest.load(saved(heavy(), tmp_path / "a.onnx"))
    for b in (saved(heavy(9), tmp_path / "b.onnx"), heavy(9)):
        shared = map(np.shares_memory, weights(a), weights(irtest.load(b)))
        assert sorted(shared) == [False, True, True, True]


def test_a_weight_that_differs_in_its_last_bit_is_not_shared(tmp_path):
    changed = heavy()
    raw = changed.graph.initializer[0].raw_data
    changed.graph.initializer[0].raw_data = raw[:-4] + bytes([raw[-4] ^ 1]) + raw[-3:]
    a = irtest.load(saved(heavy(), tmp_path / "a.onnx"))
    assert not structural_equal(a, irtest.load(saved(changed, tmp_path / "b.onnx")))


def test_a_module_outlives_its_file(tmp_path):
    path = saved(heavy(), tmp_path / "m.onnx")
    module = irtest.load(path)
    text = str(module)
    saved(heavy(9), path)
    assert str(module) == text
    path.write_bytes(b"")
    assert str(module) == text


def test_an_opaque_call_carries_the_weights_themselves(tmp_path):
    proto = heavy()
    proto.graph.node[-1].attribute.append(helper.make_attribute("__unheard_of", 1))
    module = irtest.load(saved(proto, tmp_path / "m.onnx"))
    assert "opaque" in str(module)
    assert structural_equal(module, irtest.load(proto))


def test_damaged_files_mean_what_they_mean_to_protobuf(tmp_path):
    data, path = heavy().SerializeToString(), tmp_path / "m.onnx"
    rng = np.random.default_rng(0)
    starts = [data.index(weight(seed).raw_data) for seed in range(4)]
    framing = [at for start in starts for at in range(max(start - 40, 8), start)]
    group = b"\xfb\x07\x08\x01\xfc\x07"
    variants = [data + group, data + data, *(data[: start + 9] for start in starts), data[:-1]]
    variants += [data[:at] + rng.bytes(1) + data[at + 1 :] for at in framing]
    loaded = 0
    for variant in variants:
        path.write_bytes(variant)
        try:
            expected = irtest.load(onnx.ModelProto.FromString(variant))
        except (irtest.Error, DecodeError):
            with pytest.raises(irtest.Error):
                irtest.load(path)
        else:
            loaded += 1
            assert structural_equal(irtest.load(path), expected)
    assert 0 < loaded < len(variants)
