"""The page of a suite's run: stages by models, with the report of each item inside it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from attrs import frozen

from irtest.base.errors import Error
from irtest.views.html.rendering import render

Status = Literal["failed", "polluted", "flaky", "passed", "skipped", "not run"]

_STATUSES: tuple[Status, ...] = get_args(Status)
_TROUBLE = _STATUSES[:3]
_OPENING, _CLOSING = '<main class="report">', "</main>"


@frozen
class Cell:
    """What came of one stage on one model."""

    stage: str
    model: str
    status: Status
    seconds: float
    summary: str
    details: str = ""
    page: str | None = None
    """What `diff_page` gave for it."""

    def __attrs_post_init__(self) -> None:
        if self.status not in _STATUSES:
            raise Error(f"a cell's status must be one of {_STATUSES}, not {self.status!r}")


@frozen
class _Item:
    number: int
    cell: Cell

    @property
    def opens(self) -> bool:
        cell = self.cell
        says_more = cell.status == "skipped" and cell.summary
        return bool(cell.status in _TROUBLE or says_more or cell.details or cell.page)

    @property
    def report(self) -> str | None:
        """The body of its page. Hundreds of frames would be slow, and each repeat the styles."""
        _, opening, rest = (self.cell.page or "").partition(_OPENING)
        return rest.rpartition(_CLOSING)[0] if opening else None


@frozen
class _Line:
    """A row or a column."""

    name: str
    items: list[_Item]

    @property
    def seconds(self) -> float:
        return sum(item.cell.seconds for item in self.items)

    @property
    def troubles(self) -> int:
        return sum(item.cell.status in _TROUBLE for item in self.items)

    @property
    def urgency(self) -> int:
        return min(len(_TROUBLE), *(_STATUSES.index(item.cell.status) for item in self.items))


def suite_page(title: str, cells: Sequence[Cell]) -> str:
    """The text of one HTML file. Stages keep their order, and models with trouble come first."""
    items = [_Item(number, cell) for number, cell in enumerate(cells, 1)]
    stages, models, grid = defaultdict(list), defaultdict(list), defaultdict(list)
    for item in items:
        stages[item.cell.stage].append(item)
        models[item.cell.model].append(item)
        grid[item.cell.model, item.cell.stage].append(item)
    counts = Counter(item.cell.status for item in items)
    troubled = [item for item in items if item.cell.status in _TROUBLE]
    return render(
        "suite.html",
        title=title,
        items=items,
        counts={status: counts[status] for status in _STATUSES if counts[status]},
        seconds=sum(item.cell.seconds for item in items),
        stages=[_Line(*stage) for stage in stages.items()],
        models=sorted((_Line(*model) for model in models.items()), key=lambda row: row.urgency),
        grid=dict(grid),
        troubled=sorted(troubled, key=lambda item: _STATUSES.index(item.cell.status)),
    )
