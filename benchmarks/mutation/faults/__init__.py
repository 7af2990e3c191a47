"""Single faults, a module for each kind. One may change no output, so the referee rules on each."""

from benchmarks.mutation.faults import (
    attributes,
    constants,
    edges,
    opaque,
    operations,
    sizes,
    small,
    tables,
    thresholds,
)
from benchmarks.mutation.rule import collect

FAULTS = collect(sizes, tables, thresholds, opaque, small, attributes, constants, edges, operations)
