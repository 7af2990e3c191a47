"""The calls that serving makes to a decoder, which are the first trials of one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from attrs import evolve, frozen

from irtest import ops
from irtest.analysis.size_equations import Sizes
from irtest.compare.budgets import Budgets
from irtest.compare.inputs.distributions import LEFT_PADDED, NORMAL, UNMASKED, Distribution
from irtest.compare.inputs.planner import Planner
from irtest.compare.inputs.sizes import MAX_HINT, PLAIN_SIZE
from irtest.compare.proof.graph import Pair
from irtest.compare.proof.signature import Signature
from irtest.compare.rounding.runs import Trial
from irtest.ir import Call, Constant, Sym, Var, dims, walk
from irtest.ir.dtypes import is_integer

_MOST_WINDOWS, _MOST_STEPS = 3, 10
_MOST_WEIGHTS = 50_000_000
"""With more, the wider calls cost more than advice on flags is worth."""


@frozen
class Case:
    name: str
    batch: int
    new: int
    past: int
    padding: Distribution | None = None
    window: int | None = None
    """The number of tokens that its past is beyond."""


_CASES = (
    Case("a chunk after a past", 1, 3, 5),
    Case("prefill", 1, 6, 0),
    Case("a decode step", 1, 1, 7),
    Case("a batched prefill", 2, 5, 0),
    Case("a batched decode step", 3, 1, 4),
    Case("left padding", 1, 6, 0, LEFT_PADDED),
    Case("a decode step after left padding", 1, 1, 8, LEFT_PADDED),
    Case("right padding", 1, 6, 0, NORMAL),
    Case("a batch of chunks", 2, 3, 4),
    Case("a padded batch", 2, 5, 0, LEFT_PADDED),
)
_WIDER = (
    Case("a long prefill", 1, 48, 0),
    Case("a long chunk", 1, 24, 24),
    Case("a wide batch", 32, 1, 4),
)


def serving_trials(
    signature: Signature, planner: Planner, budgets: Budgets
) -> Iterator[tuple[Case, Trial]]:
    """Those that the declared sizes and the user's flags allow."""
    if (decoder := signature.decoder) is None:
        return
    numbers = _windows(planner.pair, signature.params[decoder.tokens])
    # One case serves two windows that differ by one, and the sides part after the narrower.
    windows = [n for n in numbers if n + 1 not in numbers][:_MOST_WINDOWS]
    long = (
        Case(f"a past beyond {n}", 1, 1, n + 8 + n // 16, window=n - (n - 1 in numbers))
        for n in windows
    )
    yield from _trials_of((*_CASES, *long), signature, planner, budgets)


def checking_trials(
    signature: Signature,
    planner: Planner,
    budgets: Budgets,
    failed: Mapping[Case, Trial],
) -> Iterator[tuple[Case, Trial]]:
    """Further calls, which tell a fault of some cases from one that the others only missed.

    They fill a window exactly, repeat the tokens that `failed`, and pad every other mask.
    """
    decoder = signature.decoder
    assert decoder is not None
    windows = sorted(case.window for case in failed if case.window)[:1]
    full = (Case(f"a total of {n}", 1, 1, n - 1, window=n - 1) for n in windows)
    tokens = min((trial.arrays[decoder.tokens] for trial in failed.values()), key=np.size)
    steps = (Case("a step", 1, 1, 1 + n) for n in range(min(tokens.size, _MOST_STEPS)))
    cases = (*full, *((*_WIDER, *steps) if planner.pair.weight_count <= _MOST_WEIGHTS else ()))
    for turn, (case, plain) in enumerate(_trials_of(cases, signature, planner, budgets)):
        shape = plain.arrays[decoder.tokens].shape
        changes = {decoder.tokens: np.resize(np.roll(tokens, turn), shape)}
        if decoder.mask is not None:
            changes[decoder.mask] = plain.arrays[decoder.mask]
        yield case, planner.plain(plain.sizes, LEFT_PADDED).replaced(changes)


def _trials_of(
    cases: Iterable[Case], signature: Signature, planner: Planner, budgets: Budgets
) -> Iterator[tuple[Case, Trial]]:
    decoder, params, space = signature.decoder, signature.params, planner.setting.space
    assert decoder is not None
    mask = None if decoder.mask is None else params[decoder.mask]
    can_pad = mask is not None and mask not in planner.setting.ranges
    roles = decoder.batch(params), decoder.new(params), decoder.past(params)
    seen: list[tuple[Sizes, Distribution | None]] = []
    for case in cases:
        wanted = list(zip(roles, (case.batch, case.new, case.past), strict=True))
        stated = {x.symbol.name: n for x, n in wanted if isinstance(x, Sym) and x.symbol}
        pinned = next(reversed(stated), "")
        sizes = space.nearest({**dict.fromkeys(space.symbols, 3), **stated}, pinned)
        if sizes is None or (case.padding and not can_pad) or (sizes, case.padding) in seen:
            continue
        batch, new, past = (dims.substitute(x, sizes) for x in roles)
        # A fixed batch may stand in for a single row, but a fixed length makes it another case.
        same = (new == 1, past == 0) == (case.new == 1, case.past == 0)
        same &= (batch != 1 or case.batch == 1) and dims.at_most(case.past, past)
        fits = planner.input_elements(sizes) <= budgets.largest_inputs
        if same and fits and planner.elements(sizes) <= budgets.largest_step:
            seen.append((sizes, case.padding))
            yield case, evolve(planner.plain(sizes, case.padding or UNMASKED), serves=case.name)


def _windows(pair: Pair, tokens: Var) -> list[int]:
    """The numbers that positions or lengths are compared with: windows, and switches of tables."""
    found: set[int] = set()
    by_content = {tokens}
    for binding in walk.all_bindings(pair.bindings):
        call = binding.value
        if not by_content.isdisjoint(walk.free_vars(call)):
            by_content.add(binding.var)
        elif isinstance(call, Call) and (call.op.thresholds or call.op in (ops.add, ops.subtract)):
            numbers = (x for x in call.operands if isinstance(x, Constant) and x.data.size == 1)
            found.update(abs(x.data.item()) for x in numbers if is_integer(x.type.dtype))
    return sorted(n for n in found if PLAIN_SIZE <= n <= MAX_HINT)
