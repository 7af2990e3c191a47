"""Suite files under plain pytest, beside other tests and other plugins."""

from pathlib import Path

import pytest

from tests.testing.suite.support import cases, shell, write, write_suite


@pytest.mark.slow
def test_a_suite_is_found_beside_other_tests_and_an_item_runs_by_its_id(project, tmp_path):
    stage = shell("smoke/sh", "true", tags=["quick"], skip={"gone.irt": "old"})
    write_suite(tmp_path, stage, shell("slow", "true"), models="a*.irt")
    write(tmp_path, {"test_it.py": "def test_it(): pass"})
    done = project("--irtest-tags=quick", "--junitxml=junit.xml")
    assert list(cases(Path("junit.xml"))) == ["smoke/sh[abs.irt]", "smoke/sh[alias.irt]", "test_it"]
    assert "this skip matches nothing" in done.stdout
    assert "1 passed" in project("suite.json::smoke/sh[abs.irt]").stdout


def test_a_named_file_is_a_suite_whatever_its_name_and_a_bad_one_is_an_error(project, tmp_path):
    text = 'version = 1\n[[stage]]\nname = "s"\ncheck = "comand"'
    (tmp_path / "NIGHTLY").write_text(text, "utf-16")
    done = project("NIGHTLY")
    assert done.returncode == 2
    assert "line 4, stage 1 (s), check: unknown check 'comand'" in done.stdout
    assert "Traceback" not in done.stdout


def test_a_suite_with_a_mistyped_key_is_not_passed_over(project, tmp_path):
    text = 'version = 1\nmodels = ["*.irt"]\n[[stage]]\nname = "s"\ncheck = "forward"'
    keys = ("version", "models", "stage", "check")
    write(tmp_path, {f"suite_{key}.toml": text.replace(key, key[:-1]) for key in keys})
    done = project()
    assert done.returncode == 2
    assert all(f"did you mean '{key}'?" in done.stdout for key in keys)


def test_rerunfailures_makes_an_item_flaky_but_leaves_a_difference(project, tmp_path):
    mending = (
        "import irtest, os\ndef b():\n    os.rename(models.pop(), 'b.irt')\n    return 'b.irt'"
    )
    write(tmp_path, {"mending.py": "models = ['alias.irt', 'abs.irt']\n" + mending})
    differs = {"name": "differs", "check": "diff", "candidate": "mending.py:b"}
    once = shell("once", "test -e seen || ! touch seen")
    (tmp_path / "tool").write_text('#!/bin/sh\nrm "$0"; false')
    (tmp_path / "tool").chmod(0o755)
    vanishes = {"name": "vanishes", "check": "command", "command": ["./tool"], "optional": True}
    write_suite(tmp_path, differs, once, vanishes, models="relu.irt", reruns=0)
    done = project("--reruns=1", plugins=["rerunfailures"])
    assert "FAILED suite.json::differs[relu.irt]" in done.stdout
    assert "FAILED suite.json::vanishes[relu.irt]" in done.stdout
    assert "flaky:\n  suite.json::once[relu.irt]" in done.stdout
    assert Path("alias.irt").exists()


@pytest.mark.slow
def test_an_empty_part_passes_but_an_empty_selection_does_not(project, tmp_path):
    write_suite(tmp_path, shell("a", "false"))
    assert project("--irtest-shard=2/2", "-n1", plugins=["xdist"]).returncode == 0
    assert project("--splits=2", "--group=2", plugins=["pytest-split"]).returncode == 0
    assert project("--irtest-shard=2/2", "-k", "typo").returncode == 5
