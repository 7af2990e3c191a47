"""The exceptions that bad input raises."""


class Error(Exception):
    """Base of everything irtest raises for bad input."""


class TypeMismatch(Error):
    """Operands whose dtypes or shapes can never fit their op."""


class RunError(Error):
    """The graph does not accept these inputs: an index out of range, shapes that do not fit."""

    def __init__(self, message: str, at: object = None) -> None:
        super().__init__(message)
        self.at = at
        """The variable whose binding failed, where that is known."""


class CannotRun(Error):
    """We cannot tell what the graph does here, which says nothing against the graph."""


class LimitExceeded(CannotRun):
    """The work asked for is past a stated limit."""
