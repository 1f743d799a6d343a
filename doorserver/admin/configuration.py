"""Validation, redaction and creation of the settings file, and registration of the board."""

import json
import os
import re
from collections.abc import Mapping
from datetime import datetime
from itertools import combinations
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from doorserver.db.audit import record_audit_entry
from doorserver.db.urls import parse_database_url, parse_listen_url
from doorserver.hosting.lobby_doors import validate_lobby_codes
from doorserver.settings import ListenerSettings, Settings, load_settings
from doorserver.settings.loader import ENVIRONMENT_PREFIX, InvalidSettingError
from doorserver.settings.sections import StreamListenerSettings
from doorserver.terminal.validation import validate_displayable, validate_line
from doorserver.tournament import registration
from doorserver.utils.bundled import get_bundled_path
from doorserver.utils.errors import RequestError

REDACTED = "***"
_SECRET_KEY_PATTERN = re.compile("password|passphrase|secret|token")
_WILDCARD_HOSTS = {"0.0.0.0", "::"}


EXAMPLE_SETTINGS_PATH = "config/doorserver.example.toml"

SettingValues = Mapping[str, str | int]  # by dotted name


def dump_redacted_settings(settings: Settings) -> dict[str, Any]:
    """Return JSON-compatible settings by section, without secrets.

    Per-game settings are nested under `tournament`.
    """
    sections = settings.model_dump(mode="json")
    for name, url_text in settings.database:
        sections["database"][name] = _redact_database_url(url_text, settings)
    for game, game_settings in settings.games.items():
        sections["tournament"][game] = game_settings.model_dump(mode="json")
    return sections


def validate_settings(settings: Settings) -> None:
    """Raise `RequestError` if the sections, each valid alone, cannot be served together.

    This opens no database or socket.
    """
    parse_database_url(settings.database.url, settings.data_dir)
    parse_listen_url(settings.database.listen_url)
    validate_lobby_codes(settings)
    listeners = [
        (name, section)
        for name, section in settings
        if isinstance(section, ListenerSettings) and section.enabled
    ]
    if not listeners:
        raise RequestError("Every listener is turned off: set telnet.enabled to true.")
    for name, section in listeners:
        uses_proxy_protocol = isinstance(section, StreamListenerSettings) and section.proxy_protocol
        if uses_proxy_protocol and not settings.proxy.trusted:
            raise RequestError(
                f"{name}.proxy_protocol is on: put your proxy's address in proxy.trusted."
            )
    for (name, listener), (other_name, other_listener) in combinations(listeners, 2):
        same_host = (
            listener.host == other_listener.host
            or {listener.host, other_listener.host} & _WILDCARD_HOSTS
        )
        if listener.port and listener.port == other_listener.port and same_host:
            raise RequestError(
                f"{name}.port and {other_name}.port are both {listener.port}: change one."
            )


def build_settings(setting_values: SettingValues) -> Settings:
    """Return the example settings with `setting_values` applied, ignoring the environment.

    Raise `RequestError` if a value is invalid.
    """
    for name, value in setting_values.items():
        if not str(value).isprintable():
            raise RequestError(f"{name} cannot have control characters or undecodable bytes.")
    environ = {
        ENVIRONMENT_PREFIX + name.replace(".", "__"): str(value)
        for name, value in setting_values.items()
    }
    example_path = get_bundled_path(EXAMPLE_SETTINGS_PATH)
    try:
        settings = load_settings(example_path.parent, example_path, environ=environ)
    except InvalidSettingError as error:
        raise RequestError(error.reason) from None  # omit the synthetic variable's name
    validate_board_text(settings)
    validate_settings(settings)
    return settings


def validate_board_text(settings: Settings) -> None:
    """Raise `RequestError` if the board's name or contact cannot be displayed to callers.

    This is separate from `validate_settings` so that it never prevents a server from starting.
    """
    validate_line(settings.board.name, "board's name", registration.MAX_BBS_NAME_LENGTH)
    validate_displayable(settings.board.contact, "board's contact")


def require_path_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise RequestError(f"{path} already exists and was not overwritten. Edit it or move it.")


def write_settings_file(path: Path, setting_values: SettingValues) -> None:
    """Create `path` from the annotated example, with `setting_values` filled in.

    The file has mode 0600, because a database password may be added to it later.
    """
    lines = []
    section = ""
    for line in get_bundled_path(EXAMPLE_SETTINGS_PATH).read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[(.+)]", line):
            section = heading[1]
        elif commented_default := re.match(r"#(\w+) = ", line):
            key = commented_default[1]
            setting = f"{section}.{key}"
            if setting in setting_values:
                line = f"{key} = {json.dumps(setting_values[setting], ensure_ascii=False)}"
        lines.append(f"{line}\n")
    require_path_absent(path)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.writelines(lines)
    except OSError:
        path.unlink()  # a partial file would block the next attempt
        raise


def register_installation(db: Session, now: datetime, bbs: str, sysop: str) -> str:
    """Register the board, and return the stored names as "BBS, sysop NAME"."""
    entry = registration.register_board(db, now, bbs, sysop)
    names = f"{entry.bbs}, sysop {entry.sysop}"
    record_audit_entry(db, now, "register", names)
    return names


def unregister_installation(db: Session, now: datetime) -> None:
    registration.unregister_board(db)
    record_audit_entry(db, now, "unregister")


def _redact_database_url(url_text: str, settings: Settings) -> str:
    try:
        url = parse_database_url(url_text, settings.data_dir)
    except RequestError:
        return REDACTED  # the password cannot be located in an unparsable URL
    if url.get_backend_name() == "sqlite":
        return url_text
    secret_keys = [key for key in url.query if _SECRET_KEY_PATTERN.search(key)]
    return url.set(drivername="postgresql").difference_update_query(secret_keys).render_as_string()
