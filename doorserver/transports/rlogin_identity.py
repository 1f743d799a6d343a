"""Interpretation of an RLogin greeting's fields as a board's claim or a player's password."""

import re
from collections.abc import Sequence

from doorserver.accounts.boards import TAG_PATTERN, is_address_allowed, is_untagged
from doorserver.accounts.passwords import MIN_PASSWORD_LENGTH
from doorserver.accounts.players import fold_handle
from doorserver.db.models import Board
from doorserver.protocols.rlogin import RloginGreeting
from doorserver.transports.board_auth import BoardClaim

_TAGGED_NAME_PATTERN = re.compile(rf"\[(?P<tag>{TAG_PATTERN})\](?P<alias>.*)", re.DOTALL)
_ACCOUNT_NAME_PATTERN = re.compile(r"[^\W\d][\w.@\\-]{0,31}\$?")
# Clients that send a password report other terminal types than these.
_UNIX_TERMINAL_PREFIXES = (
    "alacritty",
    "cons25",
    "cygwin",
    "dumb",
    "eterm",
    "foot",
    "gnome",
    "kitty",
    "konsole",
    "linux",
    "network",
    "putty",
    "rxvt",
    "screen",
    "st-",
    "sun",
    "tmux",
    "unknown",
    "vt",
    "wezterm",
    "wsvt",
    "xterm",
)


def split_tag(name: str) -> tuple[str | None, str]:
    """Split `[TAG]alias` into the upper-case tag and the alias. The tag is None if absent."""
    match = _TAGGED_NAME_PATTERN.fullmatch(name)
    return (match["tag"].upper(), match["alias"]) if match else (None, name)


def extract_password(greeting: RloginGreeting) -> str | None:
    """Return field 1 if it can be a password. Unix rlogin sends the local account name there."""
    candidate = greeting.first_field
    is_unix_terminal = greeting.terminal.lower().startswith(_UNIX_TERMINAL_PREFIXES)
    if (
        (is_unix_terminal and _ACCOUNT_NAME_PATTERN.fullmatch(candidate))
        or len(candidate) < MIN_PASSWORD_LENGTH
        or fold_handle(candidate) == fold_handle(greeting.second_field)
    ):
        return None
    return candidate


def find_board_claim(
    greeting: RloginGreeting, address: str, boards: Sequence[Board]
) -> BoardClaim | None:
    """Return the board that a connection from `address` claims to be, or None for a direct caller.

    An untagged board at `address` takes precedence over a tag, unless that tag's board has a
    secret and is allowed at `address`.
    """
    claim = _find_tagged_claim(greeting, boards)
    if (
        claim
        and claim.board
        and claim.board.secret_hash
        and is_address_allowed(claim.board, address)
    ):
        return claim
    for board in boards:
        if is_untagged(board) and is_address_allowed(board, address):
            return BoardClaim(
                board.tag, board, alias=greeting.first_field, secret=greeting.second_field
            )
    return claim


def _find_tagged_claim(greeting: RloginGreeting, boards: Sequence[Board]) -> BoardClaim | None:
    boards_by_tag = {board.tag: board for board in boards if not is_untagged(board)}
    unknown_tag_claim = None
    for field_number, name, secret in (
        (2, greeting.second_field, greeting.first_field),
        (1, greeting.first_field, greeting.second_field),
    ):
        tag, alias = split_tag(name)
        if not tag:
            continue
        board = boards_by_tag.get(tag)
        if board and board.name_field == field_number:
            return BoardClaim(tag, board, alias, secret)
        if field_number == 2:  # in field 1, an unknown tag may be the start of a password
            unknown_tag_claim = BoardClaim(tag, None, alias, secret)
    return unknown_tag_claim
