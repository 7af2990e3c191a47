import pytest
from attrs import evolve

from irtest.ir import (
    Attrs,
    Binding,
    Block,
    Body,
    Call,
    Function,
    FunctionCall,
    If,
    Malformed,
    Module,
    ShapeExpr,
    Var,
    parse,
    symbol,
    tensor,
    verify,
)
from irtest.ir.op import lookup

VECTOR = tensor("float32", ["n"])
x, y, z = (Var(name, VECTOR) for name in "xyz")
flag = Var("flag", tensor("bool"))


def call(op, *operands, **attrs):
    return Call(lookup(op), operands, lookup(op).complete(attrs))


def function(*bindings, result=y, dataflow=False, **fields):
    block = Block(tuple(Binding(*binding) for binding in bindings), dataflow)
    return Function((x, flag), (block,), result, **fields)


BRANCH = If(flag, Body((), (Block((Binding(z, call("exp", x)),)),), z), Body((), (), x))
RELU = (y, call("relu", x))


def test_a_well_formed_module_passes():
    verify(Module((function(RELU, name="f"), function((y, FunctionCall("f", (x, flag)))))))
    verify(Module((function((y, BRANCH)),)))


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([], "no function"),
        ([function(RELU)] * 2, "two functions are called 'main'"),
        ([function((y, call("relu", z)), (z, x))], "z is used before it is defined"),
        ([function((y, call("relu", y)))], "y is used before it is defined"),
        ([function((y, BRANCH), result=z)], "z is used outside its body"),
        ([function(RELU, RELU)], "y is defined twice"),
        ([function((x, call("relu", x)), result=x)], "x is defined twice"),
        ([function((y, call("isnan", x)))], r"y has the type f32\[n\], but is bool\[n\]"),
        ([function((y, call("concat", x, x)))], r"but is f32\[2 \* n\]"),
        ([function((y, call("add", x, flag)))], "must share a dtype"),
        ([function((y, call("relu", call("exp", x))))], "found a Call"),
        ([function((y, Call(lookup("softmax"), (x,), Attrs())))], "lacks the attribute 'axis'"),
        ([function((y, call("elu", x, alpha="1")))], "must be a number"),
        ([function(result=ShapeExpr((symbol("m"),)))], "symbol 'm'"),
        ([Function((Var("v", tensor("int64", [symbol("m") * 2])),), (), x)], "symbol 'm'"),
        ([function((y, BRANCH), dataflow=True)], "cannot hold a branch"),
        ([function((y, FunctionCall("f", (x, flag))))], "no function called 'f'"),
        ([function((y, FunctionCall("main", (x, flag))))], "called before it is defined"),
        ([function(RELU, outputs=("p", "q"))], "2 output names for 1 tensors"),
    ],
)
def test_each_rule(functions, cause):
    with pytest.raises(Malformed, match=cause):
        verify(Module(tuple(functions)))


def test_a_side_effect_in_a_callee_is_kept_out_of_dataflow_blocks():
    log, main = parse("""
        def log(x: f32):
            return opaque(x, home="onnx", label="Print", payload=b"", results=[], pure=False)
        def main(x: f32):
            return log(x)
    """).functions
    main = evolve(main, blocks=(evolve(main.blocks[0], dataflow=True),))
    with pytest.raises(Malformed, match="cannot hold a side effect"):
        verify(Module((log, main)))


def test_an_error_shows_the_bindings_around_it():
    broken = function(RELU, (Var("w", VECTOR), call("exp", z)), (z, x))
    with pytest.raises(Malformed) as raised:
        verify(Module((broken,)))
    assert str(raised.value).splitlines() == [
        "in main: z is used before it is defined",
        "    def main(x: f32[n], flag: bool):",
        "        y = relu(x)",
        "  >     w = exp(z)",
        "        z = x",
    ]


def test_a_malformed_module_still_prints():
    assert "return y" in str(Module((function(),)))
