"""Parsers for each drop file format, including the quirks of the BBSes that write them.

The relay client imports this module, so it must not import the database.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from doorserver.protocols.drop_files.kinds import (
    DropFileKind,
    check_drop_file_size,
    get_drop_file_kind,
)
from doorserver.protocols.drop_files.lines import (
    DropFileLines,
    KnownAliasPredicate,
    remove_editor_lines,
    split_lines,
)
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import RequestError

# Old WWIV versions write this user number for every caller.
_PLACEHOLDER_USER_NUMBER = 999999
_BBSDEV_CHARSETS = {"UTF-8": Charset.UTF8, "UTF8": Charset.UTF8, "US-ASCII": Charset.ASCII}
_BOOLEAN_REGEX = "[YN01]|yes|no"
# 0 means no ANSI support.
_EMULATION_CODES = range(-1, 10)


class DropFileIdentity(NamedTuple):
    """Identifying fields other than the alias and user number. RLogin supplies none of them."""

    kind: str | None = None
    bbs: str = ""  # the name of the BBS, its software or its sysop, depending on the format
    real_name: str = ""


class IdentityFlaw(StrEnum):
    """A reason why a board's callers cannot all be distinguished."""

    FIRST_WORD = "first-word"
    NO_NUMBER = "no-number"
    SHARED_NUMBER = "shared-number"
    TWO_BBSES = "two-bbses"


@dataclass(frozen=True)
class DropFile:
    alias: str
    user_number: str | None
    time_left: timedelta | None  # None means unlimited
    ansi: bool
    identity: DropFileIdentity
    stated_charset: Charset | None = None
    first_word_only: bool = False  # `alias` may be only the first word of the caller's alias

    @property
    def flaw(self) -> IdentityFlaw | None:
        """The reason why files like this one cannot distinguish all callers, if any."""
        if self.first_word_only:
            return IdentityFlaw.FIRST_WORD
        return None if self.user_number else IdentityFlaw.NO_NUMBER

    @property
    def charset(self) -> Charset:
        """The output charset. The default is CP437 without suit bytes, which PuTTY lacks."""
        return (self.stated_charset or Charset.CP437) if self.ansi else Charset.ASCII


def parse_drop_file(
    path: str,
    data: bytes,
    *,
    now: datetime,
    alias_line: int | None = None,
    is_known_alias: KnownAliasPredicate | None = None,
) -> DropFile:
    """Parse `data` in the format that `path` implies. Raise `RequestError` if it is invalid.

    `alias_line` is the DOOR.SYS line that names the caller: by default 36, or 10 if 36 is empty.
    """
    drop_file, _ = _parse_with_lines(path, data, now, alias_line, is_known_alias)
    return drop_file


def redact_private_lines(path: str, data: bytes) -> bytes:
    """Return `data` with unused lines blanked, so that it can be sent to another sysop's hub.

    This removes the password, phone numbers and date of birth.
    """
    _, lines = _parse_with_lines(path, data, datetime.now(UTC), alias_line=None)
    return "".join(f"{line}\r\n" for line in lines.get_redacted_lines()).encode("utf-8-sig")


def _parse_with_lines(
    path: str,
    data: bytes,
    now: datetime,
    alias_line: int | None,
    is_known_alias: KnownAliasPredicate | None = None,
) -> tuple[DropFile, DropFileLines]:
    """Parse `data` as it is. On failure, retry without the lines that an editor may have added."""
    parsers: dict[DropFileKind, Callable[[DropFileLines], DropFile]] = {
        DropFileKind.BBSDEV: partial(_parse_bbsdev, now=now),
        DropFileKind.DOOR32: _parse_door32,
        DropFileKind.DOOR_SYS: partial(_parse_door_sys, alias_line=alias_line),
        DropFileKind.CHAIN: _parse_chain,
        DropFileKind.DORINFO: _parse_dorinfo,
        DropFileKind.DOORFILE: _parse_doorfile,
    }
    check_drop_file_size(path, data)
    parse_lines = parsers[get_drop_file_kind(path)]
    raw_lines = split_lines(data)
    lines = DropFileLines(path, raw_lines, is_known_alias)
    try:
        return parse_lines(lines), lines
    except RequestError:
        lines = DropFileLines(path, remove_editor_lines(raw_lines))
        with suppress(RequestError):
            return parse_lines(lines), lines
        raise  # the first error, whose line number matches the file


def _parse_door32(lines: DropFileLines) -> DropFile:
    lines.require_line_count(11)
    lines.read_number(1, "the kind of connection")
    lines.check_number(2, "the socket's handle")
    user_number = _read_user_number(lines, 5)
    alias = lines.read_name(7 if lines[7] else 6)
    lines.check_number(8, "the security level")
    is_wwiv = re.fullmatch(r"(?i)WWIV\W*(v?\d.*)?", lines[4])
    time_left = _read_time_left(lines, 9, "seconds" if is_wwiv else "minutes")
    supports_ansi = _read_ansi_flag(lines, 10)
    lines.read_number(11, "the node")
    identity = DropFileIdentity(
        DropFileKind.DOOR32, bbs=lines.read_value(4), real_name=lines.read_value(6)
    )
    return DropFile(alias, user_number, time_left, supports_ansi, identity)


