"""A small client that follows docs/protocol.md and shares no code with Reprise.

Usage: REPRISE_TOKEN=TOKEN protocol_client.py URL GRAPH_ID

GRAPH_ID, in hexadecimal, names a graph in the server's cache that computes sum = x . y and
w += rate * sum.
"""

import asyncio
import io
import os
import struct
import sys
from urllib.parse import urlsplit

from websockets.legacy.client import connect

HELLO, CLOSE, UPLOAD, EXECUTE, READ, DESCRIBE_SLOTS = 0x01, 0x02, 0x04, 0x0A, 0x10, 0x28
HEARTBEAT, FATAL, ERROR, DONE, WELCOME = 0x80, 0x81, 0x82, 0x83, 0x84
ARRAY, RECEIPT, SLOTS = 0x86, 0x8C, 0x8E
TOKEN, RESUMABLE, SESSION, RECEIVED = 1, 2, 3, 4
VERSION, DEVICE, HEARTBEAT_MS, TIMEOUT_S = 1, 0, 1000, 10
F32, SLOT_KINDS = 12, 7
REPLAY, X, Y, W, SUM, MISSING = 1, 1, 2, 3, 4, 99


def numbers(*values):
    out = bytearray()
    for value in values:
        rest = value
        while rest >= 0x80:
            out.append(rest & 0x7F | 0x80)
            rest >>= 7
        out.append(rest)
    return bytes(out)


def option(tag, value):
    return numbers(tag, len(value)) + value


class Reader(io.BytesIO):
    def number(self):
        value = shift = 0
        while True:
            byte = self.read(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def sized(self):
        return self.read(self.number())

    def options(self):
        found = {}
        while self.tell() < len(self.getvalue()):
            tag = self.number()
            found[tag] = self.sized()
        return found


class Session:
    """Keeps every request and never acknowledges, which suits a short session."""

    def __init__(self, url, token):
        parts = urlsplit(url)
        host = parts.netloc if parts.port else f"{parts.netloc}:7411"
        self.url = f"{parts.scheme}://{host}/"
        self.token = token
        self.socket = None
        self.secret = b""
        self.requests = []
        self.replies = 0

    async def open(self):
        """Opens the session, or resumes it if it has been open before."""
        self.socket = await connect(
            self.url, subprotocols=["reprise"], compression=None, max_size=None
        )
        hello = bytes([HELLO]) + numbers(VERSION, DEVICE, HEARTBEAT_MS)
        hello += option(TOKEN, self.token) + option(RESUMABLE, numbers(1))
        if self.secret:
            hello += option(SESSION, self.secret) + option(RECEIVED, numbers(self.replies))
        await self.socket.send(hello)
        welcome = await self.receive(WELCOME)
        version, _size_limit = welcome.number(), welcome.number()
        if version != VERSION:
            raise RuntimeError(f"unknown version {version}")
        options = welcome.options()
        self.secret = self.secret or options[SESSION]
        received = Reader(options.get(RECEIVED) or numbers(0)).number()
        for request in self.requests[received:]:
            await self.socket.send(request)

    async def send(self, kind, fields=b""):
        self.requests.append(bytes([kind]) + fields)
        await self.socket.send(self.requests[-1])

    async def receive(self, expected):
        kind = HEARTBEAT
        while kind in (HEARTBEAT, RECEIPT):
            message = await asyncio.wait_for(self.socket.recv(), TIMEOUT_S)
            kind, fields = message[0], Reader(message[1:])
        if kind not in (WELCOME, FATAL):
            self.replies += 1
        if kind == expected:
            return fields
        if kind in (ERROR, FATAL):
            raise RuntimeError(f"code {fields.number()}: {fields.read().decode()}")
        raise RuntimeError(f"expected reply {expected:#x}, got {kind:#x}")

    async def slots(self, graph_id):
        """Returns the name, type, kind and index of every slot."""
        await self.send(DESCRIBE_SLOTS, graph_id)
        reply = await self.receive(SLOTS)
        slots = []
        for kind in range(SLOT_KINDS):
            for index in range(reply.number()):
                name, type_name, _dtype = reply.sized(), reply.sized(), reply.number()
                slots.append((name.decode(), type_name.decode(), kind, index))
        return slots

    async def upload(self, tensor, shape, values):
        elements = struct.pack(f"<{len(values)}f", *values)
        await self.send(UPLOAD, numbers(tensor, F32, len(shape), *shape) + elements)

    async def execute(self, repeat, bindings=(), graph_id=b""):
        fields = numbers(REPLAY, repeat, len(bindings))
        fields += b"".join(numbers(*binding) for binding in bindings)
        await self.send(EXECUTE, fields + numbers(0, 1 if graph_id else 0) + graph_id)

    async def receive_float(self):
        array = await self.receive(ARRAY)
        if (array.number(), array.number()) != (F32, 0):
            raise RuntimeError("expected an f32 of rank 0")
        return struct.unpack("<f", array.read())[0]


async def main(url, graph_id):
    session = Session(url, os.fsencode(os.environ.get("REPRISE_TOKEN", "")))
    await session.open()
    slots = await session.slots(graph_id)
    print(", ".join(f"{name} {type_name}" for name, type_name, _, _ in slots))

    await session.upload(X, [3], [1, 2, 3])
    await session.upload(Y, [3], [4, 5, 6])
    await session.upload(W, [], [0])
    rate = int.from_bytes(struct.pack("<f", 0.5), "little")
    values = {"x": X, "y": Y, "w": W, "sum": SUM, "rate": rate, "batch": 3}
    bindings = [(kind, index, values[name]) for name, _, kind, index in slots]
    await session.execute(3, bindings, graph_id)
    await session.send(READ, numbers(SUM))
    await session.send(READ, numbers(W))
    print("sum", await session.receive_float(), "w", await session.receive_float())

    await session.execute(1)
    await session.send(READ, numbers(W))
    session.socket.transport.abort()
    await session.open()
    print("after resuming w", await session.receive_float())

    await session.send(READ, numbers(MISSING))
    print("error", (await session.receive(ERROR)).number())

    await session.send(CLOSE)
    await session.receive(DONE)
    await session.socket.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1], bytes.fromhex(sys.argv[2])))
