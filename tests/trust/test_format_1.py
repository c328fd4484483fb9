"""Every version opens, whole, a database that the first release wrote and was killed on.

`format-1.tar.xz` holds every kind of object, and changes to each model, some in the tree and some only in the log. `write_archive` made it, and
runs when `TREFOIL_REWRITE_FORMAT_1` is set. Once format 1 is released the archive must never be written again.
"""

import datetime
import decimal
import json
import os
import pathlib
import tarfile
import uuid

import bson
import pytest
import trefoildb
from pymongo.errors import DuplicateKeyError, OperationFailure, WriteError

ARCHIVE = pathlib.Path(__file__).with_name("format-1.tar.xz")
OWNER = ("owner", "owner's password")
READER = ("reader", "reader's password")
LONG = "long " * 300
FRENCH = {"locale": "fr", "strength": 1}
START = 1_700_000_000_000_000_000
DAY = 86_400_000_000_000
CENTURY = 100 * 365 * 86_400
NOON = datetime.datetime.fromisoformat("2024-03-04T12:00:00")

EVERY_TYPE = {
    "_id": LONG,
    "numbers": [1, bson.Int64(2**40), -0.5, bson.Decimal128("1.50")],
    "others": [None, True, NOON, b"\0\1", bson.ObjectId("0123456789abcdef01234567"), bson.Timestamp(9, 2)],
    "rare": [bson.Regex("^a", "i"), bson.MinKey(), bson.MaxKey(), bson.Code("f()"), {"nested": {"é": []}}],
    "compressed": "again " * 2000,
}
ORDERS = [
    {"_id": n, "serial": f"S-{n}", "tags": [n % 3, "all"], "note": f"parcels {n}", "box": {"width": n}, "name": "Ada"}
    for n in range(40)
]
INDEXES = {
    "unique": ([("serial", -1)], {"unique": True}),
    "multikey": ([("tags", 1), ("serial", 1)], {}),
    "hashed": ([("serial", "hashed")], {}),
    "text": ([("note", "text")], {}),
    "wildcard": ([("box.$**", 1)], {}),
    "partial": ([("box.width", 1)], {"partialFilterExpression": {"box.width": {"$gt": 30}}}),
    "collated": ([("name", 1)], {"collation": FRENCH, "sparse": True}),
}
SCALARS = {
    "ascii": ("'a'", "a"),
    "bigint": ("-9000000000", -9_000_000_000),
    "blob": ("0x00ff", b"\0\xff"),
    "boolean": ("true", True),
    "date": ("'2024-03-04'", NOON.date()),
    "decimal": ("1.50", decimal.Decimal("1.50")),
    "double": ("-0.25", -0.25),
    "float": ("0.5", 0.5),
    "inet": ("'::1'", "::1"),
    "int": ("-7", -7),
    "smallint": ("300", 300),
    "text": (f"'{LONG}'", LONG),
    "time": ("'12:00:00'", NOON.time()),
    "timestamp": ("'2024-03-04 12:00Z'", NOON),
    "timeuuid": ("d2177dd0-eaa2-11de-a572-001b779c76e3", uuid.UUID("d2177dd0-eaa2-11de-a572-001b779c76e3")),
    "tinyint": ("-1", -1),
    "uuid": (str(uuid.UUID(int=5)), uuid.UUID(int=5)),
    "varint": (str(10**30), 10**30),
    "frozen<tuple<int, text>>": ("(1, 'b')", (1, "b")),
    "frozen<list<int>>": ("[2, 1]", [2, 1]),
}
COLUMNS = ", ".join(f"c{place}" for place in range(len(SCALARS)))
TABLES = f"""CREATE KEYSPACE geo WITH replication = {{'class': 'SimpleStrategy'}};
    CREATE TYPE geo.point (x int, y int);
    CREATE TABLE geo.keys ({", ".join(f"c{place} {kind}" for place, kind in enumerate(SCALARS))}, PRIMARY KEY ({COLUMNS}));
    INSERT INTO geo.keys ({COLUMNS}) VALUES ({", ".join(literal for literal, _ in SCALARS.values())});
    CREATE TABLE geo.sites (region text, number int, head text STATIC, name text, tags set<text>, visits list<int>,
        rooms map<text, int>, place point, shape vector<float, 2>, open duration, PRIMARY KEY (region, number))
        WITH CLUSTERING ORDER BY (number DESC) AND comment = 'sites';
    CREATE INDEX ON geo.sites (name); CREATE INDEX ON geo.sites (tags); CREATE INDEX ON geo.sites (ENTRIES(rooms));
    CREATE TABLE geo.counts (name text PRIMARY KEY, n counter);
    UPDATE geo.counts SET n = n + 5 WHERE name = 'a'"""
