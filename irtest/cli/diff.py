"""`irtest diff`: do two models compute the same function?"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from irtest.base.errors import Error
from irtest.cli import flags
from irtest.cli.output import print_json, print_lines, print_report
from irtest.cli.progress import working


@click.command
@click.argument("a")
@click.argument("b")
@click.option("--structural", is_flag=True, help="Stop at the structural answer, and exit by it.")
@flags.as_json
@flags.output_file("--html", metavar="FILE.html", help="Also write the report as a page.")
@flags.output_file("--witness", metavar="FILE.npz", help="Save an input on which they differ.")
@click.option("--timeout", type=float, metavar="S", help="Stop after S seconds with what is known.")
@flags.search
@flags.pairing
@flags.only
@flags.private_ops
def diff(
    a: str,
    b: str,
    structural: bool,
    as_json: bool,
    html: Path | None,
    witness: Path | None,
    ops: dict[str, str],
    **options: Any,
) -> int:
    """Compare the candidate B with the reference A.

    B may also be FILE.py:NAME of a function on arrays, or an .npz file of the outputs that were
    recorded for --inputs. Exits 0 for equivalent, 1 for different, 3 for inconclusive and 2 for
    trouble.

    \b
    Examples:
      irtest diff model.onnx optimised.onnx --witness witness.npz --html report.html
      irtest diff model.onnx half.onnx --min-cosine 0.999 --dim batch=2,sequence=16
      irtest diff model.onnx model.onnx --runtime onnxruntime
    """
    options.update(flags.given_limits())
    if html is not None:
        _check_page_path(html, a, b, witness, options["inputs"])
    _define(ops)
    if structural:
        return _compare_structure(a, b, as_json, html, options)
    with working("comparing") as progress:
        from attrs import evolve

        from irtest.comparison import diff
        from irtest.io.writing import write_whole
        from irtest.testing.replay import replay_line
        from irtest.testing.sources import find_pair
        from irtest.testing.witness_files import save_witness

        first, second, examples = find_pair(a, b, options["grad"])
        if html is not None and not options["grad"]:
            first, second = _loaded(first, second, examples, options["runtime"])
        report = diff(first, second, example_inputs=examples, progress=progress, **options)
    if report.witness is not None:
        if witness is not None:
            try:
                if part := save_witness(report, witness):
                    note = f"the part is saved as {part[0]}, and its inputs as {part[1]}"
                    report = evolve(report, notes=[*report.notes, note])
            except Error:
                # The verdict may have taken minutes, so it is shown before the error.
                print_report(
                    evolve(report, replay=replay_line(a, b, None, options | {"ops": ops})), as_json
                )
                raise
        report = evolve(report, replay=replay_line(a, b, witness, options | {"ops": ops}))
    print_report(report, as_json)
    if html is not None:
        with working("drawing"):
            from irtest.views.html import diff_page

            page = diff_page(
                report, first, second, names=(a, b), example_inputs=examples, **options
            )
        write_whole(html, page)
    return report.exit_code


def _define(ops: dict[str, str]) -> None:
    for name, meaning in ops.items():
        from irtest.definitions import define_op
        from irtest.testing.sources import find

        with working(f"defining {name}"):
            source = find(meaning)
            define_op(name, source.model if source.example_inputs is None else source.load())


def _check_page_path(html: Path, *others: str | Path | None) -> None:
    for other in others:
        if other is not None and os.path.realpath(other) == os.path.realpath(html):
            problem = f"{str(html)!r} is also a model, the inputs or the witness; name another file"
            raise click.BadParameter(problem, param_hint="'--html'")


def _loaded(a: Any, b: Any, examples: Any, runtime: str | None = None) -> tuple[Any, Any]:
    """Both models, read once for the verdict and the page. A runtime takes `b` as it was given."""
    from irtest.compare.runners import is_black_box
    from irtest.frontends import is_traced, load

    if is_traced(a, examples) or is_traced(b, examples):
        # Lowering it here would fix its sizes.
        return a, b
    in_a = load(a, examples)
    if runtime not in (None, "numpy") or is_black_box(b, examples):
        return in_a, b
    return in_a, in_a if b is a else load(b, examples)


def _compare_structure(
    a: str, b: str, as_json: bool, html: Path | None, options: dict[str, Any]
) -> int:
    with working("comparing"):
        from irtest.compare import compare_structure
        from irtest.testing.sources import find_pair
        from irtest.views.json import structure_object
        from irtest.views.text import structural_answer

        first, second, examples = find_pair(a, b)
        if html is not None:
            first, second = _loaded(first, second, examples)
        pairing = {"example_inputs": examples, "map": options["map"], "only": options["only"]}
        structure = compare_structure(first, second, **pairing)
    if as_json:
        print_json(structure_object(structure))
    else:
        print_lines(structural_answer(structure))
    if html is not None:
        from irtest.io.writing import write_whole
        from irtest.views.html import structure_page

        write_whole(html, structure_page(structure, first, second, names=(a, b), **pairing))
    return 0 if structure.equal else 1
