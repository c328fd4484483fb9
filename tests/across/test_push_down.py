"""A query across models reads little, and gives the answer that reading everything gives."""

import random
import uuid

import pytest
from bson import Decimal128, ObjectId

DEVICES = 1000
READINGS = 'from(bucket: "HERE") |> range(start: 0, stop: 7200)'
HOURLY = READINGS + ' |> aggregateWindow(every: 1h, fn: mean, timeSrc: "_start")'
OWNED = 'trefoil.collection(db: "HERE", name: "devices") |> filter(fn: (r) => r.owner == "u3")'
MEANS = {(f"d{number}", 3600 * hour, number + 2 * hour + 0.5) for number in range(3, DEVICES, 100) for hour in (0, 1)}
# A filter is pushed down only from the head of a pipeline.
BARRIER = {"$replaceWith": "$$ROOT"}


@pytest.fixture(scope="module")
def fleet(server, connect):
    with connect(server, "fleet") as site:
        site.create()
        site.db.devices.create_index("owner")
        site.db.devices.insert_many({"_id": f"d{it}", "owner": f"u{it % 100}"} for it in range(DEVICES))
        site.write([f"air,device=d{it} temp={it + step} {1800 * step}" for it in range(DEVICES) for step in range(4)])
        site.cql("CREATE TABLE alerts (device text, at timestamp, owner text, note text, PRIMARY KEY (device, at))")
        site.cql("CREATE INDEX ON alerts (owner)")
        rows = [(f"d{it}", site.at(step), f"u{it % 100}", f"d{it}") for it in range(200) for step in range(2)]
        insert = "INSERT INTO alerts (device, at, owner, note) VALUES (?, ?, ?, ?); "
        site.cql(f"BEGIN BATCH {insert * len(rows)} APPLY BATCH", [value for row in rows for value in row])
        yield site


def run_flux(site, script, **options):
    """The rows, and what was examined, of a script that must give the same rows without push-down."""
    options["codec_options"] = site.db.codec_options
    pushed, plain = (site.db.command("flux", site.script(script), pushDown=it, **options) for it in (True, False))
    assert pushed["cursor"]["firstBatch"] == plain["cursor"]["firstBatch"], script
    return pushed["cursor"]["firstBatch"], pushed["examined"]


def examined(site, collection, pipeline):
    command = {"aggregate": collection, "pipeline": pipeline, "cursor": {}}
    return site.db.command("explain", command)["executionStats"]["totalDocsExamined"]


@pytest.mark.parametrize(
    "script",
    [
        f"""owned = {OWNED} |> findColumn(fn: (key) => true, column: "_id")
            {READINGS} |> filter(fn: (r) => contains(value: r.device, set: owned))
            |> aggregateWindow(every: 1h, fn: mean, timeSrc: "_start")""",
        f"""join.inner(left: {HOURLY} |> group(), right: {OWNED}, on: (l, r) => l.device == r._id,
            as: (l, r) => ({{l with owner: r.owner}}))""",
        f"""join.left(left: {OWNED}, right: {HOURLY} |> group(), on: (l, r) => l._id == r.device, as: (l, r) => r)""",
        f"""join(tables: {{a: {OWNED} |> rename(columns: {{_id: "device"}}), b: {HOURLY}}}, on: ["device"])""",
    ],
    ids=["contains", "join.inner", "join.left", "join"],
)
def test_flux_reads_only_the_sensors_of_one_user(fleet, script):
    rows, counts = run_flux(fleet, script)
    assert {(row["device"], row["_time"].timestamp(), row["_value"]) for row in rows} == MEANS
    assert counts == {"series": 10, "rows": 10}


