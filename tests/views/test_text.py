from attrs import evolve

from irtest.views.json import report_object
from tests.views.html.support import undecided


def test_each_open_obligation_is_named_once_and_the_rest_are_counted():
    text = str(undecided())
    assert [text.count(f"clip{at} in b") for at in range(7)] == [1, 1, 1, 1, 1, 0, 0]
    assert "also open   clip1 in b: clip never went above 6; try --range" in text
    assert "and 2 more, which --json lists" in text


def test_an_obligation_that_the_reason_leaves_out_is_shown():
    assert "also open   clip0 in b" in str(evolve(undecided(), reason="no trial was made"))


def test_the_narrowest_margin_and_the_tables_are_shown():
    text = str(undecided())
    assert "margin      a gap of 2.4e-07 at clip, where rounding explains 1e-06" in text
    assert "the two versions of clip differ in 1 number" in text


def test_names_in_them_stay_text():
    assert str(undecided("a\nb\x1b[2J")).replace("\n", "").isprintable()
    assert str(undecided("a\nb")).count("\n") == str(undecided()).count("\n")


def test_json_has_them_all():
    answer = report_object(undecided())
    last = {"op": "clip6 in b", "unreached": "clip never went above 6", "flag": "--range"}
    assert answer["open"][6:] == [last]
    assert answer["margins"][0] == {"value": "clip", "gap": 2.4e-7, "allowed": 1e-6}
    assert answer["culprit"]["tables"].startswith("the two versions of clip")
