"""On every port a request is listed, stops when it is told to or its client leaves, and waits for its memory."""

import concurrent.futures
import contextlib
import http.client
import json
import pathlib
import random
import re
import socket
import struct
import urllib.parse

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
    metric,
    mongo_message,
    post,
    query,
    receive,
)

MIB = 1 << 20
ENDLESS = [{"$documents": [{}]}, *[{"$set": {"n": {"$range": [0, 1000]}}}, {"$unwind": "$n"}] * 4, {"$count": "n"}]
WINDOWS = """import "strings" from(bucket: "b") |> range(start: 0, stop: 50000) |> aggregateWindow(every: 1s, fn: last)
    |> filter(fn: (r) => strings.repeat(v: string(v: r._time), i: 5000) =~ /(a|0)\\d+x/)"""
FILLED = 100 * (
    "SELECT count(x) FROM (SELECT last(v) AS x FROM m WHERE time >= 0 AND time < 9000000s GROUP BY time(1s) fill(0));"
)
SUMS = "SELECT " + ", ".join(["sum(c + c)"] * 1000) + " FROM k.t"


def http_request(path, body, media):
    return f"POST {path} HTTP/1.1\r\nContent-Type: {media}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def fill_table(server):
    with cql(server) as client:
        ask(client, query(KEYSPACE))
        ask(client, query("CREATE TABLE k.t (k int, c int, PRIMARY KEY (k, c))"))
        rows = "".join(f"INSERT INTO k.t (k, c) VALUES (1, {number});" for number in range(30_000))
        assert ask(client, query(f"BEGIN UNLOGGED BATCH {rows} APPLY BATCH")) == "\0\0\0\1"


@pytest.fixture(scope="module")
def server(serve):
    with serve(":memory:", "--bucket", "b", "--influx-timeout", "600", "--cql-timeout", "600") as server:
        post(server, "/write?db=b", "m v=1 1")
        fill_table(server)
        yield server


@pytest.fixture(scope="module")
def admin(server):
    with MongoClient(port=server.mongo_port) as client:
        yield client.admin


@pytest.fixture(params=["mongo", "flux", "influxql", "cql"])
def long_query(request, server, admin):
    """The client of a query that is under way and far from its end, its protocol, and its id."""
    protocol, word, message = {
        "mongo": ("mongo", "unwind", mongo_message(aggregate=1, pipeline=ENDLESS, cursor={})),
        "flux": ("influx", "aggregateWindow", http_request("/api/v2/query", WINDOWS, "application/vnd.flux")),
        "influxql": ("influx", "GROUP BY", http_request("/query?db=b", FILLED, "application/vnd.influxql")),
        "cql": ("cql", "sum(c + c)", query(SUMS)),
    }[request.param]

    def listed():
        return [it for it in admin.command("currentOp", desc=protocol)["inprog"] if word in str(it["command"])]

    with cql(server) if protocol == "cql" else connect(getattr(server, f"{protocol}_port")) as client:
        client.sendall(message)
        eventually(listed)
        yield client, protocol, listed()[0]["opid"]
    eventually(lambda: not listed())


def influxql(server, text):
    return json.loads(post(server, "/query?" + urllib.parse.urlencode({"q": text}), None)[4:])["results"][0]


def test_a_query_stops_when_its_client_leaves(server, admin, long_query):
    client, protocol, number = long_query
    failures = f'failed_requests_total{{protocol="{protocol}"}}'
    before = metric(server, failures)
    client.close()
    eventually(lambda: not admin.command("currentOp", opid=number)["inprog"])
    # InfluxQL reports a failure inside a successful reply.
    eventually(lambda: protocol == "influx" or metric(server, failures) == before + 1)


@pytest.mark.parametrize("way", ["killOp", "KILL QUERY"])
def test_a_query_is_stopped_from_another_connection(server, admin, long_query, way):
    client, _, number = long_query
    if way == "killOp":
        admin.command("killOp", op=number)
    else:
        assert number in [row[0] for row in influxql(server, "SHOW QUERIES")["series"][0]["values"]]
        assert influxql(server, f"KILL QUERY {number}") == {"statement_id": 0}
    assert re.search(b"stopped", client.recv(4096))
    assert influxql(server, f"KILL QUERY {number}")["error"] == f"no such query id: {number}"


