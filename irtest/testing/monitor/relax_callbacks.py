"""Undoes TVM's lazy passes, which fetch parameters and hand over results through callbacks.

A fetch is `f(..., index)` or `f(index, name)`, and a result goes to `f(..., index, value)`. Once
those are parameters and results again, the function can be compared with the one it was made from.
"""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relax

from irtest.frontends.relax.objects import attributes_of, found_in, identity, plain


def made_eager(after: Any, before: Any) -> Any:
    """`after`, where each function that has new callbacks has its signature from `before`."""
    sources = {var.name_hint: function for var, function in before.functions.items()}
    module = after.clone()
    for var, function in after.functions.items():
        source = sources.get(var.name_hint)
        is_pair = all(isinstance(x, relax.Function) for x in (source, function))
        if is_pair and (_fetches(function, source) or _hands_over(function, source)):
            module[var] = _Eager(function, source).function() or function
    return module


class _Eager:
    def __init__(self, lazy: Any, source: Any) -> None:
        # The passes use the source's variables again, in other roles.
        source = relax.utils.copy_with_new_vars(source)
        self._lazy, self._source = lazy, source
        self._known = {plain(x.global_symbol) for x in found_in(source, relax.ExternFunc)}
        self._params = {plain(param.name): param for param in source.params}
        self._new = {identity(x): x for x in lazy.params if plain(x.name) not in self._params}
        self._fetches, self._hands_over = _fetches(lazy, source), _hands_over(lazy, source)
        self._results: dict[int, Any] = {}
        self._is_changed = False

    def function(self) -> Any:
        """`None` for a function with no new callbacks."""
        lazy, source = self._lazy, self._source
        if not isinstance(lazy.body, relax.SeqExpr):
            return None
        blocks = [type(x)(list(map(self._binding, x.bindings))) for x in lazy.body.blocks]
        if not self._is_changed or sorted(self._results) != list(range(len(self._results))):
            return None
        result = lazy.body.body
        if self._hands_over:
            results = [self._results[index] for index in sorted(self._results)]
            is_tuple = isinstance(source.ret_ty, tvm.ir.TupleType) or len(results) != 1
            result = tvm.ir.Tuple(results) if is_tuple else results[0]
        start = relax.BindingBlock([x for param in lazy.params for x in self._given(param)])
        body = relax.SeqExpr([start, *blocks], result)
        return relax.Function(source.params, body, relax.AnyType(), lazy.is_pure, lazy.attrs)

    def _given(self, param: Any) -> list[Any]:
        """What defines a parameter of the lazy function. A new shape holds the source's symbols."""
        if (same := self._params.get(plain(param.name))) is not None:
            return [relax.MatchCast(param, same, param.ty)]
        symbols = {plain(x.name): x for x in found_in(self._source.params, tvm.ir.Var)}
        values = getattr(param.ty, "values", None) or ()
        found = [symbols.get(plain(getattr(value, "name", ""))) for value in values]
        if not found or any(symbol is None for symbol in found):
            return []
        return [relax.MatchCast(param, relax.ShapeExpr(found), param.ty)]

    def _binding(self, binding: Any) -> Any:
        call = binding.value
        if not isinstance(call, tvm.ir.Call) or not self._is_callback(call.op):
            return binding
        arguments = [x for x in call.args if not isinstance(x, tvm.ir.StringImm)]
        match list(map(plain, arguments)):
            case [*_, int(index), last] if self._hands_over and not (
                self._fetches and isinstance(last, int)
            ):
                self._results[index] = tvm.ir.Var(f"result_{index}", arguments[-1].ty)
                binding = relax.VarBinding(self._results[index], arguments[-1])
            case [*_, int(index)] if self._fetches and 0 <= index < len(self._weights()):
                binding = relax.VarBinding(binding.var, self._weights()[index])
            case _:
                return binding
        self._is_changed = True
        return binding

    def _is_callback(self, target: Any) -> bool:
        if isinstance(target, relax.ExternFunc):
            return plain(target.global_symbol) not in self._known
        return identity(target) in self._new

    def _weights(self) -> list[Any]:
        """The parameters that can be fetched, by index. One tuple stands for its items."""
        first = plain(attributes_of(self._source.attrs).get("num_input", 0))
        params = list(self._source.params)[first:]
        if len(params) == 1 and isinstance(params[0].ty, tvm.ir.TupleType):
            return [tvm.ir.TupleGetItem(params[0], at) for at in range(len(params[0].ty.fields))]
        return params


def _fetches(lazy: Any, source: Any) -> bool:
    kept, given = ({plain(param.name) for param in x.params} for x in (lazy, source))
    return bool(given - kept)


def _hands_over(lazy: Any, source: Any) -> bool:
    return _is_void(lazy.ret_ty) and not _is_void(source.ret_ty)


def _is_void(type_: Any) -> bool:
    return isinstance(type_, tvm.ir.TupleType) and not type_.fields
