"""The sign-in, sign-up and sign-out forms and the cookie, tested with plain HTTP requests."""

import asyncio

import pytest
from sqlalchemy import select

from doorserver.accounts import authenticator, sign_ins
from doorserver.db.models import Player, SignIn
from tests.support.board import wait_until
from tests.support.terminal import PASSWORD
from tests.support.web_client import WebClient

pytestmark = pytest.mark.lowest

SIGN_UP_FIELDS = {"username": "Ada", "password": PASSWORD, "again": PASSWORD}
TRUSTED_PROXY_SETTINGS = {"proxy": {"trusted": ["127.0.0.1"]}}
FORWARDED_CLIENT_HEADERS = {"X-Forwarded-For": "192.0.2.7"}


async def is_signed_in(web_client, cookie):
    """Return whether `cookie` is signed in, and assert that the page and WebSocket agree."""
    is_page_signed_in = "data-signed-in" in (await web_client.get("/", cookie)).text
    call = await web_client.connect_play_socket(cookie)
    await wait_until(lambda: call.control_messages.keys() & {"screen", "end"})
    assert is_page_signed_in == ("screen" in call.control_messages)
    assert is_page_signed_in or call.control_messages["end"]["next"] == "sign-in"
    await call.socket.close()
    return is_page_signed_in


@pytest.mark.parametrize("settings", [TRUSTED_PROXY_SETTINGS])
async def test_cookie_has_security_attributes_and_only_its_hash_is_stored(
    server, web_client, settings
):
    server.board.ensure_player("Ada")
    https_headers = {
        "X-Forwarded-Proto": "https",
        "Host": "den.example",
        "Origin": "https://den.example",
    }
    fields = {"username": " ADA ", "password": PASSWORD}
    persistent_cookie = (
        await web_client.post_form("/sign-in", https_headers, keep="on", **fields)
    ).headers["Set-Cookie"]
    session_cookie = (await web_client.post_form("/sign-in", **fields)).headers["Set-Cookie"]
    assert persistent_cookie.startswith("__Host-doorserver=")
    common_attributes = {"HttpOnly", "SameSite=Lax", "Path=/"}
    assert set(persistent_cookie.split("; ")[1:]) == common_attributes | {
        "Secure",
        "Max-Age=7776000",
    }
    assert set(session_cookie.split("; ")[1:]) == common_attributes
    token = session_cookie.partition(";")[0].partition("=")[2]
    stored_hashes = server.board.read(lambda db: db.scalars(select(SignIn.token_hash)).all())
    assert len(stored_hashes) == 2
    assert token not in stored_hashes
    assert not await is_signed_in(
        web_client, {"Cookie": session_cookie.partition("=")[0] + "=" + stored_hashes[1]}
    )


async def test_sign_in_expiry_is_measured_from_last_visit(multi_backend_board):
    multi_backend_board.update_settings(web={"enabled": True})
    async with (
        multi_backend_board.seed_month().run_server() as server,
        WebClient(server) as web_client,
    ):
        renewed_cookie, unused_cookie = [
            await web_client.sign_in("Ada", keep="on") for _ in range(2)
        ]
        session_cookie = await web_client.sign_in("Ada")
        multi_backend_board.clock.advance_time(hours=13)
        assert not await is_signed_in(web_client, session_cookie)
        multi_backend_board.clock.advance_time(days=60)
        assert "Max-Age" in (await web_client.get("/", renewed_cookie)).headers["Set-Cookie"]
        multi_backend_board.clock.advance_time(days=60)
        assert "data-signed-in" in (await web_client.get("/", renewed_cookie)).text
        assert not await is_signed_in(web_client, unused_cookie)


async def sign_out(server, web_client, cookie):
    assert "Max-Age=0" in (await web_client.post_form("/sign-out", cookie)).headers["Set-Cookie"]


async def sign_out_everywhere(server, web_client, _):
    await web_client.post_form("/sign-out", await web_client.sign_in("Ada"), everywhere="yes")


async def test_sign_out_everywhere_with_ended_sign_in_reports_failure(server, web_client):
    ended_cookie, other_cookie = [await web_client.sign_in("Ada") for _ in range(2)]
    await sign_out(server, web_client, ended_cookie)
    response = await web_client.post_form("/sign-out", ended_cookie, everywhere="yes")
    assert response.status == 403
    assert "were not signed out" in response.text and 'action="sign-in"' in response.text
    assert await is_signed_in(web_client, other_cookie)


async def reset_password_as_sysop(server, *_):
    assert not server.board.run_command(
        "user", "password", "Ada", "--password-stdin", stdin="secret2"
    ).exit_code


