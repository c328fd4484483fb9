"""Clients hear of each change to the schema once, whoever has made it."""

import contextlib
import re
import struct

import pytest
from raw_clients import KEYSPACE, ask, cql, eventually, frame, query, receive

STEPS = [
    (KEYSPACE, "CREATED KEYSPACE k"),
    ("CREATE TYPE k.point (x int)", "CREATED TYPE k point"),
    ("ALTER TYPE k.point ADD y int", "UPDATED TYPE k point"),
    ("CREATE TABLE k.t (id int PRIMARY KEY)", "CREATED TABLE k t"),
    ("ALTER TABLE k.t ADD v int", "UPDATED TABLE k t"),
    ("CREATE INDEX by_v ON k.t (v)", "UPDATED TABLE k t"),
    ("TRUNCATE k.t", None),
    ("DROP TYPE k.point", "DROPPED TYPE k point"),
    ("ALTER KEYSPACE k WITH durable_writes = false", "UPDATED KEYSPACE k"),
    ("CREATE TABLE k.u (id int PRIMARY KEY)", "CREATED TABLE k u"),
    ("DROP TABLE k.t", "DROPPED TABLE k t"),
    ("DROP KEYSPACE k", "DROPPED KEYSPACE k"),
    (KEYSPACE, "CREATED KEYSPACE k"),
]


@contextlib.contextmanager
def listening(server):
    """Gives a function that waits for the next event."""

    def next_event():
        body = receive(listener, struct.unpack(">5xI", receive(listener, 9))[0])
        return " ".join(re.findall(r"[A-Za-z_]+", body.decode())[1:])

    with cql(server) as listener:
        ask(listener, frame(0x0B, b"\0\x01\0\x0dSCHEMA_CHANGE"))
        yield next_event


@pytest.mark.parametrize("maker", ["a client", "a command", "a primary", "another server"])
def test_each_change_is_told_once(maker, serve, trefoil, tmp_path, request):
    with contextlib.ExitStack() as stack:
        place = request.getfixturevalue("shared_database") if maker == "another server" else tmp_path / "db"
        archive = ["--archive", tmp_path / "archive"] if maker == "a primary" else []
        server = watched = stack.enter_context(serve(place, *archive))
        if maker == "a primary":
            eventually(lambda: list(tmp_path.glob("archive/bases/*")))
            watched = stack.enter_context(serve(tmp_path / "standby", "--follow", tmp_path / "archive"))
        elif maker == "another server":
            watched = stack.enter_context(serve(place))
        next_event, client = stack.enter_context(listening(watched)), stack.enter_context(cql(server))
        # Each costs a look, and all makers share the comparison.
        for statement, event in STEPS if maker == "a client" else STEPS[:1] + STEPS[3:5] + STEPS[-3:]:
            if maker == "a command":
                trefoil("query", place, "--cql", statement)
            else:
                ask(client, query(statement))
            assert event is None or next_event() == event


def test_a_server_that_joins_or_comes_back_is_told_by_its_address(serve, shared_database):
    def strings(*texts):
        return b"".join(struct.pack(">H", len(text)) + text.encode() for text in texts)

    with serve(shared_database) as watched, cql(watched) as listener:
        ask(listener, frame(0x0B, b"\0\x02" + strings("TOPOLOGY_CHANGE", "STATUS_CHANGE")))
        for events in [("TOPOLOGY_CHANGE", "NEW_NODE"), ("STATUS_CHANGE", "UP")], [("STATUS_CHANGE", "UP")]:
            # Nobody dials this address.
            with serve(shared_database, "--cql-advertise", "127.0.0.1:1"):
                for event in events:
                    body = receive(listener, struct.unpack(">5xI", receive(listener, 9))[0])
                    assert body == strings(*event) + bytes([4, 127, 0, 0, 1, 0, 0, 0, 1])
