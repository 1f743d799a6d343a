"""Temporary installation of third-party game packages."""

import sys
from contextlib import contextmanager

import pytest

from doorserver.games.catalogue import load_installed_games


@contextmanager
def install_game_package(pyproject, source_directory, site_packages):
    """Write the metadata of an editable install, because a real build needs the network."""
    project = pyproject["project"]
    module = project["name"].replace("-", "_")
    dist_info = site_packages / f"{module}-{project['version']}.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = []
    for group, entry_points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entry_points.items())]
    (dist_info / "entry_points.txt").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(site_packages)
        monkeypatch.syspath_prepend(source_directory)
        load_installed_games.cache_clear()
        try:
            yield
        finally:
            load_installed_games.cache_clear()
            sys.modules.pop(module, None)
