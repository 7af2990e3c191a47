"""Pages as trees, and the models that the tests of pages share."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import onnx
from onnx import helper

import irtest
from irtest.compare.report import Culprit, Margin, OpenObligation
from irtest.ir.structure import StructuralDiff
from irtest.views.html import diff_page
from tests.compare.support import graph

VOID = {"meta", "link", "input"}
HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "</script></style></title></svg></main><script>alert(1)</script>",
    '" onmouseover="alert(1)" x=\'',
    "{{ 7 * 7 }}{% raw %}&amp;<!--]]>",
    "bell\x07 escape\x1b[31m line\nbreak \u202e",
    "長い名前" * 20,
    "long" * 50_000,
]


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, {name: value or "" for name, value in attrs})
        if tag in VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(page):
    """The tree of a page, whose tags have to nest and which has to be valid UTF-8."""
    parser = _Parser()
    parser.feed(page.encode().decode())
    return parser.tree.close()


def find(root, *classes):
    return [e for e in root.iter() if set(classes) <= set(e.get("class", "").split())]


def text(element):
    return " ".join("".join(element.itertext()).split())


def box_names(root, side, *classes):
    """The names in the boxes of the first drawing."""
    figure = find(root, f"side-{side}")[0]
    return [text(find(box, "name")[0]) for box in find(figure, "box", *classes)]


def page_of(a, b, **options):
    return diff_page(irtest.diff(a, b, **options), a, b, **options)


def clipped(fused):
    """ReLU and a clip, or their wrong fusion."""
    steps = ["y = clip(s, -1.0, 6.0)"] if fused else ["r = relu(s)", "y = clip(r, -1.0, 6.0)"]
    return graph("x: f32[N, 4]", "s = multiply(x, 1.7)", *steps, "z = add(y, x)", "z")


def deep(layers, fault=None):
    """Three ops a layer. The layer `fault` adds another constant."""
    lines = ["v0 = tanh(x)"]
    for at in range(layers):
        shift = 0.75 if at == fault else 0.25
        lines += [f"s{at} = add(v{at}, {shift})", f"n{at} = multiply(s{at}, -1.001)"]
        lines += [f"v{at + 1} = subtract(n{at}, x)"]
    return graph("x: f32[2, 8]", *lines, f"v{layers}")


def named(name, op):
    """An ONNX model whose input, dim, weight, inner value and output all have `name` in theirs."""

    def value(role):
        return helper.make_tensor_value_info(role + name, onnx.TensorProto.FLOAT, [name, 40])

    weight = onnx.numpy_helper.from_array(np.linspace(1, 2, 40, dtype=np.float32), f"w{name}")
    nodes = [
        helper.make_node(op, [f"x{name}", f"w{name}"], [name]),
        helper.make_node("Neg", [name], [f"y{name}"]),
    ]
    body = helper.make_graph(nodes, "main", [value("x")], [value("y")], [weight])
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)])


def hostile_page(name):
    a, b = named(name, "Add"), named(name, "Sub")
    return diff_page(irtest.diff(a, b), a, b, names=(name, f"{name}\udcff"))


def undecided(name="clip"):
    """A report with all that the search can add: obligations, margins and differing tables."""
    unreached = f"{name} never went above 6"
    obligations = [OpenObligation(f"{name}{at} in b", unreached, "--range") for at in range(7)]
    return irtest.Report(
        "inconclusive",
        None,
        f"{obligations[0]} (and 6 more)",
        StructuralDiff(False, "b adds ops"),
        culprit=Culprit(["y"], ["y"], tables=f"the two versions of {name} differ in 1 number"),
        open=obligations,
        margins=[Margin(name, 2.4e-7, 1e-6), Margin("z", 0, 0)],
    )
