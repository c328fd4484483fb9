"""Each limit gives a clear refusal, within a cap on time and memory, and a stalled client holds nothing for long."""

import contextlib
import gzip
import json
import pathlib
import re
import socket
import struct
import time

import bson
import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure
from raw_clients import (
    CAP_SECONDS,
    KEYSPACE,
    ask,
    connect,
    cql,
    eventually,
    frame,
    is_closed,
    metric,
    mongo_message,
    post,
    query,
    receive,
)

# Far above what a refusal takes, and far below what the request would take if it ran.
CAP_BYTES = 400 << 20


@pytest.fixture
def server(serve):
    with serve(":memory:", "--bucket", "b", "--memory", "32", "--client-timeout", "600") as server:
        started = time.monotonic()
        yield server
        assert time.monotonic() - started < CAP_SECONDS
        status = pathlib.Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10 < CAP_BYTES
        assert post(server, "/write?db=b", "m v=1") == "204 "


@pytest.fixture
def db(server):
    with MongoClient(port=server.mongo_port) as client:
        client.test.c.insert_one({"_id": 1, "v": "a" * 40 + "!"})
        yield client.test


def test_message_size(server):
    with connect(server.mongo_port) as client:
        client.sendall(struct.pack("<iiii", 48_000_001, 1, 0, 2013))
        assert is_closed(client)
    with cql(server) as client:
        assert "larger than the limit" in ask(client, frame(0x07, b"", length=(64 << 20) + 1))
    assert re.match("413 .*larger than the limit", post(server, "/write?db=b", b"x" * ((32 << 20) + 1)))
    bomb = gzip.compress(b"\0" * (1 << 20)) * 2000
    assert re.match("413 .*larger than the limit", post(server, "/write?db=b", bomb, content_encoding="gzip"))


@pytest.mark.parametrize("protocol", ["mongo", "influx", "cql"])
def test_guessing_passwords_is_slowed_to_ten_a_second(serve, protocol):
    with serve(":memory:", "--user", "ann:right", "--token", "t") as server:
        started = time.monotonic()
        for _ in range(31):
            if protocol == "influx":
                assert post(server, "/write?u=ann&p=" + "x" * 2000, b"").startswith("401")
            elif protocol == "cql":
                with cql(server) as client:
                    ask(client, frame(0x0F, b"\0\0\0\x03ann"))
            else:
                with connect(server.mongo_port) as client:
                    client.sendall(mongo_message(saslContinue=1))
                    receive(client, 16)
        # None of these guesses gets as far as the slow hash, so the time is the server's waiting.
        assert time.monotonic() - started >= 2
        assert server.log.read_text().count("a login failed") == 31


def test_statement_size(server):
    with cql(server) as client:
        assert "more than 1000000 words" in ask(client, query("SELECT " + "(," * (30 << 20)))
    assert re.match("400 .*1048576", post(server, "/api/v2/query", json.dumps({"query": "1 " * (1 << 20)})))


def test_nesting(server, db):
    with cql(server) as client:
        assert "nests deeper" in ask(client, query("SELECT " + "(" * 100_000))
    assert re.match("400 .*(nest|deep)", post(server, "/api/v2/query", json.dumps({"query": "(" * 100_000})))
    assert re.match("400 .*(nest|deep)", post(server, "/query?q=SELECT+" + "(" * 10_000, None))
    condition = {}
    for _ in range(110):
        condition = {"$and": [condition]}
    with pytest.raises(OperationFailure, match=r"nest|deep"):
        db.c.find_one(condition)


def test_transaction_size(db):
    with db.client.start_session() as session:
        session.start_transaction()
        with pytest.raises(OperationFailure, match=r"the transaction holds \d+ bytes; the limit is"):
            for _ in range(200):
                db.c.insert_one({"v": b"x" * (8 << 20)}, session=session)
    assert db.c.count_documents({}) == 1


def test_an_abandoned_transaction_and_cursor_let_go_of_their_snapshots(server, db):
    db.client.admin.command("setParameter", transactionLifetimeLimitSeconds=2)
    db.client.admin.command("setParameter", cursorTimeoutMillis=2000)
    with db.client.start_session() as session, connect(server.mongo_port) as sessionless:
        sessionless.sendall(mongo_message(find="c", batchSize=0))
        cursor = bson.decode(sessionless.recv(4096)[21:])["cursor"]["id"]
        session.start_transaction()
        db.c.insert_one({}, session=session)
        assert metric(server, "open_snapshots") >= 1
        eventually(lambda: metric(server, "open_snapshots") == 0)
        with pytest.raises(OperationFailure, match="timed out"):
            session.commit_transaction()
        with pytest.raises(OperationFailure, match="not found"):
            db.command("getMore", bson.Int64(cursor), collection="c", session=session)


