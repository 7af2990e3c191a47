"""Generators of small graphs. Each adds inputs, nodes and outputs to an empty graph."""

from collections.abc import Callable

from benchmarks.mutation.families.attention import attention
from benchmarks.mutation.families.convnet import convnet
from benchmarks.mutation.families.indexing import indexing
from benchmarks.mutation.families.mlp import mlp
from benchmarks.mutation.families.soup import soup
from benchmarks.mutation.graph import Graph

Family = Callable[[Graph], None]

# A rule that needs a window, a large table, a threshold or an opaque op names its own families.
GENERAL: tuple[Family, ...] = (mlp, convnet, attention, indexing, soup)
