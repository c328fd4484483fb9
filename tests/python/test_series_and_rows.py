"""Buckets and tables."""

import datetime
import decimal
import ipaddress
import uuid

import bson
import numpy
import pytest
from trefoildb import errors

NOON = datetime.datetime(2024, 3, 1, 12, tzinfo=datetime.UTC)
HOUR = datetime.timedelta(hours=1)


def test_points_keep_their_types_and_times(db):
    bucket = db.create_bucket("b")
    fields = {"f": 1.5, "i": numpy.int32(-2), "s": 'a "b"\n', "b": True}
    zoned = NOON.astimezone(datetime.timezone(5 * HOUR))
    times = [zoned, (NOON + HOUR).replace(tzinfo=None), numpy.datetime64("2024-03-01T14:00:00.000000000"), 1000]
    gaps = {"none": None, "nan": float("nan")}
    points = ({"measurement": "m, x", "tags": {"t": "a=b c", "n": 7}, "fields": fields | gaps, "time": t} for t in times)
    assert bucket.write(points) == 4
    first = datetime.datetime(1970, 1, 1, 0, 0, 0, 1, datetime.UTC)
    same = {"_measurement": "m, x", "t": "a=b c", "n": "7", **fields}
    expected = [{"time": time, **same} for time in (first, NOON, NOON + HOUR, NOON + 2 * HOUR)]
    assert bucket.influxql('SELECT * FROM "m, x"').to_list() == expected


@pytest.mark.parametrize(
    "change, message",
    [
        ({"fields": {}}, "missing fields"),
        ({"fields": {"v": [1]}}, 'field "v" is an array'),
        ({"fields": {"v": 2**63}}, "64-bit integer"),
        ({"fields": {"v": float("inf")}}, "finite"),
        ({"fields": {"v": object()}}, "no type for object"),
        ({"tags": {"t": 1.0}}, 'tag "t"'),
        ({"time": 1.5}, "a time is"),
        ({"time": datetime.datetime(2300, 1, 1, tzinfo=datetime.UTC)}, "2262"),
        ({"feilds": {}}, "feilds"),
    ],
)
def test_one_bad_point_is_named_and_stops_them_all(db, change, message):
    bucket, good = db.create_bucket("b"), {"measurement": "m", "fields": {"v": 1}}
    with pytest.raises(errors.InvalidError, match=f"point 1: .*{message}"):
        bucket.write([good, good | change])
    assert bucket.influxql("SELECT * FROM m").to_list() == []


def test_a_bucket_from_making_to_dropping(db):
    bucket = db.create_bucket("b", retention=2 * HOUR)
    assert (db.bucket_names(), bucket.retention()) == (["b"], 2 * HOUR)
    with pytest.raises(errors.AlreadyExistsError):
        db.create_bucket("b")
    bucket.set_retention(None)
    assert bucket.write_lines([f"{m},t={t} v=1 {s}" for m in "mn" for t in "ab" for s in (1, 2)], precision="s") == 8
    with pytest.raises(errors.InvalidError, match="broken"):
        bucket.write_lines("m v=1 3\nbroken", precision="s")
    bucket.delete(None, 2 * 10**9, measurement="m", tags={"t": "a"})
    script = 'from(bucket: "b") |> range(start: 0) |> filter(fn: (r) => r.t == params.t) |> count()'
    assert [(row["_measurement"], row["_value"]) for row in db.flux(script, {"t": "a"})] == [("m", 1), ("n", 2)]
    assert db.flux(script, {"t": 'a" or true or "'}).to_list() == []
    bucket.drop()
    with pytest.raises(errors.NotFoundError):
        bucket.write_lines("m v=1")