def _parse_door_sys(lines: DropFileLines, alias_line: int | None) -> DropFile:
    lines.require_line_count(31)
    time_left = _read_time_left(lines, 19)
    lines.check_pattern(20, "7E|[A-Z].*", "GR, NG or 7E")
    user_number = _read_user_number(lines, 26)
    if lines[36] or lines[38]:
        lines.check_pattern(32, r".*\d.*|\W*|\w+", "the date of birth")
        lines.check_pattern(37, r".*\d.*|\W*|none", "the time of the next event")
        lines.check_pattern(38, _BOOLEAN_REGEX, "Y or N")
    alias = lines.read_name(alias_line or (36 if lines[36] else 10))
    graphics_mode = lines.read_value(20).upper()
    if graphics_mode == "NG":
        supports_ansi = lines.read_value(39).upper() == "Y"  # ANSI without colour
    else:
        supports_ansi = graphics_mode in ("GR", "RIP")
    identity = DropFileIdentity(
        DropFileKind.DOOR_SYS, bbs=lines.read_value(35), real_name=lines.read_value(10)
    )
    return DropFile(alias, user_number, time_left, supports_ansi, identity)


def _parse_dorinfo(lines: DropFileLines) -> DropFile:
    lines.require_line_count(12)
    lines.check_number(6, "the network's kind")
    alias = lines.read_name(7)
    is_repeated = lines[8] == alias  # ENiGMA½ writes the alias's first word on both lines
    if lines[8] and not is_repeated:
        alias += " " + lines.read_name(8)
    supports_ansi = _read_ansi_flag(lines, 10)
    lines.check_number(11, "the security level")
    time_left = _read_time_left(lines, 12)
    identity = DropFileIdentity(DropFileKind.DORINFO, bbs=lines.read_value(1))
    return DropFile(alias, None, time_left, supports_ansi, identity, first_word_only=is_repeated)


def _parse_chain(lines: DropFileLines) -> DropFile:
    lines.require_line_count(16)
    user_number = _read_user_number(lines, 1)
    alias = lines.read_name(2)
    lines.check_number(9, "the screen's width")
    for line_number in (12, 13, 15):
        lines.check_pattern(line_number, _BOOLEAN_REGEX, "1 or 0")
    supports_ansi = _read_ansi_flag(lines, 14)
    time_left = _read_time_left(lines, 16, "seconds")
    identity = DropFileIdentity(
        DropFileKind.CHAIN, bbs=lines.read_value(22), real_name=lines.read_value(3)
    )
    return DropFile(alias, user_number, time_left, supports_ansi, identity)


def _parse_doorfile(lines: DropFileLines) -> DropFile:
    lines.require_line_count(8)
    alias = lines.read_name(1)
    supports_ansi = _read_ansi_flag(lines, 2)
    lines.check_pattern(3, "-?[01]", "1 or 0")
    lines.check_number(4, "the screen's height")
    identity = DropFileIdentity(DropFileKind.DOORFILE, real_name=lines.read_value(8))
    return DropFile(alias, None, _read_time_left(lines, 7), supports_ansi, identity)


def _parse_bbsdev(lines: DropFileLines, now: datetime) -> DropFile:
    lines.require_line_count(19)
    if not re.fullmatch(r"1\.[0-9]+", lines.read_value(1)):
        raise lines.build_line_error(1, "a version from 1.0 to below 2.0")
    if lines.read_value(2).lower() not in ("stdio", "local", "socket"):
        raise lines.build_line_error(2, "stdio, local or socket")
    alias = lines.read_name(4)
    user_key = lines.read_name(5, "the user's key")
    lines.check_number(6, "the screen's width")
    lines.check_pattern(8, "[YN]", "Y or N")
    supports_ansi = lines.read_value(8).upper() == "Y"
    time_left = _read_time_until_deadline(lines, 11, now)
    charset_name = lines.read_value(12).upper()
    charset = _BBSDEV_CHARSETS.get(charset_name, Charset.CP437) if charset_name else None
    identity = DropFileIdentity(DropFileKind.BBSDEV, bbs=lines.read_value(15))
    return DropFile(alias, user_key, time_left, supports_ansi, identity, charset)


def _read_user_number(lines: DropFileLines, line_number: int) -> str | None:
    """Return the user number, or None for a placeholder, which would merge different callers."""
    if not lines.read_value(line_number):
        return None
    number = lines.read_number(line_number, "the user number")
    return str(number) if number > 0 and number != _PLACEHOLDER_USER_NUMBER else None


def _read_ansi_flag(lines: DropFileLines, line_number: int) -> bool:
    emulation_code = lines.read_number(line_number, "the terminal's kind")
    if emulation_code not in _EMULATION_CODES:
        raise lines.build_line_error(
            line_number, "the terminal's kind, such as 1 for ANSI or 0 for none"
        )
    return emulation_code != 0


def _read_time_left(lines: DropFileLines, line_number: int, unit: str = "minutes") -> timedelta:
    """Read a duration in `unit`, a keyword of `timedelta`. A negative value counts as zero."""
    amount = lines.read_number(line_number, f"the {unit} left")
    return timedelta(**{unit: max(0, amount)})


def _read_time_until_deadline(
    lines: DropFileLines, line_number: int, now: datetime
) -> timedelta | None:
    if not lines.read_value(line_number):
        return None
    try:
        deadline = datetime.fromisoformat(lines.read_value(line_number))
    except ValueError:
        raise lines.build_line_error(
            line_number, "empty, or a time such as 2027-03-09T20:00:00Z"
        ) from None
    return max(timedelta(), deadline.replace(tzinfo=deadline.tzinfo or UTC) - now)
