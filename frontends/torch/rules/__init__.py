"""The lowerings of ATen ops, one family a file. Importing a family registers its rules."""

from irtest.frontends.torch.rules import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    convolution,
    creation,
    experts,
    indexing,
    joining,
    linalg,
    logic,
    normalization,
    pooling,
    quantization,
    queries,
    reductions,
    resampling,
    sampling,
    views,
)
