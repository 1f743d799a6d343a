"""The sysop's settings: their schema and their loader."""

from doorserver.settings.loader import SETTINGS_FILE_NAME, load_settings
from doorserver.settings.sections import Limits, ListenerSettings, Settings, TournamentSettings

__all__ = [
    "SETTINGS_FILE_NAME",
    "Limits",
    "ListenerSettings",
    "Settings",
    "TournamentSettings",
    "load_settings",
]
