"""Warnings for `status`, the sysop's menu and the log: the clock, time zone and TLS certificate."""

import logging
import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts.boards import list_board_warnings
from doorserver.db.models import Month
from doorserver.hosting.records import get_board_date
from doorserver.services.certificate import load_certificate
from doorserver.services.installation import Installation
from doorserver.settings import Settings
from doorserver.terminal.text import format_count
from doorserver.tournament.months.lifecycle import MONTH_HAS_HANDS, is_before_first_month
from doorserver.tournament.play.replay import iter_closed_hand_warnings
from doorserver.utils.clock import EARLIEST_VALID_TIME, MAX_CLOCK_SKEW
from doorserver.utils.errors import RequestError, StorageError

log = logging.getLogger(__name__)

# Certbot renews when a third of a certificate's lifetime is left, which is 15 days or more.
CERTIFICATE_WARNING_PERIOD = timedelta(days=14)

# Preferred as the example in a warning, among the zones that match the system's offsets.
_COMMON_TIMEZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "Europe/Moscow", "Asia/Tokyo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Asia/Kolkata", "Asia/Shanghai", "Australia/Sydney", "Pacific/Auckland", "UTC"),
)


def get_timezone_warning(settings: Settings, now: datetime) -> str | None:
    """Return a warning if `board.timezone` is unset and the detected zone is not the system's.

    A month stores a zone's name, and a value such as `TZ=CET-1CEST` does not provide one.
    """
    if "timezone" in settings.board.model_fields_set:
        return None
    zone = settings.board.timezone
    tz_variable = os.environ.get("TZ", "").removeprefix(":")
    # The C library silently treats a misspelt zone name as UTC.
    is_misspelt = (
        re.fullmatch(r"[A-Za-z_]+(/[A-Za-z_]+)*", tz_variable) is not None
        and tz_variable != zone
        and tz_variable not in available_timezones()
    )
    if _matches_system_timezone(zone, now) and not is_misspelt:
        return None
    example = _COMMON_TIMEZONES[0] if is_misspelt else _suggest_timezone(tz_variable, now)
    cause = f"TZ={tz_variable} names no zone" if tz_variable else "This machine's zone has no name"
    return (
        f"{cause} that doorserver can use, so the board's days turn at midnight in {zone}."
        f" To choose, name yours under [board] in {settings.file}, as in:"
        f' timezone = "{example}"'
    )


def _suggest_timezone(tz_variable: str, now: datetime) -> str:
    """Return a named zone with the system's offsets, or a common zone if there is none."""
    known_zones = available_timezones()
    for zone in (tz_variable, *_COMMON_TIMEZONES, *sorted(known_zones)):
        if zone in known_zones and _matches_system_timezone(zone, now):
            return zone
    return _COMMON_TIMEZONES[0]


def _matches_system_timezone(zone: str, now: datetime) -> bool:
    """Return whether `zone` has the system's UTC offset in both mid-January and mid-July.

    Those dates avoid transitions, since a TZ value without transition dates uses the US ones.
    """
    timestamps = (datetime(now.year, month, 15, tzinfo=UTC) for month in (1, 7))
    return all(
        timestamp.astimezone(ZoneInfo(zone)).utcoffset() == timestamp.astimezone().utcoffset()
        for timestamp in timestamps
    )


def collect_clock_warnings(db: Session, installation: Installation) -> list[str]:
    timezone_warning = get_timezone_warning(installation.settings, installation.clock())
    return [
        warning for warning in (diagnose_clock_error(db, installation), timezone_warning) if warning
    ]


def diagnose_clock_error(db: Session, installation: Installation) -> str | None:
    """Return a warning if the clock conflicts with the stored months, or else None.

    A clock that was ahead cannot be distinguished from one that is now behind, so the warning gives
    the remedy for both.
    """
    now = installation.clock()
    clock_description = f"This machine's clock says {get_board_date(installation.settings, now)}"
    if now < EARLIEST_VALID_TIME:
        return f"{clock_description}, which cannot be right. No hand is dealt until it is set."
    months = db.execute(select(Month, MONTH_HAS_HANDS).order_by(Month.first_day, Month.game)).all()
    early_sealed_months = [month for month, _ in months if month.is_sealed_early(now)]
    future_months = [
        month for month, has_hands in months if has_hands and month.is_too_far_ahead(now)
    ]
    if early_sealed_months:
        sealed_date = get_board_date(installation.settings, early_sealed_months[0].sealed_at or now)
        label = early_sealed_months[0].label
        conflict = f"{label} was sealed when it said {sealed_date}, and cannot be played"
    elif future_months:
        conflict = f"hands of {future_months[0].label} have been played"
        if is_before_first_month(db, now):
            conflict += ", so no earlier month is shuffled"
    else:
        return None
    advice = "If the clock is wrong, set it. If it is right now, run: doorserver month reopen"
    return f"{clock_description}, but {conflict}. {advice}"


def collect_sysop_warnings(db: Session, installation: Installation) -> list[str]:
    closed_hand_warnings = iter_closed_hand_warnings(db, installation.clock())
    return [
        *collect_system_warnings(db, installation),
        *closed_hand_warnings,
        *list_board_warnings(db),
    ]


def collect_system_warnings(db: Session, installation: Installation) -> list[str]:
    """Return the warnings that arise from time passing, which a running board must poll for."""
    warnings = collect_clock_warnings(db, installation)
    if certificate_warning := _get_certificate_warning(installation.settings, installation.clock()):
        warnings.append(certificate_warning)
    return warnings


def _get_certificate_warning(settings: Settings, now: datetime) -> str | None:
    if not settings.tls.enabled:
        return None
    from cryptography import x509  # imported lazily, because most boards have no TLS

    path = settings.resolve_path(settings.tls.certificate)
    key_path = settings.resolve_path(settings.tls.key)
    try:
        load_certificate(path, key_path)
        expires_at = x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc
    except RequestError as error:
        return f"{error} `serve` will not start until that is put right."
    except (OSError, ValueError) as error:
        return f"Cannot read the expiry date of the TLS certificate {path}: {error}."
    if expires_at - now > CERTIFICATE_WARNING_PERIOD:
        return None
    status = "ran out"
    if expires_at > now:
        status = f"runs out in {format_count((expires_at - now).days, 'day')},"
    return (
        f"The TLS certificate {path} {status} on {expires_at:%Y-%m-%d}."
        " Renew it: no restart is needed."
    )


class ClockMonitor:
    """Logs each new warning about the clock, the time zone or the TLS certificate once."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._logged_warnings: list[str] = []
        self._clock_offset_seconds = self._measure_clock_offset()

    async def check_clock(self) -> bool:
        """Log any new warnings. Return whether the clock was stepped since the previous call."""
        with suppress(StorageError):  # `Database` records the failure for the outage log
            warnings = await self._installation.database.run_read(
                collect_system_warnings, self._installation
            )
            for warning in warnings:
                if warning not in self._logged_warnings:
                    log.warning("%s", warning)
            self._logged_warnings = warnings
        offset_seconds = self._measure_clock_offset()
        step_seconds = abs(offset_seconds - self._clock_offset_seconds)
        self._clock_offset_seconds = offset_seconds
        return step_seconds > MAX_CLOCK_SKEW.total_seconds()

    def _measure_clock_offset(self) -> float:
        return self._installation.clock().timestamp() - time.monotonic()