async def ban_and_unban(server, *_):
    assert not any(
        server.board.run_command("user", subcommand, "Ada").exit_code
        for subcommand in ("ban", "unban")
    )


async def delete_player(server, *_):
    assert not server.board.run_command("user", "delete", "Ada", "--yes").exit_code
    assert not server.board.read(lambda db: db.scalar(select(SignIn).filter_by(player_id=1)))


@pytest.mark.parametrize(
    "revoke_sign_in",
    [sign_out, sign_out_everywhere, reset_password_as_sysop, ban_and_unban, delete_player],
)
async def test_revoking_sign_in_ends_its_call_and_keeps_other_players_signed_in(
    server, web_client, revoke_sign_in
):
    cookie, other_player_cookie = [
        await web_client.sign_in(handle, keep="on") for handle in ("Ada", "Bob")
    ]
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    await revoke_sign_in(server, web_client, cookie)
    await call.expect_disconnect()
    assert call.control_messages["end"]["next"] == "stay"
    assert not await is_signed_in(web_client, cookie)
    assert await is_signed_in(web_client, other_player_cookie)


async def test_password_change_revokes_players_sign_ins(server, web_client):
    cookie = await web_client.sign_in("Ada")
    account_authenticator = server.connection_manager.services.authenticator
    await account_authenticator.change_password(
        await account_authenticator.find_player("Ada"), "secret2"
    )
    assert not await is_signed_in(web_client, cookie)


async def test_sign_out_does_not_end_call_in_another_browser(web_client):
    phone_cookie, laptop_cookie = [await web_client.sign_in("Ada") for _ in range(2)]
    call = await web_client.connect_play_socket(laptop_cookie)
    await call.expect_text("LOBBY")
    await web_client.post_form("/sign-out", phone_cookie)
    await call.type_and_expect("1p", "Score 0")


async def test_sign_in_over_limit_revokes_oldest(server, web_client, monkeypatch):
    monkeypatch.setattr(sign_ins, "MAX_SIGN_INS_PER_PLAYER", 2)
    cookies = []
    for _ in range(3):
        server.board.clock.advance_time(seconds=1)
        cookies.append(await web_client.sign_in("Ada"))
    assert [await is_signed_in(web_client, cookie) for cookie in cookies] == [False, True, True]


@pytest.mark.parametrize("settings", [{"web": {"origins": ["*"]}}])
@pytest.mark.parametrize("origin", ["https://bbs.example.org", "http://127.0.0.1:1", "null"])
async def test_cross_origin_request_cannot_use_cookie(server, web_client, settings, origin):
    cookie = await web_client.sign_in("Ada")
    cross_origin_headers = cookie | {"Origin": origin}
    with pytest.raises(Exception, match="403"):
        await web_client.connect_play_socket(cross_origin_headers)
    for path in ("/call", "/telnet", "/", "/play"):
        call = await web_client.connect_terminal(path, cross_origin_headers)
        await call.expect_text("Handle:")
    for path in ("/sign-in", "/sign-up", "/sign-out"):
        response = await web_client.post_form(path, cross_origin_headers, **SIGN_UP_FIELDS)
        assert (response.status, response.headers.get("Set-Cookie")) == (403, None)
    assert (
        "signed-in" not in (await web_client.get("/", cookie | {"Sec-Fetch-Dest": "iframe"})).text
    )
    account_headers = (await web_client.get("/account", cross_origin_headers)).headers
    assert account_headers["Content-Security-Policy"].endswith("frame-ancestors 'none'")
    assert "Access-Control-Allow-Origin" not in account_headers
    assert await is_signed_in(web_client, cookie)


async def test_large_malformed_cookies_do_not_break_sign_in(web_client):
    sign_in_cookie = (await web_client.sign_in("Ada"))["Cookie"]
    malformed_cookies = "; ".join(f'n{index}={{"a b": "{"x" * 4000}' for index in range(10))
    assert await is_signed_in(
        web_client, {"Cookie": f"{malformed_cookies}; bare; {sign_in_cookie}; after=1"}
    )


