import pytest
from hypothesis import given, strategies as st

from doorserver.db.models import Board
from doorserver.protocols.rlogin import MAX_GREETING_BYTES, RloginGreeting, parse_greeting
from doorserver.transports.rlogin_identity import find_board_claim
from doorserver.utils.errors import RequestError

FIELD_STRATEGY = st.binary(max_size=60).map(lambda field: field.replace(b"\0", b""))


@pytest.mark.parametrize(
    ("data", "greeting"),
    [
        (b"\0pass\0Ada\0xterm/38400\0", RloginGreeting("pass", "Ada", "xterm")),
        (b"\0\0\0\0", RloginGreeting("", "", "")),
        (b"\0\0Ren\x82e\0xtrn=ttrove\0", RloginGreeting("", "Renée", "xtrn=ttrove")),
        (b"\0\0Ren\xc3\xa9e\0\x1bvt\r\n/\0", RloginGreeting("", "Renée", "vt")),
    ],
)
def test_valid_greeting_is_parsed(data, greeting):
    assert parse_greeting(data) == (greeting, b"")


@given(FIELD_STRATEGY, FIELD_STRATEGY, FIELD_STRATEGY, st.binary(max_size=9))
def test_greeting_completes_at_fourth_nul_and_preserves_following_keys(
    first_field, second_field, terminal, keys
):
    data = b"\0".join([b"", first_field, second_field, terminal, b""])
    assert all(parse_greeting(data[:end]) is None for end in range(len(data)))
    assert parse_greeting(data + keys) == (parse_greeting(data)[0], keys)


@given(st.lists(st.one_of(st.binary(), st.sampled_from([b"\0", b"\xff\xfe", b"x" * 400]))))
def test_arbitrary_bytes_stay_within_the_size_limit(chunks):
    data = b"\0" + b"".join(chunks)
    try:
        parsed = parse_greeting(data)
    except RequestError:
        assert len(data) >= MAX_GREETING_BYTES
    else:
        assert len(data) - len(parsed[1] if parsed else b"") <= MAX_GREETING_BYTES


def test_tag_in_real_name_does_not_claim_another_board():
    untagged = Board(tag="SYNC", allow=["192.0.2.1"], name_field=1)
    other = Board(tag="ABC", allow=["192.0.2.2"], name_field=2)
    greeting = RloginGreeting("Owl", "[ABC]Lark", "")
    claim = find_board_claim(greeting, "192.0.2.1", [other, untagged])
    assert (claim.board, claim.alias) == (untagged, "Owl")
    assert "Owl" not in repr((greeting, claim))
