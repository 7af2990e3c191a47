"""The public surface as data. `python -m tests.formats.surface` adds what is new to surface.txt.

Each line is a subject and its traits. `0:a` is an argument by position, `a=` one by name, and `!a`
one that must be given. `.a` is an attribute, and any other word a member of a set.
"""

import inspect
import re
import tomllib
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import get_args

import attrs
import click

from irtest.cli import commands
from irtest.codegen import TARGETS, runtimes
from irtest.compare import report
from irtest.compare.options import Options
from irtest.ir.op import registry
from irtest.passes import BUILT_IN
from irtest.testing.plugin.options import add_options
from tests.markdown import PAGES, ROOT, tokens

PINNED = Path(__file__).with_name("surface.txt")

# Of these, what the manual names is public.
MODULES = (
    *("irtest.backend", "irtest.codegen", "irtest.fuzz", "irtest.fuzz.generator", "irtest.ir"),
    *("irtest.passes", "irtest.testing", "irtest.views.html"),
)
# What the manual or emitted source imports from inner modules.
INNER = {
    "irtest.codegen.arrays": ("array", "decode", "open_weights"),
    "irtest.codegen.torch.flow": ("cond", "loop"),
    "irtest.fuzz.strategies": ("cases", "graphs"),
    "irtest.ir.dims": ("broadcast",),
    "irtest.ir.files": ("read", "write"),
    "irtest.ir.limits": ("applied",),
    "irtest.ir.op": ("lookup",),
    "irtest.ops.control": ("holds", "run_loop"),
    "irtest.ops.terms": ("ir",),
    "irtest.passes.differentiation": ("differentiate",),
}
KERNELS = "irtest.codegen.torch.kernels"
RECORDS = (report.Report, report.Culprit, report.Gap, report.Coverage, report.Lossy, report.Drift)


def documented():
    """The words that the manual sets as code."""
    everything = [t for page in PAGES for top in tokens(page) for t in (top, *(top.children or ()))]
    code = [token.content for token in everything if token.type in ("fence", "code_inline")]
    return set(re.findall(r"\w+", " ".join(code)))


def arguments(function):
    params = inspect.signature(function).parameters.values()
    for at, param in enumerate(param for param in params if param.name != "self"):
        if param.kind in (param.VAR_POSITIONAL, param.VAR_KEYWORD):
            yield "*" if param.kind is param.VAR_POSITIONAL else "**"
            continue
        if param.kind is not param.KEYWORD_ONLY:
            yield f"{at}:{param.name}"
        if param.kind is not param.POSITIONAL_ONLY:
            yield f"{param.name}="
        if param.default is param.empty:
            yield f"!{param.name}"


def python_names(is_public):
    names = [("irtest", name) for name in import_module("irtest").__all__]
    names += [(module, name) for module, inner in INNER.items() for name in inner]
    names += [(m, name) for m in MODULES for name in import_module(m).__all__ if is_public(name)]
    members = vars(import_module(KERNELS)).items()
    own = (key for key, item in members if getattr(item, "__module__", "").startswith(KERNELS))
    yield KERNELS, (f".{key}" for key in own)
    for module, name in names:
        value = getattr(import_module(module), name)
        yield f"{module}.{name}", arguments(value) if inspect.isroutine(value) else ()
        if inspect.isclass(value):
            members = {**vars(value), **getattr(value, "__annotations__", {})}
            members = [key for key in members if key[0] != "_" and is_public(key)]
            yield f"{module}.{name}", (f".{key}" for key in members)
            for key in members:
                if inspect.isfunction(method := getattr(value, key, None)):
                    yield f"{module}.{name}.{key}", arguments(method)


def results(is_public):
    for record in RECORDS:
        yield f"report {record.__name__}", (f".{key}" for key in attrs.fields_dict(record))
    yield "report verdicts", get_args(report.Verdict)
    yield "report evidence", get_args(report.Evidence)
    yield "report problems", get_args(report.Problem)
    yield "options of diff", filter(is_public, attrs.fields_dict(Options))


def command_line():
    for name, command in {"": commands, **commands.commands}.items():
        subject = f"$ irtest {name}".strip()
        yield subject, ()
        positional = [param for param in command.params if isinstance(param, click.Argument)]
        for at, param in enumerate(positional):
            yield subject, [f"#{at}", *[f"!#{at}"] * param.required]
        for param in (param for param in command.params if param not in positional):
            flag = max(param.opts, key=len)
            yield subject, [*param.opts, *param.secondary_opts, *[f"!{flag}"] * param.required]
            yield subject, (f"{flag}={choice}" for choice in getattr(param.type, "choices", ()))


class PluginOptions(list):
    """Stands in for pytest's parser, whose own lists are private."""

    def getgroup(self, name):
        return self

    def addoption(self, name, *_, **__):
        self.append(name)

    addini = addoption


def names_in_files(is_public):
    add_options(plugin := PluginOptions())
    yield "$ pytest", plugin
    yield "passes", filter(is_public, BUILT_IN)
    yield "targets", TARGETS
    yield "runtimes", runtimes.BUILT_IN
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield "extras", project["optional-dependencies"].keys() - {"dev", "models", "bench"}
    for name, op in registry().items():
        yield f"op {name}", (f"{attribute}=" for attribute in op.attr_names)


def surface(is_public=lambda name: True):
    found = {}
    parts = python_names(is_public), results(is_public), command_line(), names_in_files(is_public)
    for subject, traits in chain(*parts):
        found.setdefault(subject, set()).update(traits)
    return found


def pinned():
    lines = (line.partition(" |") for line in PINNED.read_text("utf-8").splitlines())
    return {subject: set(traits.split()) for subject, _, traits in lines}


def breaches(then, now):
    """What would stop a program that was written against `then`."""
    for subject, traits in then.items():
        if subject not in now:
            yield f"{subject} is gone"
            continue
        for trait in sorted(traits ^ now[subject]):
            if trait in traits and trait[0] != "!":
                yield f"{subject} has lost {trait}"
            elif trait not in traits and trait[0] == "!":
                yield f"{subject} now requires {trait[1:]}"


if __name__ == "__main__":
    promised = pinned()
    for subject, traits in surface(documented().__contains__).items():
        is_new = subject not in promised
        promised.setdefault(subject, set()).update(t for t in traits if is_new or t[0] != "!")
    lines = (" ".join([subject, "|", *sorted(promised[subject])]) for subject in sorted(promised))
    PINNED.write_text("\n".join(lines) + "\n", "utf-8")
