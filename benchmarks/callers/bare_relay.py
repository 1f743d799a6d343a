"""The baseline for hosted doors: asyncio relaying bytes between a socket and a program's pty."""

import asyncio
import os
import subprocess
import sys


class PtyRelayProtocol(asyncio.Protocol):
    def connection_made(self, transport):
        self.master_fd, slave_fd = os.openpty()
        self.process = subprocess.Popen(sys.argv[1:], stdin=slave_fd, stdout=slave_fd)
        os.close(slave_fd)
        asyncio.get_running_loop().add_reader(
            self.master_fd, lambda: transport.write(os.read(self.master_fd, 4096))
        )

    def data_received(self, data):
        os.write(self.master_fd, data)

    def connection_lost(self, exc):
        asyncio.get_running_loop().remove_reader(self.master_fd)
        os.close(self.master_fd)
        self.process.wait()


async def main():
    server = await asyncio.get_running_loop().create_server(PtyRelayProtocol, "127.0.0.1", 0)
    print(f"telnet 127.0.0.1 {server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
