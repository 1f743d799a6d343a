"""Clients for a narrow window, SSH and the play page, with the interface of `TelnetClient`."""

import asyncio
from types import SimpleNamespace

import aiohttp
import asyncssh

from benchmarks.callers.board import PASSWORD
from benchmarks.callers.client import TelnetClient

_DO_NAWS = (b"\xfd", b"\x1f")
_WILL_NAWS_40_BY_24 = b"\xff\xfb\x1f\xff\xfa\x1f\x00\x28\x00\x18\xff\xf0"


class NarrowClient(TelnetClient):
    """A telnet client with a window of 40 columns."""

    def data_received(self, data):
        if _DO_NAWS not in self._negotiated_options:
            self._negotiated_options.add(_DO_NAWS)
            self.transport.write(_WILL_NAWS_40_BY_24)
        super().data_received(data)


class WordsClient(TelnetClient):
    """A telnet client that selects words mode before it logs in."""

    async def log_in(self, handle, keys, expected):
        await self.send_and_wait(b"", b"Handle:")
        await self.send_and_wait(b"words\r", b"Words are on")
        await self.send_and_wait(f"{handle}\r{PASSWORD}\r{keys}".encode(), expected)


class SshClient(TelnetClient, asyncssh.SSHClientSession):
    """An SSH session for the user name that leads to the title screen."""

    @classmethod
    async def connect(cls, port):
        connection = await asyncssh.connect(
            "127.0.0.1",
            port,
            username="bbs",
            known_hosts=None,
            client_keys=None,
            agent_path=None,
            config=None,
        )
        _, client = await connection.create_session(
            lambda: cls(is_silent=False), term_type="xterm", term_size=(80, 24), encoding=None
        )
        return client

    def connection_made(self, channel):
        self.transport = SimpleNamespace(write=channel.write, abort=channel.get_connection().abort)

    def data_received(self, data, datatype):
        super().data_received(data)

    def eof_received(self):
        return False


class BrowserClient(TelnetClient):
    """The play page's WebSocket. It reports its size, and replies to heartbeats."""

    @classmethod
    async def connect(cls, port):
        client = cls(is_silent=False)
        outgoing_data = asyncio.Queue()
        task = asyncio.create_task(client._run_websocket(port, outgoing_data))
        client.transport = SimpleNamespace(write=outgoing_data.put_nowait, abort=task.cancel)
        return client

    async def _run_websocket(self, port, outgoing_data):
        async def send_data():
            while True:
                if data := await outgoing_data.get():
                    await websocket.send_bytes(data)

        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"http://127.0.0.1:{port}/play") as websocket,
            asyncio.TaskGroup() as tasks,
        ):
            await websocket.send_json({"size": [80, 24]})
            sender = tasks.create_task(send_data())
            async for message in websocket:
                if message.type is aiohttp.WSMsgType.BINARY:
                    self.data_received(message.data)
                elif "beat" in message.json():
                    await websocket.send_json({"beat": True})
            sender.cancel()
        self.is_closed = True
