"""Walks the schemas: an attribute that is ignored would make different graphs look the same."""

import onnx
import pytest

import irtest
from tests.frontends.onnx import variants
from tests.frontends.onnx.node_cases import assert_close
from tests.frontends.onnx.support import in_onnxruntime, model

# Attributes that change nothing which the lowered forms of the op compute.
WITHOUT_EFFECT = {
    ("BatchNormalization", "momentum"): range(14),  # only for outputs that go opaque
    ("Dropout", "ratio"): range(12),  # only in training, which these versions cannot ask for
    ("Cast", "round_mode"): range(24, 99),  # only for float8_e8m0fnu, which goes opaque
    ("CastLike", "round_mode"): range(24, 99),
}

each_schema = pytest.mark.parametrize(
    ("schema", "opset"),
    [
        pytest.param(schema, opset, id=f"{schema.name}-{schema.since_version}")
        for schema, opset in variants.schemas()
        if schema.attributes and schema.name != "Constant"
    ],
)


def shows(attribute, examples):
    """Whether another value changes what an example is lowered to, or is turned away."""
    for proto, _ in examples:
        before = variants.lowered(proto)
        if any(variants.lowered(other) != before for other in variants.varied(proto, attribute)):
            return True
    return False


@each_schema
def test_every_attribute_is_consumed_or_sends_the_node_opaque(schema, opset):
    examples = variants.examples(schema, opset)
    assert examples
    ignored = {name for name, item in schema.attributes.items() if not shows(item, examples)}
    harmless = {
        name for (op, name), at in WITHOUT_EFFECT.items() if op == schema.name and opset in at
    }
    assert ignored == harmless


@pytest.mark.parametrize(
    "node",
    [
        "Relu<leak=0.5>(x)",
        "Softmax<axis=0, temperature=2.0>(x)",
        "ReduceSum<axes=[0]>(x)",
        "SwiGLU<gate=1>(x, x)",
        "com.microsoft.Gelu<fast=1>(x)",
    ],
)
def test_an_attribute_that_the_opset_lacks_is_never_ignored(node):
    proto = model(f"(float[2,2] x) => (y) {{y = {node}}}", onnx.defs.onnx_opset_version())
    assert variants.lowered(proto) == "invalid"


def departs_from_the_standard(proto):
    """Where onnxruntime is no witness."""
    node = proto.graph.node[-1]
    given = {item.name: item for item in node.attribute}
    if node.op_type.endswith("Pool") and {"auto_pad", "dilations"} <= given.keys():
        return True  # It leaves dilations out of the padding that auto_pad asks for.
    draws = any(word in node.op_type for word in ("Random", "Bernoulli", "Multinomial"))
    training = node.op_type == "Dropout" and len(node.input) == 3
    return draws or training or node.op_type == "MeanVarianceNormalization"  # It has no epsilon.


@pytest.mark.slow
@each_schema
def test_other_attribute_values_mean_what_they_do_in_onnxruntime(schema, opset):
    examples = variants.examples(schema, opset)
    for proto, inputs in examples[:: len(examples) // 5 + 1]:
        for item in schema.attributes.values():
            for other in variants.varied(proto, item):
                if departs_from_the_standard(other):
                    continue
                try:
                    found = irtest.compile(irtest.load(other, opaque=False))(*inputs)
                    expected = in_onnxruntime(other, inputs)
                except Exception as error:
                    assert isinstance(error, irtest.Error | RuntimeError) or "onnxruntime" in repr(
                        type(error)
                    )
                    continue
                # onnxruntime hands float8 over as bytes.
                if all(x.dtype.kind != "V" and "float8" not in x.dtype.name for x in found):
                    assert_close(found, expected, rtol=4e-3, atol=1e-4)
