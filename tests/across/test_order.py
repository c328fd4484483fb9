"""A sort with a limit reads only the start of each series or partition, and gives what sorting everything gives."""

import random

import pytest

# The optimizer moves nothing across it.
BARRIER = {"$redact": "$$KEEP"}


def examined(site, collection, pipeline):
    command = {"aggregate": collection, "pipeline": pipeline, "cursor": {}}
    return site.db.command("explain", command)["executionStats"]["totalDocsExamined"]


def run_flux(site, script):
    """The rows, and how many were examined, of a script that must give the same rows without push-down."""
    options = {"codec_options": site.db.codec_options, "cursor": {"batchSize": 1000}}
    pushed, plain = (site.db.command("flux", site.script(script), pushDown=it, **options) for it in (True, False))
    assert pushed["cursor"]["firstBatch"] == plain["cursor"]["firstBatch"], script
    return pushed["cursor"]["firstBatch"], pushed["examined"]["rows"]


@pytest.mark.parametrize("readings", [20, 200])
def test_each_device_gets_its_newest_reading_from_one_row(site, readings):
    site.db.devices.insert_many({"_id": f"d{it}"} for it in range(5))
    site.write([f"air,device=d{it} temp={step} {step}" for it in range(5) for step in range(readings)])
    site.cql("CREATE TABLE t (device text, at timestamp, temp double, PRIMARY KEY (device, at))")
    rows = [(f"d{it}", site.at(step), step) for it in range(5) for step in range(readings)]
    insert = "INSERT INTO t (device, at, temp) VALUES (?, ?, ?); "
    site.cql(f"BEGIN BATCH {insert * len(rows)} APPLY BATCH", [value for row in rows for value in row])
    for source, stages, time, value in [
        ({"bucket": site.name}, [{"$sort": {"_time": -1}}, {"$limit": 1}], "_time", "_value"),
        ({"bucket": site.name, "fn": "last"}, [], "_time", "_value"),
        ({"bucket": site.name, "fn": "max"}, [], "_time", "_value"),
        ({"table": f"{site.name}.t"}, [{"$sort": {"at": -1}}, {"$limit": 1}], "at", "temp"),
    ]:
        lookup = {"from": source, "localField": "_id", "foreignField": "device", "pipeline": stages, "as": "x"}
        found = [(row[time], row[value]) for it in site.db.devices.aggregate([{"$lookup": lookup}]) for row in it["x"]]
        assert found == [(site.at(readings - 1), readings - 1)] * 5, source
        assert examined(site, "devices", [{"$lookup": lookup}]) == 5 + 5, source

    one = 'trefoil.table(name: "HERE.t", timeColumn: "at") |> filter(fn: (r) => r.device == "d1")'
    for stages, temps, read in [
        ('range(start: 0, stop: 10) |> sort(columns: ["_time"], desc: true) |> limit(n: 2)', [9, 8], 3),
        ('top(n: 1, columns: ["_time"])', [readings - 1], 2),
        ('bottom(n: 2, columns: ["_time"])', [0, 1], 2),
    ]:
        rows, count = run_flux(site, f"{one} |> {stages}")
        assert ([row["temp"] for row in rows], count) == (temps, read), stages


def test_a_filter_on_time_tests_the_selected_point(site):
    site.write(["m v=5 1", "m v=9 2", "m v=7 3", 'm s="text" 4'])

    def selected(fn, *stages):
        rows = site.db.aggregate([{"$from": {"bucket": site.name, "fn": fn}}, *stages])
        return [(row["_time"].timestamp(), row["_value"]) for row in rows]

    assert [selected(it) for it in ("first", "min", "max")] == [[(4, "text"), (1, 5)], [(1, 5)], [(2, 9)]]
    assert selected("last", {"$match": {"_time": {"$lte": site.at(3)}}}) == [(3, 7)]
    assert selected("last", {"$match": {"_time": {"$lte": site.at(2)}}}) == []