TASK = 'option task = {name: "copy", every: 1h}\nfrom(bucket: "air") |> range(start: -1h) |> to(bucket: "kept")'
CONTINUOUS = "CREATE CONTINUOUS QUERY idle ON air BEGIN SELECT sum(v) INTO sums FROM unused GROUP BY time(520w) END"


def reading(step):
    """A time and a field of each type, which between them need every encoding of a chunk."""
    return [START + step * step * 1000, step % 3 == 0, step % 7 + 0.25, step**0.5, -step * step, f"s{step % 2}", step]


def write_readings(client, tag, steps):
    line = 'm,t={} b={},d={},f={},i={}i,s="{}",u={}u {}'
    lines = (line.format(tag, *fields, time) for time, *fields in map(reading, steps))
    client.http("POST", "/api/v2/write", "\n".join(lines), bucket="air")


def write_site(client, number):
    client.cql(
        f"""INSERT INTO geo.sites (region, number, head, name, tags, visits, rooms, place, shape, open) VALUES ('n',
        {number}, 'Ada', 'site {number}', {{'a', 'b'}}, [2, 1], {{'hall': {number}}}, {{x: 1, y: 2}}, [1, 0.5], 1h30m)
        USING TIMESTAMP 1000"""
    )


def write_into_the_tree(client):
    shop = client.mongo.shop
    client.mongo.admin.command("changeFeed", "on", maxSeconds=CENTURY)
    with shop.watch() as stream:
        resume_token = stream.resume_token
    shop.types.insert_one(EVERY_TYPE)
    shop.create_collection("orders", validator={"serial": {"$type": "string"}})
    for name, (keys, options) in INDEXES.items():
        shop.orders.create_index(keys, name=name, **options)
    shop.orders.insert_many(ORDERS[:30])
    shop.create_collection("recent", capped=True, size=4096, max=3).insert_many({"_id": -n} for n in range(5))
    shop.command("create", "first", viewOn="orders", pipeline=[{"$sort": {"_id": 1}}, {"$limit": 1}])
    shop.sessions.create_index("at", expireAfterSeconds=60)
    shop.sessions.insert_many([{"_id": "expired", "at": NOON}, {"_id": "live", "at": NOON.replace(year=2500)}])

    for statement in TABLES.split(";"):
        client.cql(statement)
    for number in range(6):
        write_site(client, number)

    century = [{"type": "expire", "everySeconds": CENTURY}]
    kept = client.http("POST", "/api/v2/buckets", {"name": "kept", "retentionRules": century})
    mapping = {"bucketID": kept["id"], "database": "old", "retention_policy": "long", "default": True}
    client.http("POST", "/api/v2/dbrps", mapping)
    client.http("POST", "/api/v2/tasks", {"flux": TASK, "status": "inactive"})
    client.influxql("air", CONTINUOUS)
    write_readings(client, "long", range(1500))
    write_readings(client, "short", range(3))
    client.http("POST", "/write", "\n".join(f"m v={day} {START + day * DAY}" for day in range(20)), db="old")
    return resume_token


def write_into_the_log(client):
    with client.mongo.start_session() as session, session.start_transaction():
        client.mongo.shop.orders.insert_many(ORDERS[30:], session=session)
        client.mongo.shop.orders.delete_one({"_id": 0}, session=session)
    client.mongo.shop.renamed.insert_one({"_id": 1, "a": 1, "b": 1})
    client.mongo.shop.renamed.update_one({}, {"$set": {"a": 2}, "$unset": {"b": ""}})
    client.mongo.shop.renamed.replace_one({}, {"c": 3})
    client.mongo.shop.renamed.rename("dropped")
    client.mongo.shop.dropped.drop()
    write_site(client, 6)
    client.cql("DELETE FROM geo.sites USING TIMESTAMP 2000 WHERE region = 'n' AND number < 2")
    client.cql("DELETE FROM geo.sites USING TIMESTAMP 2000 WHERE region = 'n' AND number = 3")
    client.cql("UPDATE geo.sites USING TTL 630720000 SET visits = [3] + visits WHERE region = 'n' AND number = 6")
    client.cql("UPDATE geo.counts SET n = n + 2 WHERE name = 'a'")
    span = {"start": "2023-11-14T22:13:20Z", "stop": "2023-11-14T22:13:20Z", "predicate": 't="short"'}
    client.http("POST", "/api/v2/delete", span, bucket="air")
    write_readings(client, "short", range(3, 6))


