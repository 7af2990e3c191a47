"""The lowering rules, one op family a file. Importing a family registers its rules."""

from irtest.frontends.relax.rules import (  # noqa: F401
    arithmetic,
    blocks,
    creation,
    indexing,
    layout,
    linalg,
    memory,
    normalization,
    reductions,
    shape_heap,
    spatial,
)
