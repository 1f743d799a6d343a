"""Tests that a package installed from a wheel or a git URL serves without the source tree."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.external_programs import require_program
from tests.support.process import spawn_server
from tests.support.terminal import PASSWORD, TerminalClient

pytestmark = pytest.mark.lowest

PROJECT_ROOT = Path(__file__).parents[2]
SOURCE_PATHS = ("doorserver", "migrations", "config", "pyproject.toml", "README.md", "LICENSE")


def run_subprocess(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(source_directory):
    """Build an sdist of `source_directory` and a wheel from it. Return the wheel's path."""
    run_subprocess(sys.executable, "-m", "build", "--no-isolation", source_directory)
    [wheel] = source_directory.glob("dist/*.whl")
    return wheel


def create_git_repository(source_directory):
    identity = ("-c", "user.name=Test", "-c", "user.email=t@example.org")
    git = (require_program("git"), "-C", source_directory, *identity)
    run_subprocess(*git, "init")
    run_subprocess(*git, "add", ".")
    run_subprocess(*git, "commit", "--no-gpg-sign", "-m", "Release")
    return f"git+{source_directory.as_uri()}"


@pytest.mark.parametrize("package", [build_wheel, create_git_repository])
async def test_installed_package_serves_from_empty_directory(tmp_path, monkeypatch, package):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # which may name the checkout
    source_directory = tmp_path / "source"
    venv_directory = tmp_path / "venv"
    empty_directory = tmp_path / "empty"
    source_directory.mkdir()
    empty_directory.mkdir()
    for name in SOURCE_PATHS:
        copy = shutil.copytree if (PROJECT_ROOT / name).is_dir() else shutil.copy
        copy(PROJECT_ROOT / name, source_directory / name)
    venv.create(venv_directory, symlinks=True)
    [site_packages] = venv_directory.glob("lib/*/site-packages")
    # Reuse the test environment's dependencies, so that no network is needed. This does not add
    # the checkout to the path: .pth files in a directory named by a .pth file are not read.
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = venv_directory / "bin/python"
    doorserver = venv_directory / "bin/doorserver"
    pip = (python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index")
    run_subprocess(*pip, "--ignore-installed", package(source_directory), cwd=empty_directory)
    shutil.rmtree(source_directory)
    module_path = run_subprocess(
        python, "-c", "import doorserver; print(doorserver.__file__)", cwd=empty_directory
    )
    assert module_path.startswith(str(site_packages))
    static_directory = site_packages / "doorserver/web/static"
    assert "The xterm.js authors" in (static_directory / "xterm-headless.mjs").read_text()
    assert "Permission is hereby granted" in (static_directory / "xterm-LICENSE.txt").read_text()

    for name, value in [
        ("TELNET__PORT", "0"),
        ("WEB__PORT", "0"),
        ("TOURNAMENT__HANDS_PER_DAY", "1"),
    ]:
        monkeypatch.setenv(f"DOORSERVER_{name}", value)
    async with spawn_server(doorserver, "serve", cwd=empty_directory) as (_, port, _):
        terminal = await TerminalClient.connect(port)
        await terminal.expect_text("Handle:")
        await terminal.type_and_expect(
            f"new\rAda\r{PASSWORD}\r{PASSWORD}\r1p", "Hand 1 of 1", "Score 0"
        )
        await terminal.close()
    assert list(empty_directory.iterdir()) == []
