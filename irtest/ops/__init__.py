"""The operator set. `ops.add` is the record of the op called "add", and calling it runs it."""

from irtest.ir.op import REGISTERED, Op

# Importing a family registers its ops.
from irtest.ops import (  # noqa: F401
    activations,
    arithmetic,
    conversion,
    convolution,
    creation,
    indexing,
    layout,
    linalg,
    logic,
    normalization,
    opaque_call,
    pooling,
    reductions,
    resizing,
    slicing,
)


def __getattr__(name: str) -> Op:
    if name not in REGISTERED:
        raise AttributeError(f"there is no op called {name!r}")
    globals()[name] = REGISTERED[name]
    return REGISTERED[name]