def test_open_cursors(server):
    with socket.create_connection(("127.0.0.1", server.mongo_port), timeout=CAP_SECONDS) as client:
        request = mongo_message(find="c", batchSize=0)
        replies = []
        for count in [100] * 100 + [1]:
            client.sendall(request * count)
            replies += [receive(client, struct.unpack("<i", receive(client, 4))[0] - 4) for _ in range(count)]
    assert b"firstBatch" in replies[-2] and b"10000 cursors are open" in replies[-1]


def test_regular_expression_work(server, db):
    with pytest.raises(OperationFailure, match="too much work"):
        db.c.find_one({"v": {"$regex": r"^(a|a?)+\1$"}})
    script = json.dumps({"query": '"a" =~ /((a{1000}){1000}){1000}/'})
    assert re.match("400 .*invalid regular expression", post(server, "/api/v2/query", script))


def test_query_memory(server, db):
    many = [{"$set": {"n": {"$range": [0, 3000]}, "text": "x" * 1000}}, {"$unwind": "$n"}] * 2
    with pytest.raises(OperationFailure, match="memory"):
        db.c.aggregate([*many, {"$sort": {"n": -1}}], allowDiskUse=False)
    post(server, "/write?db=b", "m v=1 1")
    script = 'from(bucket: "b") |> range(start: 0) |> aggregateWindow(every: 1s, fn: last) |> sort()'
    assert re.match("400 .*memory limit", post(server, "/api/v2/query", json.dumps({"query": script})))


def test_connections(serve):
    with serve(":memory:", "--max-connections", "3") as server:
        for port in (server.mongo_port, server.cql_port, server.influx_port):
            with contextlib.ExitStack() as stack:
                assert is_closed([stack.enter_context(connect(port)) for _ in range(4)][-1])
        assert server.log.read_text().count("too many connections") == 3

        def has_room():
            with contextlib.suppress(ConnectionError):
                return metric(server, 'refused_connections_total{protocol="mongo"}') == 1

        eventually(has_room)


def test_a_client_that_stalls_or_trickles_inside_a_request_is_closed(serve):
    with serve(":memory:", "--client-timeout", "1") as server:
        openings = {
            server.mongo_port: struct.pack("<iiii", 10_000, 1, 0, 2013),
            server.cql_port: frame(0x05, b"", length=10_000),
            server.influx_port: b"POST /write HTTP/1.1\r\nContent-Length: 10000\r\n\r\n",
        }
        for port, opening in openings.items():
            with connect(port) as silent, connect(port) as stalled, connect(port) as trickling:
                stalled.sendall(opening)
                trickling.sendall(opening)
                with pytest.raises(ConnectionError):
                    for _ in range(CAP_SECONDS * 10):
                        trickling.sendall(b"x")
                        time.sleep(0.1)
                assert is_closed(stalled) and is_closed(silent)


def test_a_client_that_reads_nothing_is_closed_and_its_snapshot_let_go(serve):
    with serve(":memory:", "--client-timeout", "1", "--bucket", "b") as server:
        large = "x" * 60_000
        post(server, "/write?db=b", "\n".join(f'm v="{large}" {number}' for number in range(300)))
        aggregate = mongo_message(aggregate=1, pipeline=[{"$documents": [{"v": large * 200}]}], cursor={})
        requests = [
            (lambda: connect(server.mongo_port), aggregate),
            (lambda: connect(server.influx_port), b"GET /query?db=b&q=SELECT+v+FROM+m HTTP/1.1\r\n\r\n"),
            (lambda: cql(server), query(f"SELECT (text) '{large * 200}' FROM system.local")),
        ]
        with contextlib.ExitStack() as clients:
            # Each connects only when its turn comes, since a silent client is closed too.
            for open_client, request in requests:
                client = clients.enter_context(open_client())
                client.sendall(request)
                receive(client, 1)
            for protocol, own in [("mongo", 0), ("cql", 0), ("influx", 1)]:
                eventually(lambda it=protocol, own=own: metric(server, f'connections{{protocol="{it}"}}') == own)
            eventually(lambda: metric(server, "open_snapshots") == 0)


def test_a_stalled_listener_delays_no_change_of_the_schema(server):
    """The server waits ten minutes for a stalled client, which is longer than the cap."""
    with cql(server) as listener, cql(server) as client:
        ask(listener, frame(0x0B, b"\0\x01\0\x0dSCHEMA_CHANGE"))
        listener.sendall(query(f"SELECT (text) '{'x' * (12 << 20)}' FROM system.local"))
        receive(listener, 9)
        assert "CREATED" in ask(client, query(KEYSPACE))