def test_an_aggregation_reads_only_the_sensors_of_one_user(fleet):
    source = {"bucket": "fleet", "every": "1h", "fn": "mean"}
    lookup = {"from": source, "localField": "_id", "foreignField": "device", "as": "hours"}
    pipeline = [{"$match": {"owner": "u3"}}, {"$lookup": lookup}]
    hours = [hour for device in fleet.db.devices.aggregate(pipeline) for hour in device["hours"]]
    assert {(row["device"], row["_time"].timestamp(), row["_value"]) for row in hours} == MEANS
    assert examined(fleet, "devices", pipeline) == 10 + 20
    assert examined(fleet, "devices", pipeline[1:]) == DEVICES + 2 * DEVICES


@pytest.mark.parametrize(
    ("lookup", "read"),
    [
        ({"localField": "_id", "foreignField": "device"}, 4),
        ({"localField": "owner", "foreignField": "owner"}, 10 * 4),
        ({"let": {"id": "$_id"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$device", "$$id"]}}}]}, 4),
        ({"localField": "missing", "foreignField": "device"}, 0),
        # With no index: one filtered scan for the first device, then one hash table for all.
        ({"localField": "_id", "foreignField": "note"}, 2 + 400),
    ],
)
def test_a_lookup_uses_the_keys_and_indexes_of_a_table(fleet, lookup, read):
    fleet.db.copy.drop()
    fleet.db.aggregate([{"$from": {"table": "fleet.alerts"}}, {"$out": "copy"}])

    def pipeline(source):
        return [{"$match": {"owner": "u3"}}, {"$lookup": {"from": source, "as": "x", **lookup}}, {"$unset": "x._id"}]

    across = pipeline({"table": "fleet.alerts"})
    assert list(fleet.db.devices.aggregate(across)) == list(fleet.db.devices.aggregate(pipeline("copy")))
    assert examined(fleet, "devices", across) == 10 + read


def test_flux_uses_the_keys_and_indexes_of_a_table(fleet):
    alerts = 'trefoil.table(name: "HERE.alerts", timeColumn: "at")'
    for script, length, read in [
        (alerts + ' |> filter(fn: (r) => r.device == "d1" or r.device == "d2")', 4, 4),
        (alerts + ' |> filter(fn: (r) => contains(value: r.owner, set: ["u1", "u2"]))', 8, 8),
        (alerts + ' |> range(start: 1, stop: 9) |> filter(fn: (r) => r.device == "d1")', 1, 1),
        (alerts + " |> limit(n: 3, offset: 2)", 3, 5),
        (alerts + " |> limit(n: 3) |> filter(fn: (r) => false)", 0, 3),
        (f"join.inner(left: {OWNED}, right: {alerts}, on: (l, r) => l._id == r.device, as: (l, r) => r)", 4, 14),
        (f"join.right(left: {OWNED}, right: {alerts}, on: (l, r) => l._id == r.device, as: (l, r) => r)", 400, 402),
    ]:
        rows, counts = run_flux(fleet, script)
        assert (len(rows), counts["rows"]) == (length, read), script


def test_a_tables_column_has_its_type_even_where_it_is_null(site):
    site.cql("CREATE TABLE t (k int, c int, s int STATIC, v double, PRIMARY KEY (k, c))")
    site.cql("INSERT INTO t (k, c, s) VALUES (1, 1, 7)")
    site.cql("INSERT INTO t (k, s) VALUES (2, 8)")
    read = 'trefoil.table(name: "HERE.t", columns: ["s", "v", "absent"])'
    assert [(it["s"], it["v"], it["absent"]) for it in site.flux(read)] == [(7, None, None), (8, None, None)]
    assert "float" in str(site.failure(site.flux, read + ' |> fill(column: "v", value: "text")'))


def test_flux_reads_a_table_and_a_collection_that_are_larger_than_its_memory(serve, connect):
    with serve(":memory:", "--memory", "16") as server, connect(server, "large") as site:
        site.create()
        site.cql("CREATE TABLE t (k int PRIMARY KEY, pad text)")
        for number in range(80):
            pad = f"{number:0100000}"
            site.cql("INSERT INTO t (k, pad) VALUES (?, ?)", [number, pad])
            site.db.c.insert_one({"k": number, "pad": pad} | ({"late": 1} if number == 79 else {}))
        for source in ['table(name: "HERE.t")', 'collection(db: "HERE", name: "c")']:
            assert [it["k"] for it in site.flux(f'trefoil.{source} |> sum(column: "k")')] == [sum(range(80))]
        assert site.flux('trefoil.collection(db: "HERE", name: "c") |> limit(n: 1)')[0]["late"] is None
        site.db.c.insert_one({"k": 0.5, "pad": pad})
        assert "floats" in str(site.failure(site.flux, 'trefoil.collection(db: "HERE", name: "c") |> limit(n: 1)'))


def test_a_series_that_matches_nothing_still_names_a_joins_columns(site):
    site.db.c.insert_one({"device": "a", "room": "den"})
    site.write(["m,device=a v=1 1", "m,device=b,room=hall v=2 1"])
    sides = f'{{a: trefoil.collection(db: "HERE", name: "c"), b: {READINGS}}}'
    (row,), _ = run_flux(site, f'join(tables: {sides}, on: ["device"])')
    assert row["room_a"] == "den"


def test_a_view_pushes_its_readers_filter_down(fleet):
    fleet.db.command("create", "points", viewOn="devices", pipeline=[{"$from": {"bucket": "fleet"}}])
    wanted = {"device": "d5", "_time": {"$gte": fleet.at(3600)}}
    assert [row["_value"] for row in fleet.db.points.find(wanted)] == [7, 8]
    assert examined(fleet, "points", [{"$match": wanted}]) == 2
    rows, counts = run_flux(
        fleet, 'trefoil.collection(db: "HERE", name: "points") |> filter(fn: (r) => r.device == "d5")'
    )
    assert len(rows) == counts["rows"] == 4


def fill(site, chance):
    """A table and a bucket of awkward values, and those values by column."""
    pools = {
        "p": ["a", "A", "b", ""],
        "q": [1, 2, 2**53 + 1],
        "at": [site.at(it) for it in (-1, 0, 0.001, 1, 2.5)],
        "s": [1, 2, None],
        "n": [-1, 0, 1, 2, None],
        "id": [uuid.UUID(int=1), uuid.UUID(int=2), None],
        "x": [0.5, 1.0, -0.0, None],
    }
    columns = "p text, q bigint, at timestamp, s int STATIC, n int, id uuid, x double"
    site.cql(f"CREATE TABLE t ({columns}, PRIMARY KEY ((p, q), at)) WITH CLUSTERING ORDER BY (at DESC)")
    site.cql("CREATE INDEX ON t (id)")
    site.cql("CREATE INDEX ON t (n) USING 'sai'")
    site.cql("INSERT INTO t (p, q, s) VALUES ('z', 1, 1)")
    for _ in range(40):
        site.cql(f"INSERT INTO t ({', '.join(pools)}) VALUES (?{', ?' * 6})", list(map(chance.choice, pools.values())))
    times = [-(10**9), -1, 0, 1, 999_999, 10**6, 10**9, 2 * 10**9 + 5 * 10**8]
    lines = [
        f"{name}{tag} n={chance.randrange(3)} {time}" for name in "ab" for tag in ("", ",p=a", ",p=A") for time in times
    ]
    site.write(lines, precision="ns")
    return pools


def test_generated_filters_in_pipelines(site):
    chance = random.Random(1)
    pools = fill(site, chance)
    strays = [None, "a", 1, 1.0, 0.5, float(2**53), Decimal128("1"), site.at(1), ["a"], True]
    in_bucket = {"p": pools["p"], "_time": pools["at"], "_measurement": ["a", "c"], "_value": [0, 1], "_field": ["n"]}

    def test(columns):
        column = chance.choice(list(columns))
        values = [chance.choice(columns[column] if chance.random() < 0.8 else strays) for _ in range(3)]
        operator = chance.choice(["$eq", "$eq", "$in", "$in", "$lt", "$lte", "$gt", "$gte"])
        if operator != "$in" and chance.random() < 0.3:
            return {"$expr": {operator: [f"${column}", values[0]]}}
        return {column: {operator: values if operator == "$in" else values[0]}}

    answered = 0
    for source, columns in [
        ({"table": f"{site.name}.t"}, pools),
        ({"table": f"{site.name}.t"}, {name: pools[name] for name in ("p", "q", "at")}),
        ({"bucket": site.name}, in_bucket),
        ({"bucket": site.name, "every": "2s", "fn": "sum"}, in_bucket),
    ]:
        for _ in range(100):
            match = {"$match": {"$and": [test(columns) for _ in range(chance.randint(1, 3))]}}
            options = {"collation": {"locale": "en", "strength": 1}} if chance.random() < 0.1 else {}
            pushed, plain = (
                list(site.db.aggregate([{"$from": source}, *it, match], **options)) for it in ([], [BARRIER])
            )
            assert pushed == plain, (source, match, options)
            answered += bool(pushed)
    assert answered > 150


def test_generated_filters_in_flux(site):
    chance = random.Random(2)
    pools = fill(site, chance)
    site.db.aggregate([{"$from": {"table": f"{site.name}.t"}}, {"$out": "c"}])
    lookalikes = [ObjectId("1" * 24), Decimal128("1.5"), b"\x01", ["a"]]
    site.db.c.insert_many({"p": value} for value in lookalikes)
    for column in pools:
        site.db.c.create_index([(column, -1)])
    pools["p"] += ["1" * 24, "1.5", "0x01", '["a"]']
    pools["n"] += [0.5, 1.0]
    answered = 0
    for source in ['trefoil.table(name: "HERE.t")', 'trefoil.collection(db: "HERE", name: "c")']:
        for _ in range(120):
            terms, params = [], {}
            for name in "ab"[: chance.randint(1, 2)]:
                column = chance.choice(list(pools))
                value = chance.choice([it for it in pools[column] if it is not None])
                operator = chance.choice(["==", "==", "in", "<", "<=", ">", ">=", "!="])
                others = [it for it in pools[column] if type(it) is type(value)]
                params[name] = [value, chance.choice(others)] if operator == "in" else value
                sides = [f"r.{column}", f"params.{name}"]
                compared = f" {operator} ".join(chance.sample(sides, 2))
                terms.append("contains(value: {}, set: {})".format(*sides) if operator == "in" else compared)
            rows, _ = run_flux(site, f"{source} |> filter(fn: (r) => {' and '.join(terms)})", params=params)
            answered += bool(rows)
    assert answered > 120


def test_keys_find_series_that_have_been_folded(serve, connect, trefoil, tmp_path):
    lines = "\n".join(f"{name},device=d{it} v={it} 1" for name in "abc" for it in range(50))
    trefoil("import", tmp_path / "db", "-", "--bucket", "folded", "--precision", "s", stdin=lines)
    trefoil("compact", tmp_path / "db")
    with serve(tmp_path / "db") as server, connect(server, "folded") as site:
        site.write("a,device=new v=-1 1")
        wanted = {"device": ["d3", "d40", "new", "none"], "_measurement": ["a", "c"]}
        terms = " and ".join(f"contains(value: r.{name}, set: params.{name})" for name in wanted)
        rows, counts = run_flux(site, f"{READINGS} |> filter(fn: (r) => {terms})", params=wanted)
        assert [row["_value"] for row in rows] == [3, 40, -1, 3, 40] and counts["series"] == 5
        keys = [{"key": it} for it in wanted["device"]]
        lookup = {"from": {"bucket": "folded"}, "localField": "key", "foreignField": "device", "as": "x"}
        joined = site.db.aggregate([{"$documents": keys}, {"$lookup": lookup}])
        assert [[row["_value"] for row in it["x"]] for it in joined] == [[3] * 3, [40] * 3, [-1], []]
        match = {name: {"$in": values} for name, values in wanted.items()}
        found = site.db.aggregate([{"$from": {"bucket": "folded"}}, {"$match": match}])
        assert [row["_value"] for row in found] == [3, 40, -1, 3, 40]
