"""Tests of the lint step that rejects merge-conflict markers."""

import subprocess
from pathlib import Path

import pytest

from tests.support.external_programs import require_program

SCRIPT_PATH = Path(__file__).parents[2] / "scripts" / "check-conflict-markers"


def check_tracked_text(directory, text):
    """Track `text` as a file in a new repository in `directory`, and run the script there."""
    git = require_program("git")
    (directory / "page.md").write_text(text)
    subprocess.run([git, "init", "--quiet"], cwd=directory, check=True)
    subprocess.run([git, "add", "page.md"], cwd=directory, check=True)
    return subprocess.run([SCRIPT_PATH], cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("marker", ["<<<<<<< HEAD", "||||||| base", "=======", ">>>>>>> topic"])
def test_conflict_marker_fails_and_is_listed(tmp_path, marker):
    result = check_tracked_text(tmp_path, f"text\n{marker}\n")
    assert (result.returncode, result.stdout) == (1, f"page.md:2:{marker}\n")


def test_longer_rule_of_equals_signs_passes(tmp_path):
    assert check_tracked_text(tmp_path, "text\n==========\n").returncode == 0
