"""Lowers one call of an op: by its rule, else by its decomposition, else as an opaque call."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import torch
from attrs import evolve, frozen

from irtest.frontends.torch import decomposition, opaque, rules, scalars, schemas, values
from irtest.frontends.torch.errors import Unsupported, first_line, require
from irtest.frontends.torch.memory import Step, Storage, Tensor, share_memory
from irtest.frontends.torch.node import Node, Rule, View, is_tensor, rule_for
from irtest.frontends.torch.tensors import dtype_name, is_narrow_float
from irtest.ir import Atom, Error, TensorType, TypeMismatch
from irtest.ops.foreign import describe_results

if TYPE_CHECKING:
    from irtest.frontends.torch.graph import Lowerer

_SOME_DEVICE = torch.device("cpu")


@frozen(eq=False)
class Call:
    op: Any
    arguments: Mapping[str, Any]
    recorded: Any = None
    """The result as the graph's metadata has it. A pass may have left that stale."""
    unused: Collection[int] = ()

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)


def lower_call(lowerer: Lowerer, call: Call) -> Any:
    functional = schemas.functional_form(call.op)
    if functional is None:
        return _lower(lowerer, call)
    written = schemas.written(call.op)
    targets = [call.arguments[name] for name in written]
    kept = {name: value for name, value in call.arguments.items() if name not in written}
    arguments = call.arguments if written == ("self",) else kept
    if not all(isinstance(target, Tensor) for target in targets):
        return _lower(lowerer, call)
    if torch.Tag.inplace_view in call.op.tags:
        # `resize_` keeps the memory, though `resize` does not.
        op = call.op if call.name == "resize_" else functional
        targets[0].become(_lower(lowerer, evolve(call, op=op)))
        return targets[0]
    results = _lower(lowerer, evolve(call, op=functional, arguments=arguments, unused=()))
    for target, result in zip(targets, values.leaves(results), strict=True):
        _assign(lowerer, target, result)
    return targets[0] if len(targets) == 1 else targets


def _assign(lowerer: Lowerer, target: Tensor, result: Tensor) -> None:
    dtype = target.example.dtype
    value = Node(lowerer.builder, "", dtype_name(dtype)).cast(result.read())
    if target.example.shape == result.example.shape:
        target.write(lowerer.builder, value)
    elif target.example.numel() == 0:
        with lowerer.fake_mode:
            target.become(Tensor.fresh(value, torch.empty(result.example.shape, dtype=dtype)))
    else:
        sizes = f"{list(result.example.shape)} into one of shape {list(target.example.shape)}"
        raise Error(f"cannot write a tensor of shape {sizes}")


def _lower(lowerer: Lowerer, call: Call) -> Any:
    rule, reason = rule_for(call.op), ""
    operands = values.current(call.arguments)
    example, is_exact = _example(lowerer, call)
    if rule is not None:
        try:
            with lowerer.builder.attempt():
                return _by_rule(lowerer, call, rule, operands, example)
        except (Unsupported, TypeMismatch) as error:
            reason = str(error)
    if call.name in rules.LAYOUT_QUERIES and 0 in call.unused:
        return None
    if call.name in rules.LAYOUT_QUERIES or (rule is not None and rule.view is View.STRIDED):
        raise Error(f"{call.op} depends on how a tensor lies in memory, and {reason}")
    if not lowerer.is_decomposing:
        inner = decomposition.decompose(call.op, call.arguments)
        if inner is not None:
            return lowerer.run_decomposed(inner)
    lowerer.report_opaque(str(call.op), reason)
    return _as_opaque(lowerer, call, example, is_exact)


def _example(lowerer: Lowerer, call: Call) -> tuple[Any, bool]:
    """The result on fake tensors, and whether PyTorch could work it out from the operands."""
    arguments = values.examples(call.arguments)
    if arguments.get("device") is not None:
        arguments["device"] = _SOME_DEVICE
    with lowerer.fake_mode:
        if call.name == "resize_":
            arguments["self"] = arguments["self"].detach()
        try:
            return schemas.invoke(call.op, arguments), True
        except Exception as error:
            if call.recorded is None and call.op._schema.returns:
                raise Error(f"{call.op} refuses its operands: {first_line(error)}") from error
        return values.each(values.stand_in, call.recorded), False


def _by_rule(lowerer: Lowerer, call: Call, rule: Rule, operands: Any, example: Any) -> Any:
    taken = schemas.for_rule(rule, call.op, operands)
    given = {schemas.rule_name(call.op, name): value for name, value in call.arguments.items()}
    shown = [x for x in values.leaves([example, values.examples(given)]) if torch.is_tensor(x)]
    require(rule.view or not any(x.is_complex() for x in shown), "it works on complex numbers")
    dtype = dtype_name(shown[0].dtype) if shown else "int64"
    n = Node(lowerer.builder, call.name, dtype, values.examples(given), call.unused)
    if rule.view is View.STRIDED:
        taken["x"] = _memory(n, given["x"].storage, given["x"].storage.contents)
    results = _widely(n, rule, taken, example) if rule.widens else rule.lower(n, **taken)
    many = isinstance(example, list | tuple)
    pairs = list(zip(results, example, strict=True)) if many else [(results, example)]
    for result, expected in pairs:
        _check(result, expected)
    for name, value in n.updates.items():
        given[name].write(n.b, n.cast(value, dtype_name(given[name].example.dtype)))
    wrapped = [
        _shared(n, call, rule, taken, given.get("x"), at if many else None, *pair)
        for at, pair in enumerate(pairs)
    ]
    if call.name in rules.ASSERTIONS and results is not None:
        lowerer.assertions.append(results)
        return None
    return wrapped if many else wrapped[0]


