"""Fuzzing of a running server's handshakes, messages and requests, on every transport.

Each input is served or rejected without an error in the log, and an existing call is unaffected.
"""

import asyncio
import contextlib
import json
import ssl
from pathlib import Path
from random import Random
from urllib.parse import quote

import aiohttp
import pytest

from doorserver.protocols.drop_files.parser import DropFileKind
from doorserver.protocols.relay import PROTOCOL_VERSION, MessageType, encode_message
from doorserver.relay_client.client import resolve_socket_address
from tests.support.board import wait_until
from tests.support.door_clients import BOARD_SECRET, DoorClients, add_trusted_boards
from tests.support.fuzzing import FUZZ_JSON_VALUES, FUZZ_STRINGS, mutate_bytes, split_into_chunks
from tests.support.long_run import choose_run_size
from tests.support.terminal import PASSWORD, TIMEOUT_SECONDS
from tests.support.transports import ENABLED, assert_enter_plays_one_move, run_checked_server
from tests.support.web_client import WebClient, read_until_closed

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "protocols" / "drop_file_samples"
DROP_FILES = sorted(
    path for path in SAMPLE_DIRECTORY.glob("*/*") if path.name.upper() in [*DropFileKind]
)
FUZZ_WORDS = [*FUZZ_STRINGS, "\ud800", "triple-take", "xtrn=", "[ABC]", "new", "ſ" * 200]
# Sequences that a terminal generates: cursor position reports, device attributes, status reports,
# mouse events, paste markers and window sizes.
TERMINAL_REPLIES = [
    *(b"\x1b[1;%dR" % column for column in (0, 2, 4, 8, 10**20)),
    *(b"\x1b[=67;84;101;114;109;1;312c", b"\x1b[?", b"\x1b[0n", b"\x1b[200~", b"\x1b[201~"),
    *(b"\x1b[<0;0;0M", b"\x1b[<0;99999;99999M", b"\x1b[M \0\0", b"\xff\xffss" + b"\xff" * 8),
    *(b"\xff\xffss\0\1\0\1\0\0\0\0", b"\xff\xfa\x1f\xfe\xfe\0\1\xff\xf0", b"\r", b"?", b"w"),
]


@pytest.fixture
async def multi_transport_server(multi_backend_board, monkeypatch):
    module_name = "doorserver.accounts.authenticator"
    monkeypatch.setattr(f"{module_name}.INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(
        f"{module_name}.verify_password", lambda _, value: value in (PASSWORD, BOARD_SECRET)
    )
    add_trusted_boards(multi_backend_board, "ABC")
    transport_settings = dict.fromkeys(["connect", "rlogin", "ssh", "web"], ENABLED)
    async with run_checked_server(
        multi_backend_board, **transport_settings, limits={"busy_percent": 100}
    ) as server:
        ada = await server.log_in("Ada")
        yield server
        await wait_until(lambda: len(server.connection_manager.calls) == 1)
        await assert_enter_plays_one_move(ada, multi_backend_board)


def generate_terminal_replies(rng):
    return mutate_bytes(rng, b"".join(rng.choices(TERMINAL_REPLIES, k=6)))[:500]


async def send_and_disconnect(rng, streams, handshake, payload):
    """Send `handshake`, wait briefly for a terminal query, send `payload`, and disconnect."""
    reader, writer = streams
    with contextlib.suppress(ConnectionError):
        writer.writelines(split_into_chunks(rng, handshake))
        with contextlib.suppress(TimeoutError, asyncio.IncompleteReadError):
            await asyncio.wait_for(reader.readuntil(b"\x1b["), 0.1)
        if not reader.at_eof():
            writer.write(payload)
            if writer.can_write_eof():
                writer.write_eof()
    await read_until_closed(reader)
    writer.close()


def generate_relay_messages(rng):
    drop_file = rng.choice(DROP_FILES)
    data = (
        mutate_bytes(rng, drop_file.read_bytes()) if rng.random() < 0.5 else drop_file.read_bytes()
    )
    handshake_fields = {
        "protocol": PROTOCOL_VERSION,
        "release": "1",
        "board": "ABC",
        "secret": BOARD_SECRET,
    }
    handshake_fields |= {
        "file_name": drop_file.name,
        "file_data": data[:20_000].hex(),
        "telnet": True,
    }
    key = rng.choice(
        [*handshake_fields, "terminal", "size", "game", "config", "database", "unknown"]
    )
    value = rng.choice([json.dumps(rng.choice(FUZZ_WORDS)), rng.choice(FUZZ_JSON_VALUES)])
    body = json.dumps(
        handshake_fields | {key: "?"} if rng.random() < 0.7 else handshake_fields
    ).replace('"?"', value)
    messages = [
        encode_message(MessageType.KEYS, generate_terminal_replies(rng)),
        encode_message(MessageType.WINDOW_SIZE, rng.randbytes(4)),
        encode_message(rng.choice([*MessageType]), rng.randbytes(rng.randrange(6))),
        encode_message(MessageType.INPUT_CLOSED),
    ]
    handshake_type = rng.choice([MessageType.DOOR] * 5 + [MessageType.PLAY])
    return encode_message(handshake_type, body.encode()), b"".join(messages)


@pytest.mark.parametrize("transport_name", ["socket", "connect"])
async def test_fuzzed_relay_messages_are_served_or_rejected(multi_transport_server, transport_name):
    rng = Random(1)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    for _ in range(choose_run_size(40, 1500)):
        if transport_name == "connect":
            streams = await asyncio.open_connection(
                "127.0.0.1", multi_transport_server.ports[transport_name], ssl=context
            )
        else:
            with resolve_socket_address(str(multi_transport_server.board.data_dir)) as address:
                streams = await asyncio.open_unix_connection(address)
        handshake, payload = generate_relay_messages(rng)
        await send_and_disconnect(rng, streams, handshake, payload)
    assert (
        multi_transport_server.log.find_lines("call ", "player=", "[ABC]")
        and multi_transport_server.connection_manager.rejected_counts
    )


