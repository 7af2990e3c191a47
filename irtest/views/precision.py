"""A `PrecisionReport` as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs

from irtest.base.wording import Line, counted, listed
from irtest.compare.rounding.tolerance import MAX_SQNR_DB
from irtest.lossy.report import Finding, Gain, Harm, PrecisionReport, Share, Trust
from irtest.views.json import SCHEMA, plain
from irtest.views.terminal import printable
from irtest.views.text import output_lines

_MOST_FINDINGS, _MOST_HARMLESS, _MOST_GROUPS, _MOST_SITES = 8, 3, 8, 10
_MISFITS = {
    "overflow": "overflows",
    "mask": "mask becomes -inf",
    "constant": "constant does not fit",
    "vanishes": "vanishes",
    "headroom": "lacks headroom",
}
REASONS = {
    "overflow": "overflow at",
    "headroom": "little headroom at",
    "positions": "arithmetic on positions at",
    "partials": "partial results of",
    "accuracy": "accuracy at",
    "unreached": "no input reached",
    "unsupported": "no narrow form of",
}


def _labelled(label: str, text: str, style: str = "plain") -> Line:
    return style, f"{label:<12}{text}"


def precision_object(report: PrecisionReport) -> dict[str, Any]:
    names = dict.fromkeys(["overflows", "keep", "ranking", *attrs.fields_dict(PrecisionReport)])
    return plain({"schema": SCHEMA, **{x: getattr(report, x) for x in names if x != "mixed"}})


def precision_lines(report: PrecisionReport) -> list[Line]:
    sections = [
        [_labelled("precision", report.reason, "good" if report.passed else "bad")],
        list(_finding_lines(report)),
        list(_keep_lines(report)),
        list(_ranking_lines(report)),
        [
            *output_lines(report.outputs),
            *(_labelled("" if at else "inputs", x) for at, x in enumerate(trust_texts(report))),
            *(_labelled("note", note) for note in report.notes),
        ],
    ]
    lines = [line for section in filter(None, sections) for line in (("plain", ""), *section)]
    return [(style, printable(text)) for style, text in lines[1:]]


def finding_text(finding: Finding) -> str:
    return _MISFITS[finding.kind] + ("" if finding.remedy == "none" else f", {finding.remedy}")


def _finding_lines(report: PrecisionReport) -> Iterator[Line]:
    tight = [finding for finding in report.findings if finding.kind == "headroom"]
    harmful = [x for x in report.findings if not x.harmless and x.kind != "headroom"]
    harmless = [finding for finding in report.findings if finding.harmless]
    if report.to and not report.findings:
        least = min(report.ranges, key=lambda x: x.headroom, default=None)
        room = f"; the least headroom is {least.headroom:.3g}x, at {least.name}" if least else ""
        yield _labelled("overflows", f"none{room}")
    parts = (
        ("overflows", harmful, _MOST_FINDINGS, "bad"),
        ("tight", tight, _MOST_HARMLESS, "plain"),
        ("harmless", harmless, _MOST_HARMLESS, "dim"),
    )
    for heading, findings, most, style in parts:
        if findings:
            yield _labelled(heading, f"{counted(len(findings), 'value')}, in graph order")
        for at, x in enumerate(findings[:most]):
            extent = f"{x.low:9.3g} to {x.high:<9.3g} headroom {f'{x.headroom:.2g}x':<8}"
            yield (
                "plain" if at and not x.harmless else style,
                f"  {extent} {x.name}   ({finding_text(x)})",
            )
        yield from _more(len(findings) - most)


def _more(count: int) -> list[Line]:
    return [("dim", f"  and {count:,} more, which --json lists")] if count > 0 else []


def share_text(share: Share) -> str:
    return f"{share.narrow / share.total:.1%}" if share.total else "all"


def narrowed_text(report: PrecisionReport) -> str:
    assert report.weights and report.matmuls
    products = f"{report.matmuls.narrow:,} of {report.matmuls.total:,} matmuls and convolutions"
    return f"{share_text(report.weights)} of the weights, and {products}"


def _keep_lines(report: PrecisionReport) -> Iterator[Line]:
    if report.to is None:
        return
    yield _labelled("keep", counted(len(report.groups), "group") if report.groups else "nothing")
    for group in report.groups[:_MOST_GROUPS]:
        yield "plain", f"  for {REASONS[group.reason]} {group.value}"
        yield "dim", f"    {listed(group.nodes, 3)}"
    yield from _more(len(report.groups) - _MOST_GROUPS)
    yield _labelled("narrowed", narrowed_text(report))


def site_text(harm: Harm) -> str:
    """Exporters number their weights, so the layer is named too."""
    layer = (harm.nodes or harm.names[-1:])[0]
    is_told = harm.kind != "weight" or layer == harm.names[0]
    return harm.names[0] if is_told else f"{harm.names[0]} in {layer}"


def cause_text(harm: Harm) -> str:
    parts = {"clipping": harm.clipping_sqnr, "rounding": harm.rounding_sqnr}
    if harm.cause == "overflow" or not harm.clipped:
        return harm.cause
    apart = "".join(
        f"; {name} {x:.1f} dB" for name, x in parts.items() if x is not None and x < MAX_SQNR_DB
    )
    return f"{harm.cause} ({100 * harm.clipped:.2g}% clipped{apart})"


def gain_text(gain: Gain) -> str:
    which = len(gain.names) if len(gain.names) > 1 else "site"
    on = f"on the worst {counted(gain.samples, 'input')}"
    return f"the worst {which} gains {gain.gain:.1f} dB, to {gain.sqnr:.1f} dB {on}"


def _ranking_lines(report: PrecisionReport) -> Iterator[Line]:
    # What overflows has been listed above.
    ranking = [x for x in report.ranking if report.to is None or x.cause != "overflow"]
    shown = ranking[: _MOST_SITES if report.to is None else _MOST_HARMLESS]
    if not report.ranking and report.to is None:
        yield _labelled("harm", "b loses nothing at any site that was found")
    if shown:
        estimates = "" if all(x.measured for x in shown) else "; ~ is an estimate"
        what = f"SQNR at the outputs with one site alone, {len(shown)} of {len(ranking):,}"
        yield _labelled("harm", what + estimates)
    for harm in shown:
        sqnr = f"{'' if harm.measured else '~'}{harm.sqnr:.1f} dB"
        yield (
            "plain",
            f"  {sqnr:>9}  {harm.kind:<10}  {site_text(harm)}   {cause_text(harm)}",
        )
    for at, gain in enumerate(report.gains):
        yield _labelled("" if at else "leaving out", gain_text(gain))


def _tried(trust: Trust) -> str:
    counts = {
        "given": trust.given,
        "generated": trust.generated,
        "padded": trust.padded,
        "of common tokens": trust.probes,
    }
    text = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    sizes = ", ".join(f"{name}={size}" for name, size in trust.largest_sizes.items())
    return f"{text}; sizes up to {sizes}" if sizes else text


def trust_texts(report: PrecisionReport) -> Iterator[str]:
    """How far the inputs tried can be trusted."""
    trust = report.trust
    yield _tried(trust)
    if trust.headroom is not None:
        unused = f"{trust.held_out:,} of them only checked the result"
        yield unused if trust.held_out else "none was left over to check the result on"
        grew = (
            f"; one input exceeded the others by up to {trust.growth:.2g}x" if trust.growth else ""
        )
        yield f"narrow values have a headroom of at least {trust.headroom:g}x{grew}"
        if trust.growth and trust.growth > trust.headroom:
            yield "that is more than the headroom: give more inputs, or raise --headroom"
    if not trust.given:
        yield "real data has outliers that generated inputs lack: give some with --inputs"
