"""A finding's folder: the models, the witness, the report, the record and a test."""

from __future__ import annotations

import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from irtest import __version__
from irtest.arrays.files import read_arrays
from irtest.arrays.samples import read_samples, write_arrays
from irtest.compare import ordinary_inputs
from irtest.frontends import load
from irtest.fuzz.confirming import Opinion
from irtest.fuzz.models import suffix_of, unpacked, write_model
from irtest.fuzz.outcomes import WRONG_RESULTS, Kind
from irtest.fuzz.reduction.minimise import Evidence
from irtest.fuzz.stored import read_record, write_record
from irtest.fuzz.targets import Format, Target
from irtest.io.writing import write_whole
from irtest.ir import Error, files
from irtest.ir.dtypes import Array
from irtest.passes import state
from irtest.testing.model_adapters import in_memory
from irtest.views.terminal import printable_lines

RECORD, WITNESS = "finding.json", "witness.npz"
_UNFINISHED, _REPLACED = ".unfinished-", ".replaced-"

_TEST = '''"""Fails for as long as the pass has the fault that report.txt describes."""

from pathlib import Path

from irtest.fuzz import assert_fixed


def test_the_fault_is_fixed():
    assert_fixed(Path(__file__).parent)
'''


@frozen(kw_only=True)
class Record:
    """What `finding.json` holds."""

    target: str
    format: Format
    kind: Kind
    summary: str
    ops: tuple[str, ...]
    seed: int
    favour: dict[str, float]
    """With `seed`, what the generator needs to make the case again as it was before reducing."""
    origin: str = ""
    """The file of the corpus that the case started from."""
    reduced: bool
    repeats: bool = True
    onnxruntime: Opinion | None = None
    timeout: float
    roots: tuple[str, ...] = ()
    """Where the user's code is: from the finding's folder, and in full."""
    target_version: str = ""
    irtest_version: str = __version__


@frozen
class Finding:
    folder: Path
    record: Record

    @property
    def target(self) -> Target:
        """The relative root is tried first, in case the project has moved with its findings."""
        record = self.record
        top = record.target.rpartition(":")[0]
        names = [top] if top.endswith(".py") else [stem := top.partition(".")[0], f"{stem}.py"]
        roots = [(self.folder / root).resolve() for root in record.roots]
        root = next((r for r in roots if any((r / name).exists() for name in names)), Path.cwd())
        return Target(record.target, record.format, str(root))

    def model(self) -> Any:
        return in_memory(self.folder / ("a.onnx" if self.record.format == "onnx" else "a.irt"))

    def witness(self) -> dict[str, Array] | None:
        with suppress(Error):
            if (self.folder / WITNESS).exists():
                main, (arrays,) = load(self.model()).main, read_arrays(self.folder / WITNESS)
                fed = [label for label in state.defaults(main) if label in arrays]
                return dict(read_samples(self.folder / WITNESS, state.explicit(main, fed, ()))[0])
        return None

    def __str__(self) -> str:
        record = self.record
        ops = ", ".join(record.ops) if len(record.ops) <= 6 else f"{len(record.ops)} ops"
        lines = [f"{self.folder}   {ops or 'no ops'}", f"    {record.summary[:300]}"]
        if not record.repeats:
            lines.append("    it did not happen again on the same model")
        elif not record.reduced:
            lines.append("    not fully reduced")
        if record.onnxruntime is not None:
            lines.append(f"    {record.onnxruntime}"[:300])
        return printable_lines("\n".join(lines))


def read_finding(folder: Path) -> Finding:
    return Finding(folder, read_record(Record, folder / RECORD))


def read_findings(out: Path) -> list[Finding]:
    """Also clears up after a campaign that was killed as it wrote."""
    for path in sorted(out.glob(f"{_REPLACED}*")):
        if not (original := out / path.name.removeprefix(_REPLACED)).exists():
            path.rename(original)
    for path in (*out.glob(f"{_REPLACED}*"), *out.glob(f"{_UNFINISHED}*")):
        shutil.rmtree(path)
    return [read_finding(path.parent) for path in sorted(out.glob(f"*/{RECORD}"))]


def new_folder(out: Path, kind: Kind) -> Path:
    numbers = (path.name.partition("-")[0] for path in out.iterdir())
    last = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return out / f"{last + 1:03d}-{'wrong-result' if kind in WRONG_RESULTS else kind}"


def roots_of(target: Target, folder: Path) -> tuple[str, ...]:
    with suppress(ValueError):
        if target.root:
            return os.path.relpath(target.root, folder.resolve()), target.root
    return (target.root,) if target.root else ()


def write_finding(folder: Path, record: Record, evidence: Evidence) -> Finding:
    """The folder appears, or is replaced, only once it is complete."""
    draft, old = (folder.with_name(mark + folder.name) for mark in (_UNFINISHED, _REPLACED))
    draft.mkdir()
    try:
        _fill(draft, record, evidence)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(old, ignore_errors=True)
    return Finding(folder, record)


def _fill(folder: Path, record: Record, evidence: Evidence) -> None:
    failure, a = evidence.failure, evidence.model
    write_model(a, folder / (a_file := f"a{suffix_of(a)}"))
    b, b_file = None if failure.result is None else unpacked(failure.result), ""
    if isinstance(b, dict):
        write_arrays(folder / (b_file := "b.npz"), b)
    elif b is not None:
        # An invalid module may have no text form.
        with suppress(Exception):
            write_model(b, folder / f"b{suffix_of(b)}")
            b_file = f"b{suffix_of(b)}"
    witness = failure.witness
    if witness is None and failure.kind in WRONG_RESULTS:
        # Any input shows that b has another interface, or does not run.
        with suppress(Error):
            witness = ordinary_inputs(load(a))
    if witness is not None:
        write_arrays(folder / WITNESS, witness)
    replay = f"irtest diff {a_file} {b_file}" + ("" if witness is None else f" --inputs {WITNESS}")
    lines = [
        f"pass        {record.target} {record.target_version}".rstrip(),
        f"failure     {record.summary}",
        f"seed        {record.seed}",
        *([f"origin      {record.origin}"] if record.origin else ()),
        *([f"check       {record.onnxruntime}"] if record.onnxruntime else ()),
        *([f"replay      {replay}"] if failure.kind == "different" and b_file else ()),
        "",
        failure.details.rstrip(),
        "",
        _text_of(a),
    ]
    write_whole(folder / "report.txt", printable_lines("\n".join(lines)) + "\n")
    write_record(record, folder / RECORD)
    # pytest refuses two test files of one name, and may be run on several campaigns at once.
    mark = zlib.crc32(str(folder.resolve()).encode(errors="replace"))
    write_whole(folder / f"test_finding_{mark:08x}.py", _TEST)


def _text_of(model: Any) -> str:
    if suffix_of(model) == files.SUFFIX:
        return str(model).rstrip()
    from onnx.printer import to_text

    return to_text(model).rstrip()