def write_archive(serve, trefoil, clients, folder):
    path, flags = folder / "db", ["--org", "home", "--bucket", "air"]
    with serve(path, *flags) as server, clients(server) as client:
        (folder / "resume-token").write_bytes(bson.encode(write_into_the_tree(client)))
    trefoil("user", "add", path, OWNER[0], "--admin", "all", stdin=OWNER[1])
    trefoil("user", "add", path, READER[0], "--read", "database:shop", stdin=READER[1])
    token = trefoil("token", "add", path, "--admin", "all").stdout.strip()
    (folder / "token").write_text(token)
    trefoil("compact", path)
    assert " chunk (" in trefoil("inspect", path, "air").stdout
    with serve(path, *flags) as server, clients(server, *OWNER, token) as client:
        write_into_the_log(client)
        server.process.kill()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in ["db", "db-log0", "db-log1", "token", "resume-token"]:
            archive.add(folder / name, name)


@pytest.fixture(scope="module")
def unpack(serve, trefoil, clients, tmp_path_factory):
    if "TREFOIL_REWRITE_FORMAT_1" in os.environ:
        write_archive(serve, trefoil, clients, tmp_path_factory.mktemp("new"))

    def unpacked():
        folder = tmp_path_factory.mktemp("format-1")
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
        return folder / "db"

    return unpacked


@pytest.fixture(scope="module")
def client(serve, clients, unpack):
    path = unpack()
    with serve(path) as server, clients(server, *OWNER, path.with_name("token").read_text()) as client:
        yield client


def test_its_log_is_still_to_be_replayed(trefoil, unpack):
    path = unpack()
    assert b"S-39" not in path.read_bytes()
    for log in path.parent.glob("db-log*"):
        log.unlink()
    assert "was not closed" in trefoil("check", path, check=False).stderr


def test_it_passes_check_and_holds_every_kind_of_object(trefoil, unpack):
    path = unpack()
    trefoil("check", path)
    objects = map(json.loads, trefoil("inspect", path, "--keys", "0", "--format", "json").stdout.splitlines())
    kinds = "system collection index log organization bucket mapping task keyspace table account latch feed"
    assert {it["kind"] for it in objects} == set(kinds.split())


def test_python_tells_of_the_migration_once(unpack, capfd):
    path = unpack()
    for is_told in (True, False):
        trefoildb.open(path).close()
        assert ("migrating the file from format 1" in capfd.readouterr().err) == is_told


def test_documents(client):
    shop, orders = client.mongo.shop, ORDERS[1:]
    names = {"types", "orders", "recent", "first", "sessions"}
    assert set(shop.list_collection_names()) - {"system.views"} == names
    assert bson.encode(shop.types.find_one({"_id": LONG})) == bson.encode(EVERY_TYPE)
    assert list(shop.orders.find()) == orders
    assert list(shop.recent.find()) == [{"_id": -2}, {"_id": -3}, {"_id": -4}]
    assert list(shop.first.find()) == orders[:1]
    assert shop.sessions.distinct("_id") == ["live"]
    # Before or after the job that counts them.
    assert [it.estimated_document_count() for it in (shop.orders, shop.sessions)] == [len(orders), 1]
    for index, query, expected in [
        ("unique", {"serial": "S-7"}, [ORDERS[7]]),
        ("multikey", {"tags": 2}, ORDERS[2::3]),
        ("hashed", {"serial": "S-35"}, [ORDERS[35]]),
        (None, {"$text": {"$search": "parcel"}}, orders),
        ("wildcard", {"box.width": 4}, [ORDERS[4]]),
        ("partial", {"box.width": {"$gt": 37}}, ORDERS[38:]),
    ]:
        assert list(shop.orders.find(query, hint=index, sort={"_id": 1})) == expected
    assert shop.orders.count_documents({"name": "ADA"}, hint="collated", collation=FRENCH) == 39
    with pytest.raises(DuplicateKeyError):
        shop.orders.insert_one({"serial": "S-7"})
    with pytest.raises(WriteError, match="validation"):
        shop.orders.insert_one({"serial": 7})


def test_rows(client):
    match = " AND ".join(f"c{place} = {literal}" for place, (literal, _) in enumerate(SCALARS.values()))
    row = client.cql(f"SELECT {COLUMNS} FROM geo.keys WHERE {match}").one()
    assert list(row) == [value for _, value in SCALARS.values()]
    assert client.cql("SELECT n FROM geo.counts WHERE name = 'a'").one().n == 7
    # A write from before the deletes stays hidden only if their tombstones are there.
    for number in (0, 3):
        write_site(client, number)
    sites = [json.loads(row[0]) for row in client.cql("SELECT JSON * FROM geo.sites")]
    same = {"region": "n", "head": "Ada", "tags": ["a", "b"], "place": {"x": 1, "y": 2}, "shape": [1, 0.5]}
    for site, n in zip(sites, [6, 5, 4, 2], strict=True):
        own = {"number": n, "name": f"site {n}", "rooms": {"hall": n}, "visits": [3, 2, 1] if n == 6 else [2, 1]}
        assert site == same | own | {"open": "1h30m"}
    for condition, numbers in [
        ("name = 'site 4'", [4]),
        ("tags CONTAINS 'a'", [6, 5, 4, 2]),
        ("rooms['hall'] = 6", [6]),
    ]:
        assert [row.number for row in client.cql(f"SELECT number FROM geo.sites WHERE {condition}")] == numbers
    assert client.cql("SELECT writetime(name) FROM geo.sites LIMIT 1").one()[0] == 1000


