"""Loading and validation of settings from the TOML file and the environment."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from doorserver.settings.sections import ListenerSettings, Section, Settings, TournamentSettings
from doorserver.utils.errors import RequestError, format_suggestion
from doorserver.utils.files import NOTEPAD_ENCODINGS, decode_text, read_limited_file

SETTINGS_FILE_NAME = "doorserver.toml"
ENVIRONMENT_PREFIX = "DOORSERVER_"
# The host of every listener that has none set. Unlike other variables, the file overrides it.
DEFAULT_HOST_VARIABLE = ENVIRONMENT_PREFIX + "DEFAULT_HOST"

MAX_TOML_BYTES = 64 * 1024
# `tomllib` needs time and memory that are quadratic in the number of parts of a dotted key.
MAX_KEY_PARTS = 16
_KEY_PART_REGEX = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY_PATTERN = re.compile(
    rf"(?:^|[\[{{,])(?:[ \t]*+{_KEY_PART_REGEX}[ \t]*+\.){{{MAX_KEY_PARTS}}}", re.MULTILINE
)

TomlTable = dict[str, Any]
SectionT = TypeVar("SectionT", bound=Section)

_SECTION_MODELS: dict[str, type[Section]] = {
    name: cast(type[Section], field.annotation)
    for name, field in Settings.model_fields.items()
    if not field.exclude
}


class InvalidSettingError(RequestError):
    """An invalid setting, reported with the file or environment variable that set it."""

    def __init__(self, source: str, reason: str) -> None:
        super().__init__(f"{source}: {reason}")
        self.reason = reason


def load_settings(
    data_dir: Path | None = None,
    file: Path | None = None,
    *,
    games: Collection[str] = (),
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """Load the settings: `environ` overrides `file`, which overrides the defaults.

    `games` lists the game codes that may have a `[tournament.CODE]` table. Raise `RequestError` if
    the file is unreadable or a setting is invalid.
    """
    data_dir = find_data_dir(data_dir, environ)
    path = file or data_dir / SETTINGS_FILE_NAME
    text = read_settings_text(path, required=file is not None)
    builder = _SettingsBuilder(path, parse_toml(text, path), games)
    if host := environ.get(DEFAULT_HOST_VARIABLE, "").strip():
        builder.set_default_host(host)
    for name, value in environ.items():
        if name.upper().startswith(ENVIRONMENT_PREFIX) and "__" in name:
            builder.apply_override(name, value)
    return builder.build_settings(data_dir)


def find_data_dir(requested: Path | None, environ: Mapping[str, str] = os.environ) -> Path:
    directory = requested or environ.get(ENVIRONMENT_PREFIX + "DATA_DIR")
    if not directory:
        from platformdirs import user_data_path

        directory = user_data_path("doorserver", appauthor=False)
    return Path(directory).expanduser().absolute()


def read_settings_text(path: Path, *, required: bool = True) -> str:
    """Read `path` in any common encoding, and normalize its line endings.

    A missing file is read as "" unless `required` is true.
    """
    try:
        text = decode_text(read_limited_file(path, MAX_TOML_BYTES), NOTEPAD_ENCODINGS)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not required:
            return ""
        raise RequestError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    return re.sub(r"\r\n?", "\n", text).rstrip("\x1a\0")


def parse_toml(text: str, path: Path) -> TomlTable:
    if deep_key := _DEEP_KEY_PATTERN.search(text):
        line_number = text.count("\n", 0, deep_key.start()) + 1
        raise RequestError(
            f"{path} cannot be parsed: a key on line {line_number} has more than"
            f" {MAX_KEY_PARTS} dotted parts."
        )
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise RequestError(
            f"{path} is not valid TOML: {error}.{_suggest_toml_fix(text, str(error))}"
        ) from None
    except (ValueError, RecursionError):
        raise RequestError(
            f"{path} cannot be parsed: a number is too long, or lists are nested too deeply."
        ) from None


def _suggest_toml_fix(text: str, error: str) -> str:
    """Return a hint for the parse `error` in `text`, or "".

    The line is not quoted, because it may contain a password.
    """
    line_match = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(line_match[1]) - 1 if line_match else -1]
    if re.search("[“”‘’]", line):
        return ' Use straight quotes ("), not curly ones.'
    if "\\" in line:
        return " Put a path with backslashes in single quotes."
    if "\xa0" in line:
        return " That line has a no-break space: type its spaces again."
    if error.startswith("Invalid value") or re.search(r"=\s*[^\s\"'\[]", line):
        return " Text needs quotes, numbers take no commas, and true and false are lower case."
    return ""


def describe_validation_error(error: ErrorDetails, model: type[Section]) -> str:
    """Reword the Pydantic `error` for a field of `model` as a sentence-ending clause."""
    reason = error["msg"].removeprefix("Value error, ").split(", unable to")[0]
    reason = re.sub(r"^(Input|String|Value|Tuple) ", "it ", reason)
    reason = reason.replace("a valid boolean", "true or false").replace("valid tuple", "list")
    reason = reason.split(" after validation")[0]
    if not reason.endswith((".", "?")):
        reason += "."
    if error["type"] == "literal_error":
        choices = get_args(model.model_fields[str(error["loc"][0])].annotation)
        reason += format_suggestion(str(error["input"]), choices)
    return reason


class _SettingsBuilder:
    """The file's tables merged with environment overrides, and the source of each value."""

    def __init__(self, path: Path, tables: TomlTable, games: Collection[str]) -> None:
        self._path = path
        self._tables = tables
        self._game_codes = games
        self._variable_by_setting: dict[str, str] = {}  # keyed by dotted setting name

    def set_default_host(self, host: str) -> None:
        for name, model in _SECTION_MODELS.items():
            if issubclass(model, ListenerSettings) and isinstance(
                self._tables.setdefault(name, {}), dict
            ):
                self._tables[name].setdefault("host", host)

    def apply_override(self, variable: str, value: str) -> None:
        *parents, key = variable[len(ENVIRONMENT_PREFIX) :].lower().split("__")
        parents[1:] = [game.replace("_", "-") for game in parents[1:]]
        table = self._tables
        for depth, name in enumerate(parents, 1):
            if not isinstance(table.get(name), dict):
                table[name] = {}
                self._variable_by_setting[".".join(parents[:depth])] = variable
            table = table[name]
        table[key] = value
        self._variable_by_setting[".".join([*parents, key])] = variable

    def build_settings(self, data_dir: Path) -> Settings:
        for name, table in self._tables.items():
            if name not in _SECTION_MODELS:
                raise self._build_unknown_setting_error(name)
            if not isinstance(table, dict):
                raise InvalidSettingError(
                    self._get_source(name), f"{name} is a section; write it as [{name}]."
                )
        shared_table = self._tables.get("tournament", {})
        game_tables = {
            game: shared_table.pop(game)
            for game in self._game_codes
            if isinstance(shared_table.get(game), dict)
        }
        sections: TomlTable = {
            name: self._validate_section(name, model, self._tables.get(name, {}))
            for name, model in _SECTION_MODELS.items()
        }
        games = {
            game: self._validate_section(
                f"tournament.{game}", TournamentSettings, shared_table | table
            )
            for game, table in game_tables.items()
        }
        file = self._path.absolute()
        return Settings.model_construct(**sections, data_dir=data_dir, file=file, games=games)

    def _validate_section(self, name: str, model: type[SectionT], table: TomlTable) -> SectionT:
        try:
            return model.model_validate(table)
        except ValidationError as errors:
            error = errors.errors()[0]
        key = str(error["loc"][0]) if error["loc"] else ""
        setting = f"{name}.{key}".rstrip(".")
        if error["type"] == "extra_forbidden":
            raise self._build_unknown_setting_error(setting)
        value = f"cannot be {error['input']!r}" if key and name != "database" else "is wrong"
        raise InvalidSettingError(
            self._get_source(setting),
            f"{setting} {value}: {describe_validation_error(error, model)}",
        )

    def _build_unknown_setting_error(self, setting: str) -> RequestError:
        known_names = [
            f"{name}.{key}" for name, model in _SECTION_MODELS.items() for key in model.model_fields
        ]
        for game in self._game_codes:
            known_names += [f"tournament.{game}.{key}" for key in TournamentSettings.model_fields]
        known_names += [*_SECTION_MODELS, *(f"tournament.{game}" for game in self._game_codes)]
        section, _, key = setting.rpartition(".")
        same_key_names = [name for name in known_names if name.endswith(f".{key}")]
        hint = format_suggestion(
            setting,
            [name for name in known_names if name.rpartition(".")[0] == section],
            cutoff=0.8,
        )
        hint = hint or format_suggestion(setting, same_key_names or known_names, cutoff=0)
        return InvalidSettingError(
            self._get_source(setting), f"there is no setting {setting}.{hint}"
        )

    def _get_source(self, setting: str) -> str:
        return self._variable_by_setting.get(setting, str(self._path))
