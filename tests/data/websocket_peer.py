"""A WebSocket server that shares no code with Reprise, for the tests of its client.

Prints its port, and serves until its standard input closes. Each message comes back in fragments,
with a ping among them that must be answered; b"close" closes the connection instead.
"""

import asyncio
import sys

from websockets.legacy.server import serve


async def fragments(socket, message):
    yield message[:1]
    yield b""
    await (await socket.ping(b"there?"))
    yield message[1:200]
    yield message[200:]


async def echo(socket):
    async for message in socket:
        if message == b"close":
            await socket.close(1011, "asked to")
            return
        await socket.send(fragments(socket, message))


async def main():
    async with serve(echo, "127.0.0.1", 0, subprotocols=["reprise"], max_size=None) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.get_running_loop().run_in_executor(None, sys.stdin.read)


asyncio.run(main())
