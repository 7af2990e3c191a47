import ast

from hypothesis import given
from hypothesis import strategies as st

from irtest.ir.names import Namer
from tests.ir.strategies import names, seeded


@seeded(100)
@given(st.lists(names, max_size=30))
def test_python_reads_each_identifier_as_a_different_variable(texts):
    namer = Namer(reserved=["np"])
    source = "\n".join(f"{namer.fresh(text)} = 0" for text in texts)
    compile(source, "names", "exec")
    targets = {statement.targets[0].id for statement in ast.parse(source).body}
    assert len(targets - {"np"}) == len(texts)


def test_identifiers_look_like_their_text():
    namer = Namer()
    texts = ["x", "x", "input:0", "/layer.0/Relu", "12", "class", "café", "入力"]
    expected = ["x", "x_1", "input_0", "layer_0_Relu", "value_12", "class_", "cafe", "value"]
    assert [namer.fresh(text) for text in texts] == expected
