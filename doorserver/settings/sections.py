"""The schema and defaults of all settings, documented in config/doorserver.example.toml."""

import json
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from doorserver.utils.errors import format_suggestion

# A century: effectively unlimited, yet far from overflowing `datetime`.
MAX_DAYS = 36500


def _parse_list(value: Any) -> Any:
    """Parse a string `value`, as from the environment, as a JSON or comma-separated list."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.startswith("[") else value.replace(",", " ").split()
    except RecursionError:
        raise ValueError("its lists are nested too deeply") from None


def _parse_networks(value: Any) -> Any:
    value = _parse_list(value)
    if not isinstance(value, list | tuple):
        raise ValueError('it should be a list of addresses or ranges, such as ["192.0.2.0/24"]')
    return [ip_network(str(entry), strict=False) for entry in value]


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _validate_timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        hint = format_suggestion(name, available_timezones(), 0.4)
        raise ValueError(f"it is not a time zone.{hint}") from None


def _normalize_origin(text: str) -> str:
    """Return `text` in the form of a browser's Origin header: no path and no default port."""
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"\*|https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]+)?", origin):
        raise ValueError('it should be a site with no path, such as "https://bbs.example.org"')
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")


def _validate_path(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("it contains a NUL character")
    try:
        path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is not the home directory of a known user") from None
    return path


def _detect_host_timezone() -> str:
    import tzlocal

    try:
        return _validate_timezone(tzlocal.get_localzone_name() or "UTC")
    except (KeyError, ValueError, OSError):
        return "UTC"


Lowercased = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
StringList = Annotated[tuple[str, ...], BeforeValidator(_parse_list)]
Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], BeforeValidator(_parse_networks)]
Origins = Annotated[
    tuple[Annotated[str, AfterValidator(_normalize_origin)], ...], BeforeValidator(_parse_list)
]
FilePath = Annotated[Path, AfterValidator(_validate_path)]
NonNegativeInteger = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=0)]
PositiveInteger = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=1)]
Days = Annotated[PositiveInteger, Field(le=MAX_DAYS)]
Seconds = Annotated[
    float, BeforeValidator(_reject_boolean), Field(gt=0, le=MAX_DAYS * 86400, allow_inf_nan=False)
]
Port = Annotated[NonNegativeInteger, Field(le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, str_strip_whitespace=True
    )


class BoardSettings(Section):
    name: str = Field(default="The Card Room", min_length=1, max_length=60)
    contact: str = Field(default="", max_length=60)
    timezone: Annotated[str, AfterValidator(_validate_timezone)] = Field(
        default_factory=_detect_host_timezone
    )
    games: StringList = ()  # empty means all
    races: bool = True
    chat: bool = True
    public_standings: bool = True


class DatabaseSettings(Section):
    url: str = ""
    listen_url: str = ""


class ListenerSettings(Section):
    enabled: bool = False
    host: str = Field(default="127.0.0.1", min_length=1)
    port: Port


class StreamListenerSettings(ListenerSettings):
    """A non-HTTP listener, for which only a PROXY header can give the client's address."""

    proxy_protocol: bool = False


class TelnetSettings(StreamListenerSettings):
    enabled: bool = True
    port: Port = 2323


class TlsSettings(StreamListenerSettings):
    port: Port = 9992
    certificate: FilePath = Path("certificate.pem")
    key: FilePath = Path("key.pem")


class WebSettings(ListenerSettings):
    enabled: bool = True
    port: Port = 8023
    origins: Origins = ()
    metrics_from: Networks = (ip_network("127.0.0.1"), ip_network("::1"))


class SshSettings(StreamListenerSettings):
    port: Port = 2222
    old_ciphers: bool = False


class RloginSettings(StreamListenerSettings):
    port: Port = 5513


class ConnectSettings(StreamListenerSettings):
    port: Port = 5514


class ProxySettings(Section):
    trusted: Networks = ()


class AccountSettings(Section):
    signup: Annotated[Literal["open", "approval", "invite", "closed"], Lowercased] = "open"


class TournamentSettings(Section):
    hands_per_day: PositiveInteger = Field(default=3, le=20)
    free_hands_per_day: NonNegativeInteger = Field(default=3, le=20)
    champ_bonus: NonNegativeInteger = Field(default=5000, le=1_000_000)
    make_up: bool = True
    play_ahead: bool = True
    play_ahead_opens: PositiveInteger = Field(default=1, le=31)
    play_ahead_needs_no_missed_days: bool = False
    extra_days_per_day: NonNegativeInteger = 0
    deals: Annotated[Literal["fair", "winnable", "raw"], Lowercased] = "fair"
    reveal: Annotated[Literal["sealed", "finished"], Lowercased] = "sealed"
    skill_min_hands: PositiveInteger = 6
    house: bool = True


class BulletinSettings(Section):
    directory: FilePath = Path("bulletins")


class ArtSettings(Section):
    directory: FilePath = Path("art")


class MaintenanceSettings(Section):
    backup_directory: FilePath = Path("backups")
    backups_kept: NonNegativeInteger = 12
    daily_backups_kept: NonNegativeInteger = 7
    call_log_days: Days = 90
    chat_log_days: Days = 30


class Limits(Section):
    exempt: Networks = (ip_network("127.0.0.1"), ip_network("::1"))
    calls: PositiveInteger = 4000
    calls_per_address: PositiveInteger = 16
    calls_not_logged_in: PositiveInteger = 1500
    login_seconds: Seconds = 180
    idle_seconds: Seconds = 900
    silent_line_seconds: Seconds = 90
    failed_logins: PositiveInteger = 10
    failed_login_ban_seconds: Seconds = 900
    signups_per_address: PositiveInteger = 5
    password_hashes: PositiveInteger = 2
    input_bytes_per_second: PositiveInteger = 2048
    busy_percent: PositiveInteger = Field(default=10, le=100)
    output_backlog_bytes: PositiveInteger = Field(default=131072, ge=32768)
    moves_per_hand: PositiveInteger = 5000
    solver_seconds: Seconds = Field(default=60, le=86400)
    chat_line_length: PositiveInteger = Field(default=200, le=1000)
    chat_lines: PositiveInteger = Field(default=5, le=1000)
    chat_seconds: Seconds = Field(default=10, le=86400)


class Settings(Section):
    board: BoardSettings
    database: DatabaseSettings
    telnet: TelnetSettings
    tls: TlsSettings
    web: WebSettings
    ssh: SshSettings
    rlogin: RloginSettings
    connect: ConnectSettings
    proxy: ProxySettings
    accounts: AccountSettings
    tournament: TournamentSettings
    bulletins: BulletinSettings
    art: ArtSettings
    maintenance: MaintenanceSettings
    limits: Limits

    # Computed by `load_settings`; these cannot be set in the file.
    data_dir: Path = Field(exclude=True)
    file: Path = Field(exclude=True)
    games: dict[str, TournamentSettings] = Field(default_factory=dict, exclude=True)

    def get_tournament_settings(self, game_code: str) -> TournamentSettings:
        return self.games.get(game_code, self.tournament)

    def resolve_path(self, path: Path) -> Path:
        """Resolve `path` from a setting, expanding `~`, relative to the data directory."""
        return self.data_dir / path.expanduser()
