"""The exceptions that bad input raises."""

_EXCERPT_WIDTH = 96


class Error(Exception):
    """Base of everything irtest raises for bad input."""


class TypeMismatch(Error):
    """Operands whose dtypes or shapes can never fit their op."""


class InvalidModel(Error):
    """A model that was read whole, and breaks the rules of its own format or of its runtime."""


class Malformed(InvalidModel):
    """A module that breaks a rule of the IR."""


class RunError(Error):
    """The graph does not accept these inputs: an index out of range, shapes that do not fit."""

    def __init__(self, message: str, at: object = None) -> None:
        super().__init__(message)
        self.at = at
        """The variable whose binding failed, where that is known."""


class Crash(RunError):
    """A runtime took its process down."""


class Unspecified(ValueError):
    """A kernel refuses operands on which runtimes disagree, so that proves nothing of a model."""


class CannotRun(Error):
    """We cannot tell what the graph does here, which says nothing against the graph."""


class LimitExceeded(CannotRun):
    """The work asked for is past a stated limit."""


class ParseError(Error):
    """Text that is not a well-formed module. Lines and columns count from 1."""

    def __init__(self, cause: str, line: int = 1, column: int = 1, in_bytes: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line
        self.column = column
        self._in_bytes = in_bytes
        self._file = ""
        self._excerpt = ""

    def locate(self, text: str, file: str) -> None:
        """Add the file's name and the offending line to the message."""
        self._file = f"{file}: " if file else ""
        lines = text.split("\n", self.line)
        line = lines[self.line - 1] if 0 < self.line <= len(lines) else ""
        if self._in_bytes:
            before = line.encode(errors="replace")[: self.column - 1]
            self.column, self._in_bytes = len(before.decode(errors="ignore")) + 1, False
        start = max(0, self.column - _EXCERPT_WIDTH * 2 // 3)
        shown = "".join(c if c.isprintable() else " " for c in line[start : start + _EXCERPT_WIDTH])
        if shown.strip():
            self._excerpt = f"\n    {shown}\n    {'^':>{max(self.column - start, 1)}}"

    def __str__(self) -> str:
        return f"{self._file}line {self.line}, column {self.column}: {self.cause}{self._excerpt}"


class InvalidText(ParseError, InvalidModel):
    """Text that can be read, and describes a module that breaks a rule of the IR."""
