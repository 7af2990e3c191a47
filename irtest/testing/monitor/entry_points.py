"""The functions and methods that run a pass."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from irtest.base.errors import Error
from irtest.testing.pass_objects import name_of

_LINE = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
_NAMED = 3


class Invocation(NamedTuple):
    """One call of an entry point."""

    instance: Any
    """What a method was called on."""
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)


def _arguments(call: Invocation) -> list[Any]:
    return [*call.args, *call.kwargs.values(), call.instance]


def _of_instance(call: Invocation) -> str:
    return "" if call.instance is None else name_of(call.instance)


class EntryPoint(NamedTuple):
    module: str
    attribute: str
    title: Callable[[Invocation], str] = _of_instance
    """The name of the pass, or nothing for that of the entry point."""
    candidates: Callable[[Invocation], list[Any]] = _arguments
    """The first of these that is a model is the input."""
    is_abstract: bool = False
    """Whether it is a method that each subclass defines for itself."""

    def __str__(self) -> str:
        return f"{self.module}:{self.attribute}"

    def pass_name(self, call: Invocation) -> str:
        return self.title(call) or f"{self.module}.{self.attribute}"


def configured(line: str) -> EntryPoint:
    if (parts := _LINE.fullmatch(line)) is None:
        wanted = "MODULE:FUNCTION or MODULE:CLASS.METHOD"
        raise Error(f"irtest_passes: expected {wanted}, found {line!r}")
    return EntryPoint(parts[1], parts[2])


def _listed_passes(call: Invocation) -> str:
    names = call.argument(1, "passes")
    is_short = isinstance(names, list | tuple) and 0 < len(names) <= _NAMED
    return "+".join(map(str, names)) if is_short else ""


def _listed_rules(call: Invocation) -> str:
    rules = call.argument(1, "pattern_rewrite_rules")
    rules = getattr(rules, "rules", rules)
    is_short = isinstance(rules, list | tuple) and 0 < len(rules) <= _NAMED
    return "+".join(dict.fromkeys(map(name_of, rules))) if is_short else ""


def _transformed(call: Invocation) -> list[Any]:
    return [call.instance.module]


def _each(module: str, attributes: str) -> list[EntryPoint]:
    return [EntryPoint(module, attribute) for attribute in attributes.split()]


BUILT_IN = (
    EntryPoint("onnx_ir.passes", "PassBase.__call__"),
    EntryPoint("onnx_ir.passes", "PassBase.call", is_abstract=True),
    *_each(
        "onnxscript.optimizer",
        "optimize optimize_ir inline fold_constants fold_constants_ir remove_unused_nodes "
        "remove_unused_functions",
    ),
    EntryPoint("onnxscript.rewriter", "rewrite", _listed_rules),
    *_each("onnxscript.rewriter", "RewriteRule.apply_to_model RewriteRuleSet.apply_to_model"),
    EntryPoint("onnxscript.rewriter.ort_fusions", "optimize_for_ort"),
    EntryPoint("onnxscript.version_converter", "convert_version"),
    EntryPoint("onnxoptimizer", "optimize", _listed_passes),
    EntryPoint("onnxsim", "simplify"),
    EntryPoint("onnxslim", "slim"),
    EntryPoint("tvm.ir.transform", "Pass.__call__"),
    EntryPoint("torch.fx.passes.infra.pass_base", "PassBase.__call__"),
    EntryPoint("torch.fx.passes.infra.pass_base", "PassBase.call", is_abstract=True),
    EntryPoint("torch.fx.passes.infra.pass_manager", "PassManager.__call__"),
    EntryPoint("torch.fx.passes.pass_manager", "PassManager.__call__"),
    EntryPoint("torch.fx.interpreter", "Transformer.transform", candidates=_transformed),
    *_each("torch.fx.subgraph_rewriter", "replace_pattern replace_pattern_with_filters"),
    *_each("torch.fx.experimental.optimization", "fuse remove_dropout"),
    EntryPoint("torch.fx.passes.split_module", "split_module"),
)
