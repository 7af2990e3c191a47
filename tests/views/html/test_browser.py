"""The pages in real Chromium, opened as files."""

import pytest

from irtest.views.html import Cell, diff_page, suite_page
from tests.views.html.browser import chromium
from tests.views.html.support import HOSTILE, clipped, hostile_page, page_of, undecided

pytestmark = pytest.mark.slow

PHONE = {"width": 360, "height": 740}
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
TEXT_OUTSIDE_BOXES = """[...document.querySelectorAll('.box text')].filter(text => {
    const inner = text.getBBox(), outer = text.parentNode.querySelector('rect').getBBox();
    return inner.x < 0 || inner.x + inner.width > outer.width;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def report():
    return page_of(clipped(fused=False), clipped(fused=True))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, which must ask for nothing else, log nothing and raise no dialog."""
    file, requests, complaints, pages = tmp_path / "page.html", set(), [], []

    def open_(source, **settings):
        file.write_text(source, encoding="utf-8")
        pages.append(page := browser.new_page(offline=True, **settings))
        page.on("request", lambda request: requests.add(request.url))
        for event in ("console", "pageerror"):
            page.on(event, lambda what: complaints.append(str(what)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri())
        return page

    yield open_
    for page in pages:
        page.close()
    assert (requests, complaints) == ({file.as_uri()}, [])


def luminance(page, selector, style):
    colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
    channels = (int(part) / 255 for part in colour[4:-1].split(","))
    return sum(w * c**2.2 for w, c in zip((0.2126, 0.7152, 0.0722), channels, strict=True))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_both_themes_have_contrast(visit, report, theme):
    page = visit(report, color_scheme=theme)
    assert (luminance(page, "body", "backgroundColor") > 0.5) == (theme == "light")
    card = (".card", "backgroundColor")
    for ink, paper in [
        (("h1", "color"), card),
        ((".dim", "color"), card),
        ((".plot text", "fill"), card),
        ((".box.same .name", "fill"), (".box.same rect", "fill")),
        ((".box.culprit .op", "fill"), (".box.culprit rect", "fill")),
    ]:
        low, high = sorted(luminance(page, *part) for part in (ink, paper))
        assert (high + 0.05) / (low + 0.05) > 4.5, ink


def test_the_graphs_stand_side_by_side_and_stack_on_a_phone(visit, report):
    page = visit(report)
    a, b = (page.locator(f".side-{side}").bounding_box() for side in "ab")
    assert a["y"] == b["y"] and a["x"] + a["width"] <= b["x"]
    page.set_viewport_size(PHONE)
    a, b = (page.locator(f".side-{side}").bounding_box() for side in "ab")
    assert a["y"] + a["height"] <= b["y"]
    assert page.locator(".plot:visible").count() == 1
    assert page.evaluate(OVERFLOW) == 0


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_names_stay_text_and_stay_in_their_place(visit, name):
    report = hostile_page(name)
    cells = [Cell(name, name, "failed", 1, name, name, report)]
    for source in (report, suite_page(name, cells)):
        page = visit(source, viewport=PHONE)
        assert page.evaluate(OVERFLOW) == 0
        if source is not report:
            page.locator(".cell").click()
            assert page.locator(".panel").evaluate("e => e.scrollWidth - e.clientWidth") == 0
        page.locator(".box.culprit").first.hover()
        assert page.locator("script, img, [onmouseover]").count() == 0
        assert page.evaluate(TEXT_OUTSIDE_BOXES) == []


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_open_obligations_and_margins_fit_a_phone(visit, name):
    page = visit(diff_page(undecided(name)), viewport=PHONE)
    page.get_by_text("1 wider margin").click()
    assert page.locator(".open dl:visible").count() == 7
    assert page.evaluate(OVERFLOW) == 0
    assert page.locator("script, img, [onmouseover]").count() == 0


def test_a_failed_cell_opens_its_report_without_any_script(visit, report):
    cells = [Cell(f"s{s}", f"m{m}", "passed", 1, "") for m in range(400) for s in range(6)]
    cells.append(Cell("s0", "broken.onnx", "failed", 2, "different", page=report))
    page = visit(suite_page("nightly", cells), java_script_enabled=False)
    culprit = page.locator(".side-b .box.culprit")
    assert not culprit.is_visible()
    page.locator(".cell.failed").click()
    assert culprit.is_visible()
    assert page.locator(".panel h1").inner_text() == "Different"
    page.get_by_text("Back").click()
    assert not culprit.is_visible()
    page.get_by_label("Only models with trouble").check()
    assert page.locator(".matrix tbody tr:visible").count() == 1
