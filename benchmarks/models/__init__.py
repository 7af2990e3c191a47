"""Real models, their optimised versions and planted faults, built on demand into a cache."""

from benchmarks.models.catalog import NAMES, culprits, path, piper_inputs
from benchmarks.models.faults import FAULTS, Fault

__all__ = ["FAULTS", "NAMES", "Fault", "culprits", "path", "piper_inputs"]
