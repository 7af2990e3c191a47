import json

import attrs
import ml_dtypes
import numpy as np
import pytest

from irtest.compare.report import Culprit, Gap, Report
from irtest.ir.structure import StructuralDiff
from irtest.views.json import dumps, report_object, structure_object

DIFFERS = StructuralDiff(False, "b changes 1 op")


def strictly_read(fields):
    return json.loads(dumps(fields), parse_constant=pytest.fail)


def test_a_report_has_the_schema_and_every_field():
    witness = {"in/x:0": np.zeros((2, 3), ml_dtypes.bfloat16), "text": np.array("a", object)}
    report = Report("different", "witness", "found", DIFFERS, witness, Culprit(["p"], ["q"]))
    answer = strictly_read(report_object(report))
    assert answer.keys() == {"schema", "structural_equal", *attrs.fields_dict(Report)}
    assert (answer["schema"], answer["structural_equal"], answer["notes"]) == (1, False, [])
    assert (answer["culprit"]["a"], answer["culprit"]["b"]) == (["p"], ["q"])
    assert answer["witness"] == {
        "in/x:0": {"shape": [2, 3], "dtype": "bfloat16"},
        "text": {"shape": [], "dtype": "string"},
    }


def test_numbers_that_json_lacks_are_words():
    gap = Gap("y", "nonfinite", "", [np.int64(1)], np.float32("nan"), -np.inf, np.float16(0.5))
    answer = strictly_read(report_object(Report("different", "witness", "", DIFFERS, gaps=[gap])))
    found = [answer["gaps"][0][name] for name in ("index", "a", "b", "allowed")]
    assert found == [[1], "NaN", "-Infinity", 0.5]


def test_structure_alone_never_says_different():
    assert structure_object(DIFFERS)["verdict"] == "inconclusive"
    assert structure_object(StructuralDiff(True, "equal"))["evidence"] == "structural"
