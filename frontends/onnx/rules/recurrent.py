"""Recurrent layers, as a loop over time for each direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.frontends.onnx.rules.activations import FORMULAS
from irtest.frontends.onnx.rules.control import repeat
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.ir import Atom, TypeMismatch, dims

Activation = Callable[[Atom], Atom]

_BOTH = ("alpha", "beta")
_FORMULAS: dict[str, tuple[Callable[..., Atom], tuple[str, ...]]] = {
    **{name.lower(): FORMULAS[name] for name in ("Elu", "HardSigmoid", "LeakyRelu", "Softsign")},
    "thresholdedrelu": FORMULAS["ThresholdedRelu"],
    "affine": (lambda op, x, p, q: op.add(op.multiply(x, p), q), _BOTH),
    "scaledtanh": (lambda op, x, p, q: op.multiply(op.tanh(op.multiply(x, q)), p), _BOTH),
    "relu": (lambda op, x: op.relu(x), ()),
    "sigmoid": (lambda op, x: op.sigmoid(x), ()),
    "softplus": (lambda op, x: op.softplus(x), ()),
    "tanh": (lambda op, x: op.tanh(x), ()),
}


def _activations(n: OnnxNode, defaults: Sequence[str], directions: int) -> list[Activation]:
    """The activations of all directions. Each takes the next alpha and beta, if it needs them."""
    names = n.attr("activations") or tuple(defaults) * directions
    if n.op_type == "RNN":
        names = names[:directions]
    if len(names) != len(defaults) * directions:
        raise InvalidModel(
            f"expected {len(defaults) * directions} activations, found {list(names)}"
        )
    pending = {name: list(n.attr(f"activation_{name}", ())) for name in _BOTH}

    def bound(name: str) -> Activation:
        if name.lower() not in _FORMULAS:
            raise Unsupported(f"it uses the activation {name}")
        formula, takes = _FORMULAS[name.lower()]
        n.require(all(map(pending.get, takes)), f"runtimes disagree on the defaults of {name}")
        numbers = [pending[parameter].pop(0) for parameter in takes]
        return lambda x: formula(n.op, x, *numbers)

    found = list(map(bound, names))
    n.require(not any(pending.values()), "it has activation parameters that no activation takes")
    return found


@frozen
class _Cell:
    """One direction of a layer. Each step takes `x @ W` plus its bias, and gives the next state."""

    n: OnnxNode
    size: int
    recurrence: Atom
    bias: Atom | None
    peepholes: Atom | None
    activations: Sequence[Activation]

    def gates(self, x: Atom, count: int) -> list[Atom]:
        return self.n.b.items(self.n.op.split(x, [self.size] * count, axis=-1))

    def recur(self, hidden: Atom, start: int, stop: int) -> Atom:
        """What the hidden state adds to some of the gates."""
        n, ends = self.n, (start * self.size, stop * self.size)
        product = n.op.matmul(hidden, sizes.cut(n, self.recurrence, 1, *ends))
        return n.plus(product, self.bias and sizes.cut(n, self.bias, 0, *ends))

    def activate(self, which: int, x: Atom) -> Atom:
        limit = self.n.attr("clip")
        return self.activations[which](x if limit is None else self.n.op.clip(x, -limit, limit))

    def rnn(self, x: Atom, hidden: Atom) -> list[Atom]:
        return [self.activate(0, self.n.op.add(x, self.recur(hidden, 0, 1)))]

    def gru(self, x: Atom, hidden: Atom) -> list[Atom]:
        op = self.n.op
        *given, candidate = self.gates(x, 3)
        added = self.gates(self.recur(hidden, 0, 2), 2)
        update, reset = (self.activate(0, op.add(p, q)) for p, q in zip(given, added, strict=True))
        if self.n.attr("linear_before_reset"):
            past = op.multiply(reset, self.recur(hidden, 2, 3))
        else:
            past = self.recur(op.multiply(reset, hidden), 2, 3)
        fresh = self.activate(1, op.add(candidate, past))
        return [op.add(op.multiply(op.subtract(1, update), fresh), op.multiply(update, hidden))]

    def lstm(self, x: Atom, hidden: Atom, memory: Atom) -> list[Atom]:
        op = self.n.op
        *inputs, candidate = self.gates(op.add(x, self.recur(hidden, 0, 4)), 4)
        peepholes = self.peepholes and self.gates(self.peepholes, 3)

        def gate(which: int, seen: Atom) -> Atom:
            peeped = op.multiply(peepholes[which], seen) if peepholes else None
            return self.activate(0, self.n.plus(inputs[which], peeped))

        admit = gate(0, memory)
        keep = op.subtract(1, admit) if self.n.flag("input_forget") else gate(2, memory)
        memory = op.add(op.multiply(keep, memory), op.multiply(admit, self.activate(1, candidate)))
        return [op.multiply(gate(1, memory), self.activations[2](memory)), memory]


_LAYERS: dict[str, tuple[Callable[..., list[Atom]], tuple[str, ...], int]] = {
    "RNN": (_Cell.rnn, ("Tanh",), 1),
    "GRU": (_Cell.gru, ("Sigmoid", "Tanh"), 3),
    "LSTM": (_Cell.lstm, ("Sigmoid", "Tanh", "Tanh"), 4),
}
"""The step, the default activations and the number of gates."""
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@lowers(*_LAYERS)
def layer(
    n: OnnxNode,
    x: Atom,
    weights: Atom,
    recurrence: Atom,
    bias: Atom | None = None,
    lengths: Atom | None = None,
    hidden: Atom | None = None,
    memory: Atom | None = None,
    peepholes: Atom | None = None,
) -> list[Atom]:
    step, defaults, gates = _LAYERS[n.op_type]
    directions = _BACKWARDS[n.choice("direction", _BACKWARDS)]
    activations, batch_first = _activations(n, defaults, len(directions)), n.flag("layout")
    size = _hidden_size(n, recurrence, len(directions), gates)
    n.expect_rank(x, 3, "the input")

    def swapped(value: Atom) -> Atom:
        return n.op.transpose(value, perm=(1, 0, 2)) if batch_first else value

    x = swapped(x)
    starts = [start and swapped(start) for start in (hidden, memory)[: 1 + (n.op_type == "LSTM")]]
    shape = sizes.vector(n, [sizes.size_of(n, x, 1), size])
    runs = []
    for index, backwards in enumerate(directions):
        w, r = (n.op.gather(value, index) for value in (weights, recurrence))
        b, p, *given = (value and n.op.gather(value, index) for value in (bias, peepholes, *starts))
        biases: Any = n.b.items(n.op.split(b, [gates * size] * 2)) if b else (None, None)
        own = activations[index * len(defaults) :][: len(defaults)]
        cell = _Cell(n, size, transposed(n, r), biases[1], p, own)
        inputs = n.plus(n.op.matmul(x, transposed(n, w)), biases[0])
        state = [n.op.expand(start or n.number(0, x), shape) for start in given]
        runs.append(_run(cell, step, inputs, state, lengths, backwards))
    *finals, outputs = zip(*runs, strict=True)
    history = n.op.concat(*(n.op.unsqueeze(item, [1]) for item in outputs), axis=1)
    history = n.op.transpose(history, perm=(2, 0, 1, 3)) if batch_first else history
    stacked = (n.op.concat(*(n.op.unsqueeze(item, [0]) for item in items)) for items in finals)
    return [history, *map(swapped, stacked)]


def _hidden_size(n: OnnxNode, recurrence: Atom, directions: int, gates: int) -> int:
    n.expect_rank(recurrence, 3, "the recurrence weights")
    size = n.fixed(n.attr("hidden_size", n.shape(recurrence)[2]), "the hidden size")
    expected = [directions, gates * size, size]
    if any(map(dims.differ, n.shape(recurrence), expected)):
        raise TypeMismatch(f"the recurrence weights must be {expected}, found {recurrence.type}")
    return size


def _run(
    cell: _Cell,
    step: Callable[..., list[Atom]],
    inputs: Atom,
    state: Sequence[Atom],
    lengths: Atom | None,
    backwards: bool,
) -> list[Atom]:
    """The final state, then the hidden state at every step. Past its length a row gives zeros."""
    n = cell.n
    count = sizes.size_of(n, inputs, 0)
    ends = lengths and n.op.unsqueeze(n.cast(lengths, "int64"), [1])

    def trip(index: Atom, before: Sequence[Atom]) -> list[Atom]:
        time = index
        if backwards:
            time = n.op.subtract(sizes.as_scalar(n, sizes.subtract(n, count, 1)), index)
        after = step(cell, n.op.gather(inputs, time), *before)
        if ends is None:
            return [*after, after[0]]
        live = n.op.less(time, ends)
        kept = [n.op.where(live, new, old) for new, old in zip(after, before, strict=True)]
        return [*kept, n.op.where(live, after[0], 0)]

    *finals, outputs = repeat(n, count, state, trip)
    if ends is not None:
        finals = [n.op.where(n.op.greater(ends, 0), final, 0) for final in finals]
    return [*finals, sizes.flip(n, outputs, 0) if backwards else outputs]
