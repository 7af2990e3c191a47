"""The operator set. `ops.add` is the record of the op called "add", and calling it runs it."""

from irtest.ir.op import REGISTERED, Op

# Importing a family registers its ops.
from irtest.ops import (
    activations,  # noqa: F401
    arithmetic,  # noqa: F401
    conversion,  # noqa: F401
    convolution,  # noqa: F401
    creation,  # noqa: F401
    guards,  # noqa: F401
    indexing,  # noqa: F401
    layout,  # noqa: F401
    linalg,  # noqa: F401
    logic,  # noqa: F401
    normalization,  # noqa: F401
    opaque_calls,  # noqa: F401
    pooling,  # noqa: F401
    reductions,  # noqa: F401
    resizing,  # noqa: F401
    slicing,  # noqa: F401
    state,  # noqa: F401
)


def __getattr__(name: str) -> Op:
    if name not in REGISTERED:
        raise AttributeError(f"there is no op called {name!r}")
    globals()[name] = REGISTERED[name]
    return REGISTERED[name]
