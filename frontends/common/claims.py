"""What a source declares of its inner values. Lowering goes by the graph, but a pass may not."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

from irtest.ir import Dim, Module

Claims = Mapping[str, tuple[Dim, ...]]
"""The declared shape of each value that has one, by its name in the source."""

CLAIMS: WeakKeyDictionary[Module, Callable[[], Claims]] = WeakKeyDictionary()
"""Read only once a difference is found, since a large model declares thousands."""
