import click
import ml_dtypes
import numpy as np

from irtest.views.arrays import array_lines
from irtest.views.terminal import render

NAME = "[bold]größe\x1b[2J\r\n\x9b\u202e"
SHOWN = r"[bold]größe\x1b[2J\r\n\x9b\u202e"


def test_names_stay_text():
    assert render([("bad", NAME)], colour=False) == SHOWN


def test_colour_adds_nothing_but_colour():
    coloured = render([("bad", NAME), ("plain", "next")], colour=True)
    assert coloured.startswith("\x1b[31m")
    assert click.unstyle(coloured) == f"{SHOWN}\nnext"


def test_arrays_are_summed_up_by_their_kind():
    outputs = {
        "y": np.array([np.nan, *range(9)], ml_dtypes.bfloat16),
        "mask": np.arange(10) < 3,
        "none": np.zeros((0, 2), "float32"),
    }
    assert render(array_lines({"x": np.float32([0.1, 2])}, outputs), colour=False).split("\n") == [
        "input   x     f32[2]     [0.1, 2.0]",
        "output  y     bf16[10]   min 0, max 8, mean 4, 1 not finite",
        "output  mask  bool[10]   3 of 10 true",
        "output  none  f32[0, 2]  []",
    ]
