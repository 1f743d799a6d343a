import random
import tracemalloc

import pytest
from hypothesis import given, strategies as st

from doorserver.terminal.key_decoder import MAX_PASTE_BYTES, Click, CursorReport, KeyDecoder, Paste
from tests.support.long_run import choose_run_size

CASES = {
    "CR": (b"\r", ["enter"]),
    "CR NUL": (b"\r\0", ["enter"]),
    "CR LF": (b"\r\n", ["enter"]),
    "LF from nc": (b"a\n\n", ["a", "enter", "enter"]),
    "repeated Enter": (b"\r\r\n\r\0\r", ["enter"] * 4),
    "only one LF is discarded": (b"\r\n\n", ["enter"] * 2),
    "LF after another key": (b"\rx\n", ["enter", "x", "enter"]),
    "CR NUL LF, from telnet on a terminal in newline mode": (b"\r\0\n\r\0\n", ["enter"] * 2),
    "LF CR": (b"\n\r\n\r", ["enter"] * 2),
    "Enter with Shift, where xterm reports that": (b"\x1b[27;2;13~\x1b[13;2u", ["enter"] * 2),
    "both backspaces": (b"\x08\x7f", ["backspace"] * 2),
    "controls": (b"\t\x03\x0c", ["tab", "ctrl-c", "ctrl-l"]),
    "arrows": (b"\x1b[A\x1b[B\x1b[C\x1b[D", ["up", "down", "right", "left"]),
    "application arrows": (b"\x1bOA\x1bOD", ["up", "left"]),
    "modified arrows": (b"\x1b[1;5A\x1bO2B", ["up", "down"]),
    "application keypad": (b"\x1bOr\x1bOx\x1bOM", ["2", "8", "enter"]),
    "xterm's and rxvt's keypad operators": (b"\x1bOj\x1bOk\x1bOm\x1bOn\x1bOo", [*"*+-./"]),
    "PuTTY's and Linux's keypad plus": (b"\x1bOl", ["+"]),
    "keypad 5 without Num Lock": (b"\x1b[E\x1bOE\x1b[G\x1bOG\x1bOu", ["5"] * 5),
    "rxvt's Home, End and Ctrl keys": (
        b"\x1b[7~\x1b[8~\x1b[3^\x1bOa\x1b[d",
        ["home", "end", "delete", "up", "left"],
    ),
    "xterm's function keys": (b"\x1bOQ\x1bOR\x1bOS\x1b[1;2P\x1bO2S\x1b[24;5~\x1b[2~", []),
    "rxvt's function keys": (b"\x1b[11~\x1b[11^\x1b[23$\x1b[24@\x1b[34~", []),
    "Linux's function keys": (b"\x1b[[B\x1b[[E\x1b[17~\x1b[P", []),
    "PuTTY's VT100+ function keys": (b"\x1bOT\x1bOX\x1bO[", []),
    "SyncTERM's function keys": (b"\x1b[11~\x1b[15;2~\x1b[13;3~\x1b[Z", []),
    "SyncTERM's Delete, after its device attributes": (
        b"\x1b[=67;84;101;114;109;1;316c\x7f\x08",
        ["delete", "backspace"],
    ),
    "Qodem's truncated device attributes": (b"\x1b[?\x1b[1;8Rx", [CursorReport(1, 8), "x"]),
    "paste": (
        "a\x1b[200~é,\r\r\x1b[A\tb\r\n\x1b[201~\r".encode(),
        ["a", Paste("é, \x1b[A b"), "enter"],
    ),
    "SyncTERM": (b"\x1b[H\x1b[K\x1b[V\x1b[U\x1b[@", ["home", "end", "pgup", "pgdn"]),
    "PuTTY": (b"\x1b[1~\x1b[4~\x1b[5~\x1b[6~\x1b[3~", ["home", "end", "pgup", "pgdn", "delete"]),
    "rxvt shifted key": (b"\x1b[7$2", ["home", "2"]),
    "function keys": (b"\x1bOP\x1b[15~\x1b[[Ax", ["x"]),
    "alt": (b"\x1bx\x1bX", ["alt-x"] * 2),
    "two escapes": (b"\x1b\x1b[A", ["esc", "up"]),
    "escape then Enter": (b"\x1b\r\n", ["esc", "enter"]),
    "late report from nc": (b"\x1b[1;2Ra\n", [CursorReport(1, 2), "a", "enter"]),
    "click and release": (b"\x1b[<0;10;5M\x1b[<0;10;5m", [Click(9, 4)]),
    "wheel": (b"\x1b[<64;10;5M", []),
    "X10 click and release": (b"\x1b[M *%\x1b[M#*%", [Click(9, 4)]),
    "device attributes": (b"\x1b[?62;1;6c\x1b[=67;84;101;114;109;1;316cx", ["x"]),
    "mode report": (b"\x1b[4;2$yx", ["x"]),
    "string replies": (b"\x1b]0;title\x07\x1bP>|XTerm(390)\x1b\\x", ["x"]),
    "overlong sequence": (b"\x1b[" + b"1;" * 500 + b"Ax", ["x"]),
    "sequence interrupted by Enter": (b"\x1b[1\r", ["enter"]),
    "UTF-8": ("é€".encode(), ["é", "€"]),
    "broken UTF-8": (b"\xc3a\xa9\xff", ["a"]),
}


