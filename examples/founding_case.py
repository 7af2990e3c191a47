"""The test that irtest was made for, and four harmless changes that used to break it.

A model goes from the IR through a pass to generated Python and back, and a test compares the two
ends. Compared by structure, they differ as soon as the pass tidies anything. Compared by meaning,
they are proved equal, and nothing is run.
"""

from textwrap import indent

import irtest
from irtest.passes import canonicalize_bindings, to_dataflow

TRIVIAL_BINDING = """
def main(x: f32[n, 4]):
    y = relu(x)
    z = y
    return tanh(z)
"""

BOUND_SHAPE_AND_CONSTANT = """
def main(x: f32[n, 4]):
    shape = [n, 2, 2]
    scale = f32(0.5)
    return multiply(reshape(x, shape), scale)
"""

RETURNED_CONSTANT = """
def main(x: f32[n, 4]):
    table = f32([1, 2, 3])
    return table
"""

NO_DATAFLOW_BLOCK = """
def main(x: f32[n, 4]):
    y = relu(x)
    return add(y, x)
"""

VARIATIONS = {
    "a trivial binding is dropped": (TRIVIAL_BINDING, canonicalize_bindings),
    "a shape and a constant move inline": (BOUND_SHAPE_AND_CONSTANT, canonicalize_bindings),
    "a constant is returned directly": (RETURNED_CONSTANT, canonicalize_bindings),
    "the bindings move into a dataflow block": (NO_DATAFLOW_BLOCK, to_dataflow),
}


def through_python(module: irtest.Module) -> irtest.Module:
    generated = {}
    exec(irtest.emit(module, "builder"), generated)
    return generated["build"]()


def main() -> None:
    for change, (text, harmless_pass) in VARIATIONS.items():
        model = irtest.parse(text)
        print(f"\n# {change}")
        try:
            irtest.assert_structural_equal(model, through_python(harmless_pass(model)))
        except AssertionError as failure:
            print(f"assert_structural_equal fails:\n{indent(str(failure), '    ')}")
        report = irtest.assert_roundtrip(model, via="builder", passes=[harmless_pass])
        print(f"assert_roundtrip passes: {report.evidence}")


if __name__ == "__main__":
    main()
