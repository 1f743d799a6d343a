"""Each caller's keys reach a door as its terminfo entry, or the CTerm document, defines them."""

import pytest
from hypothesis import given, strategies as st

from doorserver.hosting.key_translation import InputConverter
from tests.hosting.test_terminal_emulation import run_tput
from tests.support.hosting import enter_door, install_script_door

# By terminfo capability: the forms that xterm, SyncTERM, PuTTY, rxvt and Linux send.
CALLER_SEQUENCES = {
    "kcuu1": [b"\x1b[A", b"\x1bOA"],
    "kcud1": [b"\x1b[B", b"\x1bOB"],
    "kcuf1": [b"\x1b[C", b"\x1bOC"],
    "kcub1": [b"\x1b[D", b"\x1bOD"],
    "khome": [b"\x1b[H", b"\x1bOH", b"\x1b[1~", b"\x1b[7~"],
    "kich1": [b"\x1b[2~", b"\x1b[@"],
    "kend": [b"\x1b[F", b"\x1bOF", b"\x1b[K", b"\x1b[4~", b"\x1b[8~"],
    "kpp": [b"\x1b[5~", b"\x1b[V"],
    "knp": [b"\x1b[6~", b"\x1b[U"],
    "kdch1": [b"\x1b[3~"],
    "kf1": [b"\x1bOP", b"\x1b[11~", b"\x1b[[A"],
    "kf5": [b"\x1b[15~", b"\x1bOt", b"\x1b[[E"],
}
ANSI_CAPABILITIES = ["kcuu1", "kcud1", "kcuf1", "kcub1", "khome", "kich1"]
ALL_SEQUENCES = [sequence for forms in CALLER_SEQUENCES.values() for sequence in forms]


def create_converter(encoding, terminal_type="", modes=(), is_bbs_caller=False):
    return InputConverter(
        encoding,
        is_utf8_input=not is_bbs_caller,
        is_bbs_caller=is_bbs_caller,
        door_terminal_type=terminal_type,
        is_mode_set=lambda mode: mode in modes,
    )


@pytest.mark.parametrize(
    ("encoding", "terminal_type", "capabilities"),
    [("utf-8", "xterm", CALLER_SEQUENCES), ("cp437", "ansi", ANSI_CAPABILITIES)],
)
def test_every_form_of_a_key_becomes_the_terminfo_sequence(encoding, terminal_type, capabilities):
    converter = create_converter(encoding, terminal_type, modes=["?1"])
    for capability in capabilities:
        results = set(map(converter.convert_input, CALLER_SEQUENCES[capability]))
        assert results == {run_tput(terminal_type, capability)}, capability


def test_xterm_keys_reach_a_dos_door_as_cterm_keys():
    keys = b"\x1bOA\x1b[1;5C\x1b[F\x1b[5~\x1b[6~\x1b[2~\x1b[3~\x7f"
    expected = b"\x1b[A\x1b[C\x1b[K\x1b[V\x1b[U\x1b[@\x7f\b"
    assert create_converter("cp437").convert_input(keys) == expected


@pytest.mark.parametrize(
    ("modes", "expected"),
    [(["?1000"], b"\x1b[M *%\x1b[M#*%"), (["?1000", "?1006"], b"\x1b[<0;10;5M\x1b[<0;10;5m")],
)
def test_mouse_report_has_the_form_that_the_door_enabled(modes, expected):
    converter = create_converter("cp437", modes=modes)
    assert converter.convert_input(b"\x1b[<0;10;5M\x1b[<0;10;5m") == expected


def test_paste_markers_reach_only_a_door_that_enabled_them():
    paste = b"\x1b[200~hi\x1b[201~"
    assert create_converter("utf-8").convert_input(paste) == b"hi"
    assert create_converter("utf-8", modes=["?2004"]).convert_input(paste) == paste


@given(
    st.lists(
        st.sampled_from([*ALL_SEQUENCES, b"\x1b", b"[", b"O", b"\x1b[<0;1;1M", b"\x7f", b"\r\n"])
        | st.text("a1;~M\bé", max_size=2).map(str.encode)
    ),
    st.sampled_from(["cp437", "utf-8"]),
    st.sets(st.sampled_from(["?1", "?1006"])),
    st.booleans(),
)
def test_translation_is_independent_of_packet_boundaries(keys, encoding, modes, is_bbs_caller):
    def convert_packets(packets):
        converter = create_converter(encoding, modes=modes, is_bbs_caller=is_bbs_caller)
        return b"".join(map(converter.convert_input, packets)) + converter.flush_input()

    data = b"".join(keys)
    assert convert_packets(bytes([byte]) for byte in data) == convert_packets([data])


@given(st.text(st.characters(min_codepoint=0x20, max_codepoint=0x7E)))
def test_printable_text_is_unchanged(text):
    assert create_converter("utf-8", modes=["?1"]).convert_input(text.encode()) == text.encode()


async def test_plain_arrow_and_lone_escape_reach_a_curses_door(server):
    script = """
stty -echo -icanon; tput smkx; echo Steer
read -rn 3 key; [ "$key" = "$(tput kcuu1)" ] && echo Went up
read -rn 1 key; [ "$key" = $'\\e' ] && echo Escaped; read
"""
    install_script_door(server.board, script, encoding="utf-8")
    ada = await enter_door(await server.log_in("Ada"), "Steer")
    await ada.type_and_expect("\x1b[A", "Went up")
    await ada.type_and_expect("\x1b", "Escaped")