def test_an_operation_shows_its_command_but_no_secret(admin):
    def own(comment):
        return admin.aggregate([{"$currentOp": {}}, {"$match": {"ns": "admin.$cmd"}}], comment=comment).next()

    assert own("mine")["command"]["comment"] == "mine"
    for padding in (0, 300, 900):
        assert "hunter2" not in str(own("x" * padding + " password hunter2"))
    assert len(str(own("x" * MIB))) < 2000
    with pytest.raises(OperationFailure, match="idleCursors"):
        admin.aggregate([{"$currentOp": {"idleCursors": True}}])


def test_a_write_runs_to_its_end_when_its_client_leaves(server, admin):
    with socket.create_connection(("127.0.0.1", server.mongo_port)) as client:
        stages = [{"$documents": [{"n": list(range(300))}]}, {"$unwind": "$n"}, *ENDLESS[1:3], {"$count": "n"}]
        client.sendall(mongo_message(aggregate=1, pipeline=[*stages, {"$out": "counted"}], cursor={}))
    eventually(lambda: admin.client.test.counted.find_one({"n": 300_000}))


def test_a_cql_query_has_a_time_limit(serve):
    with serve(":memory:", "--cql-timeout", "1") as server, cql(server) as client:
        fill_table(server)
        assert ask(client, query(SUMS.replace("c + c", "c + c" + " + c" * 8)))[:4] == "\0\0\x12\0"


def status(server, name):
    return int(re.search(rf"{name}:\s+(\d+)", pathlib.Path(f"/proc/{server.process.pid}/status").read_text())[1])


def test_large_writes_take_turns_in_memory(serve, tmp_path):
    lines = "".join(f"m,sensor=s{number % 100} a=1.5,b=2i {number}\n" for number in range(100_000))
    with serve(tmp_path / "db", "--bucket", "b", "--memory", "32") as server:
        held = []
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            writes = [pool.submit(post, server, "/write?db=b", lines) for _ in range(6)]
            while concurrent.futures.wait(writes, 0.02).not_done:
                held.append(len(influxql(server, "SHOW QUERIES")["series"][0]["values"]) - 1)
        assert [write.result() for write in writes] == ["204 "] * 6
        assert max(held) == 1


@pytest.mark.parametrize(
    "writers, count, line",
    [
        (8, 6000, lambda n: f'm v="{random.Random(n).randbytes(500).hex()}" {n}'),
        (1, 800_000, lambda n: "m v=1"),
    ],
    ids=["text that does not compress", "short lines"],
)
def test_large_writes_stay_within_the_budget_and_a_quarter(serve, tmp_path, writers, count, line):
    lines = "\n".join(map(line, range(count)))
    with serve(tmp_path / "db", "--bucket", "b", "--memory", "80") as server:
        with concurrent.futures.ThreadPoolExecutor(writers) as pool:
            writes = [pool.submit(post, server, "/write?db=b", lines) for _ in range(writers)]
        assert [write.result() for write in writes] == ["204 "] * writers
        # The code of a debug build is several times that of a release.
        assert status(server, "VmHWM") - status(server, "RssFile") <= 100 * 1024


def test_a_stalled_upload_keeps_no_other_write_waiting(serve):
    flags = ["--bucket", "b", "--memory", "32", "--client-timeout", "600"]
    with serve(":memory:", *flags) as server, connect(server.influx_port) as stalled:
        stalled.sendall(b"POST /write?db=b HTTP/1.1\r\nContent-Length: 30000000\r\n\r\n" + b"#" * 20_000_000)
        assert post(server, "/write?db=b", "m v=1 1\n" + "#" * MIB) == "204 "


def test_a_long_query_keeps_no_large_write_waiting(server, admin):
    with connect(server.mongo_port) as client:
        client.sendall(mongo_message(aggregate=1, pipeline=ENDLESS, cursor={}, comment="x" * 100_000))
        eventually(lambda: admin.command("currentOp", ns="test.$cmd")["inprog"])
        assert post(server, "/write?db=b", "n v=1 1\n" + "#" * (30 * MIB)) == "204 "


@pytest.mark.parametrize("own_bytes", [30_000, 2 * MIB])
@pytest.mark.parametrize("waiting_bytes", [30_000, 8 * MIB])
def test_a_transaction_goes_on_while_a_write_that_waits_for_it_holds_memory(serve, waiting_bytes, own_bytes):
    with (
        serve(":memory:", "--memory", "32") as server,
        MongoClient(port=server.mongo_port) as client,
        client.start_session() as session,
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        items = client.test.items
        items.insert_one({"_id": 1})
        with session.start_transaction():
            items.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=session)
            waiting = pool.submit(items.update_one, {"_id": 1}, {"$inc": {"n": 1}}, comment="x" * waiting_bytes)
            eventually(lambda: client.admin.command("currentOp", op="update")["inprog"])
            if waiting_bytes < MIB:
                items.insert_one({"text": "x" * 8 * MIB})
            items.insert_one({"text": "x" * own_bytes}, session=session)
        waiting.result()
        assert items.find_one(1)["n"] == 2