def _widely(n: Node, rule: Rule, taken: Mapping[str, Any], example: Any) -> Any:
    def widened(x: Any) -> Any:
        return n.cast(x, "float32") if is_tensor(x) and is_narrow_float(n.dtype_of(x)) else x

    def narrowed(x: Any, like: Any) -> Any:
        return x if x is None else n.cast(x, dtype_name(like.dtype))

    wide = evolve(n, dtype="float32") if is_narrow_float(n.dtype) else n
    results = rule.lower(wide, **values.each(widened, dict(taken)))
    if isinstance(example, list | tuple):
        return list(map(narrowed, results, example))
    return narrowed(results, example)


def _check(result: Any, expected: Any) -> None:
    """PyTorch has the last word on types."""
    if result is None or not torch.is_tensor(expected):
        return
    wanted = TensorType(dtype_name(expected.dtype), tuple(expected.shape))
    sizes = zip(result.type.shape or (), expected.shape, strict=False)
    fits = (result.type.dtype, result.type.rank) == (wanted.dtype, wanted.rank)
    fits &= all(mine == theirs for mine, theirs in sizes if isinstance(mine, int))
    require(fits, f"it gives {wanted}, and its lowering {result.type}")


def _memory(n: Node, storage: Storage, contents: Atom) -> Atom:
    """A storage's elements in the order of their addresses."""
    strides = storage.strides
    require(strides is not None and n.type(contents).is_static, "that is not known here")
    assert strides is not None
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return n.op.reshape(n.moved(contents, order, 0), [-1])


def _shared(
    n: Node,
    call: Call,
    rule: Rule,
    taken: Mapping[str, Any],
    source: Any,
    at: int | None,
    result: Any,
    example: Any,
) -> Any:
    """A rule's result, tied to the operand whose memory it shares."""
    if not torch.is_tensor(example) or result is None:
        return values.number(result, example)
    if not (isinstance(source, Tensor) and share_memory(source.example, example)):
        return _unshared(call, result, example)
    storage = source.storage

    def select(x: Atom) -> Atom:
        picked = rule.lower(n, **{**taken, "x": x})
        return picked if at is None else picked[at]

    if rule.view is View.SAME_ORDER or example is source.example:
        step = Step(source.step, lambda x: n.reshape(x, n.shape(result)), True)
    elif rule.view is View.SELECTS:
        step = Step(source.step, select, False)
    elif rule.view is View.STRIDED:
        step = Step(None, lambda x: select(_memory(n, storage, x)), False)
    else:
        return _unshared(call, result, example)
    return source.view(result, example, step)


def _unshared(call: Call, result: Atom, example: Any, may_share: bool = False) -> Tensor:
    tensor = Tensor.fresh(result, example)
    for operand in values.tensors_in(dict(call.arguments)):
        if may_share or share_memory(operand.example, example):
            tensor.storage.strides = None
            tensor.storage.overlap(operand.storage)
    return tensor


def _as_opaque(lowerer: Lowerer, call: Call, example: Any, is_exact: bool) -> Any:
    builder = lowerer.builder
    if torch.Tag.inplace_view in call.op.tags:
        raise Error(f"{call.op} changes which memory a tensor uses, which cannot be followed")
    stream = lowerer.next_seed() if torch.Tag.nondeterministic_seeded in call.op.tags else None
    payload, operands = opaque.describe(builder, call.op, call.arguments, stream)
    changed = values.tensors_in([call.arguments[name] for name in schemas.written(call.op)])
    outputs = [leaf for leaf in values.leaves(example) if leaf is not None]
    is_fixed = is_exact and all(atom.type.is_static for atom in operands)  # type: ignore[union-attr]
    is_fixed &= not any(isinstance(x, values.Number) for x in values.leaves(dict(call.arguments)))
    recorded = [leaf for leaf in values.leaves(call.recorded) if leaf is not None]
    if is_fixed or len(recorded) != len(outputs):
        recorded = outputs if is_fixed else [None] * len(outputs)
    declared = list(map(_declared, outputs, recorded))
    declared += [builder.operand(tensor.read()).type for tensor in changed]
    attrs = {"label": str(call.op), "payload": payload, "results": describe_results(declared)}
    made = builder.op.opaque(*operands, home="torch", pure=bool(declared), **attrs)
    items = builder.items(made)
    for tensor, value in zip(changed, items[len(outputs) :], strict=True):
        tensor.write(builder, value)
    results = iter(items)
    may_share = not is_exact and any(item.alias_info for item in call.op._schema.returns)

    def wrap(leaf: Any) -> Any:
        if leaf is None:
            return None
        atom = next(results)
        if not torch.is_tensor(leaf):
            return values.number(scalars.from_atom(builder, atom), leaf)
        same = (tensor for tensor in changed if tensor.example is leaf)
        return next(same, None) or _unshared(call, atom, leaf, may_share)

    return values.each(wrap, example)


def _declared(example: Any, recorded: Any) -> TensorType:
    if not torch.is_tensor(example):
        return TensorType(scalars.dtype_of(example), ())
    known = torch.is_tensor(recorded) and recorded.ndim == example.ndim
    sizes = zip(recorded.shape if known else [None] * example.ndim, example.shape, strict=True)
    fixed = tuple(size if isinstance(seen, int) and seen == size else None for seen, size in sizes)
    return TensorType(dtype_name(example.dtype), fixed)
