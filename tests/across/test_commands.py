"""The commands on their own: parameters, cursors, types and bad input."""

import datetime
import json
import uuid

import pytest
from bson import Decimal128, Int64, ObjectId, Regex

ID = uuid.UUID("12345678-1234-4234-8234-123456789abc")
OBJECT_ID = ObjectId("0123456789abcdef01234567")
DAY = datetime.datetime(2024, 2, 29, tzinfo=datetime.UTC)
POINTS = 'from(bucket: "HERE") |> range(start: 0, stop: 9999)'
# A CQL type, a parameter, what it is as BSON, and what it is in Flux.
TYPES = [
    ("text", "it's", "it's", "it's"),
    ("text", OBJECT_ID, str(OBJECT_ID), str(OBJECT_ID)),
    ("boolean", True, True, True),
    ("tinyint", 5.0, Int64(5), Int64(5)),
    ("bigint", 2**62 + 1, Int64(2**62 + 1), Int64(2**62 + 1)),
    ("varint", Decimal128(str(10**30)), Decimal128(str(10**30)), str(10**30)),
    ("varint", "1" * 40, "1" * 40, "1" * 40),
    ("decimal", Decimal128("1.50"), Decimal128("1.50"), "1.50"),
    ("float", 1.5, 1.5, 1.5),
    ("double", 2, 2.0, 2.0),
    ("timestamp", DAY.replace(microsecond=5000), DAY.replace(microsecond=5000), DAY.replace(microsecond=5000)),
    ("date", DAY.replace(hour=5), DAY, DAY),
    ("time", "00:00:01", Int64(10**9), Int64(10**9)),
    ("duration", "1h30m", "1h30m", "1h30m"),
    ("inet", "10.0.0.1", "10.0.0.1", "10.0.0.1"),
    ("uuid", ID, ID, str(ID)),
    ("blob", b"\x00\xff", b"\x00\xff", "0x00ff"),
    ("int", None, None, None),
    ("set<int>", [2, 1, 2], [1, 2], "[1,2]"),
    ("map<text, int>", {"a": 1}, {"a": 1}, '{"a":1}'),
    ("map<int, text>", [[1, "a"]], [[1, "a"]], '[[1,"a"]]'),
    ("tuple<int, text>", [1], [1, None], "[1,null]"),
    ("place", {"floor": 2}, {"room": None, "floor": 2}, '{"room":null,"floor":2}'),
    ("vector<float, 2>", [1, 0.5], [1.0, 0.5], "[1.0,0.5]"),
]


def typed(values):
    return [(type(value), value) for value in values]


def test_each_cql_type_in_each_direction(site):
    types, given, as_bson, in_flux = zip(*TYPES, strict=True)
    names = [f"c{number}" for number in range(len(types))]
    site.cql("CREATE TYPE place (room text, floor int)")
    site.cql(f"CREATE TABLE t (k int PRIMARY KEY, {', '.join(map(' '.join, zip(names, types, strict=True)))})")
    site.cql(f"INSERT INTO t (k, {', '.join(names)}) VALUES (1{', ?' * len(names)})", given)
    (selected,) = site.cql("SELECT * FROM t")
    assert typed(map(selected.get, names)) == typed(as_bson)
    assert list(site.db.aggregate([{"$from": {"table": f"{site.name}.t"}}])) == [selected]
    (row,) = site.flux('trefoil.table(name: "HERE.t")')
    assert typed(map(row.get, names)) == typed(in_flux)


def test_documents_in_flux(site):
    site.db.c.insert_one(
        {"_id": OBJECT_ID, "n": 1, "at": DAY, "place": {"room": "den"}, "a.b": ID, "tags": ["x"], "r": Regex("a")}
        | {"price": Decimal128("1.5")}
    )
    (row,) = site.flux('trefoil.collection(db: "HERE", name: "c")')
    assert json.loads(row.pop("r")) == {"$regularExpression": {"pattern": "a", "options": ""}}
    expected = {"_id": str(OBJECT_ID), "n": 1, "at": DAY, "place.room": "den", "a\\.b": str(ID), "tags": '["x"]'}
    assert row == {"result": "_result", "table": 0, "price": "1.5"} | expected

    site.db.c.insert_one({"_id": ObjectId("f" * 24), "n": 2.5})
    assert "floats" in site.failure(site.flux, 'trefoil.collection(db: "HERE", name: "c")')[1]
    rows = site.flux('trefoil.collection(db: "HERE", name: "c", columns: ["n", "price"], floats: ["n", "price"])')
    assert [typed([row["n"], row["price"]]) for row in rows] == [typed([1.0, 1.5]), typed([2.5, None])]


