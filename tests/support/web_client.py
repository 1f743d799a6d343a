"""An HTTP and WebSocket client for the server's web port."""

import asyncio
import base64
import json
from types import SimpleNamespace

import aiohttp

from tests.support.terminal import PASSWORD, TIMEOUT_SECONDS, TerminalClient

# The first byte of a WebSocket frame: the FIN bit and the opcode.
PING_FRAME = 0x89
BINARY_FRAME = 0x82
CONTINUATION_FRAME = 0x00
_MASK_BIT = 0x80


def build_upgrade_request(path):
    return (
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
        "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}\r\n\r\n"
    ).encode()


def build_websocket_frame(first_byte, payload=b""):
    """Return a WebSocket frame with a zero mask. `payload` must be under 126 bytes."""
    return bytes([first_byte, _MASK_BIT | len(payload), 0, 0, 0, 0]) + payload


async def read_until_closed(reader):
    """Return all bytes received before the server closes the connection."""
    received = b""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        try:
            while data := await reader.read(65536):
                received += data
        except ConnectionError:
            pass
    return received


async def _read_response(response):
    body = await response.text(errors="replace")
    return SimpleNamespace(status=response.status, text=body, headers=response.headers)


class WebClient:
    def __init__(self, server, host="127.0.0.1"):
        self.server = server
        self.port = server.ports["web"]
        self.origin = f"http://{host}:{self.port}"
        self.http_session = aiohttp.ClientSession(self.origin)
        self._tasks = []
        self._writers = []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        for writer in self._writers:
            writer.close()
        await self.http_session.close()

    async def get(self, path, headers=None):
        return await _read_response(
            await self.http_session.get(path, headers=headers, allow_redirects=False)
        )

    async def post_form(self, path, headers=None, **fields):
        """POST `fields` as a form, with a same-origin `Origin` header."""
        headers = {"Origin": self.origin} | (headers or {})
        return await _read_response(
            await self.http_session.post(path, data=fields, headers=headers, allow_redirects=False)
        )

    async def sign_in(self, handle, **fields):
        """Sign in as `handle`, who is created if necessary, and return the `Cookie` header."""
        self.server.board.ensure_player(handle)
        response = await self.post_form("/sign-in", username=handle, password=PASSWORD, **fields)
        return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}

    def rename_cookie(self, cookie, issuing_client):
        """Return `cookie` under the name that it has on this client's port."""
        return {"Cookie": cookie["Cookie"].replace(str(issuing_client.port), str(self.port), 1)}

    async def connect_play_socket(self, cookie, query="tab=a", size=(80, 25), draft=None):
        """Return a terminal on the `/play` WebSocket that accumulates JSON control messages."""
        terminal = await self.connect_terminal(f"/play?{query}", cookie)
        await terminal.socket.send_json({"size": size, "draft": draft})
        return terminal

    async def open_raw_connection(self, source="127.0.0.1"):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", self.port, local_addr=(source, 0)
        )
        self._writers.append(writer)
        return reader, writer

    async def open_raw_websocket(self, path):
        """Return the streams of a WebSocket, for frames that a client library would not send."""
        reader, writer = await self.open_raw_connection()
        writer.write(build_upgrade_request(path))
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101")
        return reader, writer

    async def connect_terminal(self, path="/call", headers=None, protocols=(), **options):
        """Return a terminal over a WebSocket, which is available as its `socket` attribute."""
        socket = await self.http_session.ws_connect(
            path, headers=headers, protocols=protocols, compress=15
        )
        reader = asyncio.StreamReader()
        send_queue = asyncio.Queue()
        writer = SimpleNamespace(
            write=send_queue.put_nowait, is_closing=lambda: socket.closed, close=lambda: None
        )
        terminal = TerminalClient(reader, writer, telnet=path in ("/", "/telnet"), **options)
        terminal.socket = socket
        terminal.disconnect_message = None
        terminal.control_messages = {}
        terminal.replies_to_heartbeats = True

        async def receive_messages():
            async for message in socket:
                if message.type is aiohttp.WSMsgType.TEXT and path.startswith("/play"):
                    control_message = json.loads(message.data)
                    terminal.control_messages |= control_message
                    if "beat" in control_message and terminal.replies_to_heartbeats:
                        await socket.send_json(control_message)
                elif message.type is aiohttp.WSMsgType.TEXT:
                    terminal.disconnect_message = message.data
                elif message.type is aiohttp.WSMsgType.BINARY:
                    reader.feed_data(message.data)
            reader.feed_eof()

        async def send_messages():
            while not socket.closed:
                await socket.send_bytes(await send_queue.get())

        self._tasks += [
            asyncio.create_task(receive_messages()),
            asyncio.create_task(send_messages()),
        ]
        self.server.terminals.append(terminal)
        return terminal
