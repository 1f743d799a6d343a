"""Doors with bulletins, and sample bulletins."""

from tests.support.hosting import create_door_directory, write_door_config

RANKINGS = (
    "\x1b[2J\x1b[1;37;44m  Freight Rankings  \x1b[0m\r\n"
    f"\x1b[34m{'─' * 70}\r\n"
    "\x1b[0mTrader                        Credits          Ship\r\n"
    "\x1b[1;33mZorba the Bold              1,250,000          Clipper\r\n"
    "\x1b[0mAda                                75          Raft\r\n"
).encode("cp437")
HOSTILE_BULLETIN = (
    b"Before </pre><script>document.title='owned'</script>\r\n"
    b"<img src=x onerror=alert(1)> &amp; {{ 7*7 }}\r\n"
    b"\x1b]0;new title\x07\x1b]52;c;c2VjcmV0\x07\x1b]8;;javascript:alert(1)\x1b\\\r\n"
    b'\x1b[6n\x1b[c\x1b[?1049h\x1b[5i\x1b[0;59;"DEL";13p\x1b[MFcdefg\x0e\x1bc\x05\r\n'
    b"**\x18B00000000000000 @HANGUP@ |CL \x01Z\r\n"
    b"\x1b[2J\x1b[1;31mAfter\r\n"
)


def append_bulletin_tables(door_file, files_by_title):
    with door_file.open("a") as file:
        for title, name in files_by_title.items():
            file.write(f'\n[[bulletins]]\ntitle = "{title}"\nfile = "{name}"\n')


def install_bulletin_door(board, rankings=RANKINGS, code="freight", **door_settings):
    """Install a door with `rankings` and unwritten news, and return its directory."""
    directory = create_door_directory(board, code)
    door_file = write_door_config(
        board,
        code,
        kind="native",
        directory=str(directory),
        command=["./missing"],
        nodes=8,
        **door_settings,
    )
    append_bulletin_tables(door_file, {"Rankings": "SCORES.ANS", "News": "LOGS/NEWS.*"})
    (directory / "scores.ans").write_bytes(rankings)
    return directory