@pytest.mark.parametrize("transport_name", ["rlogin", "link"])
async def test_fuzzed_rlogin_handshake_is_served_or_rejected(
    multi_transport_server, transport_name, tmp_path
):
    rng = Random(1)
    async with DoorClients(tmp_path) as doors:
        link = await doors.open_ssh_link(multi_transport_server)
        for _ in range(choose_run_size(40, 1500)):
            fields = [BOARD_SECRET, "[ABC]Owl", "ansi-bbs/9600"]
            index = rng.randrange(3)
            word = rng.choice(FUZZ_WORDS)[: rng.choice([250, 2000])]
            fields[index] = rng.choice([word, fields[index] + word])
            handshake = "\0".join(["", *fields, ""]).encode(errors="surrogatepass")
            handshake = mutate_bytes(rng, handshake) if rng.random() < 0.3 else handshake
            if transport_name == "link":
                streams = await link.open_connection("127.0.0.1", 513)
            else:
                streams = await asyncio.open_connection(
                    "127.0.0.1", multi_transport_server.ports[transport_name]
                )
            await send_and_disconnect(
                rng, streams, handshake[:1100], generate_terminal_replies(rng)
            )
    assert (
        multi_transport_server.log.find_lines("call ", "player=", "[ABC]Owl")
        and multi_transport_server.connection_manager.rejected_counts
    )


async def test_fuzzed_play_query_and_control_messages_end_the_call_cleanly(multi_transport_server):
    rng = Random(1)
    end_reasons = set()
    values = [
        *FUZZ_JSON_VALUES,
        "false",
        "null",
        '"w"',
        "[1, 1]",
        "[1000, 1000]",
        "[40, 20]",
        "[1, 1000]",
    ]
    async with WebClient(multi_transport_server) as web_client:
        cookie = await web_client.sign_in("Bob")
        for _ in range(choose_run_size(25, 1000)):
            query = {"tab": "a", "game": "triple-take", "hand": "", "again": ""}
            query[rng.choice([*query])] = rng.choice(FUZZ_WORDS).encode(errors="surrogatepass")
            path = "/play?" + "&".join(
                f"{key}={quote(value[:500])}" for key, value in query.items()
            )
            async with web_client.http_session.ws_connect(path, headers=cookie) as websocket:
                with contextlib.suppress(ConnectionError):
                    await websocket.send_json({"size": [80, 25]})
                    control_message = await receive_control_message(websocket)
                    while "screen" not in control_message and "end" not in control_message:
                        control_message = await receive_control_message(websocket)
                    for key in rng.choices(["size", "words", "press", "beat", "busy"], k=3):
                        await websocket.send_bytes(generate_terminal_replies(rng))
                        await websocket.send_str(f'{{"{key}": {rng.choice(values)}}}')
                    await websocket.send_str(
                        mutate_bytes(rng, b'{"press": "q"').decode("latin-1") + "?"
                    )
                while "end" not in control_message:
                    control_message = await receive_control_message(websocket)
                end_reasons.add(control_message["end"]["why"])
    assert any("cannot read" in reason for reason in end_reasons)
    assert not multi_transport_server.board.run_command("hand", "list", "--json").json


async def receive_control_message(websocket):
    while (message := await websocket.receive(TIMEOUT_SECONDS)).type is aiohttp.WSMsgType.BINARY:
        pass
    return json.loads(message.data) if isinstance(message.data, str) else {"end": {"why": ""}}


async def test_fuzzed_url_cookie_or_form_never_returns_server_error(multi_transport_server):
    rng = Random(1)
    statuses = set()
    multi_transport_server.board.play_hand("Bob")
    pages = ["/", "/account", "/players/2/2027-03", "/standings/treasure-trove/2027-03/skill"]
    pages += ["/standings/triple-take/ladder?page=1", "/static/connection.js", "/metrics"]
    async with WebClient(multi_transport_server) as web_client:
        cookie = (await web_client.sign_in("Bob"))["Cookie"]
        for _ in range(choose_run_size(150, 5000)):
            form = {"username": "Bob", "password": "guess", "again": "", "invitation": ""}
            form[rng.choice([*form])] = rng.choice(FUZZ_WORDS).encode(errors="surrogatepass")
            body = "&".join(f"{key}={quote(value)}" for key, value in form.items())
            post_line = f"POST {rng.choice(['/sign-in', '/sign-up'])}"
            host = f"127.0.0.1:{web_client.port}"
            parts = [rng.choice([post_line, f"GET {rng.choice(pages)}"]), host, cookie, host]
            parts = [part.encode() for part in parts]
            index = rng.randrange(len(parts))
            parts[index] = mutate_bytes(rng, parts[index]) if rng.random() < 0.7 else parts[index]
            request_head = (
                b"%b HTTP/1.1\r\nHost: %b\r\nCookie: %b\r\nOrigin: http://%b\r\n" % tuple(parts)
            )
            reader, writer = await web_client.open_raw_connection()
            writer.write(
                request_head + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
            )
            writer.write(body.encode())
            statuses.add((await read_until_closed(reader))[9:12])
            writer.close()
    assert {b"200", b"403", b"404"} <= statuses
    assert not any(status.startswith(b"5") for status in statuses)
