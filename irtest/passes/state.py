"""Opens a function's state: as inputs and outputs, or fixed at the values that are stored."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping

from attrs import evolve

from irtest.ir import (
    Atom,
    Binding,
    Builder,
    Call,
    Constant,
    Error,
    Function,
    Module,
    Role,
    Var,
    walk,
)
from irtest.ir.signatures import output_names, result_leaves
from irtest.passes.rebuild import map_bindings, map_functions
from irtest.passes.rewriter import Rewriter


def written_name(target: str) -> str:
    """The name of the output that holds what was written to an input or to state."""
    return f"{target}.written"


def _calls(function: Function, op: str) -> Iterator[tuple[Var, Call]]:
    for binding in function.bindings:
        if isinstance(binding.value, Call) and binding.value.op.name == op:
            yield binding.var, binding.value


def has_state(function: Function) -> bool:
    exprs = (binding.value for binding in function.bindings)
    return any(isinstance(expr, Call) and expr.op.role is Role.STATE for expr in exprs)


def defaults(function: Function) -> dict[str, Constant]:
    """The default of each stored value, by name."""
    found, bound = {}, {binding.var: binding.value for binding in function.bindings}
    for _, call in _calls(function, "stored"):
        default: object = call.operands[0]
        while isinstance(default, Var):
            default = bound.get(default)
        if not isinstance(default, Constant):
            raise Error(f"the default of {call.attrs['label']} must be a constant")
        found[call.attrs["label"]] = default
    return found


def writes(function: Function) -> dict[str, Var]:
    """The last write to each input or stored value, by the name of that."""
    names: dict[Atom, str] = {param: param.name for param in function.params}
    for binding in function.bindings:
        if isinstance(binding.value, Call) and binding.value.op.name == "stored":
            names[binding.var] = binding.value.attrs["label"]
        elif isinstance(binding.value, Var) and binding.value in names:
            names[binding.var] = names[binding.value]
    found = {}
    for var, call in _calls(function, "write"):
        if call.operands[0] not in names:
            raise Error(f"{var.place} must write to an input or a stored value")
        found[names[call.operands[0]]] = var
    return found


def _unmarked(function: Function, fed: Mapping[str, Var]) -> Function:
    """Marks become plain bindings, which keep their source names."""

    def unmark(binding: Binding) -> Binding:
        call = binding.value
        if not isinstance(call, Call) or call.op.role is not Role.STATE:
            return binding
        return Binding(binding.var, fed.get(call.attrs.get("label", ""), call.operands[-1]))

    return map_bindings(function, unmark)


def first_call(module: Module) -> Module:
    """What `module` returns when it is first called, with nothing fed but its inputs."""

    def fixed(function: Function) -> Function:
        if not has_state(function):
            return function
        unmarked = _unmarked(function, {})
        live = set(walk.live_bindings(unmarked, module))
        return map_bindings(unmarked, lambda binding: binding if binding in live else None)

    return map_functions(module, fixed) if any(map(has_state, module.functions)) else module


def explicit(function: Function, fed: Collection[str], written: Collection[str]) -> Function:
    """`function` with more inputs, for the stored values `fed`, and more outputs.

    Those are the final values of the inputs and stored values `written`, changed or not.
    """
    types = {call.attrs["label"]: var.type for var, call in _calls(function, "stored")}
    added = {name: Var(name, types[name], (name,)) for name in fed}
    opened = evolve(_unmarked(function, added), params=(*function.params, *added.values()))
    if not written:
        return opened
    kept = {call.attrs["label"]: var for var, call in _calls(function, "stored")}
    final = {param.name: param for param in function.params} | kept | writes(function)
    builder = Builder()
    leaves = result_leaves(builder, function.result)
    tail = builder.function((*leaves, *(final[name] for name in written)))
    outputs = (*output_names(function), *map(written_name, written))
    return evolve(opened, blocks=opened.blocks + tail.blocks, result=tail.result, outputs=outputs)


def all_explicit(module: Module) -> Module:
    """`module` with every stored value as an input, and every write as an output."""

    def opened(function: Function) -> Function:
        return explicit(function, defaults(function), writes(function))

    return map_functions(module, opened) if any(map(has_state, module.functions)) else module


def without_writes(module: Module) -> Module:
    """`module` with its stored values, and with results alone."""

    def plain(binding: Binding) -> Binding:
        call = binding.value
        is_write = isinstance(call, Call) and call.op.name == "write"
        return Binding(binding.var, walk.operands_of(call)[1]) if is_write else binding

    return map_functions(module, lambda function: map_bindings(function, plain))


def carried_through(transform: Callable[[Module], Module], module: Module) -> Module:
    """Applies a transform that knows no state, but keeps the order of inputs and outputs."""
    original = module.main
    if not has_state(original):
        return transform(module)
    result = transform(all_explicit(module))
    opened, b = result.main, Rewriter()
    b.functions.update((other.name, other) for other in result.functions if other is not opened)
    count, given = len(original.params), defaults(original)
    params = map(b.adopt, opened.params[:count])
    targets: dict[str, Atom] = dict(zip((x.name for x in original.params), params, strict=True))
    for var, call in _calls(original, "stored"):
        label = call.attrs["label"]
        targets[label] = b.emit(evolve(call, operands=(given[label],)), var.name)
    leaves = result_leaves(b, b.inline_call(opened, list(targets.values()), result))
    returned = leaves[: len(output_names(original))]
    for (name, var), value in zip(writes(original).items(), leaves[len(returned) :], strict=True):
        with b.source(*var.sources):
            b.op.write(targets[name], value)
    whole = returned[0] if len(returned) == 1 else tuple(returned)
    b.function(whole, opened.name, original.outputs, attrs=opened.attrs)
    return b.module(result.notes)
