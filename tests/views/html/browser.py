"""Real Chromium. As a script, remakes docs/report.png: `python -m tests.views.html.browser`."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from irtest.cli import main

ROOT = Path(__file__).parents[3]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "the browser tests need chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def remake_screenshot():
    """Run it from the repository's root, so that the page shows relative paths."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        file = Path(folder) / "report.html"
        main(["diff", "examples/fault/a.onnxtxt", "examples/fault/b.onnxtxt", "--html", str(file)])
        page = browser.new_page(viewport={"width": 960, "height": 600})
        page.goto(file.as_uri())
        plot = page.locator(".errors").bounding_box()
        clip = {"x": 0, "y": 0, "width": 960, "height": plot["y"] + plot["height"] + 13}
        page.screenshot(path=ROOT / "docs" / "report.png", clip=clip, full_page=True)


if __name__ == "__main__":
    remake_screenshot()
