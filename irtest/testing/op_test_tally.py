"""The rule that some test of an `OpTest` class checks the gradient."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Tally:
    """What the tests of one class have done. Its fields are plain, so that xdist can carry them."""

    name: str
    tests: list[str]
    ran: set[str] = field(default_factory=set)
    checked: bool = False
    owed: bool = False
    """Whether a test ran with an op and inputs that have a gradient."""

    def note_check(self) -> None:
        self.checked = True

    def add(self, other: Tally) -> None:
        self.ran |= other.ran
        self.checked |= other.checked
        self.owed |= other.owed

    @property
    def is_complete(self) -> bool:
        return self.ran.issuperset(self.tests)

    @property
    def complaint(self) -> str | None:
        if self.checked or not self.owed:
            return None
        return (
            f"no test of {self.name} called check_grad. Add\n"
            "    def test_grad(self):\n"
            "        self.check_grad()\n"
            'or mark the class with @irtest.skip_check_grad(reason="...").'
        )
