"""A suite file as a list of items: one for each stage, variant and model."""

from __future__ import annotations

import glob
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from attrs import evolve, field, frozen

from irtest.base.errors import Error
from irtest.base.wording import nearest
from irtest.testing.artifacts import DEFAULT_FOLDER
from irtest.testing.suite import templates
from irtest.testing.suite.documents import read_document, unknown
from irtest.testing.suite.stages import Stage, read_stage

VERSION = 1

_DEFAULTS = ("models", "timeout", "reruns")
_BUILT_IN_PYTHON = re.compile(r"(.+\.py)(:[^:/\\]+)", re.IGNORECASE)


@frozen(eq=False)
class ItemJob:
    """All that a child process needs to run one item."""

    check: str
    folder: Path
    model: Path | None
    settings: Mapping[str, Any] = field(factory=dict)
    optional: bool = False


@frozen(eq=False)
class Item:
    stage: Stage
    variant: str
    model: str
    """Its path from the suite's folder, or the pattern that matched nothing."""
    job: ItemJob
    skipped: str = ""
    absent: str = ""
    """Why there is no model to run."""

    @property
    def name(self) -> str:
        return _named(self.stage.name, self.model, self.variant)

    @property
    def names(self) -> set[str]:
        """Its name, and the one that it shares with its other variants."""
        return {self.name, _named(self.stage.name, self.model)}


def _named(stage: str, *parameters: str) -> str:
    return f"{stage}[{','.join(filter(None, parameters))}]" if any(parameters) else stage


@frozen(eq=False)
class Suite:
    title: str
    items: tuple[Item, ...]
    warnings: tuple[str, ...]
    disabled: Path | None
    """The disabled-tests file that it names."""


def read_suite(path: Path) -> Suite:
    known = ("name", "comment", "stage", "disabled", *_DEFAULTS)
    given = read_document(path, VERSION, known)
    if "stage" not in given or not given["stage"].items():
        raise Error(f"{path}: there is no stage; add a [[stage]] with a name and a check")
    folder = path.parent.resolve()
    defaults = {key: given[key] for key in _DEFAULTS if key in given}
    warnings: list[str] = []
    items: dict[str, Item] = {}
    names: set[str] = set()
    for node in given["stage"].items():
        stage = read_stage(node, defaults, warnings)
        own = _with_skips(stage, list(_items(stage, folder)), warnings)
        if stage.name in names or any(item.name in items for item in own):
            raise node.error(f"an earlier stage is also called {stage.name!r}; rename one")
        names.add(stage.name)
        items.update((item.name, item) for item in own)
    title = given["name"].text() if "name" in given else path.name
    disabled = folder / given["disabled"].text() if "disabled" in given else None
    return Suite(title, tuple(items.values()), tuple(dict.fromkeys(warnings)), disabled)


def _items(stage: Stage, folder: Path) -> Iterator[Item]:
    def item(variant: str, name: str, model: Path | None, absent: str = "") -> Item:
        settings = templates.filled(stage.variants[variant], model)
        job = ItemJob(stage.check, folder, model, settings, stage.optional)
        return Item(stage, variant, name, job, absent=absent)

    matches = {pattern: _matches(pattern, folder) for pattern in stage.patterns}
    models = {tidy(path): folder / path for found in matches.values() for path in found}
    for variant, settings in stage.variants.items():
        prefix = settings.get("prefix", "")
        chosen = [name for name in models if _starts_with(name, prefix)]
        yield from (item(variant, name, models[name]) for name in chosen)
        for pattern in (pattern for pattern, found in matches.items() if not found):
            yield item(variant, tidy(pattern), None, f"no model matches {pattern!r} in {folder}")
        if models and not chosen:
            absent = f"no model's name starts with {prefix!r}; prefix selects among the models"
            yield item(variant, f"{prefix}*", None, absent)
        if not stage.patterns:
            yield item(variant, "", None)


def _matches(pattern: str, folder: Path) -> list[str]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111  (Path's own raises for an unknown user)
    if not os.path.lexists(folder / pattern):
        pattern = pattern.replace("\\", "/")
    named = _BUILT_IN_PYTHON.fullmatch(pattern)
    pattern, attribute = named.groups() if named else (pattern, "")
    # A file's own name may hold glob characters.
    if os.path.lexists(folder / pattern):
        return [pattern + attribute]
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207  (takes "/" and "..")
    return sorted(path + attribute for path in found if DEFAULT_FOLDER not in Path(path).parts)


def tidy(name: str) -> str:
    """One spelling for a path, on every platform."""
    return unicodedata.normalize("NFC", str(PurePosixPath(name.replace("\\", "/"))))


def _starts_with(model: str, prefix: str) -> bool:
    prefix = unicodedata.normalize("NFC", prefix.replace("\\", "/").removeprefix("./"))
    return model.startswith(prefix) or PurePosixPath(model).name.startswith(prefix)


def _with_skips(stage: Stage, items: list[Item], warnings: list[str]) -> list[Item]:
    skips = {tidy(name): reason for name, reason in stage.skips.items()}
    known = {name for item in items for name in (item.model, tidy(item.name))}
    for name, reason in skips.items():
        if name not in known:
            near = nearest(name, sorted(known), 0.6)
            hint = f"; did you mean {near!r}?" if near else ""
            warnings.append(reason.placed(f"this skip matches nothing{hint}"))
    reasons = {name: reason.text() for name, reason in skips.items()}
    return [
        evolve(item, skipped=reasons.get(item.model) or reasons.get(tidy(item.name), ""))
        for item in items
    ]


def select(items: Sequence[Item], tags: Collection[str], stages: Collection[str]) -> list[Item]:
    """The items with any of the tags, in any of the stages. No tags or no stages means all."""
    tags = [tag.strip() for text in tags for tag in text.split(",")]
    known = {
        "tag": sorted({tag for item in items for tag in item.stage.tags}),
        "stage": sorted({item.stage.name for item in items}),
    }
    for what, asked in (("tag", tags), ("stage", stages)):
        for name in asked:
            if name not in known[what]:
                raise Error(unknown(what, name, known[what]))
    chosen = [
        item
        for item in items
        if (not tags or not set(tags).isdisjoint(item.stage.tags))
        and (not stages or item.stage.name in stages)
    ]
    if items and not chosen:
        raise Error("none of these stages has any of these tags")
    return chosen
