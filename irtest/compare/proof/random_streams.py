"""Makes the random ops of two functions draw the same numbers."""

from __future__ import annotations

from attrs import evolve

from irtest.ir import Atom, Attrs, Binding, Call, Function, Module, Role, walk
from irtest.ir.signatures import entry
from irtest.passes.rewriter import Rewriter, Scope


def _is_draw(binding: Binding) -> bool:
    return isinstance(binding.value, Call) and binding.value.op.role is Role.DRAWS


def draws(function: Function) -> list[Binding]:
    """The random calls that the result needs, in an order that moving bindings cannot change."""
    if not any(map(_is_draw, walk.all_bindings(function.bindings))):
        return []
    pending = {binding.var: binding for binding in function.bindings}
    stack = walk.free_vars(function.result)[::-1]
    found: list[Binding] = []
    while stack:
        if (binding := pending.pop(stack.pop(), None)) is not None:
            found.extend(filter(_is_draw, walk.all_bindings([binding])))
            stack.extend(walk.free_vars(binding.value)[::-1])
    return found


class _Renumbering(Rewriter):
    def __init__(self, streams: dict[Binding, int]) -> None:
        super().__init__()
        self.streams = streams

    def copy_binding(self, binding: Binding, scope: Scope) -> Atom:
        if binding in self.streams and isinstance(call := binding.value, Call):
            attrs = Attrs(call.attrs, stream=self.streams[binding])
            binding = Binding(binding.var, evolve(call, attrs=attrs))
        return super().copy_binding(binding, scope)


def _stream(binding: Binding) -> int:
    assert isinstance(binding.value, Call)
    return binding.value.attrs["stream"]


def align_streams(a: Module, b: Module) -> Module:
    """`b`, drawing what `a` draws: by source name where all agree, else in order of use."""
    in_a, in_b = draws(entry(a)), draws(entry(b))
    if not in_a or not in_b:
        return b
    names = [sorted(binding.var.sources for binding in side) for side in (in_a, in_b)]
    if names[0] == names[1] and len(set(names[0])) == len(in_a):
        in_a, in_b = (sorted(side, key=lambda x: x.var.sources) for side in (in_a, in_b))
    # Calls that share a stream in `b` go on sharing one.
    wanted = list(dict.fromkeys(map(_stream, in_a)))
    wanted += range(max(wanted) + 1, max(wanted) + 1 + len(in_b))
    renamed = dict(zip(dict.fromkeys(map(_stream, in_b)), wanted, strict=False))
    if all(old == new for old, new in renamed.items()):
        return b
    return _Renumbering({binding: renamed[_stream(binding)] for binding in in_b}).rewrite(b)
