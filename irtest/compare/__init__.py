"""Decides whether two models compute the same function, and says why."""

from irtest.compare.default_inputs import ordinary_inputs
from irtest.compare.models import compare_structure, diff
from irtest.compare.report import Coverage, Culprit, Drift, Gap, Lossy, Report

__all__ = [
    "Coverage",
    "Culprit",
    "Drift",
    "Gap",
    "Lossy",
    "Report",
    "compare_structure",
    "diff",
    "ordinary_inputs",
]
