"""Decides whether two models compute the same function, and says why."""

from irtest.compare.default_inputs import ordinary_inputs
from irtest.compare.models import compare_models, compare_structure
from irtest.compare.options import Options
from irtest.compare.report import Coverage, Culprit, Drift, Gap, Lossy, Report

__all__ = [
    "Coverage",
    "Culprit",
    "Drift",
    "Gap",
    "Lossy",
    "Options",
    "Report",
    "compare_models",
    "compare_structure",
    "ordinary_inputs",
]