def decode_packets(*packets):
    decoder = KeyDecoder()
    return [event for packet in packets for event in decoder.feed(packet)] + decoder.flush()


@pytest.mark.parametrize(("data", "expected_events"), CASES.values(), ids=CASES)
def test_input_decodes_identically_whole_and_byte_by_byte(data, expected_events):
    assert decode_packets(data) == expected_events
    assert decode_packets(*(bytes([byte]) for byte in data)) == expected_events


@pytest.mark.parametrize(
    ("data", "key"), [(b"\x1b", "esc"), (b"\x1bO", "alt-o"), (b"\x1bP", "alt-p")]
)
def test_flush_resolves_pending_escape_to_key(data, key):
    decoder = KeyDecoder()
    assert decoder.feed(data) == []
    assert decoder.flush_timeout_seconds
    assert decoder.flush() == [key]
    assert decoder.feed(b"A") == ["A"]


def test_flush_inside_csi_sequence_preserves_arrow_key():
    decoder = KeyDecoder()
    assert decoder.feed(b"\x1b[") + decoder.flush() + decoder.feed(b"A") == ["up"]


@pytest.mark.parametrize("prefix", [b"\x1b[?", b"\x1b[M", b"\x1b[200~"])
def test_unterminated_sequence_does_not_consume_next_key(prefix):
    decoder = KeyDecoder()
    decoder.feed(prefix)
    decoder.flush()
    assert decoder.feed(b"p") == ["p"]


def test_ss3_digit_is_ignored_without_keypad_mode():
    decoder = KeyDecoder()
    decoder.has_keypad_mode = False
    assert decoder.feed(b"\x1bOt\x1bOA") == ["up"]


def test_overlong_paste_is_truncated_without_producing_keys():
    assert decode_packets(b"\x1b[200~" + b"p" * 20_000 + b"\x1b[201~x") == [
        Paste("p" * MAX_PASTE_BYTES),
        "x",
    ]


def test_high_bytes_decode_as_cp437_when_utf8_is_off():
    decoder = KeyDecoder()
    decoder.set_utf8(False)
    assert decoder.feed(b"\x82\x9c") == ["é", "£"]


INPUT_FRAGMENTS = st.sampled_from([data[:20] for data, _ in CASES.values()]) | st.binary(max_size=4)


@given(st.lists(INPUT_FRAGMENTS).map(b"".join), st.lists(st.integers(0, 120)).map(sorted))
def test_packet_boundaries_do_not_affect_events(data, split_offsets):
    packets = (
        data[start:end]
        for start, end in zip([0, *split_offsets], [*split_offsets, None], strict=True)
    )
    assert decode_packets(*packets) == decode_packets(data)


@given(st.lists(INPUT_FRAGMENTS.filter(bytes.isascii)).map(b"".join))
def test_single_byte_fast_path_matches_feed(data):
    decoder = KeyDecoder()
    events = []
    for byte in data:
        events += (
            [key] if (key := decoder.decode_single_byte(byte)) else decoder.feed(bytes([byte]))
        )
    assert events + decoder.flush() == decode_packets(data)


def test_decoder_recovers_after_random_bytes():
    rng = random.Random(1)
    alphabet = b"\x1b\x1b\x1b[[[OP]M<;$019~R\r\n\0\x07\\\xc3\xa9\xff"
    for _ in range(choose_run_size(3000, 300_000)):
        decoder = KeyDecoder()
        decoder.feed(bytes(rng.choices(alphabet, k=rng.randrange(40))))
        decoder.flush()
        assert decoder.feed(b"xxxq")[-1] == "q"


@pytest.mark.parametrize("prefix", [b"\x1b[", b"\x1bO", b"\x1b]", b"\x1bP"])
def test_unterminated_sequence_uses_bounded_memory(prefix):
    decoder = KeyDecoder()
    decoder.feed(prefix)
    tracemalloc.start()
    try:
        for _ in range(100):
            decoder.feed(b"1" * 500)
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated_bytes < 10_000
