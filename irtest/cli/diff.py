"""`irtest diff`: do two models compute the same function?"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from irtest.cli import flags
from irtest.cli.output import print_json, print_lines, print_report
from irtest.cli.progress import working


@click.command(cls=flags.Command)
@click.argument("a")
@click.argument("b")
@click.option("--structural", is_flag=True, help="Stop at the structural answer, and exit by it.")
@flags.as_json
@flags.output_file("--witness", metavar="FILE.npz", help="Save an input on which they differ.")
@flags.search
@flags.pairing
@flags.only
def diff(
    a: str, b: str, structural: bool, as_json: bool, witness: Path | None, **options: Any
) -> int:
    """Compare the candidate B with the reference A.

    B may also be FILE.py:NAME of a function on arrays, or an .npz file of the outputs that were
    recorded for --inputs. Exits 0 for equivalent, 1 for different, 3 for inconclusive and 2 for
    trouble.

    \b
    Examples:
      irtest diff model.onnx optimised.onnx --witness witness.npz
      irtest diff model.onnx half.onnx --min-cosine 0.999 --dim batch=2,sequence=16
      irtest diff model.onnx model.onnx --runtime onnxruntime
    """
    if structural:
        return _compare_structure(a, b, as_json, options)
    with working("comparing") as progress:
        from attrs import evolve

        from irtest import compare
        from irtest.cli.models import find_pair
        from irtest.cli.replay import replay_line
        from irtest.compare.samples import write_arrays

        first, second, examples = find_pair(a, b)
        report = compare.diff(first, second, example_inputs=examples, progress=progress, **options)
    if report.witness is not None:
        if witness is not None:
            write_arrays(witness, report.witness)
        report = evolve(report, replay=replay_line(a, b, witness, options))
    print_report(report, as_json)
    return report.exit_code


def _compare_structure(a: str, b: str, as_json: bool, options: dict[str, Any]) -> int:
    with working("comparing"):
        from irtest.cli.models import find_pair
        from irtest.compare import compare_structure
        from irtest.views.json import structure_object
        from irtest.views.structure import structural_answer

        first, second, examples = find_pair(a, b)
        structure = compare_structure(
            first, second, example_inputs=examples, map=options["map"], only=options["only"]
        )
    if as_json:
        print_json(structure_object(structure))
    else:
        print_lines(structural_answer(structure))
    return 0 if structure.equal else 1