ID = uuid.uuid4()
VALUES = [
    ("bigint", -(2**63)),
    ("varint", 10**30),
    ("decimal", decimal.Decimal("1.10")),
    ("double", 0.1),
    ("boolean", False),
    ("text", "it's"),
    ("blob", b"\0\xff"),
    ("uuid", ID),
    ("timestamp", NOON),
    ("timestamp", bson.DatetimeMS(2**60)),
    ("date", NOON.date()),
    ("list<date>", [NOON.date()]),
    ("set<int>", {3, 1}),
    ("set<frozen<list<int>>>", [[1], [2]]),
    ("map<text, date>", {"a": NOON.date()}),
    ("map<uuid, frozen<set<text>>>", {ID: {"a"}}),
    ("map<frozen<list<int>>, int>", [([1], 2)]),
    ("tuple<int, text>", (1, None)),
    ("frozen<place>", {"name": "den", "since": NOON.date()}),
    ("int", None),
]
CONVERTED = [("inet", ipaddress.ip_address("::1"), "::1"), ("time", datetime.time(0, 0, 1), 10**9)]


def test_cql_values_come_back_as_they_went_in(db):
    cases = [(ty, value, value) for ty, value in VALUES] + CONVERTED
    columns = ", ".join(f"c{at} {case[0]}" for at, case in enumerate(cases))
    db.cql(f"USE k; CREATE TYPE place (name text, since date); CREATE TABLE t (id int PRIMARY KEY, {columns})")
    db.table("k.t").insert({"id": 1} | {f"c{at}": case[1] for at, case in enumerate(cases)})
    row = db.table("k.t").get(1)
    assert [(type(row[f"c{at}"]), row[f"c{at}"]) for at in range(len(cases))] == [(type(c[2]), c[2]) for c in cases]


def test_a_table_by_its_keys(db):
    odd = 'a") VALUES (1); --'
    db.cql('CREATE TABLE k."Odd" ("P" text, c int, "a"") VALUES (1); --" int, PRIMARY KEY ("P", c))')
    table = db.table('k."Odd"')
    keys = [("a", 1), ("a", 2), ("b", 1), ("a", 1)]
    assert [table.insert_new({"P": p, "c": c, odd: c}) for p, c in keys] == [True, True, True, False]
    assert [row[odd] for row in table.rows("a")] == [1, 2]
    table.delete("a")
    assert table.rows().to_list() == [table.get("b", 1)] and table.get("a", 1) is None
    for wrong in (lambda: table.get("b"), table.delete, lambda: table.rows("b", 1, 2)):
        with pytest.raises(errors.InvalidError, match=r"the key of .* is \(P, c\)"):
            wrong()


def nested():
    cycle = []
    cycle.append(cycle)
    return [cycle]


@pytest.mark.parametrize(
    "params, message",
    [([], "1 bind markers"), ({}, "id has no value"), ({"id": 1, "di": 1}, "di"), ([2**40], "id: "), ("1", "a string")]
    + [(nested(), "nests")],
)
def test_wrong_parameters_are_named(db, params, message):
    db.cql("CREATE TABLE k.t (id int PRIMARY KEY)")
    with pytest.raises(errors.InvalidError, match=message):
        db.cql("INSERT INTO k.t (id) VALUES (:id)", params)


@pytest.mark.parametrize("unset", ["", None, float("nan")])
def test_a_tag_without_a_value_deletes_nothing(db, unset):
    bucket = db.create_bucket("b")
    bucket.write_lines(["m v=1 0", "m,device=a v=2 0"])
    with pytest.raises(errors.InvalidError, match="has no value"):
        bucket.delete(None, None, tags={"device": unset})
    assert len(bucket.influxql("SELECT v FROM m").to_list()) == 2
    bucket.influxql("DELETE FROM m WHERE device = ''")
    assert [it["v"] for it in bucket.influxql("SELECT v FROM m")] == [2]


def test_results_that_wait_in_a_file_come_back_whole(db):
    bucket, count = db.create_bucket("b"), 3000
    fields = [{"f": -0.0 if n % 2 else 0.0, "s": f"{n // 2:0400}é", "i": n // 3, "b": n % 5 == 0} for n in range(count)]
    bucket.write({"measurement": "m", "fields": it, "time": 1000 * n} for n, it in enumerate(fields))
    read = 'from(bucket: "b") |> range(start: 0)'
    first, second = bucket.influxql("SELECT * FROM m"), db.flux(read)
    assert [repr({name: row[name] for name in "fsib"}) for row in first] == list(map(repr, fields))
    expected = [(name, repr(it[name])) for name in "bfis" for it in fields]
    assert [(row["_field"], repr(row["_value"])) for row in second] == expected
