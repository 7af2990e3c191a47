"""Results as Markdown, with the machine and the versions that gave them."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from benchmarks.speed import measuring

_PACKAGES = ("numpy", "scipy", "onnx", "ml_dtypes", "onnxruntime", "polygraphy", "apache-tvm")
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Result:
    work: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    target: float | None = None
    """The largest ratio allowed. A result with no peer has none."""
    in_bytes: bool = False

    @property
    def missed(self) -> bool:
        return self.peer is not None and self.ours / self.peer > (self.target or 0)

    def cells(self) -> list[str]:
        amount = _megabytes if self.in_bytes else _seconds
        if self.peer is None:
            return [self.work, amount(self.ours), "", "", "", "no target"]
        return [
            self.work,
            amount(self.ours),
            f"{amount(self.peer)} ({self.peer_name})",
            f"{self.ours / self.peer:.3g}",
            f"{self.target:g}",
            "**missed**" if self.missed else "met",
        ]


@dataclass(frozen=True)
class Failure:
    """A row that gave a wrong answer, or none."""

    work: str
    reason: str
    missed = True

    def cells(self) -> list[str]:
        return [self.work, "", "", "", "", "**failed**"]


def markdown(results: Sequence[Result | Failure]) -> str:
    rows = [["Work", "Ours", "Peer", "Ratio", "Target", "Result"], *(r.cells() for r in results)]
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def setting(cpu: bool) -> str:
    cores = measuring.cores()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    limits = [f"{name}={os.environ[name]}" for name in _THREAD_LIMITS if name in os.environ]
    machine = [_processor(), f"{cores} core{'s' * (cores != 1)}", f"{memory:.0f} GiB"]
    versions = [f"Python {platform.python_version()}", *map(_version, _PACKAGES)]
    return (
        f"{'CPU' if cpu else 'Wall'} time on {', '.join([*machine, platform.system(), *limits])}.\n"
        f"{', '.join(versions)}."
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB"
