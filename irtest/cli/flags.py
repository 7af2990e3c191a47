"""The flags that several commands share, and how their values are read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_LIMITS = "irtest.limits"


def with_limits(command: click.Command) -> click.Command:
    """Give a command the flags that change the limits, which then hold for all that it does."""

    def remember(context: click.Context, flag: click.Parameter, text: str | None) -> None:
        if text is not None:
            from irtest.ir import Error, limits

            try:
                limits.read(str(flag.name), text)
            except Error as error:
                raise click.BadParameter(str(error).removeprefix(f"{flag.name} ")) from None
            context.meta.setdefault(_LIMITS, {})[flag.name] = text

    def within_limits(**arguments: Any) -> Any:
        from irtest.ir import limits

        assert work is not None
        with limits.applied(**given_limits()):
            return work(**arguments)

    work, command.callback = command.callback, within_limits
    command.params += (
        click.Option([name], metavar=metavar, expose_value=False, callback=remember, help=help)
        for name, metavar, help in (
            ("--max-nesting", "N", "Limit on how deep branches and loops nest."),
            ("--max-trips", "N", "Limit on the trips of a loop, such as 2M."),
            ("--max-elements", "N", "Limit on the elements of a tensor, such as 8G."),
            ("--max-memory", "SIZE", "Limit on the memory of computed tensors, such as 64GB."),
        )
    )
    return command


def given_limits() -> dict[str, str]:
    """The limits on this command line, by the names of the `irtest.diff` options."""
    return click.get_current_context().meta.get(_LIMITS, {})


def _assignments(
    *names: str, metavar: str, read: Callable[[str], Any], help: str
) -> Callable[[F], F]:
    """A flag that takes `NAME=VALUE,NAME=VALUE`, any number of times, and gives a dict."""

    def collect(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for item in (item for text in texts for item in _split_assignments(text)):
            name, _equals, text = (part.strip() for part in item.rpartition("="))
            try:
                if not name or not text:
                    raise ValueError
                value = read(text)
            except ValueError:
                raise click.BadParameter(f"expected {metavar}, found {item!r}") from None
            if found.setdefault(name, value) != value:
                raise click.BadParameter(f"{name!r} is given two values")
        return found

    return click.option(*names, metavar=metavar, multiple=True, callback=collect, help=help)


def _split_assignments(text: str) -> Iterable[str]:
    """A comma separates only after a value, so that a name may hold one."""
    return re.findall(r"([^=]*=[^,]*|[^=]+)(?:,|$)", text) or [text]


def _number(text: str) -> float:
    """Whole numbers stay integers, which a float would round beyond 2**53."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def _interval(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return _number(low), _number(high)


def _size(text: str) -> int | tuple[int, int] | str:
    if ends := re.fullmatch(r"(\d+):(\d+)", text):
        return int(ends[1]), int(ends[2])
    return text if re.search(r"[^\W\d]", text) else int(text)


def _check_folder(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Refuse now what could not be written after minutes of work."""
    if path is not None and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    return path


def output_file(*names: str, metavar: str = "FILE", help: str) -> Callable[[F], F]:
    kind = click.Path(dir_okay=False, readable=False, path_type=Path)
    return click.option(*names, type=kind, metavar=metavar, callback=_check_folder, help=help)


def passes(*, default: Sequence[str] = (), help: str) -> Callable[[F], F]:
    return click.option("--passes", metavar="A,B", multiple=True, default=default, help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
inputs = click.option(
    "--inputs",
    metavar="FILE",
    help="Use these inputs: .npz, .npy, JSON, or a folder of samples or of input_N.pb files.",
)
dims = _assignments(
    "--dim",
    "dims",
    metavar="NAME=SIZE",
    read=_size,
    help="Fix a symbolic dim: to a number, to LOW:HIGH, or to a formula such as past+seq.",
)
ranges = _assignments(
    "--range",
    "ranges",
    metavar="INPUT=LOW:HIGH",
    read=_interval,
    help="Keep an input's values within these bounds.",
)
seed = click.option("--seed", type=int, metavar="N", help="Seed for generated inputs (default 0).")
runtime = click.option(
    "--runtime",
    metavar="NAME",
    help="Where to run the model (of two, the second): numpy, onnxruntime[:PROVIDER][:LEVEL], "
    "openvino[:f32|f16|bf16], torch, inductor, tvm.",
)
pairing = _assignments(
    "--map", metavar="A=B", read=str, help="Pair an input or output of A with one of B."
)
private_ops = _assignments(
    "--op",
    "ops",
    metavar="OP=MEANING",
    read=str,
    help="Define the private op DOMAIN.OP by a model or FILE.py:NAME.",
)
only = click.option("--only", metavar="OUTPUT", multiple=True, help="Compare just this output.")

_MEASURES = (
    click.option("--rtol", type=float, metavar="R", help="Allow this relative error."),
    click.option("--atol", type=float, metavar="T", help="Allow this absolute error."),
    click.option("--min-cosine", type=float, metavar="C", help="Allow a cosine down to this."),
    click.option("--trials", type=int, metavar="N", help="How many random inputs to draw."),
)
_SEARCH = (
    inputs,
    dims,
    ranges,
    click.option("--nonfinite", is_flag=True, help="Also try NaN and infinities."),
    click.option("--grad", is_flag=True, help="Also compare the gradients, away from kinks."),
    *_MEASURES,
    seed,
    runtime,
)


def search(command: F) -> F:
    """The flags that steer a comparison. Each has the name of its `irtest.diff` option."""
    for flag in reversed(_SEARCH):
        command = flag(command)
    return command


def measures(command: F) -> F:
    """The user's own measure, and the number of trials that it is taken on."""
    for flag in reversed(_MEASURES):
        command = flag(command)
    return command


def names_onnx(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".onnxtxt")
