"""Models that ask for too much, in real processes that have 2 GB of address space."""

import os
import shlex
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

ENDLESS = 2**63 - 1
GREEDY = {
    "input": ("--max-elements", "x: f32[1000000, 1000000]", "y = x"),
    "constant": (
        "--max-elements",
        "x: f32[2]",
        "c = exp(expand(f32(1.5), [1000000, 1000000]))",
        "y = add(x, reduce_sum(c, [0, 1]))",
    ),
    "one-hot": (
        "--max-elements",
        "x: i64[1000000, 1]",
        'y = cast(equal(x, arange(0, 1000000, 1)), dtype="float32")',
    ),
    "many tensors": (
        "--max-memory",
        "x: f32[1]",
        *(f"t{at} = tile(add(x, {at}.5), [1000000000])" for at in range(9)),
        f"y = reduce_sum(concat({', '.join(f't{at}' for at in range(9))}), [0])",
    ),
    "endless loop": (
        "--max-trips",
        "x: f32[2]",
        "def body(t, s):",
        "    return True, s",
        f"(y,) = loop(body, {ENDLESS}, True, x)",
    ),
    "nested loops": (
        "--max-trips",
        "x: f32[2]",
        "def outer(t, s):",
        "    def inner(u, v):",
        "        return True, v",
        "    (w,) = loop(inner, 9000, True, s)",
        "    return True, w",
        f"(y,) = loop(outer, {ENDLESS}, True, x)",
    ),
    "growing loop": (
        "--max-memory",
        "x: f32[2]",
        "def body(t, s: f32[None]):",
        "    return True, concat(s, s)",
        f"(y,) = loop(body, {ENDLESS}, True, x)",
    ),
}


def write_pair(folder, params, *lines):
    for name, op in (("a", "relu"), ("b", "absolute")):
        body = "".join(f"    {line}\n" for line in (*lines, f"return {op}(y)"))
        (folder / f"{name}.irt").write_text(f"def main({params}):\n{body}")


def capped(line):
    return subprocess.run(
        [sys.executable, "-m", "irtest", *line.split()],
        capture_output=True,
        text=True,
        timeout=300,
        # Each thread of BLAS reserves address space.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
    )


def quick_or_slow(quick):
    return [pytest.param(x, marks=() if x in quick else pytest.mark.slow) for x in GREEDY]


@pytest.mark.parametrize("name", quick_or_slow(["input", "constant", "endless loop"]))
def test_diff_is_inconclusive_and_names_the_flag(folder, name):
    flag, *model = GREEDY[name]
    write_pair(folder, *model)
    done = capped("diff a.irt b.irt")
    assert (done.returncode, done.stderr) == (3, "")
    assert flag in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["input", "constant", "endless loop"])
@pytest.mark.parametrize("command", ["run", "gradcheck"])
def test_what_has_to_run_the_model_refuses(folder, command, name):
    flag, *model = GREEDY[name]
    write_pair(folder, *model)
    done = capped(f"{command} a.irt")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert flag in done.stderr


@pytest.mark.parametrize(
    "line", ["opt a.irt --check", "roundtrip a.irt --passes canonicalize", "emit a.irt"]
)
def test_a_huge_constant_is_left_unfolded(folder, line):
    write_pair(folder, *GREEDY["constant"][1:])
    done = capped(line)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", ["run a.irt", "gradcheck a.irt", "diff a.irt b.irt"])
def test_the_flags_move_the_limits(cli, folder, command):
    write_pair(folder, "x: f32[5, 4]", "y = x")
    done = cli(*command.split(), "--max-elements", "19")
    assert done.returncode in (2, 3)
    assert "over 19 elements; raise --max-elements" in done.stdout + done.stderr
    assert cli(*command.split(), "--max-elements", "20").returncode in (0, 1)


@pytest.mark.parametrize("command", ["show", "run", "emit", "opt", "roundtrip"])
def test_nesting_can_be_raised(cli, folder, command):
    lines = ["y = x"]
    for _ in range(40):
        lines = ["if c:", *(f"    {line}" for line in lines), "else:", "    y = negative(x)"]
    write_pair(folder, "x: f32[2], c: bool", *lines)
    done = cli(command, "a.irt")
    assert (done.returncode, "raise --max-nesting" in done.stderr) == (2, True)
    assert cli(command, "a.irt", "--max-nesting", "40").returncode == 0


def test_a_bad_limit_is_bad_usage(cli):
    done = cli("run", "relu.irt", "--max-memory", "lots")
    assert done.returncode == 2
    assert "'--max-memory': must be a number such as 64GB, not 'lots'" in done.stderr


def test_the_replay_line_carries_the_limits(cli):
    limits = ["--max-trips", "2M", "--max-memory", "1.5 GiB"]
    done = cli("diff", "relu.irt", "abs.irt", "--witness", "w.npz", *limits)
    _, _, *replay = shlex.split(done.stdout.splitlines()[-1])
    assert replay[-4:] == limits
    assert cli(*replay).returncode == 1
