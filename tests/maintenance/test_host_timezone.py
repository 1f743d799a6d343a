"""Tests of the warning for a TZ value that the C library accepts but that names no zone."""

import time

import pytest
import tzlocal

from tests.support.board import wait_until

pytestmark = pytest.mark.lowest


@pytest.fixture
def host_timezone(board, monkeypatch):
    """Return a function that sets TZ and the detected zone, with `board.timezone` unset."""

    def set_tz(value, detected_zone="UTC"):
        monkeypatch.setenv("TZ", value)
        monkeypatch.setattr(tzlocal, "get_localzone_name", lambda: detected_zone)
        time.tzset()
        board._settings_sections["board"].clear()
        board.update_settings()

    yield set_tz
    monkeypatch.undo()
    time.tzset()


def get_status_warnings(board):
    return board.run_command("status", "--json").json["warnings"]


@pytest.mark.parametrize(
    ("tz", "example"),
    [
        ("CET-1CEST", "Europe/Berlin"),
        ("CET-1CEST,M3.5.0,M10.5.0/3", "Europe/Berlin"),
        ("PST8PDT,M3.2.0,M11.1.0", "America/Los_Angeles"),
        ("<+0530>-5:30", "Asia/Kolkata"),
        ("Europe/Berln", "Europe/Berlin"),
    ],
)
def test_unnamed_zone_warning_suggests_matching_setting(board, host_timezone, tz, example):
    host_timezone(tz)
    [warning] = get_status_warnings(board)
    assert f"TZ={tz} names no zone" in warning
    assert "midnight in UTC" in warning
    assert warning.endswith(f'doorserver.toml, as in: timezone = "{example}"')
    board.update_settings(board={"timezone": example})
    assert get_status_warnings(board) == []


@pytest.mark.parametrize(
    ("tz", "detected_zone"), [("UTC0", "UTC"), ("", "UTC"), ("JST-9", "Asia/Tokyo")]
)
def test_detected_zone_matching_system_gives_no_warning(board, host_timezone, tz, detected_zone):
    host_timezone(tz, detected_zone)
    assert get_status_warnings(board) == []


async def test_unnamed_zone_is_logged_at_server_start(board, host_timezone, caplog):
    host_timezone("CET-1CEST")
    async with board.seed_month().run_server():
        await wait_until(lambda: 'timezone = "Europe/Berlin"' in caplog.text)
