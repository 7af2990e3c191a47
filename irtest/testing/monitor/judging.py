"""Runs in the child process: compares what a pass was given with what it made."""

from __future__ import annotations

import hashlib
import pickle
import shutil
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from irtest.base import deadline
from irtest.base.errors import Error, InvalidModel
from irtest.base.watching import Comparison, watching
from irtest.compare import Report
from irtest.frontends.onnx.private_ops import MEANINGS
from irtest.io.writing import write_whole
from irtest.ir import files
from irtest.ir.walk import constants_in
from irtest.testing.artifacts import MODELS, make_folder, save_failure
from irtest.testing.intended import diff_as_intended
from irtest.testing.monitor.opening import examples_for, flaw_of, opened, opened_result, whole
from irtest.testing.monitor.parcels import Parcel
from irtest.testing.monitor.rulings import BUDGET_FLAG, Case, Ruling
from irtest.testing.signatures import signature_change
from irtest.testing.stages import Version

# A suite may send one large model through dozens of passes.
_MOST_SAVED = 1 << 24
_NAME_LENGTH = 16


class _Judged(NamedTuple):
    ruling: Ruling
    comparison: Comparison | None = None


def rule_on(case: Case) -> Ruling:
    return _judged(case).ruling


def save(case: Case, folder: Path) -> list[str]:
    """Leaves the models, the witness and the page of a difference, and says where."""
    found, lines = _judged(case).comparison, []
    if case.after is not None and case.before.kind == case.after.kind == "onnx":
        make_folder(folder)
        paths = [folder / name for name in MODELS]
        for path, parcel in zip(paths, (case.before, case.after), strict=True):
            _write_with_weights(parcel, path)
        lines.append(f"models      {paths[0]}, {paths[1].name}")
        if found is not None and not _judged(case).ruling.changes_signature:
            found = found._replace(a=paths[0], b=paths[1])
    return lines + (save_failure(folder, found) if found else [])


def _write_with_weights(parcel: Parcel, path: Path) -> None:
    """Large weights stay in files of their own, which both models share."""
    write_whole(path, parcel.data)
    for file in Path(parcel.folder).iterdir() if parcel.folder else ():
        if file.name.encode() in parcel.data and not (copy := path.parent / file.name).exists():
            shutil.copyfile(file, copy)


@lru_cache(1)
def _judged(case: Case) -> _Judged:
    MEANINGS.clear()
    MEANINGS.update(pickle.loads(case.definitions) if case.definitions else {})
    try:
        examples = examples_for(case.before)
    except Error as error:
        return _Judged(Ruling("undecided" if case.after else "unchanged", str(error)))
    found = []
    for inputs in examples:
        found.append(_judged_on(case, inputs))
        if found[-1].ruling.status in ("different", "unchanged"):
            return found[-1]
    return next((x for x in found if x.ruling.status != "equivalent"), found[0])


def _judged_on(case: Case, examples: Any) -> _Judged:
    try:
        before = opened(case.before, case.definitions, examples)
    except Error as error:
        is_invalid = case.after and (isinstance(error, InvalidModel) or flaw_of(case.before))
        status: Any = "invalid" if is_invalid else "undecided"
        return _Judged(Ruling(status if case.after else "unchanged", str(error)))
    if case.corpus and _is_small(before):
        _add_to_corpus(Path(case.corpus), case.before, before)
    if case.after is None:
        return _Judged(Ruling("unchanged"))
    try:
        after = opened_result(case.after, before, case.definitions)
        judged = _compared(before, after, case.budget)
    except InvalidModel as error:
        reason = f"the result is invalid: {error}"
        judged = _Judged(Ruling("different", reason, reason))
    except Error as error:
        judged = _Judged(Ruling("undecided", str(error)))
    is_open = judged.ruling.status != "equivalent" and not _has_run(judged)
    if is_open and (flaw := flaw_of(case.before)):
        return _Judged(Ruling("invalid", flaw))
    return judged


def _has_run(judged: _Judged) -> bool:
    """An input that its framework's checker refuses still counts once it has run."""
    report = judged.comparison and judged.comparison.report
    return report is not None and (report.witness is not None or report.coverage.valid_trials > 0)


def _compared(before: Version, after: Version, budget: float) -> _Judged:
    seen: list[Comparison] = []
    options = {} if before.example_inputs is None else {"example_inputs": before.example_inputs}
    with deadline.after_work(budget, BUDGET_FLAG), watching(seen.append):
        report = diff_as_intended(before, after, options)
    changed = signature_change(before.module, after.module, before.kind.names_outputs)
    if report.verdict == "equivalent":
        return _Judged(Ruling("equivalent", changed or report.reason, "", bool(changed)))
    status: Any = "different" if report.verdict == "different" else "undecided"
    return _Judged(Ruling(status, report.reason, str(report), bool(changed)), _asked(report, seen))


def _asked(report: Report, seen: list[Comparison]) -> Comparison:
    return next(x for x in seen if x.report.structure is report.structure)._replace(report=report)


def _is_small(version: Version) -> bool:
    weights = {x for function in version.module.functions for x in constants_in(function.bindings)}
    return sum(weight.data.nbytes for weight in weights) <= _MOST_SAVED


def _add_to_corpus(folder: Path, parcel: Parcel, version: Version) -> None:
    name = hashlib.sha256(parcel.data).hexdigest()[:_NAME_LENGTH]
    make_folder(folder)
    if parcel.kind == "onnx":
        write_whole(folder / f"{name}.onnx", whole(parcel).SerializeToString())
    else:
        files.write(version.module, folder / f"{name}.irt")
