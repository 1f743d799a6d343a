"""The baseline: a bare telnetlib3 server that answers each key with 100 bytes."""

import asyncio

import telnetlib3

REPLY = b"x" * 100


async def handle_connection(reader, writer):
    writer.write(b"ready")
    while keys := await reader.read(64):
        writer.write(REPLY * len(keys))
    writer.close()


async def main():
    server = await telnetlib3.create_server(
        "127.0.0.1", 0, shell=handle_connection, encoding=False, timeout=0, connect_maxwait=0.1
    )
    print(f"telnet 127.0.0.1 {server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
