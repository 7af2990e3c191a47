"""Reads a folder of model files."""

from __future__ import annotations

import zlib
from pathlib import Path
from random import Random

from irtest.codegen import to_onnx
from irtest.fuzz.corpus.cutting import is_small, small_parts
from irtest.fuzz.corpus.entries import Corpus, Entry
from irtest.fuzz.corpus.subject import Subject
from irtest.fuzz.models import packed
from irtest.fuzz.stored import STATE_FILE
from irtest.ir import Error, Module
from irtest.isolation.process import Crashed, Isolated, TimedOut
from irtest.testing.model_adapters import in_memory

# Loading a file of any other kind may run code.
_SUFFIXES = (".onnx", ".onnxtxt", ".irt", ".json")
_SECONDS_PER_FILE = 600


def read_corpus(folder: Path) -> Corpus:
    if not folder.is_dir():
        raise Error(f"the corpus {folder} is not a folder; give a folder of model files")
    entries: dict[bytes, Entry] = {}
    skipped: dict[str, str] = {}
    names = _model_files(folder)
    # A damaged file can crash the library that parses it.
    with Isolated(str) as reader:
        for name in names:
            try:
                found = reader.call(_entries, folder / name, name, timeout=_SECONDS_PER_FILE)
            except (Crashed, TimedOut) as error:
                found = f"reading it failed: {error}"
            if isinstance(found, str):
                skipped[name] = found
                continue
            for entry in found:
                entries.setdefault(entry.onnx, entry)
    corpus = Corpus(tuple(entries.values()), len(names) - len(skipped), skipped)
    if not names:
        raise Error(f"the corpus {folder} is empty: no file in it ends in {', '.join(_SUFFIXES)}")
    if not entries:
        raise Error(f"no model in {folder} can be used\n{corpus}")
    return corpus


def _model_files(folder: Path) -> list[str]:
    # A campaign that writes below its corpus would otherwise change it from run to run.
    campaigns = {path.parent for path in folder.glob(f"*/**/{STATE_FILE}")}

    def is_wanted(path: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        return not is_hidden and campaigns.isdisjoint(path.parents) and not path.is_dir()

    named = (path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    return sorted(path.relative_to(folder).as_posix() for path in named if is_wanted(path))


def _entries(_: object, path: Path, name: str) -> list[Entry] | str:
    """What the file adds to the corpus, or else why it is skipped."""
    # Reading a pipe would wait for a writer.
    if not path.is_file():
        return "it is not a regular file"
    try:
        source = in_memory(path)
        module = source if isinstance(source, Module) else None
        subject = Subject.of(source if module is None else to_onnx(module))
        if is_small(subject.graph):
            own = None if module is None else packed(module)
            return [Entry(name, subject.model.SerializeToString(), own)]
        parts = small_parts(subject, Random(zlib.crc32(name.encode(errors="replace"))))
    except Exception as error:
        return " ".join(str(error).removeprefix(f"{path}: ").split()) or type(error).__name__
    found = [Entry(f"{name}#{at}", part.model.SerializeToString()) for at, part in enumerate(parts)]
    return found or "it is large, and no small part of it runs alone"
