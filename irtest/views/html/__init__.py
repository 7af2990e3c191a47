"""Pages that stand alone: one file each, with no script and nothing to fetch."""

from irtest.views.html.diff import diff_page, structure_page
from irtest.views.html.suite import Cell, suite_page

__all__ = ["Cell", "diff_page", "structure_page", "suite_page"]
