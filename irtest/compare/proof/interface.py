"""Matches the functions, inputs and outputs of two modules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import evolve, field, frozen

from irtest.base.errors import Error
from irtest.base.wording import listed
from irtest.compare.options import Options
from irtest.compare.proof.names import pair_names
from irtest.ir import Builder, Function, Module, TupleType, Var, walk
from irtest.ir.dtypes import Array
from irtest.ir.op import Attrs
from irtest.ir.signatures import entry, output_names, result_leaves
from irtest.passes.state import first_call

_OF_LOADING = ("traced", "pinned")
"""Attributes that say how a function was loaded, and are no part of its structure."""


class InterfaceMismatch(Exception):
    """The declared inputs or outputs cannot be matched, which is a verdict and not an error."""


@frozen(eq=False)
class Matching:
    """Two modules, each with one public function, whose inputs and outputs line up by position."""

    a: Module
    b: Module
    outputs: tuple[str, ...]
    b_inputs: tuple[int, ...]
    """For each input that `b` declared, its position now."""
    b_outputs: tuple[int, ...]
    """For each output compared, where `b` declared it."""
    notes: tuple[str, ...]
    traced: tuple[str | None, str | None] = (None, None)
    """For a side that we traced: "open" if it takes no sizes but those shown, else "examples"."""
    defaults: Mapping[str, Array] = field(factory=dict)
    """Those of the inputs that are state, or initializers that may be fed."""

    @property
    def b_owes_all_sizes(self) -> bool:
        """Whether `b` is at fault for a size that it lacks. What we chose in tracing is not."""
        return self.traced[1] == "open" or self.traced == (None, None)


def match_functions(a: Module, b: Module) -> list[tuple[Function, Function]]:
    for side, module in (("a", a), ("b", b)):
        if not module.public:
            raise Error(f"{side} has no public function to compare")
    if len(a.public) == len(b.public) == 1:
        return [(entry(a), entry(b))]
    in_a, in_b = ([function.name for function in module.public] for module in (a, b))
    if set(in_a) != set(in_b):
        raise InterfaceMismatch(f"a has the functions {listed(in_a)}; b has {listed(in_b)}")
    return [(function, b.by_name[function.name]) for function in a.public]


def check_names(pairs: Sequence[tuple[Function, Function]], options: Options) -> None:
    """Refuse a `map` or `only` that names nothing, since it would be silently ignored."""
    in_a, in_b = (
        [name for function in side for name in (*_input_names(function), *output_names(function))]
        for side in zip(*pairs, strict=True)
    )
    for side, wanted, known in (("a", options.map, in_a), ("b", options.map.values(), in_b)):
        for name in wanted:
            if name not in known:
                raise Error(f"map: {side} has no input or output {name!r}, only {listed(known)}")
    outputs = [name for function, _ in pairs for name in output_names(function)]
    for name in options.only:
        if name not in outputs:
            raise Error(f"only: a has no output {name!r}, only {listed(outputs)}")


def match(a: Module, fa: Function, b: Module, fb: Function, options: Options) -> Matching:
    notes: list[str] = []
    for param in (*fa.params, *fb.params):
        if isinstance(param.type, TupleType):
            raise Error(f"the input {param.name} is a tuple; only tensor inputs can be compared")
    inputs = _match_inputs(fa, fb, options, notes)
    in_a, in_b = output_names(fa), output_names(fb)
    chosen = [at for at, name in enumerate(in_a) if not options.only or name in options.only]
    # Outputs that are left out need not agree for the chosen ones to be matched by name.
    explicit = {**{name: name for name in options.only if name in in_b}, **options.map}
    partners = pair_names(in_a, in_b, explicit, "outputs", notes)
    if any(at not in partners for at in chosen) or (len(in_b) > len(in_a) and not options.only):
        raise InterfaceMismatch(
            f"a has the outputs {listed(in_a)}; b has {listed(in_b)} "
            "(--map pairs them, --only picks some)"
        )
    if len(chosen) < len(in_a):
        notes.append(f"only {listed([in_a[at] for at in chosen])} compared")
    b_outputs = tuple(partners[at] for at in chosen)
    b_params = [in_b for _, in_b in inputs]
    return Matching(
        _with_entry(a, fa, [param for param, _ in inputs], chosen),
        _with_entry(b, fb, b_params, b_outputs),
        tuple(in_a[at] for at in chosen),
        tuple(b_params.index(param) for param in fb.params),
        b_outputs,
        tuple(notes),
        (fa.attrs.get("traced"), fb.attrs.get("traced")),
    )


def _input_names(function: Function) -> list[str]:
    return [param.name for param in function.params]


def _match_inputs(
    fa: Function, fb: Function, options: Options, notes: list[str]
) -> list[tuple[Var, Var]]:
    in_a, in_b = _input_names(fa), _input_names(fb)
    partners = pair_names(in_a, in_b, options.map, "inputs", notes)
    pairs = []
    for at, param in enumerate(fa.params):
        pairs.append((param, fb.params[partners[at]] if at in partners else evolve(param)))
    spare_a = [param for at, param in enumerate(fa.params) if at not in partners]
    spare_b = [param for at, param in enumerate(fb.params) if at not in partners.values()]
    for side, function, spare in (("a", fa, spare_a), ("b", fb, spare_b)):
        if spare and not _read_by(function).isdisjoint(spare):
            raise InterfaceMismatch(f"a has the inputs {listed(in_a)}; b has {listed(in_b)}")
        notes.extend(f"only {side} declares the input {p.name}, and never reads it" for p in spare)
    return pairs + [(evolve(param), param) for param in spare_b]


def _read_by(function: Function) -> set[Var]:
    exprs = [function.result, *(binding.value for binding in walk.live_bindings(function))]
    return {var for expr in exprs for var in walk.free_vars(expr)}


def _with_entry(
    module: Module, function: Function, params: Sequence[Var], outputs: Sequence[int]
) -> Module:
    """`module` with `function` as its only public one, taking `params` and giving `outputs`."""
    names = output_names(function)
    attrs = Attrs(
        {name: value for name, value in function.attrs.items() if name not in _OF_LOADING}
    )
    chosen = evolve(function, params=tuple(params), public=True, attrs=attrs)
    if list(outputs) != list(range(len(names))):
        builder = Builder()
        leaves = result_leaves(builder, function.result)
        picked = builder.function(tuple(leaves[at] for at in outputs))
        chosen = evolve(
            chosen,
            blocks=(*function.blocks, *picked.blocks),
            result=picked.result,
            outputs=tuple(names[at] for at in outputs),
        )
    # Only functions before it can be its callees.
    earlier = module.functions[: module.functions.index(function)]
    return Module((*(evolve(other, public=False) for other in earlier), chosen), module.notes)


def check_ranges(params: Sequence[Var], options: Options) -> None:
    names = [param.name for param in params]
    for name in options.ranges:
        if name not in names:
            raise Error(f"ranges: there is no input {name!r}, only {listed(names)}")


def with_itself(module: Module, function: Function, options: Options) -> Matching:
    """For a model that stands alone, or against a black box: its first call."""
    module = first_call(module)
    function = module.by_name[function.name]
    check_ranges(function.params, options)
    unmapped = evolve(options, map={})
    check_names([(function, function)], unmapped)
    matching = match(module, function, module, function, unmapped)
    return evolve(matching, b=matching.a)
