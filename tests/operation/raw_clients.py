"""Clients that speak the three protocols by hand, so that a test decides when bytes move."""

import contextlib
import http.client
import re
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

import bson
import pytest

CAP_SECONDS = 90
STARTUP = b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0"
KEYSPACE = "CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}"


def post(server: Any, path: str, body: Any, method: str = "POST", **headers: str) -> str:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.influx_port, timeout=CAP_SECONDS)) as client:
        client.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = client.getresponse()
        return f"{response.status} {response.read().decode()}"


def metric(server: Any, name: str) -> int:
    text = post(server, "/metrics", None, "GET")
    return int(re.findall(rf"^trefoil_{re.escape(name)} (\d+)", text, re.MULTILINE)[0])


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + CAP_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def connect(port: int) -> socket.socket:
    """A small buffer soon stalls the server's writes, if the client does not read."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(CAP_SECONDS)
    client.connect(("127.0.0.1", port))
    return client


def is_closed(client: socket.socket) -> bool:
    with contextlib.suppress(ConnectionResetError):
        while client.recv(1 << 16):
            pass
    return True


def receive(client: socket.socket, count: int) -> bytes:
    received = b""
    while len(received) < count:
        received += client.recv(count - len(received)) or pytest.fail("the connection ended")
    return received


def mongo_message(**command: object) -> bytes:
    body = b"\0" * 5 + bson.encode({**command, "$db": "test"})
    return struct.pack("<iiii", 16 + len(body), 1, 0, 2013) + body


def frame(opcode: int, body: bytes, length: int | None = None) -> bytes:
    return struct.pack(">BBhBI", 4, 0, 1, opcode, length or len(body)) + body


def query(text: str) -> bytes:
    return frame(0x07, struct.pack(">i", len(text)) + text.encode() + b"\0\x01\0")


def ask(client: socket.socket, request: bytes) -> str:
    client.sendall(request)
    return receive(client, struct.unpack(">5xI", receive(client, 9))[0]).decode("latin-1")


def cql(server: Any) -> socket.socket:
    client = connect(server.cql_port)
    ask(client, frame(0x01, STARTUP))
    return client