def fill(site, chance):
    """Points that share milliseconds, and rows with ties, empty values and a partition of static cells alone."""
    columns = "p text, a int, at timestamp, s int STATIC, v int"
    site.cql(f"CREATE TABLE t ({columns}, PRIMARY KEY (p, a, at)) WITH CLUSTERING ORDER BY (a ASC, at DESC)")
    site.cql(f"CREATE TABLE u ({columns}, PRIMARY KEY (p, a))")
    site.cql("CREATE INDEX ON t (v)")
    for table in "tu":
        site.cql(f"INSERT INTO {table} (p, s) VALUES ('z', 1)")
        site.cql(f"INSERT INTO {table} (p, a, at, v) VALUES ('x', blobAsInt(0x), 5, 1)")
        for _ in range(30):
            row = [chance.choice("xy"), chance.randrange(-2, 5), site.at(chance.randrange(4)), chance.randrange(3)]
            site.cql(f"INSERT INTO {table} (p, a, at, v) VALUES (?, ?, ?, ?)", row)
    times = [-(10**6), -2, -1, 0, 1, 999_999, 10**6, 10**6 + 1, 10**9, 3 * 10**9]
    points = [(tag, time) for tag in "xyz" for time in chance.sample(times, 7)]
    site.write([f"m,p={tag} v={chance.randrange(3)},w={time} {time}" for tag, time in points], precision="ns")


def test_generated_sorts_in_pipelines(site):
    chance = random.Random(3)
    fill(site, chance)
    of_rows = [{}, {"a": 1}, {"a": {"$gt": 0}}, {"v": 1}, {"at": {"$lt": site.at(2)}}, {"a": 2, "v": {"$ne": 0}}]
    of_points = [{}, {"_value": 1}, {"_time": {"$lt": site.at(0.001)}}, {"_field": "w"}]
    spared = 0
    for source, columns, filters in [
        ({"table": f"{site.name}.t"}, ["a", "a", "at", "at", "p", "v"], of_rows),
        ({"table": f"{site.name}.u"}, ["a", "a", "at", "p"], of_rows),
        ({"bucket": site.name}, ["_time", "_time", "_time", "_value", "p"], of_points),
        ({"bucket": site.name, "every": "1ms", "fn": "sum"}, ["_time", "_field"], of_points),
    ]:
        for _ in range(60):
            order = {it: chance.choice([1, -1]) for it in chance.sample(columns, chance.randint(1, 2))}
            match = {"p": {"$in": chance.sample("xyz", chance.randint(1, 3))}} | chance.choice(filters)
            page = [{"$skip": chance.randrange(2)}, {"$limit": chance.randint(1, 4)}]
            pushed, plain = (
                [{"$from": source}, {"$match": match}, *it, {"$sort": order}, *page] for it in ([], [BARRIER])
            )
            assert list(site.db.aggregate(pushed)) == list(site.db.aggregate(plain)), pushed
            spared += examined(site, 1, pushed) < examined(site, 1, plain)
    assert spared > 60


def test_generated_sorts_in_flux(site):
    chance = random.Random(4)
    fill(site, chance)
    for _ in range(100):
        source = f'trefoil.table(name: "HERE.{chance.choice("tu")}", timeColumn: "at")'
        source += chance.choice(["", " |> range(start: 0, stop: 3)"])
        test = chance.choice(["true", "r.a == 1", "r.v != 1", "r.a > 0"])
        keys = " or ".join(f'r.p == "{it}"' for it in chance.sample("xyz", chance.randint(1, 3)))
        columns = ", ".join(f'"{it}"' for it in chance.choice([["a"], ["a"], ["_time"], ["a", "_time"], ["at"]]))
        end = f"{chance.choice(['top', 'bottom'])}(n: {chance.randrange(4)}, columns: [{columns}])"
        run_flux(site, f"{source} |> filter(fn: (r) => ({keys}) and {test}) |> {end}")
