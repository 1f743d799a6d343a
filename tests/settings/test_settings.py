import re
import sys
import tomllib

import pytest

from doorserver.settings import load_settings
from doorserver.settings.loader import find_data_dir
from doorserver.settings.sections import Limits, MaintenanceSettings
from doorserver.utils.bundled import get_bundled_path
from doorserver.utils.errors import RequestError

pytestmark = [pytest.mark.quick, pytest.mark.lowest]

GAME_CODES = ("treasure-trove", "triple-take")
EXAMPLE_SETTINGS_TEXT = get_bundled_path("config/doorserver.example.toml").read_text()


@pytest.fixture
def load_settings_text(tmp_path):
    def write_and_load_settings(text="", **environ):
        data = text if isinstance(text, bytes) else text.encode()
        (tmp_path / "doorserver.toml").write_bytes(data)
        return load_settings(tmp_path, games=GAME_CODES, environ=environ)

    return write_and_load_settings


@pytest.mark.skipif(sys.platform != "linux", reason="The default path is platform-specific")
def test_default_data_directory_matches_manual(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert find_data_dir(None, environ={}) == tmp_path / ".local/share/doorserver"


def test_missing_file_gives_loopback_listeners(tmp_path):
    settings = load_settings(tmp_path / "not there", environ={})
    listeners = [settings.telnet, settings.web, settings.ssh, settings.rlogin]
    assert [(listener.enabled, listener.host, listener.port) for listener in listeners] == [
        (True, "127.0.0.1", 2323),
        (True, "127.0.0.1", 8023),
        (False, "127.0.0.1", 2222),
        (False, "127.0.0.1", 5513),
    ]


def test_example_file_lists_every_setting_with_default(load_settings_text):
    uncommented = re.sub(r"(?m)^#(?=\w+ = )", "", EXAMPLE_SETTINGS_TEXT)
    defaults = load_settings_text(EXAMPLE_SETTINGS_TEXT).model_dump()
    documented_keys = {name: set(table) for name, table in tomllib.loads(uncommented).items()}
    assert documented_keys == {name: set(table) for name, table in defaults.items()}
    defaults["board"]["timezone"] = "Europe/London"
    assert load_settings_text(uncommented).model_dump() == defaults


def test_environment_overrides_file(load_settings_text):
    settings = load_settings_text(
        "[telnet]\nport = 1\nhost = '0.0.0.0'",
        DOORSERVER_TELNET__PORT="2424",
        DOORSERVER_TOURNAMENT__MAKE_UP="false",
        DOORSERVER_LIMITS__EXEMPT="192.0.2.0/24, ::1",
        DOORSERVER_BOARD__NAME="1992",
    )
    assert (settings.telnet.host, settings.telnet.port) == ("0.0.0.0", 2424)
    assert settings.tournament.make_up is False
    assert [str(network) for network in settings.limits.exempt] == ["192.0.2.0/24", "::1/128"]
    assert settings.board.name == "1992"


def test_data_directory_is_read_from_environment(tmp_path):
    assert load_settings(environ={"DOORSERVER_DATA_DIR": str(tmp_path)}).data_dir == tmp_path


def test_game_table_overrides_and_inherits_tournament_settings(load_settings_text):
    settings = load_settings_text(
        "[tournament]\nchamp_bonus = 7\n[tournament.triple-take]\nhands_per_day = 1",
        DOORSERVER_TOURNAMENT__TREASURE_TROVE__DEALS="raw",
    )
    trove_settings, triple_take_settings = map(settings.get_tournament_settings, GAME_CODES)
    assert (trove_settings.champ_bonus, trove_settings.hands_per_day, trove_settings.deals) == (
        7,
        3,
        "raw",
    )
    assert (
        triple_take_settings.champ_bonus,
        triple_take_settings.hands_per_day,
        triple_take_settings.deals,
    ) == (7, 1, "fair")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_file_loads_identically_in_each_encoding(load_settings_text, encoding, newline):
    text = f'[board]{newline}name = "Café – Zoë"{newline}'
    assert load_settings_text(text.encode(encoding)).board.name == "Café – Zoë"
    assert load_settings_text(f"web.port=0{newline}".encode(encoding)).web.port == 0
    assert load_settings_text(f"{text}\x1a\0\0".encode(encoding)).board.name == "Café – Zoë"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[telnet]\nprot = 1", "no setting telnet.prot. Did you mean telnet.port?"),
        ("[telent]\nport = 1", "no setting telent. Did you mean telnet?"),
        ("signup = 'open'", "Did you mean accounts.signup?"),
        ("[board]\nhands_per_day = 1", "Did you mean tournament.hands_per_day?"),
        ("[tournament.tripletake]\ndeals = 'raw'", "Did you mean tournament.triple-take?"),
        ("[tournament.triple-take]\ndeal = 'raw'", "Did you mean tournament.triple-take.deals?"),
        ("[accounts]\nsignup = 'aproval'", "Did you mean approval?"),
        ("[board]\ntimezone = 'Europe/Londn'", "Did you mean Europe/London?"),
        ("[board]\ntimezone = '../etc'", "not a time zone"),
        ("[telnet]\nport = 70000", "telnet.port cannot be 70000"),
        ("[telnet]\nport = true", "should be a number"),
        ("[telnet]\nenabled = 'maybe'", "true or false"),
        ("[tournament]\nhands_per_day = 0", "tournament.hands_per_day cannot be 0"),
        ("[limits]\nexempt = ['nowhere']", "limits.exempt cannot be"),
        ("telnet = 3", "write it as [telnet]"),
        ("[board]\nname = “Den”", "straight quotes"),
        ("[board]\nname = Den", "line 2"),
        ('[bulletins]\ndirectory = "C:\\sbbs\\x"', "single quotes"),
    ],
)
def test_invalid_file_raises_one_line_error(load_settings_text, text, expected_message):
    with pytest.raises(RequestError) as error:
        load_settings_text(text)
    assert expected_message in str(error.value)
    assert "doorserver.toml" in str(error.value)
    assert "\n" not in str(error.value)


def test_invalid_environment_value_error_names_variable(load_settings_text):
    with pytest.raises(RequestError, match=r"^DOORSERVER_TELNET__PORT: telnet\.port cannot be 'x'"):
        load_settings_text(DOORSERVER_TELNET__PORT="x")


def test_missing_explicit_file_raises_error(tmp_path):
    with pytest.raises(RequestError, match=r"gone\.toml cannot be read"):
        load_settings(tmp_path, tmp_path / "gone.toml", environ={})


@pytest.mark.parametrize(
    "setting",
    [
        *(f"limits.{key}" for key in Limits.model_fields if key.endswith("_seconds")),
        *(
            f"maintenance.{key}"
            for key in MaintenanceSettings.model_fields
            if key.endswith("_days")
        ),
    ],
)
def test_duration_above_maximum_is_rejected(load_settings_text, setting):
    with pytest.raises(RequestError, match=f"{setting} cannot be 999999999999: it should be less"):
        load_settings_text(f"{setting} = 999999999999")


def test_ban_limit_is_a_century_and_chat_window_limit_is_a_day(load_settings_text):
    assert load_settings_text("limits.failed_login_ban_seconds = 3153600000")
    with pytest.raises(RequestError, match="86400"):
        load_settings_text("limits.chat_seconds = 86401")