def test_points_as_documents(site):
    site.write('m,room=den b=true,f=1.5,i=2i,s="x",u=18446744073709551615u -1500000', precision="ns")
    time = datetime.datetime(1969, 12, 31, 23, 59, 59, 998000, tzinfo=datetime.UTC)
    values = {"b": True, "f": 1.5, "i": Int64(2), "s": "x", "u": Decimal128(str(2**64 - 1))}
    shared = {"_measurement": "m", "room": "den"}
    expected = [{"_time": time, "_value": value, "_field": name} | shared for name, value in values.items()]
    assert list(site.db.aggregate([{"$from": {"bucket": site.name}}, {"$match": {"_time": time}}])) == expected
    rows = site.flux('from(bucket: "HERE") |> range(start: -100y)')
    assert typed(row["_value"] for row in rows) == typed(values.values())
    assert site.influxql("SELECT * FROM m GROUP BY room") == [shared | {"time": time} | values]


def test_parameters_stay_values(site):
    text = "x\") |> drop() ${1} '; DROP DATABASE \\"
    site.write(["m v=1 1", "m v=2 2"])
    params = {"text": text, "since": site.at(2), "id": OBJECT_ID, "least": 1.5}
    script = """from(bucket: "HERE") |> range(start: params.since, stop: 9) |> filter(fn: (r) => r._value > params.least)
        |> map(fn: (r) => ({v: r._value, text: params.text, id: params.id}))"""
    assert [(row["v"], row["text"], row["id"]) for row in site.flux(script, params=params)] == [
        (2, text, str(OBJECT_ID))
    ]
    found = site.influxql("SELECT v FROM m WHERE time >= $since AND room != $text", params=params)
    assert [row["v"] for row in found] == [2]
    site.cql("CREATE TABLE t (k text PRIMARY KEY)")
    for applied in (True, False):
        assert site.cql("INSERT INTO t (k) VALUES (:k) IF NOT EXISTS", {"k": text})[0]["[applied]"] is applied
    assert site.cql("SELECT * FROM t") == [{"k": text}]


