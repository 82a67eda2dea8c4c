"""A client that follows docs/protocol.md, and shares no code with Reprise.

Usage: protocol_client.py URL GRAPH_ID, with the token in REPRISE_TOKEN. It replays the tests' step,
sum = x . y and w += rate * sum, and loses its connection on the way.
"""

import asyncio
import io
import os
import struct
import sys

from websockets.legacy.client import connect

HELLO, CLOSE, UPLOAD, EXECUTE, READ, DESCRIBE_SLOTS = 0x01, 0x02, 0x04, 0x0A, 0x10, 0x28
HEARTBEAT, FATAL, ERROR, RECEIPT = 0x80, 0x81, 0x82, 0x8C
TOKEN, RESUMABLE, SESSION, RECEIVED = 1, 2, 3, 4
F32 = 12


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def numbers(*values):
    return b"".join(map(number, values))


def option(tag, value):
    return numbers(tag, len(value)) + value


class Fields(io.BytesIO):
    def number(self):
        value = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def sized(self):
        return self.read(self.number())

    def options(self):
        found = {}
        while self.tell() < len(self.getvalue()):
            tag = self.number()
            found[tag] = self.sized()
        return found


class ServerError(Exception):
    pass


class Session:
    def __init__(self, url):
        self.url = url
        self.secret = b""
        self.requests = []
        self.replies = 0

    async def connect(self):
        self.socket = await connect(self.url, subprotocols=["reprise"], max_size=None)
        await self.socket.send(
            bytes([HELLO])
            + numbers(1, 0, 1000)
            + option(TOKEN, os.environ["REPRISE_TOKEN"].encode())
            + option(RESUMABLE, numbers(1))
            + option(SESSION, self.secret)
            + option(RECEIVED, numbers(self.replies))
        )
        _, welcome = await self.receive()
        welcome.number(), welcome.number()
        options = welcome.options()
        self.secret = options[SESSION]
        for request in self.requests[Fields(options.get(RECEIVED, b"\0")).number() :]:
            await self.socket.send(request)

    async def receive(self):
        while (message := await self.socket.recv())[0] in (HEARTBEAT, RECEIPT):
            pass
        fields = Fields(message[1:])
        if message[0] == FATAL:
            raise ServerError(fields.number(), fields.read().decode())
        return message[0], fields

    async def send(self, kind, fields=b""):
        self.requests.append(bytes([kind]) + fields)
        await self.socket.send(self.requests[-1])

    async def reply(self):
        kind, fields = await self.receive()
        self.replies += 1
        if kind == ERROR:
            raise ServerError(fields.number(), fields.read().decode())
        return fields

    async def slots(self, graph):
        """Maps each name to its kind, index and type."""
        await self.send(DESCRIBE_SLOTS, graph)
        fields = await self.reply()
        found = {}
        for kind in range(7):
            for index in range(fields.number()):
                name, type_text, _ = fields.sized(), fields.sized(), fields.number()
                found[name.decode()] = (kind, index, type_text.decode())
        return found

    async def upload(self, tensor, shape, values):
        elements = struct.pack(f"<{len(values)}f", *values)
        await self.send(UPLOAD, numbers(tensor, F32, len(shape), *shape) + elements)

    async def execute(self, replay, repeat, bindings=(), graph=b""):
        listed = b"".join(numbers(*binding) for binding in bindings)
        head = numbers(replay, repeat, len(bindings))
        await self.send(EXECUTE, head + listed + numbers(0, bool(graph)) + graph)

    async def item(self):
        array = await self.reply()
        assert (array.number(), array.number()) == (F32, 0)
        return struct.unpack("<f", array.read())[0]

    async def read(self, tensor):
        await self.send(READ, numbers(tensor))
        return await self.item()


async def main(url, graph):
    session = Session(url)
    await session.connect()
    slots = await session.slots(graph)
    print(", ".join(f"{name} {slot[2]}" for name, slot in slots.items()))

    (half,) = struct.unpack("<I", struct.pack("<f", 0.5))
    values = {"x": 1, "y": 2, "w": 3, "sum": 4, "rate": half, "batch": 3}
    await session.upload(values["x"], [3], [1, 2, 3])
    await session.upload(values["y"], [3], [4, 5, 6])
    await session.upload(values["w"], [], [0])
    await session.execute(1, 3, [(*slots[name][:2], values[name]) for name in slots], graph)
    print("sum", await session.read(values["sum"]), "w", await session.read(values["w"]))

    await session.execute(1, 1)
    await session.send(READ, numbers(values["w"]))
    session.socket.transport.abort()
    await session.connect()
    print("after resuming w", await session.item())

    try:
        await session.read(99)
    except ServerError as error:
        print("error", error.args[0])
    await session.send(CLOSE)
    await session.reply()
    await session.socket.close()


asyncio.run(main(sys.argv[1], bytes.fromhex(sys.argv[2])))
