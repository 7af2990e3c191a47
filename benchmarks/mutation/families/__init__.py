"""Generators of small graphs. Each adds inputs, nodes and outputs to an empty graph."""

from benchmarks.mutation.families.attention import attention
from benchmarks.mutation.families.convnet import convnet
from benchmarks.mutation.families.indexing import indexing
from benchmarks.mutation.families.mlp import mlp
from benchmarks.mutation.families.soup import soup

FAMILIES = (mlp, convnet, attention, indexing, soup)
