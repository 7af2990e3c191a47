"""Reads one stage of a suite file. Nothing that the stage names is imported or run."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

from attrs import frozen

from irtest.base.wording import nearest
from irtest.testing.suite import settings as keys
from irtest.testing.suite import templates
from irtest.testing.suite.documents import Located, unknown

_OWN_KEYS = ("name", "check", "models", "tags", "comment", "skip", "optional", "options", "matrix")


@frozen(eq=False)
class Stage:
    name: str
    check: str
    patterns: tuple[str, ...]
    variants: Mapping[str, Mapping[str, Any]]
    """By label, the settings of each combination of its matrix. With no matrix, the label is ""."""
    tags: tuple[str, ...]
    comment: str
    optional: bool
    skips: Mapping[str, Located]
    """By the name of a model or an item, the reason."""


def read_stage(node: Located, defaults: Mapping[str, Located], warnings: list[str]) -> Stage:
    given = node.table([*_OWN_KEYS, *keys.READERS], ("name", "check"), keys.SPELLINGS)
    own, given = given, {**defaults, **given}
    name, check = given["name"].text(), given["check"].choice("check", keys.SETTINGS_BY_CHECK)
    if not name.isprintable() or "::" in name:
        raise given["name"].expected("a name on one line, without '::'")
    optional = "optional" in given and given["optional"].flag()
    patterns = given["models"].texts() if "models" in given else ()
    if not patterns and check != "command":
        raise node.error('there are no models; add models = ["models/*.onnx"], here or at the top')
    fixed = {key: item for key, item in given.items() if key in keys.READERS}
    if "options" in given:
        fixed |= _options(given["options"], own)
    axes = _axes(given["matrix"]) if "matrix" in given else {}
    variants = {}
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        label = ",".join(f"{key}={_spelled(item.value)}" for key, item in chosen.items())
        nodes = fixed | chosen
        settings = {key: keys.READERS[key](item) for key, item in nodes.items()}
        _check_needs(node, check, settings)
        _check_placeholders(nodes, settings, bool(patterns))
        warnings += _check_names(nodes, settings, check, optional)
        warnings += _unheeded(nodes, settings, check)
        variants[label] = settings
    skips = given["skip"].entries('a table of "model" = "reason"') if "skip" in given else {}
    for reason in skips.values():
        reason.text("the reason for the skip")
    tags = _tags(given["tags"]) if "tags" in given else ()
    comment = given["comment"].text() if "comment" in given and given["comment"].value else ""
    return Stage(name, check, patterns, variants, tags, comment, optional, skips)


def _tags(node: Located) -> tuple[str, ...]:
    for tag in node.items():
        if "," in tag.text():
            raise tag.expected('one tag to a string, as in ["quick", "nightly"]')
    return tuple(tag.strip() for tag in node.texts())


def _options(table: Located, fixed: Collection[str]) -> dict[str, Located]:
    """Settings may also stand together in a table."""
    options = table.table(keys.READERS, spellings=keys.SPELLINGS)
    for key in options.keys() & fixed:
        raise options[key].error(f"{key!r} is already set in the stage itself")
    return options


def _axes(matrix: Located) -> dict[str, list[Located]]:
    axes = matrix.table(keys.READERS, spellings=keys.SPELLINGS)
    for axis in axes.values():
        values = [_spelled(item.value) for item in axis.items()]
        if not values or len(set(values)) < len(values):
            raise axis.expected("a list of one or more values, all different")
    return {key: axis.items() for key, axis in axes.items()}


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "+".join(f"{key}:{_spelled(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "+".join(map(_spelled, value))
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _check_needs(stage: Located, check: str, settings: Mapping[str, Any]) -> None:
    key, example = keys.REQUIRED.get(check, ("", ""))
    if key and not settings.get(key):
        raise stage.error(f"a {check} check needs the key {key!r}, as in {example}")


def _check_placeholders(
    nodes: Mapping[str, Located], settings: Mapping[str, Any], has_models: bool
) -> None:
    for key in settings.keys() & templates.TEMPLATED:
        for name in templates.names_in(settings[key]):
            if name in templates.OF_MODEL and not has_models:
                raise nodes[key].error(f"{{{name}}} stands for a model, but there are no models")
            if name in templates.OF_STAGE and name not in settings:
                raise nodes[key].error(f"{{{name}}} is used, but the stage does not set {name!r}")
            if name not in templates.PLACEHOLDERS and nearest(name, templates.PLACEHOLDERS, 0.8):
                problem = unknown("placeholder", name, templates.PLACEHOLDERS)
                raise nodes[key].error(f"{problem} For the braces themselves, double them.")


def _check_names(
    nodes: Mapping[str, Located], settings: Mapping[str, Any], check: str, optional: bool
) -> list[str]:
    """Only near misses are refused: another name may come from a package on other machines."""
    warnings = []
    if "runtime" in settings and check != "command":
        typo = _typo("runtime", settings["runtime"].partition(":")[0], _runtimes())
        if typo and not optional:
            raise nodes["runtime"].error(typo)
        warnings += [nodes["runtime"].placed(typo)] if typo else []
    if ":" not in settings.get("via", ":"):
        from irtest.testing.roundtrip_routes import ROUTES

        nodes["via"].choice("route", ROUTES)
    for name in settings.get("passes", ()):
        if ":" not in name:
            from irtest.passes import available

            if typo := _typo("pass", name, available()):
                raise nodes["passes"].error(typo)
    return warnings


def _typo(what: str, name: str, known: Collection[str]) -> str | None:
    is_near = name not in known and nearest(name, known, 0.75)
    return unknown(what, name, known) if is_near else None


def _runtimes() -> list[str]:
    from importlib.metadata import entry_points

    from irtest.codegen import runtimes

    return [*runtimes.BUILT_IN, *entry_points(group=runtimes.ENTRY_POINT_GROUP).names]


def _unheeded(nodes: Mapping[str, Located], settings: Mapping[str, Any], check: str) -> list[str]:
    heeded = {*keys.EVERYWHERE, *keys.SETTINGS_BY_CHECK[check]}
    for key in settings.keys() & templates.TEMPLATED:
        heeded.update(templates.names_in(settings[key]))
    return [
        node.placed(f"a {check} check has no use for {key!r}")
        for key, node in nodes.items()
        if key not in heeded
    ]