def test_series(client):
    select = "SELECT b, d, f, i, s, u FROM m WHERE t = '{}'".format
    assert client.influxql("air", select("long")) == [reading(step) for step in range(1500)]
    assert client.influxql("air", select("short")) == [reading(step) for step in range(1, 6)]
    assert client.influxql("air", "SELECT sum(u) FROM m WHERE t = 'long'") == [[0, sum(range(1500))]]
    assert client.influxql("old", "SELECT v FROM m") == [[START + day * DAY, day] for day in range(20)]
    (kept,) = client.http("GET", "/api/v2/buckets", name="kept", org="home")["buckets"]
    assert kept["retentionRules"][0]["everySeconds"] == CENTURY
    assert [(it["flux"], it["status"]) for it in client.http("GET", "/api/v2/tasks")["tasks"]] == [(TASK, "inactive")]
    assert [name for name, _ in client.influxql("air", "SHOW CONTINUOUS QUERIES")] == ["idle"]


def test_the_change_feed(unpack):
    with trefoildb.open(unpack()) as db:
        feed = db.changes(oldest=True)
        commits = list(iter(feed.try_next, None))
        assert db.changes(after=commits[0].position).try_next().position == commits[1].position

    def details(name, operation):
        changes = (change for commit in commits for change in commit.changes)
        return [it.details for it in changes if (it.name, it.operation) == (name, operation)]

    # Of each model's writes, the first are in the tree and the last in the log.
    assert [it["document"] for it in details("shop.orders", "insert")] == ORDERS
    assert [["insert"] * 10 + ["delete"]] == [
        [it.operation for it in commit.changes] for commit in commits if commit.changes[-1].details == {"_id": 0}
    ]
    (update,) = details("shop.renamed", "update")
    assert (update["updatedFields"], update["removedFields"]) == ({"a": 2}, ["b"])

    points = [point for it in details("air", "write") for point in it["points"]]
    written = [("long", step) for step in range(1500)] + [("short", step) for step in range(6)]
    assert [(it["tags"]["t"], [it["time"], *map(it["fields"].get, "bdfisu")]) for it in points] == [
        (tag, reading(step)) for tag, step in written
    ]
    assert [(it["start"], it["predicate"]) for it in details("air", "delete")] == [(START, 't="short"')]

    writes = details("geo.sites", "write")
    assert [it["edits"] for it in writes if "number" not in it["key"]] == [[("set", "head", "Ada")]] * 7
    *inserts, update = (it for it in writes if "number" in it["key"])
    assert [(it["key"], it["timestamp"]) for it in inserts] == [({"region": "n", "number": n}, 1000) for n in range(7)]
    assert all(("put", "rooms", "hall", n) in it["edits"] for n, it in enumerate(inserts))
    assert (update["edits"], update["ttl"]) == ([("prepend", "visits", 3)], 630_720_000)
    assert [it["timestamp"] for it in details("geo.sites", "delete")] == [2000, 2000]
    assert [it["edits"] for it in details("geo.counts", "write")] == [[("increment", "n", n)] for n in (5, 2)]


def test_change_streams(client, unpack):
    token = bson.decode(unpack().with_name("resume-token").read_bytes())
    assert client.mongo.admin.command("changeFeed", "status")["maxSeconds"] == CENTURY
    wanted = [{"$match": {"ns.coll": {"$in": ["orders", "renamed", "dropped"]}}}]
    with client.mongo.shop.watch(wanted, resume_after=token) as stream:
        events = [stream.next() for _ in range(46)]
    assert [it["fullDocument"] for it in events[:40]] == ORDERS
    assert [it["operationType"] for it in events[40:]] == ["delete", "insert", "update", "replace", "rename", "drop"]
    assert ["txnNumber" in it for it in events[29:42]] == [False] + [True] * 11 + [False]


def test_logins_keep_their_secrets_and_rights(client, clients):
    with clients(client.server, *READER, token="wrong") as reader:
        assert reader.mongo.shop.orders.count_documents({}) == 39
        with pytest.raises(OperationFailure) as refusal:
            reader.mongo.shop.orders.delete_many({})
        assert refusal.value.code == 13
        with pytest.raises(ValueError, match="401"):
            reader.influxql("air", "SHOW MEASUREMENTS")
