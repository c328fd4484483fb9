"""What a message is parsed and planned into is counted, and refused by name or kept small."""

import json
import pathlib
import re
import struct
import urllib.parse

import bson
import pytest
from pymongo import MongoClient
from pymongo.errors import ExecutionTimeout
from raw_clients import KEYSPACE, ask, connect, cql, frame, mongo_message, post, query, receive

BUDGET_MIB = 64
MANY = 150_000


def status(server, name):
    return int(re.search(rf"{name}:\s+(\d+)", pathlib.Path(f"/proc/{server.process.pid}/status").read_text())[1])


@pytest.fixture(scope="module")
def shared(serve):
    with serve(":memory:", "--bucket", "b", "--memory", str(BUDGET_MIB)) as server, cql(server) as client:
        ask(client, query(KEYSPACE))
        ask(client, query("CREATE TABLE k.t (k int PRIMARY KEY, texts list<text>, nested frozen<list<set<text>>>)"))
        with MongoClient(port=server.mongo_port) as mongo:
            mongo.test.c.insert_one({"_id": 1, "a": 1})
            mongo.test.c.create_index([("a", 1), ("b", 1)])
        yield server


@pytest.fixture
def server(shared):
    yield shared
    # The code of a debug build is several times that of a release.
    assert status(shared, "VmHWM") - status(shared, "RssFile") <= BUDGET_MIB * 1024 * 5 // 4


def send(server, encoded):
    with connect(server.mongo_port) as client:
        client.sendall(struct.pack("<iiii", 21 + len(encoded), 1, 0, 2013) + b"\0" * 5 + encoded)
        return bson.decode(receive(client, struct.unpack("<i", receive(client, 4))[0] - 4)[17:])


def command(server, **fields):
    return send(server, bson.encode({**fields, "$db": "test"}))


def fields(value, count=MANY):
    return {f"f{number}": value for number in range(count)}


def grid():
    return {"a": {"$in": [*range(64)]}, "b": {"$in": [*range(64)]}}


