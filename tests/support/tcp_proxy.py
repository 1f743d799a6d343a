"""A TCP proxy that simulates network failures between a client and the server."""

import asyncio
from contextlib import suppress


class FaultInjectingProxy:
    """A proxy that listens on `port` and forwards to `target_port`, both on loopback."""

    def __init__(self, target_port):
        self.target_port = target_port
        self._writers = set()
        self._tasks = set()
        self._forwarding_enabled = asyncio.Event()
        self._forwarding_enabled.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._handle_connection, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.abort_connections()
        self.resume_forwarding()
        await asyncio.gather(*self._tasks)

    def abort_connections(self):
        for writer in self._writers:
            writer.transport.abort()

    def pause_forwarding(self):
        """Hold all data until `resume_forwarding`, as TCP does during an outage."""
        self._forwarding_enabled.clear()

    def resume_forwarding(self):
        self._forwarding_enabled.set()

    async def _handle_connection(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self._writers.add(writer)
        with suppress(OSError):
            target_reader, target_writer = await asyncio.open_connection(
                "127.0.0.1", self.target_port
            )
            self._writers.add(target_writer)
            await asyncio.gather(
                self._forward_stream(reader, target_writer),
                self._forward_stream(target_reader, writer),
            )
        writer.close()

    async def _forward_stream(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                await self._forwarding_enabled.wait()
                if not writer.is_closing():
                    writer.write(data)
        await self._forwarding_enabled.wait()
        writer.close()
