"""The lowering rules, one op family a file. Importing a family registers its rules."""

from irtest.frontends.relax.rules import (  # noqa: F401
    arithmetic,
    creation,
    indexing,
    layout,
    linalg,
    normalization,
    reductions,
    spatial,
)
