import pytest
from hypothesis import given, strategies as st

from doorserver.protocols.rlogin import create_rlogin_input_filter
from doorserver.protocols.telnet import create_telnet_input_filter


def feed_bytewise(create_filter, data):
    control_filter = create_filter(lambda *_: None)
    return b"".join(control_filter.feed(bytes([byte])) for byte in data)


@pytest.mark.parametrize(
    ("create_filter", "message"),
    [
        (create_rlogin_input_filter, b"\xff\xffss\x00\r\x00q\xff\xff\x00\n"),
        (create_rlogin_input_filter, b"\xff"),
        (create_telnet_input_filter, b"\xff\xfa\x1f\x00P\x00\xff\xff\xff\xf0"),
        (create_telnet_input_filter, b"\xff\xfb\n"),
        (create_telnet_input_filter, b"\xff\xf1"),
        (create_telnet_input_filter, b"\xff\xff"),
    ],
)
def test_control_message_is_removed_from_keys(create_filter, message):
    data = b"a" + message + b"b"
    assert create_filter(lambda *_: None).feed(data) == b"ab"
    assert feed_bytewise(create_filter, data) == b"ab"


def test_unterminated_subnegotiation_is_not_buffered_without_limit():
    assert feed_bytewise(create_telnet_input_filter, b"\xff\xfa" + b"x" * 300 + b"key").endswith(
        b"key"
    )


@given(
    st.sampled_from([create_rlogin_input_filter, create_telnet_input_filter]),
    st.lists(st.sampled_from([b"\xff", b"\xff\xffss", b"\xfa", b"\xf0", b"\xfd", b"s", b"abc"])),
)
def test_output_is_independent_of_packet_boundaries(create_filter, chunks):
    data = b"".join(chunks)
    assert create_filter(lambda *_: None).feed(data) == feed_bytewise(create_filter, data)
