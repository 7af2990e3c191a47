"""A builder that keeps TensorFlow's run-time checks alive.

A binding that nothing reads means nothing in the IR, even one that fails. So each check gives a
token, an int64 scalar that is 0 or fails, and the model's outputs are made to read the tokens.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from irtest.frontends.common.builder import TentativeBuilder
from irtest.ir import Atom


class CheckingBuilder(TentativeBuilder):
    """Its `checks` are tokens."""

    def insist(self, condition: Atom) -> None:
        """Fail at run time unless every element of `condition` holds."""
        operand = self.operand(condition)
        if operand.value is not None and operand.value.all():
            return
        if operand.rank != 0:
            condition = self.op.reduce_min(self.op.reshape(condition, [-1]), [0])
        self.checks.append(self.op.gather([0], self.op.where(condition, 0, 1)))

    def insist_on_size(self, size: Atom) -> None:
        """Fail if `size` is negative, in a way that tells the search which dims are valid."""
        nothing = self.op.slice(self.op.expand(0, size), [0], [0], [0], [1])
        self.checks.append(self.op.reduce_sum(nothing, [0]))

    def joined_tokens(self) -> list[Atom]:
        """One token for all checks of the current body, if it has any."""
        return [reduce(self.op.add, self.checks)] if self.checks else []

    def after_checks(self, results: Sequence[Atom]) -> list[Atom]:
        """The same values, which now fail where a check does."""
        for token in self.joined_tokens():
            return [self.op.gather(self.op.unsqueeze(x, [0]), token) for x in results]
        return list(results)