def test_a_cql_write_that_waits_for_a_transaction_leaves_its_connection_and_the_pool_free(serve):
    with (
        serve(":memory:", "--bucket", "b", "--memory", "32") as server,
        cql(server) as client,
        MongoClient(port=server.mongo_port) as mongo,
        mongo.start_session() as session,
    ):
        for text in (KEYSPACE, "CREATE TABLE k.t (k int PRIMARY KEY, v text)"):
            ask(client, query(text))
        with session.start_transaction():
            mongo.test.command("cql", "INSERT INTO k.t (k, v) VALUES (1, 'first')", session=session)
            client.sendall(query("INSERT INTO k.t (k, v) VALUES (1, 'second')"))
            eventually(lambda: mongo.admin.command("currentOp", desc="cql")["inprog"])
            assert "CQL_VERSION" in ask(client, frame(0x05, b""))
            client.sendall(query(f"INSERT INTO k.t (k, v) VALUES (1, '{'x' * MIB} third')"))
            # Behind a queue that stands still, as it also does for a client that reads nothing, that holds no memory.
            for _ in range(3):
                assert post(server, "/write?db=b", "m v=1 1\n" + "#" * (4 * MIB)) == "204 "
            assert mongo.test.command("cql", "SELECT v FROM k.t", session=session)["ok"]
        assert [ask(client, b""), ask(client, b"")] == ["\0\0\0\1"] * 2
        assert ask(client, query("SELECT v FROM k.t WHERE k = 1")).endswith("third")


def test_idle_connections_take_no_thread_and_little_memory(serve):
    count = 300
    with serve(":memory:") as server, contextlib.ExitStack() as stack:

        def open_three():
            mongo, influx = (stack.enter_context(connect(port)) for port in (server.mongo_port, server.influx_port))
            mongo.sendall(mongo_message(hello=1))
            influx.sendall(b"GET /ping HTTP/1.1\r\n\r\n")
            ask(stack.enter_context(cql(server)), frame(0x0B, b"\0\x01\0\x0dSCHEMA_CHANGE"))
            assert mongo.recv(4096) and influx.recv(4096)
            return influx

        first = open_three()
        threads, kib = status(server, "Threads"), status(server, "RssAnon")
        for _ in range(count - 1):
            open_three()
        eventually(lambda: status(server, "Threads") <= threads)
        assert status(server, "RssAnon") - kib < 3 * count * 16
        first.sendall(b"GET /ping HTTP/1.1\r\n\r\n")
        assert first.recv(4096).startswith(b"HTTP/1.1 204")


def test_waiting_requests_leave_room_for_others(server, admin):
    def run(client, **command):
        client.sendall(mongo_message(**command))
        return bson.decode(receive(client, struct.unpack("<i12x", receive(client, 16))[0] - 16)[5:])

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(server.mongo_port)) for _ in range(150)]
        for client in clients:
            cursor = run(client, aggregate="watched", pipeline=[{"$changeStream": {}}], cursor={})["cursor"]["id"]
            client.sendall(mongo_message(getMore=bson.Int64(cursor), collection="watched", maxTimeMS=600_000))
        eventually(lambda: len(admin.command("currentOp", op="getmore", ns="test.watched")["inprog"]) == len(clients))
        admin.client.test.watched.insert_one({})
        assert all(client.recv(1) for client in clients)


def test_http_requests_may_follow_each_other_and_wait_for_leave(server):
    with socket.create_connection(("127.0.0.1", server.influx_port), timeout=CAP_SECONDS) as client:
        client.sendall(b"POST /write?db=b HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 7\r\n\r\n")
        assert receive(client, 25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"n v=1 1HEAD /health HTTP/1.1\r\n\r\nGET /ready HTTP/1.0\r\n\r\n")
        replies = client.makefile("rb").read()
    assert re.findall(rb"HTTP/1.\d (\d+)", replies) == [b"204", b"200", b"200"]
    assert re.findall(rb"{.*}", replies) == [b'{"status":"ready"}']
    with connect(server.influx_port) as client:
        client.sendall(b"POST /write?db=b HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n")
        response = http.client.HTTPResponse(client)
        response.begin()
        assert (response.status, response.will_close) == (400, True)
