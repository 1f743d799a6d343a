"""Reloading of the settings in a running server."""

import logging
from fnmatch import fnmatch
from typing import TypeVar

from doorserver.admin.configuration import validate_board_text, validate_settings
from doorserver.games.catalogue import load_installed_games
from doorserver.services.installation import Installation
from doorserver.settings import load_settings
from doorserver.settings.sections import Section
from doorserver.utils.errors import DoorserverError

SectionT = TypeVar("SectionT", bound=Section)

# Settings that are read at each use. The others are read once, at startup.
_RELOADABLE_PATTERNS = (
    "board.name",
    "board.contact",
    "board.races",
    "board.chat",
    "accounts.*",
    "limits.*",
    "bulletins.*",
    "maintenance.*",
    "web.metrics_from",
    "tournament.*",
)
# Exceptions to `_RELOADABLE_PATTERNS`.
_RESTART_REQUIRED_PATTERNS = (
    "limits.calls",
    "limits.exempt",
    "limits.password_hashes",
    "limits.solver_seconds",
    "tournament.*hands_per_day",
    "tournament.*.champ_bonus",
    "tournament.*.deals",
)

log = logging.getLogger(__name__)


def reload_settings(installation: Installation) -> None:
    """Apply the reloadable settings that changed, and log those that require a restart.

    If the new settings are invalid, log an error and keep the current ones.
    """
    current_settings = installation.settings
    try:
        # Require the file: falling back to the defaults would open a closed sign-up.
        new_settings = load_settings(
            current_settings.data_dir, current_settings.file, games=load_installed_games()
        )
        validate_settings(new_settings)
        validate_board_text(new_settings)
    except DoorserverError as error:
        log.error("The settings were not reloaded, and stay as they were. %s", error)
        return
    changed: list[str] = []
    sections = {}
    for name, section in current_settings:
        if isinstance(section, Section) and name != "tournament":
            sections[name], changes = _merge_section(name, section, getattr(new_settings, name))
            changed += changes
    installation.settings = current_settings.model_copy(update=sections)
    for code, tournament in installation.tournaments.items():
        tournament.settings, changes = _merge_section(
            f"tournament.{code}", tournament.settings, new_settings.get_tournament_settings(code)
        )
        changed += changes
    applied = [setting for setting in changed if _is_reloadable(setting)]
    restart_required = [setting for setting in changed if not _is_reloadable(setting)]
    log.info("Reloaded the settings. Changed: %s.", ", ".join(applied) or "nothing")
    if restart_required:
        log.warning("These settings need a restart: %s.", ", ".join(restart_required))


def _merge_section(
    name: str, section: SectionT, new_section: SectionT
) -> tuple[SectionT, list[str]]:
    """Return a copy of `section` with the reloadable values of `new_section`.

    Also return the dotted names, prefixed with `name`, of all the settings that differ.
    """
    changes = {key: value for key, value in new_section if getattr(section, key) != value}
    update = {key: value for key, value in changes.items() if _is_reloadable(f"{name}.{key}")}
    return section.model_copy(update=update), [f"{name}.{key}" for key in changes]


def _is_reloadable(setting: str) -> bool:
    def matches_any(patterns: tuple[str, ...]) -> bool:
        return any(fnmatch(setting, pattern) for pattern in patterns)

    return matches_any(_RELOADABLE_PATTERNS) and not matches_any(_RESTART_REQUIRED_PATTERNS)