@pytest.mark.parametrize("settings", [TRUSTED_PROXY_SETTINGS | {"limits": {"failed_logins": 2}}])
async def test_failed_sign_ins_count_towards_address_ban(
    server, web_client, caplog, monkeypatch, settings
):
    monkeypatch.setattr(authenticator, "INITIAL_DELAY_SECONDS", 0)
    server.board.ensure_player("Ada")
    for handle in ("Ada", "Nobody\0"):
        response = await web_client.post_form(
            "/sign-in", FORWARDED_CLIENT_HEADERS, username=handle, password="hunter2"
        )
        assert (response.status, "do not match" in response.text) == (403, True)
        assert "hunter2" not in response.text + caplog.text
    response = await web_client.post_form(
        "/sign-in", FORWARDED_CLIENT_HEADERS, username="Ada", password=PASSWORD
    )
    assert "not accepted at present" in response.text
    assert "Set-Cookie" not in response.headers
    assert "login-failed address=192.0.2.7 transport=web" in caplog.text
    # A ban does not end calls that were admitted earlier, so wait for it to take effect.
    await wait_until(lambda: server.connection_manager.get_rejection_reason("192.0.2.7"))
    call = await web_client.connect_play_socket(
        await web_client.sign_in("Ada") | FORWARDED_CLIENT_HEADERS
    )
    await call.expect_disconnect()
    assert call.control_messages["end"]["next"] == "stay"


@pytest.mark.parametrize(
    "settings", [TRUSTED_PROXY_SETTINGS | {"limits": {"signups_per_address": 1}}]
)
async def test_invalid_sign_up_shows_error_and_preserves_handle(server, web_client, settings):
    server.board.ensure_player("Bob")
    for invalid_fields, expected_message in (
        ({"username": "bob"}, "is taken"),
        ({"username": "sysop"}, "is reserved"),
        ({"password": "abc", "again": "abc"}, "6 to 128 characters"),
        ({"again": "another"}, "did not match"),
    ):
        response = await web_client.post_form(
            "/sign-up", FORWARDED_CLIENT_HEADERS, **SIGN_UP_FIELDS | invalid_fields
        )
        assert (response.status, expected_message in response.text) == (403, True)
        assert f'value="{(SIGN_UP_FIELDS | invalid_fields)["username"]}"' in response.text
    cookie = (
        await web_client.post_form("/sign-up", FORWARDED_CLIENT_HEADERS, **SIGN_UP_FIELDS)
    ).headers["Set-Cookie"]
    assert await is_signed_in(web_client, {"Cookie": cookie.partition(";")[0]})
    second_response = await web_client.post_form(
        "/sign-up", FORWARDED_CLIENT_HEADERS, **SIGN_UP_FIELDS | {"username": "Cy"}
    )
    assert "Too many players have signed up" in second_response.text
    assert (await web_client.post_form("/sign-up", username="x" * 9000)).status == 413


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"accounts": {"signup": "closed"}}, "not taking new players"),
        ({"accounts": {"signup": "approval"}}, "once you have the sysop"),
        ({"accounts": {"signup": "invite"}}, "invitation code is wrong"),
    ],
)
async def test_restricted_signup_mode_is_enforced(server, web_client, settings, expected_message):
    response = await web_client.post_form("/sign-up", **SIGN_UP_FIELDS)
    assert expected_message in response.text
    assert "Set-Cookie" not in response.headers
    assert (await web_client.post_form("/sign-in", **SIGN_UP_FIELDS)).status == 403
    if settings["accounts"]["signup"] == "invite":
        code = server.board.run_command("invite", "create", "--json").json["code"]
        assert (
            await web_client.post_form("/sign-up", invitation=code.lower(), **SIGN_UP_FIELDS)
        ).status == 303


@pytest.mark.parametrize(
    "settings",
    [
        TRUSTED_PROXY_SETTINGS,
        TRUSTED_PROXY_SETTINGS | {"limits": {"signups_per_address": 1}},
        TRUSTED_PROXY_SETTINGS | {"accounts": {"signup": "invite"}},
    ],
)
async def test_repeated_sign_up_creates_one_account_and_signs_in(server, web_client, settings):
    code = server.board.run_command("invite", "create", "--json").json["code"]

    def submit_form(headers=FORWARDED_CLIENT_HEADERS, **changed_fields):
        fields = SIGN_UP_FIELDS | changed_fields
        return web_client.post_form("/sign-up", headers, invitation=code, **fields)

    for response in (*await asyncio.gather(submit_form(), submit_form()), await submit_form()):
        cookie = response.headers["Set-Cookie"].partition(";")[0]
        assert "data-signed-in" in (await web_client.get("/", {"Cookie": cookie})).text
    assert server.board.read(lambda db: db.scalars(select(Player.handle)).all()) == ["Ada"]
    assert (await submit_form({"X-Forwarded-For": "192.0.2.8"})).status == 403
    assert (await submit_form(password="another", again="another")).status == 403
    server.board.clock.advance_time(minutes=6)
    assert (await submit_form()).status == 403
