from functools import partial
from random import Random

import numpy as np
import onnx.parser
import pytest

import irtest
from irtest.fuzz.corpus import mutations
from irtest.fuzz.corpus.cutting import is_small, small_parts
from irtest.fuzz.corpus.mutants import mutant
from irtest.fuzz.corpus.splicing import spliced
from irtest.fuzz.corpus.subject import Subject, attempted
from tests.compare.support import run_in_onnxruntime


def subject(text, opset=17):
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    return Subject.of(onnx.parser.parse_model(f"{header} {text}"))


SOFTMAX = subject("""g (float[2, 3] x, float[2, 3] z) => (float[2, 3] y) <float[3] c = {1, 2, 3}> {
    p = Mul(x, c)  q = Sub(p, z)  r = Relu(q)  y = Softmax<axis=1>(r) }""")
POOL = subject("""g (float[1, 1, 4] x) => (float[1, 1, 3] y) {
    y = AveragePool<kernel_shape=[2]>(x) }""")


def types(wires, of):
    return [str(of.graph.types[wire]) for wire in wires]


ASPECTS = {
    "attribute": lambda s: [node.settings for node in s.graph.nodes],
    "op_swap": lambda s: s.graph.ops,
    "operands": lambda s: [node.inputs for node in s.graph.nodes],
    "twin": lambda s: len(s.graph.ops) > len(set(s.graph.ops)),
    "bypass": lambda s: len(set(s.graph.ops) - {"Identity"}),
    "constant_values": lambda s: s.graph.constants["c"].tolist(),
    "constant_shape": lambda s: s.graph.constants["c"].shape,
    "constant_to_input": lambda s: "c" in s.graph.inputs,
    "input_to_constant": lambda s: "z" in s.graph.constants,
    "dtype": lambda s: s.type_of("y").dtype,
    "size": lambda s: s.shape_of("y"),
    "input_shape": lambda s: types(s.graph.inputs, s),
    "opset": lambda s: s.opset,
    "extra_output": lambda s: len(s.graph.outputs),
    "inner_outputs": lambda s: s.graph.ops[-1],
    "cut": lambda s: len(s.graph.ops),
    "declared_shapes": lambda s: bool(s.model.graph.value_info),
}


@pytest.mark.parametrize("mutation", mutations.MUTATIONS, ids=lambda mutation: mutation.__name__)
def test_each_mutation_changes_what_it_is_named_for(mutation):
    aspect, before = ASPECTS[mutation.__name__], SOFTMAX.model.SerializeToString()
    tries = (partial(mutation, SOFTMAX, Random(seed)) for seed in range(30))
    assert any(attempted(edit, lambda new: aspect(new) != aspect(SOFTMAX)) for edit in tries)
    assert SOFTMAX.model.SerializeToString() == before


def test_a_splice_composes_graphs_of_other_opsets_and_dtypes():
    first = subject("g (int32[1, 2] x) => (int32[2] y) { y = Squeeze<axes=[0]>(x) }", opset=11)
    second = subject("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model = spliced(first, second, Random(0)).model
    result = irtest.compile(model)(np.int32([[1, 2]]))[-1]
    assert (result.dtype, result.tolist()) == (np.float32, [-1, -2])


def test_mutants_repeat_and_run_in_onnxruntime():
    parents = POOL.model.SerializeToString(), SOFTMAX.model.SerializeToString()
    models = [mutant(*parents, Random(seed))[0] for seed in range(8)]
    assert len({model.SerializeToString() for model in models}) == 8
    assert mutant(*parents, Random(7))[0] == models[7]
    for model in models:
        assert run_in_onnxruntime(model.SerializeToString(), Subject.of(model).example)


def test_parts_of_a_large_model_keep_its_heads_a_factor_of_its_width():
    layers = " ".join(
        f"h{n} = Reshape(x{n}, heads) s{n} = Softmax(h{n}) x{n + 1} = Reshape(s{n}, flat)"
        for n in range(24)
    )
    large = subject(f"""g (float[512, 384] x0) => (float[512, 384] x24)
        <int64[3] heads = {{512, 12, 32}}, int64[2] flat = {{512, 384}}> {{ {layers} }}""")
    parts = small_parts(large, Random(0))
    assert not is_small(large.graph) and all(is_small(part.graph) for part in parts)
    assert any(part.graph.ops == ["Reshape", "Softmax", "Reshape"] for part in parts)