COMMANDS = {
    "$in": lambda: {"find": "c", "filter": {"a": {"$in": [*range(500_000)]}}},
    "$or": lambda: {"find": "c", "filter": {"$or": [{"a": 1}] * MANY}},
    "$all": lambda: {"find": "c", "filter": {"a": {"$all": [None] * MANY}}},
    "lists that multiply": lambda: {"find": "c", "filter": {"$or": [grid()] * 250}},
    "long paths": lambda: {"find": "c", "filter": {f"{'a.' * 190}{number}": 1 for number in range(10_000)}},
    "patterns": lambda: {"find": "c", "filter": {"a": {"$in": [bson.Regex(f"a{n}") for n in range(20_000)]}}},
    "large patterns": lambda: {"find": "c", "filter": {"a": {"$in": [bson.Regex(f"\\p{{L}}{{20}}{n}") for n in range(99)]}}},
    "bits": lambda: {"find": "c", "filter": {"a": {"$bitsAllSet": b"\xff" * (3 << 20)}}},
    "schema": lambda: {"find": "c", "filter": {"$jsonSchema": {"properties": fields({"minimum": 1})}}},
    "$text": lambda: {"find": "c", "filter": {"$text": {"$search": " ".join(fields(1))}}},
    "projection": lambda: {"find": "c", "projection": fields(1)},
    "expression": lambda: {"aggregate": "c", "pipeline": [{"$set": {"n": ["$a"] * MANY}}], "cursor": {}},
    "constants": lambda: {"aggregate": "c", "pipeline": [{"$set": {"n": [{"$range": [0, 90]}] * 40_000}}], "cursor": {}},
    "facets": lambda: {"aggregate": "c", "pipeline": [{"$facet": fields([{"$skip": 1}] * 500, 300)}], "cursor": {}},
    "let": lambda: {"find": "c", "let": fields({"$range": [0, 100_000]}, 50)},
    "update": lambda: {"findAndModify": "c", "update": {"$inc": fields(1)}},
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_parses_into_too_much_is_refused(server, name):
    assert command(server, **COMMANDS[name]()).get("codeName") == "ExceededMemoryLimit"


@pytest.mark.parametrize("place", ["comment", "filter"])
def test_an_array_of_nameless_nulls_is_refused_before_it_is_decoded(server, place):
    def sized(elements):
        return struct.pack("<i", len(elements) + 5) + elements + b"\0"

    array = sized(b"\x0a\0" * 2_500_000)
    field = b"\x04comment\0" + array if place == "comment" else b"\x03filter\0" + sized(b"\x04a\0" + array)
    assert send(server, sized(bson.encode({"find": "c", "$db": "test"})[4:-1] + field))["code"] == 146


def test_under_the_default_budget_three_million_values_are_refused_undecoded(serve):
    with serve(":memory:") as server:
        before = status(server, "VmHWM")
        assert command(server, find="c", filter={"a": {"$in": [*range(3_000_000)]}})["code"] == 146
        assert status(server, "VmHWM") - before < 100 * 1024


def test_what_is_parsed_for_each_row_or_statement_is_not_added_up(server):
    with MongoClient(port=server.mongo_port) as client:
        wide = {"a": {"$in": [*range(2000)]}}
        rows = [{"$documents": [{"n": [*range(50)]}]}, {"$unwind": "$n"}]
        lookup = {"$lookup": {"from": "c", "pipeline": [{"$match": wide}], "as": "found"}}
        assert [len(row["found"]) for row in client.test.aggregate([*rows, lookup])] == [1] * 50
    assert command(server, update="c", updates=[{"q": wide, "u": {"$set": {"a": 1}}}] * 50)["n"] == 50


def test_a_modest_statement_runs_while_others_hold_the_whole_pool(serve):
    with serve(":memory:", "--memory", "32", "--client-timeout", "600") as server, connect(server.mongo_port) as slow:
        command(server, insert="large", documents=[{"v": "x" * (15 << 20)}])
        slow.sendall(mongo_message(find="large"))
        assert struct.unpack("<i", receive(slow, 4))[0] > 15 << 20
        assert command(server, find="c", filter={"a": {"$in": [*range(4000)]}})["codeName"] == "TemporarilyUnavailable"
        for _ in range(20):
            assert command(server, find="c", filter={"a": {"$in": [*range(800)]}})["ok"] == 1


def test_idle_cursors_count_the_messages_that_they_keep(serve):
    with serve(":memory:", "--memory", "32") as server:
        command(server, insert="c", documents=[{}])
        kept = {"find": "c", "filter": {"a": {"$ne": "x" * (1 << 20)}}, "batchSize": 0}
        assert {command(server, **kept).get("codeName") for _ in range(20)} == {None, "TemporarilyUnavailable"}


@pytest.mark.parametrize("field", ["_id", "plain", "tags", "sparse", "wild.x", "unindexed"])
def test_a_long_list_is_read_through_its_index_a_slice_at_a_time(server, field):
    wanted = [*range(0, 60_000, 4), {"an": "object"}]
    numbers = range(1, 70_000, 101)
    with MongoClient(port=server.mongo_port) as client:
        items = client.test[field]
        items.insert_many(
            {"_id": n, "plain": n, "tags": [n, n + 20_000], "sparse": n, "wild": {"x": n}, "unindexed": n}
            for n in numbers
        )
        items.create_index([("plain", -1)])
        items.create_index("tags")
        items.create_index("sparse", sparse=True)
        items.create_index("wild.$**")
        matching = [n for n in numbers if n % 4 == 0 and n < 60_000]
        condition = {field: {"$in": wanted}}
        assert [it["_id"] for it in items.find(condition).sort("_id", -1)] == matching[::-1]
        assert items.count_documents({field: {"$nin": wanted}}) == len(numbers) - len(matching)
        if field not in ("wild.x", "unindexed"):
            assert items.find(condition).explain()["executionStats"]["totalDocsExamined"] == len(matching)
        assert items.delete_many(condition).deleted_count == len(matching)


def sized(data):
    return struct.pack(">i", len(data)) + data


def collection(item, count):
    return struct.pack(">i", count) + sized(item) * count


def bound(text, value):
    return frame(0x07, sized(text.encode()) + b"\0\x01\x01\0\x01" + sized(value))


def batch(text, values, count):
    member = b"\0" + sized(text.encode()) + struct.pack(">H", values) + b"\xff\xff\xff\xff" * values
    return frame(0x0D, struct.pack(">BH", 1, count) + member * count + b"\0\x01\0")


CQL = {
    "list": lambda: bound("UPDATE k.t SET texts = ? WHERE k = 1", collection(b"", 1_000_000)),
    "nested": lambda: bound("UPDATE k.t SET nested = ? WHERE k = 1", collection(collection(b"", 1_000_000), 1)),
    "IN": lambda: bound("SELECT * FROM k.t WHERE k IN ?", collection(b"\0" * 4, 700_000)),
    "batch of texts": lambda: batch("UPDATE k.t SET texts = [" + "''," * 10_000 + "''] WHERE k = 1", 0, 100),
    "JSON": lambda: bound("INSERT INTO k.t JSON ?", json.dumps({"k": 1, "texts": [""] * 900_000}).encode()),
}


@pytest.mark.parametrize("name", CQL)
def test_cql_that_parses_into_too_much_is_refused(server, name):
    with cql(server) as client:
        assert "memory limit" in ask(client, CQL[name]())
        assert ask(client, bound("UPDATE k.t SET texts = ? WHERE k = 1", collection(b"a", 1000))) == "\0\0\0\1"


def test_a_batch_has_at_most_a_million_values(serve):
    with serve(":memory:") as server, cql(server) as client:
        assert "at most 1000000 bound values" in ask(client, batch("", 1000, 1001))


def form(**values):
    return "/query?db=b", urllib.parse.urlencode(values), "application/x-www-form-urlencoded"


HTTP = {
    "JSON": lambda: ("/api/v2/query", json.dumps({"query": "1", "params": [{"": 1}] * 300_000}), "application/json"),
    "Flux": lambda: ("/api/v2/query", "[" + "1," * 500_000 + "1]", "application/vnd.flux"),
    "task": lambda: ("/api/v2/tasks", json.dumps({"flux": "[" + "1," * 500_000 + "1]"}), "application/json"),
    "InfluxQL": lambda: ("/query?db=b", "SELECT " + "v," * 1_000_000 + "v FROM m", "application/vnd.influxql"),
    "Flux patterns": lambda: ("/api/v2/query", "[" + r"/\pL{20}/," * 99 + "/a/]", "application/vnd.flux"),
    "InfluxQL patterns": lambda: form(q=r"SELECT v FROM /\pL{20}/;" * 99),
    "parameters": lambda: form(q="SELECT v FROM m WHERE a = $p;" * 500, params=json.dumps({"p": "x" * 1_000_000})),
}


@pytest.mark.parametrize("name", HTTP)
def test_a_body_that_parses_into_too_much_is_refused(server, name):
    path, body, media = HTTP[name]()
    assert re.match("400 .*memory limit", post(server, path, body, content_type=media))


def test_a_large_query_that_is_read_slowly_keeps_no_write_waiting(serve):
    with serve(":memory:", "--bucket", "b", "--memory", "32", "--client-timeout", "600") as server:
        post(server, "/write?db=b", f'm v="{"x" * 60_000}" 1')
        body = "SELECT v FROM m;" * 500 + " " * 300_000
        head = f"POST /query?db=b HTTP/1.1\r\nContent-Type: application/vnd.influxql\r\nContent-Length: {len(body)}"
        with connect(server.influx_port) as slow:
            slow.sendall(f"{head}\r\n\r\n{body}".encode())
            assert receive(slow, 12) == b"HTTP/1.1 200"
            assert post(server, "/write?db=b", "n v=1 1\n" + "#" * (4 << 20)) == "204 "


@pytest.mark.parametrize("stage", [{"$merge": "target"}, {"$out": "target"}], ids=["$merge", "$out"])
def test_a_pipeline_waits_for_a_transaction_only_until_its_time_is_up(server, stage):
    with MongoClient(port=server.mongo_port) as client, client.start_session() as session:
        client.test.target.drop()
        with session.start_transaction():
            client.test.target.insert_one({"_id": 1, "a": 2}, session=session)
            with pytest.raises(ExecutionTimeout):
                client.test.c.aggregate([stage], maxTimeMS=500)
        assert list(client.test.target.find()) == [{"_id": 1, "a": 2}]
        assert not [name for name in client.test.list_collection_names() if name.startswith("tmp.")]
