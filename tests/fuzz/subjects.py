"""Passes that go wrong in each way that a pass can."""

import ctypes
import os
import sys

from attrs import evolve

from irtest.fuzz import Refused
from irtest.fuzz.answers import Executable
from irtest.ir import Binding, Block, Call, Module
from irtest.ir.op import lookup


def ops_of(module):
    return [b.value.op.name for b in module.main.bindings if isinstance(b.value, Call)]


def each_call(module, change):
    def changed(binding):
        is_call = isinstance(binding.value, Call)
        return Binding(binding.var, change(binding.value)) if is_call else binding

    blocks = [Block(tuple(map(changed, b.bindings)), b.dataflow) for b in module.main.blocks]
    main = evolve(module.main, blocks=tuple(blocks))
    return Module(tuple(main if f is module.main else f for f in module.functions))


def as_named(model):
    """The pass that the model's input is named after, so that one process serves many tests."""
    inputs = model.main.params if isinstance(model, Module) else model.graph.input
    return globals()[inputs[0].name](model)


def compiles_to_a_hang(model):
    return Executable(lambda *_: sum(range(10**15)))


def nothing(model):
    return model


def relu_is_absolute(module):
    return each_call(
        module, lambda c: evolve(c, op=lookup("absolute")) if c.op.name == "relu" else c
    )


def everything_commutes(module):
    """One fault, which shows on a dozen ops."""

    def swap(call):
        is_binary = call.op.elementwise and len(call.operands) == 2
        return evolve(call, operands=call.operands[::-1]) if is_binary else call

    return each_call(module, swap)


def two_faults(module):
    def change(call):
        if call.op.name == "relu":
            return evolve(call, op=lookup("absolute"))
        if call.op.name == "subtract":
            return evolve(call, operands=call.operands[::-1])
        return call

    return each_call(module, change)


def segfaults(module):
    if "relu" in ops_of(module):
        ctypes.string_at(0)
    return module


def exits(module):
    if "relu" in ops_of(module):
        os._exit(0)
    return module


def calls_exit(module):
    sys.exit(0)


def spins(module):
    while "relu" in ops_of(module):
        pass
    return module


def hangs_in_native_code(module):
    if "relu" in ops_of(module):
        sum(range(10**15))
    return module


def imports_slowly(module):
    import slow_library  # noqa: F401

    return module


def raises(module):
    for name in ops_of(module):
        if name not in ("add", "multiply"):
            raise KeyError(name)
    return module


def refuses(module):
    raise Refused("not today")


def forgets_to_return(module):
    pass


def returns_junk(model):
    return model, True


def drops_a_binding(module):
    blocks = tuple(Block(block.bindings[1:]) for block in module.main.blocks)
    return Module((evolve(module.main, blocks=blocks),))


def onnx_relu_is_abs(model):
    """Works in place, and returns nothing."""
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type = "Abs"


def onnx_unsorted(model):
    nodes = list(model.graph.node)[::-1]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def onnx_mask_dropped(model):
    sums = {node.output[0]: node for node in model.graph.node if node.op_type == "Add"}
    for node in model.graph.node:
        if node.op_type == "Softmax" and node.input[0] in sums:
            node.input[0] = sums[node.input[0]].input[0]
    return model
