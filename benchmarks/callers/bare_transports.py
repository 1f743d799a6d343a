"""Baselines for SSH and WebSocket: bare servers that answer each key with 100 bytes.

python bare_transports.py ssh|web
"""

import asyncio
import sys

import asyncssh
from aiohttp import web

REPLY = b"x" * 100


class EchoSession(asyncssh.SSHServerSession):
    def connection_made(self, channel):
        self._channel = channel

    def shell_requested(self):
        return True

    def session_started(self):
        self._channel.write(b"ready")

    def data_received(self, data, datatype):
        self._channel.write(REPLY * len(data))


class EchoServer(asyncssh.SSHServer):
    def begin_auth(self, username):
        return False

    def session_requested(self):
        return EchoSession()


async def handle_websocket(request):
    websocket = web.WebSocketResponse(compress=False)
    await websocket.prepare(request)
    await websocket.send_bytes(b"ready")
    async for message in websocket:
        if message.type is web.WSMsgType.BINARY:
            await websocket.send_bytes(REPLY * len(message.data))
    return websocket


async def main(transport_name):
    if transport_name == "ssh":
        host_key = asyncssh.generate_private_key("ssh-ed25519")
        server = await asyncssh.create_server(
            EchoServer, "127.0.0.1", 0, server_host_keys=[host_key], encoding=None
        )
    else:
        server = await asyncio.get_running_loop().create_server(
            web.Server(handle_websocket), "127.0.0.1", 0
        )
    # `run_server_process` reads the port from this line, whatever the transport is.
    print(f"telnet 127.0.0.1 {server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