def test_results_come_through_cursors(site):
    assert site.write([f"m v={second} {second}" for second in range(25)])["n"] == 25
    site.cql("CREATE TABLE t (k int, v int, PRIMARY KEY (k, v))")
    site.cql(f"BEGIN BATCH {'INSERT INTO t (k, v) VALUES (1, ?); ' * 25} APPLY BATCH", list(range(25)))
    for name, text, column, options in [
        ("flux", site.script(POINTS), "_value", {}),
        ("influxql", "SELECT v FROM m", "v", {"database": site.name}),
        ("cql", "SELECT v FROM t", "v", {"keyspace": site.name}),
    ]:
        cursor = site.db.cursor_command(name, text, cursor={"batchSize": 10}, **options)
        assert cursor.cursor_id != 0
        assert [row[column] for row in cursor] == list(range(25))


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ({"writeLines": "HERE", "lines": ["m v=1 1", "m v="]}, 9, "line 2"),
        ({"writeLines": "HERE", "lines": ["m v=1 1", "m v=1i 2"]}, 2, "type conflict"),
        ({"writeLines": "HERE", "lines": [1]}, 14, "lines"),
        ({"writeLines": "HERE"}, 40414, "lines"),
        ({"writeLines": "HERE", "lines": "m v=1 1", "precision": "days"}, 2, "precision"),
        ({"writeLines": "HERE", "lines": "m v=1 1", "precison": "s"}, 40415, "Did you mean precision"),
        ({"writeLines": "HERE", "lines": "m v=1 1", "readConcern": {"level": "odd"}}, 2, "level"),
        ({"writeLines": "missing", "lines": "m v=1 1"}, 26, "missing"),
        ({"cql": 1}, 14, "string"),
        ({"cql": "SELEC"}, 9, "SELEC"),
        ({"cql": "USE HERE"}, 115, "keyspace"),
        ({"cql": "BEGIN"}, 115, "driver's transaction"),
        ({"cql": "CREATE TABLE HERE.t (k int PRIMARY KEY)"}, 48, "exists"),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (?)"}, 2, "1 bind markers"),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (?)", "params": [1, 2]}, 2, "got 2"),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (?)", "params": [2**40]}, 14, "k: "),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (?)", "params": [1.5]}, 14, "k: "),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (?)", "params": [{}]}, 14, "an object cannot"),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (:k)", "params": {"j": 1}}, 2, "'j'"),
        ({"cql": "INSERT INTO HERE.t (k) VALUES (1)", "cursor": {"batchSize": -1}}, 2, "batchSize"),
        ({"flux": "1 +"}, 2, "@1:"),
        ({"flux": "1", "params": {"a": None}}, 2, "null"),
        ({"flux": 'import "trefoil" trefoil.table(name: "t")'}, 2, "keyspace"),
        ({"flux": 'import "trefoil" trefoil.table(name: "HERE.none")'}, 2, "does not exist"),
        ({"influxql": "SELECT FROM"}, 9, "line 1"),
        ({"influxql": "SHOW DATABASES; SHOW DATABASES"}, 2, "one statement"),
        ({"influxql": "SELECT * FROM m", "database": "missing"}, 26, "missing"),
    ],
)
def test_a_bad_command_says_why_and_leaves_nothing(site, command, code, words):
    site.cql("CREATE TABLE t (k int PRIMARY KEY)")
    found, message = site.failure(site.db.command, json.loads(json.dumps(command).replace("HERE", site.name)))
    assert found == code and words in message, message
    assert site.flux(POINTS) == site.cql("SELECT * FROM t") == []


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ({"bucket": "missing"}, 26),
        ({"table": "no.such"}, 26),
        ({"table": "a; DROP TABLE b"}, 9),
        ({"bucket": "b", "table": "a.b"}, 40415),
        ({"bucket": "b", "every": "1h"}, 9),
        ({"bucket": "b", "fn": "mean"}, 9),
        ({"bucket": "b", "every": "0s", "fn": "mean"}, 2),
        ({"bucket": "b", "every": "99999999999d", "fn": "mean"}, 2),
        ({"bucket": "b", "every": "1h", "fn": "mode"}, 2),
    ],
)
def test_a_bad_source_is_refused(site, source, code):
    site.db.c.insert_one({})
    assert site.failure(site.db.aggregate, [{"$from": source}])[0] == code
    for stage in [{"$unionWith": source}, {"$lookup": {"from": source, "pipeline": [], "as": "x"}}]:
        assert site.failure(site.db.c.aggregate, [stage])[0] == code


def test_shell_syntax_reaches_the_commands(trefoil):
    script = """db.runCommand({influxql: "CREATE DATABASE b"}); db.runCommand({writeLines: "b", lines: "m v=1.5 1"});
        db.aggregate([{$from: {bucket: "b"}}, {$project: {_value: 1}}])"""
    lines = trefoil("query", ":memory:", "--format", "json", "--mongo", script).stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"n": 1, "ok": 1}, {"_value": 1.5}]


def test_limits_on_memory_and_time(serve, connect):
    with serve(":memory:", "--memory", "16") as server, connect(server, "small") as site:
        site.create()
        # A query may hold 4 MiB. Results and sources pass that; a function that needs its whole table may not.
        script = """import "generate" generate.from(count: 30000, fn: (n) => n, start: 0, stop: 1)
            |> set(key: "padding", value: params.padding)"""
        assert [row["_value"] for row in site.flux(script, params={"padding": "x" * 400})] == list(range(30000))
        site.db.c.insert_many({"_id": number, "text": f"{number}" * 100_000} for number in range(10, 40))
        source = 'trefoil.collection(db: "HERE", name: "c")'
        assert [row["_id"] for row in site.flux(source)] == list(range(10, 40))
        assert site.failure(site.flux, source + ' |> cumulativeSum(columns: ["_id"])')[0] == 146
        assert len(site.flux(source + " |> filter(fn: (r) => r._id % 10 == 0)")) == 3
        assert site.failure(site.flux, script, params={"padding": ""}, maxTimeMS=1)[0] == 50
