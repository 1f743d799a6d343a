"""Helpers that parse a drop file, or resolve it to a player, without starting a call."""

import asyncio

from doorserver.protocols.drop_files.parser import parse_drop_file
from doorserver.relay_client.drop_file_loader import load_drop_file
from doorserver.transports.board_auth import build_drop_file_handshake


def read_drop_file(path, *, now, alias_line=None):
    """Load and parse the drop file at `path`, or the preferred one in that directory."""
    file_path, data = load_drop_file(str(path))
    return parse_drop_file(file_path, data, now=now, alias_line=alias_line)


def build_door32(alias, user_number, name="", bbs="Example 1.10"):
    """Return the bytes of a DOOR32.SYS, with `name` as the real name."""
    lines = (0, -1, 38400, bbs, user_number, name, alias, 50, 45, 1, 1)
    return "".join(f"{line}\r\n" for line in lines).encode("cp437")


def submit_drop_file(board, data, path="DOOR32.SYS", tag="HOME"):
    board.clock.advance_time(seconds=1)
    return asyncio.run(build_drop_file_handshake(board.installation, tag, path, data))


def resolve_door32_player(board, *fields, tag="HOME", **named_fields):
    """Return the player for the DOOR32.SYS that `build_door32` makes from the given fields."""
    return submit_drop_file(board, build_door32(*fields, **named_fields), tag=tag).player
