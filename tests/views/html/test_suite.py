import pytest

import irtest
from irtest.views.html import Cell, suite_page
from irtest.views.terminal import printable
from tests.views.html.support import HOSTILE, box_names, clipped, find, page_of, parse, text

CELLS = [
    Cell("smoke", "fine.onnx", "passed", 0.5, "equivalent"),
    Cell("smoke", "shaky.onnx", "flaky", 12.0, "passed on a rerun", "first:\n\x1b[31mlost device"),
    Cell("smoke", "wrong.onnx", "failed", 1.25, "different"),
    Cell("grad", "fine.onnx", "skipped", 0.0, "hangs in resize"),
    Cell("grad", "shaky.onnx", "polluted", 300.0, "passed in a fresh process"),
    Cell("bench", "wrong.onnx", "not run", 0.0, ""),
]


def opened_by(page, link):
    return page.find(f".//*[@id='{link.get('href')[1:]}']")


def test_stages_by_models_with_trouble_first():
    page = parse(suite_page("nightly", CELLS))
    _, *rows = ([text(cell) for cell in row] for row in find(page, "matrix")[0].iter("tr"))
    assert rows == [
        ["wrong.onnx", "failed 1.25 s", "", "not run", "1.25 s"],
        ["shaky.onnx", "flaky 12.0 s", "polluted 5.0 min", "", "5.2 min"],
        ["fine.onnx", "passed 0.50 s", "skipped", "", "0.50 s"],
    ]
    assert "1 failed 1 polluted 1 flaky 1 passed 1 skipped 1 not run" in text(page)
    assert len(list(find(page, "troubles")[0].iter("tr"))) == 3


def test_a_cell_leads_to_its_details_and_back():
    page = parse(suite_page("nightly", CELLS))
    (flaky,), (skipped,) = find(page, "cell", "flaky"), find(page, "cell", "skipped")
    panel = opened_by(page, flaky)
    assert panel.find(".//pre").text == "first:\nlost device"
    assert opened_by(page, panel.find(".//a")) is flaky
    assert "hangs in resize" in text(opened_by(page, skipped))


def test_a_failed_cell_holds_its_report_and_shares_the_styles():
    report = page_of(clipped(fused=False), clipped(fused=True))
    page = parse(suite_page("t", [Cell("s", m, "failed", 1, "", page=report) for m in "pq"]))
    for cell in find(page, "cell"):
        assert box_names(opened_by(page, cell), "b", "culprit") == ["y"]
    ids = [element.get("id") for element in page.iter() if element.get("id")]
    assert len(ids) == len(set(ids)) == 4
    assert len(list(page.iter("style"))) == 1


def test_a_page_from_elsewhere_is_kept_in_a_sandbox():
    foreign = '<p onclick="x()">hello\n</p>' * 200
    page = parse(suite_page("t", [Cell("s", "m", "failed", 1, "", page=foreign)]))
    assert page.find(".//iframe").attrib == {"sandbox": "", "title": "Report", "srcdoc": foreign}


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_names_stay_text(name):
    sources = [suite_page(n, [Cell(n, n, "failed", 1, n, n)]) for n in (name, "tame")]
    page, tame = map(parse, sources)
    assert [(e.tag, *e.attrib) for e in page.iter()] == [(e.tag, *e.attrib) for e in tame.iter()]
    assert sources[0].replace("\n", "").isprintable()
    assert printable(name)[-30:] in text(page.find(".//tbody"))


def test_hundreds_of_models_make_a_small_page():
    cells = [Cell(f"s{s}", f"m{m}", "passed", 1, "proved") for m in range(500) for s in range(8)]
    source = suite_page("all", cells)
    assert len(find(parse(source), "cell")) == 4000
    assert len(source) < 500_000


def test_an_empty_run_has_a_page_that_does_not_look_like_a_pass():
    page = parse(suite_page("shard 9/9", []))
    assert "0 items" in text(find(page, "verdict", "unsure")[0])


def test_an_unknown_status_is_refused():
    with pytest.raises(irtest.Error, match="not 'green'"):
        Cell("s", "m", "green", 0, "")
