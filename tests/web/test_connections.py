"""Limits on the count, size and duration of HTTP connections."""

import pytest

from doorserver.web import connections
from tests.support.web_client import read_until_closed

HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def send_health_request(streams):
    reader, writer = streams
    writer.write(HEALTH_REQUEST)
    await reader.readuntil(b"ok\n")
    return streams


@pytest.mark.parametrize(
    ("request_bytes", "expected_log_text"),
    [
        (b"\x16\x03\x01 hunter2\r\n\r\n", "not HTTP"),
        (b"GET /?hunter2" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", "too long"),
        (b"GET / HTTP/1.1\r\n" + b"Cookie: hunter2%s\r\n" % (b"a" * 4000) * 20, "too long"),
    ],
    ids=["not http", "long line", "endless headers"],
)
async def test_malformed_request_is_logged_with_cause_and_without_content(
    web_client, caplog, request_bytes, expected_log_text
):
    reader, writer = await web_client.open_raw_connection()
    writer.write(request_bytes)
    await read_until_closed(reader)
    assert expected_log_text in caplog.text
    assert "hunter2" not in caplog.text


async def test_request_timeout_closes_http_connections_but_not_calls(
    web_client, caplog, monkeypatch
):
    call = await web_client.connect_terminal()
    await call.expect_text("Handle:")
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_SECONDS", 0.5)
    silent_reader, _ = await web_client.open_raw_connection()
    slow_reader, slow_writer = await web_client.open_raw_connection()
    idle_reader, idle_writer = await web_client.open_raw_connection()
    slow_writer.write(HEALTH_REQUEST[:20])
    idle_writer.write(HEALTH_REQUEST)
    for reader in (silent_reader, slow_reader, idle_reader):
        await read_until_closed(reader)
    assert "not finished in time" in caplog.text
    await call.type_and_expect("Ada", "Ada")


async def test_connection_limit_evicts_least_recently_used_and_excludes_calls(
    web_client, monkeypatch
):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_SECONDS", 3600)
    call = await web_client.connect_terminal()
    await call.expect_text("Handle:")
    first_streams = await send_health_request(await web_client.open_raw_connection())
    second_reader, _ = await send_health_request(await web_client.open_raw_connection())
    await send_health_request(first_streams)
    await send_health_request(await web_client.open_raw_connection())
    await read_until_closed(second_reader)
    await send_health_request(first_streams)
    await call.type_and_expect("Ada", "Ada")


async def test_per_address_limit_rejects_only_that_address(web_client, caplog, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS_PER_ADDRESS", 1)
    await send_health_request(await web_client.open_raw_connection("127.0.0.2"))
    await read_until_closed((await web_client.open_raw_connection("127.0.0.2"))[0])
    assert "Too many connections from one address" in caplog.text
    await send_health_request(await web_client.open_raw_connection("127.0.0.3"))


@pytest.mark.parametrize("length", [80_000, 1_000_000])
async def test_oversized_form_gets_status_413(web_client, length):
    response = await web_client.post_form("/sign-in", username="x" * length)
    assert response.status == 413
