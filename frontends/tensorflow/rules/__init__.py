"""The lowering rules, one family a file. Importing a family registers its rules."""

from irtest.frontends.tensorflow.rules import (  # noqa: F401
    arithmetic,
    blocks,
    control,
    creation,
    indexing,
    layout,
    linalg,
    lists,
    normalization,
    plumbing,
    reductions,
    resizing,
    slicing,
    variables,
    windows,
)
