"""Origin checks, and client addresses behind reverse proxies."""

import aiohttp
import pytest

from doorserver.utils.errors import RequestError

with_trusted_proxy = pytest.mark.parametrize(
    "settings", [{"proxy": {"trusted": ["127.0.0.1", "10.0.0.0/8"]}}]
)
with_allowed_origin = pytest.mark.parametrize(
    "settings", [{"web": {"origins": ["HTTPS://bbs.example.org:443/"]}}]
)


async def is_call_admitted(web_client, headers, path="/call"):
    try:
        await (await web_client.connect_terminal(path, headers)).expect_text("Handle:")
    except aiohttp.WSServerHandshakeError as error:
        assert error.status == 403
        return False
    return True


@with_allowed_origin
@pytest.mark.parametrize("path", ["/call", "/telnet", "/"])
async def test_websocket_is_admitted_only_from_own_or_listed_origin(
    web_client, settings, caplog, path
):
    for origin in (web_client.origin, "https://bbs.example.org"):
        assert await is_call_admitted(web_client, {"Origin": origin}, path)
    for origin in (
        "null",
        "",
        "http://127.0.0.1",
        f"{web_client.origin}.example.net",
        "http://bbs.example.org",
        "https://bbs.example.org.example.net",
    ):
        assert not await is_call_admitted(web_client, {"Origin": origin}, path)
    assert "nor in web.origins" in caplog.text


@pytest.mark.parametrize("settings", [{"web": {"origins": ["*"]}}])
async def test_wildcard_origin_admits_any_site(web_client, settings):
    assert await is_call_admitted(web_client, {"Origin": "https://anywhere.example"})


@pytest.mark.parametrize("origin", ["example.org", "https://example.org/bbs", "https://a; b"])
def test_malformed_origin_setting_is_rejected(board, origin):
    board.update_settings(web={"origins": [origin]})
    with pytest.raises(RequestError, match=r"web\.origins.*a site with no path"):
        board.open_installation()


@with_allowed_origin
async def test_listed_origin_gets_frame_and_cors_permissions(web_client, settings):
    listed_origin = "https://bbs.example.org"
    policy = (await web_client.get("/")).headers["Content-Security-Policy"]
    assert policy.endswith(f"frame-ancestors 'self' {listed_origin}")
    for origin, expected_header in ((listed_origin, listed_origin), ("https://example.net", None)):
        response = await web_client.get("/standings/triple-take.json", {"Origin": origin})
        assert response.headers.get("Access-Control-Allow-Origin") == expected_header


async def test_forwarded_headers_from_untrusted_peer_are_not_trusted(server, web_client, caplog):
    assert not await is_call_admitted(web_client, {"X-Forwarded-For": "192.0.2.7"})
    assert "address=127.0.0.1" in caplog.text
    assert "not in proxy.trusted" in caplog.text
    assert not await is_call_admitted(
        web_client, {"Origin": "http://a.test", "X-Forwarded-Host": "a.test"}
    )
    terminal = await web_client.connect_terminal(headers={"X-Forwarded-Proto": "https"})
    await terminal.type_and_expect("new\r", "SIGN UP", "does not encrypt")


@with_trusted_proxy
@pytest.mark.parametrize("path", ["/call", "/telnet"])
async def test_client_address_is_last_untrusted_forwarded_hop(server, web_client, settings, path):
    for header_values, address in (
        (["192.0.2.7"], "192.0.2.7"),
        (["127.0.0.1, 192.0.2.7, 10.1.1.1"], "192.0.2.7"),
        (["made up", "192.0.2.7:4711"], "192.0.2.7"),
        (["2001:DB8::7"], "2001:db8::7"),
        (["[2001:db8::7]:4711"], "2001:db8::7"),
        (["::ffff:192.0.2.7"], "192.0.2.7"),
    ):
        assert await is_call_admitted(
            web_client, [("X-Forwarded-For", header_value) for header_value in header_values], path
        )
        assert list(server.connection_manager.calls)[-1].address == address


@with_trusted_proxy
@pytest.mark.parametrize("hops", ["unknown", "", "192.0.2.7,", "192.0.2.999", "[]"])
async def test_invalid_forwarded_address_is_rejected(web_client, settings, caplog, hops):
    assert not await is_call_admitted(web_client, {"X-Forwarded-For": hops})
    assert "not an address" in caplog.text


@pytest.mark.parametrize(
    "settings", [{"proxy": {"trusted": ["127.0.0.1"]}, "limits": {"calls_per_address": 1}}]
)
async def test_per_address_limit_uses_forwarded_address(web_client, settings):
    assert await is_call_admitted(web_client, {"X-Forwarded-For": "192.0.2.7"})
    second_terminal = await web_client.connect_terminal(headers={"X-Forwarded-For": "192.0.2.7"})
    assert "too many calls from your address" in await second_terminal.expect_disconnect()
    assert await is_call_admitted(web_client, {"X-Forwarded-For": "192.0.2.8"})


@with_trusted_proxy
async def test_trusted_proxy_sets_host_and_encryption(web_client, settings):
    headers = {
        "Origin": "https://play.example.org",
        "X-Forwarded-For": "192.0.2.7",
        "X-Forwarded-Host": "play.example.org",
        "X-Forwarded-Proto": "https",
    }
    terminal = await web_client.connect_terminal(headers=headers)
    assert "encrypt" not in await terminal.type_and_expect("new\r", "SIGN UP", "Handle:")


@with_trusted_proxy
async def test_metrics_request_through_local_proxy_is_forbidden(web_client, settings):
    assert (await web_client.get("/metrics")).status == 200
    for headers in (
        {"X-Forwarded-For": "192.0.2.7"},
        {"X-Forwarded-For": "127.0.0.1, 192.0.2.7"},
        {"X-Real-IP": "192.0.2.7"},
        {"Forwarded": "for=192.0.2.7"},
        {"Host": "play.example.org"},
    ):
        assert (await web_client.get("/metrics", headers)).status == 403


@pytest.mark.parametrize("settings", [{"web": {"metrics_from": ["192.0.2.0/24"]}}])
async def test_metrics_request_outside_metrics_from_is_rejected(web_client, settings):
    assert "web.metrics_from" in (await web_client.get("/metrics")).text
