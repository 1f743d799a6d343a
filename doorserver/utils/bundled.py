"""Paths of doorserver's own files, in either a source checkout or an installed wheel."""

import sys
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_bundled_path(relative_path: str) -> Path:
    """Return the bundled file or directory at `relative_path` from the project root."""
    wheel_directory = _PACKAGE_DIRECTORY / "_bundled"
    return (
        wheel_directory if wheel_directory.is_dir() else _PACKAGE_DIRECTORY.parent
    ) / relative_path


def get_executable_path() -> str:
    """Return the `doorserver` command, as a full path if possible, for use with any PATH."""
    script_path = Path(sys.executable).with_name("doorserver")
    return str(script_path) if script_path.exists() else "doorserver"
