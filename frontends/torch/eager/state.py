"""Works out from a few real calls what a model remembers, and how a trace can follow that."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from attrs import field, frozen

from irtest.base.wording import listed
from irtest.frontends.torch.eager.agreement import agree, tolerance_of
from irtest.frontends.torch.eager.calls import (
    Call,
    CallFailed,
    call_once,
    called,
    copied,
    is_calling,
)
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.eager.undo import is_plain
from irtest.frontends.torch.memory import may_overlap, place_of
from irtest.ir import Error

_MOST_LISTED = 4
_MOST_RESIZED = 6
_READS = ("__len__", "__getitem__", "__iter__", "__contains__", "get", "values", "items", "pop")


@frozen(eq=False)
class Piece:
    """One tensor or Python number that a call leaves for the next."""

    default: torch.Tensor
    example: torch.Tensor
    grows: tuple[int, ...] = ()
    is_number: bool = False
    views: dict[str, torch.Tensor] = field(factory=dict)
    """The other slots whose tensors lie in its memory."""

    def fits(self, value: Any) -> bool:
        if self.is_number or not is_plain(value):
            return self.is_number and _is_number(value)
        sizes = enumerate(zip(value.shape, self.example.shape, strict=False))
        return _is_kin(value, self.example) and all(
            p == q or at in self.grows for at, (p, q) in sizes
        )


@frozen(eq=False)
class State:
    pieces: dict[str, Piece]
    settle: Callable[[], None] | None = None
    """Gives the model the attributes that its first call adds, if later calls need them."""
    first_differs: bool = False
    """Whether the first call is unlike any later one, whatever the pieces hold."""

    def install(self, model: Any, tensors: Mapping[str, torch.Tensor]) -> None:
        slots = Snapshot(model).slots
        for label, tensor in tensors.items():
            piece = self.pieces[label]
            slots[label].put(tensor.item() if piece.is_number else tensor)
            for other, view in piece.views.items():
                layout = view.shape, view.stride(), view.storage_offset()
                is_same = place_of(view) == place_of(piece.default)
                slots[other].put(tensor if is_same else tensor.as_strided(*layout))


class UnfitState(Error):
    """State that no graph can hold."""


def refuse(labels: Collection[str], why: str) -> NoReturn:
    raise UnfitState(
        f"the model keeps state in {listed(labels, _MOST_LISTED)}, which cannot be compared: "
        f"{why}. Keep it in a buffer of a fixed shape, or make it an input and an output"
    )


def find_state(model: Any, first: Call) -> State:
    """`first` is a call from the state that the model is in."""
    start = first.before.values()
    if all(_is_alike(start.get(label), value) for label, value in first.changed.items()):
        pieces = {label: Piece(start[label], start[label]) for label in first.changed}
        return State(_with_views(pieces, first.in_place, start))
    try:
        return _Rehearsal(model, first).state()
    except CallFailed as error:
        refuse(first.changed, f"a later call fails ({error})")


def _watched(container: Any, on_read: Callable[[], None]) -> Any:
    """A copy of a container that tells when the model does more than add to it."""
    kind = type(container)

    def telling(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any) -> Any:
            if is_calling():
                on_read()
            return getattr(kind, name)(self, *args)

        return method

    methods = {name: telling(name) for name in _READS if hasattr(kind, name)}
    bound = [container.maxlen] if kind is deque else []
    return type(kind.__name__, (kind,), methods)(container, *bound)


class _Rehearsal:
    """Three calls in a row, and a first one on other inputs, tell state from memos and stashes."""

    def __init__(self, model: Any, first: Call) -> None:
        self.model, example = model, first.example
        try:
            self.other = call_once(model, example.varied(integers=True))
        except CallFailed:
            self.other = call_once(model, example.varied())
        with ExitStack() as stack:
            examples = (example, self.other.example, example)
            self.calls = [stack.enter_context(called(model, x)) for x in examples]
        self.settle = self.calls[0].after.undoing()
        self.states = [first.before.values()]
        """What the slots hold at the start, and after each call."""
        for call in self.calls:
            self.states.append(self.states[-1] | call.changed)

    def state(self) -> State:
        start, second = self.states[:2]
        changed = {label: None for call in self.calls for label in call.changed}
        self._refuse_containers_that_are_read()
        pieces = {label: self._piece(label) for label in changed if self._is_state(label)}
        in_place = {label for call in self.calls for label in call.in_place}
        pieces = _with_views(pieces, in_place, start)
        later = list(zip(self.calls[1:], self.states[1:], strict=False))
        if all(piece.fits(start.get(label)) for label, piece in pieces.items()):
            state = State(pieces)
            if all(self._repeats(state, *pair) for pair in later):
                return self._with_stale_memo(state)
        state = State(pieces, self.settle)
        if not all(self._repeats(state, *pair) for pair in later):
            refuse(
                [x for x in changed if x not in pieces] or pieces,
                "each call finds it in a new form",
            )
        defaults = second | {label: piece.default for label, piece in pieces.items()}
        if all(self._repeats(state, call, defaults) for call in (self.calls[0], self.other)):
            return self._with_stale_memo(state)
        if growing := [label for label, piece in pieces.items() if piece.grows]:
            refuse(growing, "it grows, and the first call does not act as if it were empty")
        return State(pieces, self.settle, first_differs=True)

    def _with_stale_memo(self, state: State) -> State:
        """A memo is state after all if it is used again at sizes that it was not made for."""
        first = self.calls[0]
        for example in () if state.pieces else first.example.lengthened()[:_MOST_RESIZED]:
            with suppress(CallFailed):
                longer = call_once(self.model, example)
                for settle, call in ((self.settle, longer), (longer.after.undoing(), first)):
                    if not self._repeats(State({}, settle), call, {}):
                        return State({}, settle, first_differs=True)
        return state

    def _history(self, label: str) -> list[Any]:
        return [state.get(label) for state in self.states]

    def _is_state(self, label: str) -> bool:
        start, *later = self._history(label)
        is_steady = all(_is_alike(start, value) for value in later)
        if is_steady and label in self.calls[1].changed:
            return True
        other = self.other.changed.get(label, start)
        if all(_is_same(other, value) for value in later):
            # A memo: the first call sets it, to the same whatever its inputs.
            return False
        if all(map(_is_number, later)):
            return True
        if isinstance(later[-1], np.ndarray | np.generic) and start is not None:
            refuse([label], "it is NumPy's, which no trace follows")
        is_read = is_steady or any(label in call.read for call in self.calls[1:])
        if is_read and not all(is_plain(x) and _is_kin(x, later[0]) for x in later):
            refuse([label], "each call finds it in a new form")
        return is_read

    def _piece(self, label: str) -> Piece:
        start, *later = self._history(label)
        if _is_number(later[0]):
            numbers = [start if _is_number(start) else 0, *later]
            is_whole = all(isinstance(number, int) for number in numbers)
            default = torch.tensor(numbers[0], dtype=torch.int64 if is_whole else torch.float64)
            return Piece(default, default, is_number=True)
        example = later[-1]
        grows = [at for at in range(example.ndim) if len({x.shape[at] for x in later}) > 1]
        shape = [0 if at in grows else size for at, size in enumerate(example.shape)]
        piece = Piece(example.new_zeros(shape), example, tuple(grows))
        if piece.fits(start):
            return Piece(start, example, piece.grows)
        try:
            return Piece(torch.as_tensor(start).to(example).expand(shape), example, piece.grows)
        except (RuntimeError, TypeError):
            # It starts as `None` or as an empty tensor. `state` tests whether zeros act the same.
            return piece

    def _refuse_containers_that_are_read(self) -> None:
        """One that grows with each call could be read at a length that no call here reaches."""
        last, read = self.calls[-1], set[str]()
        before, after = last.before.containers, last.after.containers
        growing = [x for x, (_, size) in after.items() if x in before and size > before[x][1]]
        if not growing:
            return
        with called(self.model, last.example) as call:
            for label in call.after.containers.keys() & growing:
                slot, _ = call.after.containers[label]
                slot.put(_watched(slot.value, partial(read.add, label)))
            call_once(self.model, last.example)
        if read:
            refuse(sorted(read), "it gets another item with each call")

    def _repeats(self, state: State, call: Call, before: Mapping[str, Any]) -> bool:
        """Whether the model acts as in `call` when only its pieces hold what they held `before`."""
        start = Snapshot(self.model)
        try:
            if state.settle:
                state.settle()
            given = {
                label: copied(torch.as_tensor(before[label], dtype=piece.default.dtype))
                for label, piece in state.pieces.items()
            }
            state.install(self.model, given)
            again = call_once(self.model, call.example)
        except CallFailed:
            return False
        finally:
            start.restore()
        tensors = [label for label, piece in state.pieces.items() if not piece.is_number]
        found, expected = (
            [*x.outputs, *(x.changed.get(label, before[label]) for label in tensors)]
            for x in (again, call)
        )
        return len(found) == len(expected) and _all_agree(found, expected)


def _all_agree(found: Sequence[Any], expected: Sequence[Any]) -> bool:
    dtypes = (str(x.dtype).removeprefix("torch.") for x in expected if torch.is_tensor(x))
    tolerance = tolerance_of(dtypes) / 64
    return all(agree(x, y, tolerance) for x, y in zip(found, expected, strict=True))


def _with_views(
    pieces: dict[str, Piece], in_place: Collection[str], start: Mapping[str, Any]
) -> dict[str, Piece]:
    """Tensors that are written in place and share memory are one piece."""
    written = [label for label in pieces if label in in_place and is_plain(start.get(label))]
    whole: dict[int, list[str]] = {}
    for label in sorted(written, key=lambda label: -start[label].numel()):
        tensor = start[label]
        siblings = whole.setdefault(place_of(tensor)[0], [])
        base = next((other for other in siblings if may_overlap(start[other], tensor)), None)
        if base is None:
            siblings.append(label)
        elif place_of(start[base]) == place_of(tensor) or _holds(start[base], tensor):
            pieces[base].views[label] = tensor
            del pieces[label]
        else:
            refuse([base, label], "they overlap in memory")
    return pieces


def _holds(base: torch.Tensor, view: torch.Tensor) -> bool:
    is_whole = base.is_contiguous() and base.nbytes == base.untyped_storage().nbytes()
    return is_whole and base.dtype == view.dtype


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_kin(x: torch.Tensor, y: Any) -> bool:
    return is_plain(y) and (x.dtype, x.ndim) == (y.dtype, y.ndim)


def _is_alike(x: Any, y: Any) -> bool:
    return is_plain(x) and _is_kin(x, y) and x.shape == y.shape


def _is_same(x: Any, y: Any) -> bool:
    return x is y or (torch.is_tensor(x) == torch.is_tensor(y) and agree(x, y))
