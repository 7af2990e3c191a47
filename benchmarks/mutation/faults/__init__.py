"""Single faults. One may change no output, so the referee rules on each."""

from benchmarks.mutation.faults import attributes, constants, edges, operations
from benchmarks.mutation.rule import collect

FAULTS = collect(attributes, constants, edges, operations)
