"""Data frames in and out."""

import datetime
import random

import bson
import pandas
import polars
import pyarrow
import pytest
from trefoildb import errors

TIMES = pandas.to_datetime(["2024-03-01T00:00:00.000000001Z", "2024-03-01T00:00:01.000000002Z"] * 2)
FRAME = pandas.DataFrame(
    {
        "time": TIMES,
        "count": pandas.array([2**64 - 1, 1, 2, 3], "uint64"),
        "ok": [True, False, True, True],
        "room": pandas.Categorical(["a", "a", "b", "b"]),
        "temp": [1.5, float("nan"), 2.5, 3.5],
    }
)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index("time").rename_axis(None).tz_convert("Asia/Tokyo"),
        FRAME.iloc[[2, 0, 3, 1]],
        polars.DataFrame(FRAME).with_columns(polars.col("temp").fill_null(float("nan"))),
        pyarrow.table(FRAME),
    ],
    ids=["pandas", "index", "shuffled", "polars", "arrow"],
)
def test_a_frame_goes_through_a_bucket_unchanged(db, frame):
    bucket = db.create_bucket("b")
    assert bucket.write_frame(frame, "air", tags="room") == 4
    back = bucket.influxql("SELECT * FROM air GROUP BY room").to_pandas().drop(columns="_measurement")
    pandas.testing.assert_frame_equal(back, FRAME.astype({"room": "str"}), check_like=True)
    script = 'from(bucket: "b") |> range(start: 0) |> filter(fn: (r) => r._field == "temp")'
    assert db.flux(script).to_polars().select("room", "_value").rows() == [("a", 1.5), ("b", 2.5), ("b", 3.5)]
    with pytest.raises(errors.InvalidError, match="column '_value' mixes"):
        db.flux('from(bucket: "b") |> range(start: 0)').to_arrow()


def test_a_frame_goes_through_a_table(db):
    db.cql("CREATE TABLE k.t (id int PRIMARY KEY, at timestamp, day date, big varint, tags list<text>, x double)")
    table, at = db.table("k.t"), datetime.datetime(2024, 3, 1, 12, tzinfo=datetime.UTC)
    assert table.rows().to_pandas().columns.to_list() == ["id", "at", "big", "day", "tags", "x"]
    row = {"id": 1, "at": at, "day": at.date(), "big": 2**64 - 1, "tags": ["a"], "x": None}
    assert table.write_frame(polars.DataFrame([row], schema_overrides={"big": polars.UInt64})) == 1
    assert table.get(1) == row
    assert db.cql("SELECT toJson(id) AS a, toJson(tags) AS a FROM k.t").to_arrow().to_pylist() == [{"a": '["a"]'}]
    assert pyarrow.table(table.rows()).to_pylist() == [row | {"day": at.replace(hour=0)}]


@pytest.mark.parametrize(
    "frame, options, message",
    [
        (FRAME.drop(columns="time"), {}, "0 columns of times"),
        (FRAME.assign(other=TIMES), {}, "2 columns of times"),
        (FRAME, {"tags": ["Room"]}, "no column 'Room'"),
        (FRAME[["time"]], {}, "no column left"),
        (FRAME.assign(time=[*TIMES[:3], pandas.NaT]), {}, "row 3: it has no time"),
        (FRAME.assign(time="today"), {"time": "time"}, "row 0: a time is"),
        (FRAME.assign(time=TIMES.tz_localize(None).to_period("h")), {"time": "time"}, "holds periods"),
        (FRAME.assign(temp=[1, "a", 2, 3]), {}, "cannot be read as Arrow"),
    ],
)
def test_a_frame_that_does_not_fit_says_why(db, frame, options, message):
    with pytest.raises(errors.InvalidError, match=message):
        db.create_bucket("b").write_frame(frame, "air", **options)
    assert db.bucket("b").influxql("SELECT * FROM air").to_list() == []


def test_a_long_frame_is_written_in_batches_unless_in_a_transaction(db, monkeypatch):
    monkeypatch.setattr("trefoildb._frames.BATCH_ROWS", 10)
    db.cql("CREATE TABLE k.t (id tinyint PRIMARY KEY)")
    table, frame = db.table("k.t"), pandas.DataFrame({"id": range(130)})
    with pytest.raises(errors.InvalidError, match="row 128: id"), db.transaction():
        table.write_frame(frame)
    assert table.rows().to_list() == []
    with pytest.raises(errors.InvalidError, match="row 128: id"):
        table.write_frame(frame)
    assert sorted(row["id"] for row in table.rows()) == list(range(120))


def test_columns_hold_what_the_documents_do(db):
    pick = random.Random(1)
    kinds = {
        "int": lambda: pick.randrange(-(2**63), 2**63),
        "bool": lambda: pick.random() < 0.5,
        "text": lambda: "é" * pick.randrange(3),
        "number": lambda: pick.choice([1, 2.5]),
        "time": lambda: datetime.datetime(pick.choice([1900, 2024]), 1, 1, tzinfo=datetime.UTC),
        "far": lambda: datetime.datetime(pick.choice([2024] * 9 + [3000]), 1, 1, tzinfo=datetime.UTC),
        "nested": lambda: {"a": [pick.randrange(9)]},
        "null": lambda: None,
    }
    documents = [{name: kinds[name]() for name in pick.sample(list(kinds), 4)} for _ in range(300)]
    collection = db.collection("a.b")
    collection.insert_many(documents)
    table = collection.find().to_arrow()
    table.validate(full=True)
    assert table.to_pylist() == [dict.fromkeys(kinds) | it | {"_id": str(it["_id"])} for it in documents]


@pytest.mark.parametrize(
    "values", [[1.5, True], ["a", 1], [2**60 + 1, 0.5], [[1.5], [True]], [0.5, 2**60 + 1], [b"a", "a"]]
)
def test_a_mix_that_would_change_a_value_is_refused(db, values):
    db.collection("a.b").insert_many({"v": value} for value in values)
    with pytest.raises(errors.InvalidError, match="column 'v'"):
        db.collection("a.b").find().to_arrow()


def test_results_that_were_partly_read_make_no_frame(db):
    db.collection("a.b").insert_many([{"_id": bson.ObjectId()} for _ in range(3)])
    results = db.collection("a.b").find()
    next(results)
    with pytest.raises(errors.InvalidError, match="read already"):
        results.to_pandas()


def test_a_mix_inside_documents_is_named_by_its_path(db):
    db.collection("a.b").insert_many([{"v": [{"x": 1.5}]}, {"v": None}, {"v": [{"x": True}]}])
    with pytest.raises(errors.InvalidError, match="column 'v.x' mixes bool and float"):
        db.collection("a.b").find().to_arrow()


@pytest.mark.parametrize("drop", [True, False])
def test_an_index_with_a_name_is_a_column(db, drop):
    db.cql("CREATE TABLE k.t (id int, room text, PRIMARY KEY (id, room))")
    frame = pandas.DataFrame({"id": range(2), "room": ["a", "b"]})
    for indexed in frame.set_index("id", drop=drop), frame.set_index(["room", "id"], drop=drop):
        db.cql("TRUNCATE k.t")
        db.table("k.t").write_frame(indexed)
        assert sorted((it["id"], it["room"]) for it in db.table("k.t").rows()) == [(0, "a"), (1, "b")]
    bucket = db.create_bucket("b")
    bucket.write_frame(frame.assign(at=TIMES[:2]).set_index("id", drop=drop), "air")
    assert [it["id"] for it in bucket.influxql("SELECT id FROM air")] == [0, 1]


@pytest.mark.parametrize("convert", ["to_pandas", "to_polars", "to_arrow"])
def test_a_table_is_copied_through_a_frame(db, convert):
    for name in "ab":
        db.cql(f"CREATE TABLE k.{name} (id int PRIMARY KEY, big bigint, rooms map<text, int>, at timestamp)")
    db.table("k.a").insert({"id": 1, "big": 2**60 + 1, "rooms": {"hall": 1}})
    db.table("k.a").insert({"id": 2, "rooms": {"den": 2}})
    assert db.table("k.b").write_frame(getattr(db.table("k.a").rows(), convert)()) == 2
    assert db.table("k.b").rows().to_list() == db.table("k.a").rows().to_list()


def test_an_empty_result_keeps_its_types_and_can_be_written(db):
    db.cql("CREATE TABLE k.t (id int PRIMARY KEY, at timestamp, name text, ok boolean, x float)")
    table, bucket = db.table("k.t"), db.create_bucket("b")
    empty = table.rows().to_polars()
    assert empty.dtypes == [polars.Int64, polars.Datetime("ns", "UTC"), polars.String, polars.Boolean, polars.Float64]
    assert table.write_frame(empty) == 0
    assert bucket.write_frame(bucket.influxql("SELECT * FROM air").to_pandas(), "air", tags=["room"]) == 0
    with pytest.raises(errors.NotFoundError):
        db.bucket("absent").write_frame(empty, "air")


def test_pandas_gaps_are_gaps_and_never_open_ends(db):
    bucket = db.create_bucket("b")
    bucket.write({"measurement": "m", "tags": {"room": float("nan")}, "fields": {"a": 1, "b": pandas.NA}, "time": 0})
    with pytest.raises(errors.InvalidError, match="missing time"):
        bucket.delete(TIMES[:0].min(), TIMES[:0].max())
    assert [list(it) for it in bucket.influxql("SELECT * FROM m")] == [["_measurement", "time", "a"]]


def test_rows_that_would_overwrite_each_other_are_refused_across_batches(db, monkeypatch):
    monkeypatch.setattr("trefoildb._frames.BATCH_ROWS", 2)
    bucket = db.create_bucket("b")
    with pytest.raises(errors.InvalidError, match=r"row 2 has the time and tags of row 0.*tags=\['room'\]"):
        bucket.write_frame(FRAME, "air")
    assert bucket.influxql("SELECT * FROM air").to_list() == []
    bucket.write_frame(FRAME, "air", keep_last=True)
    assert [it["room"] for it in bucket.influxql("SELECT room FROM air")] == ["b", "b"]

    db.cql("CREATE TABLE k.t (at timestamp PRIMARY KEY, n int)")
    # A table keeps milliseconds.
    table, frame = db.table("k.t"), pandas.DataFrame({"at": pandas.to_datetime([0, 10**6, 1]), "n": range(3)})
    with pytest.raises(errors.InvalidError, match="row 2 has the key of row 0, and would overwrite its n"):
        table.write_frame(frame)
    assert table.rows().to_list() == []
    table.write_frame(frame, keep_last=True)
    assert sorted(it["n"] for it in table.rows()) == [1, 2]


def test_rows_past_retention_are_passed_over_and_counted(db):
    bucket = db.create_bucket("b", retention=datetime.timedelta(days=1))
    frame = pandas.DataFrame({"time": pandas.to_datetime(["1999-01-01", "2100-01-01"]), "temp": [1.5, 2.5]})
    with pytest.warns(UserWarning, match="passed over 1 of 2 rows"):
        assert bucket.write_frame(frame, "air") == 1
    with pytest.raises(errors.InvalidError, match="beyond retention"):
        bucket.write_frame(frame[:1], "air")


@pytest.mark.parametrize("seed", range(20))
def test_integers_keep_every_bit_at_any_depth(db, seed):
    pick = random.Random(seed)
    shape = [pick.choice([list, dict]) for _ in range(1 + seed % 3)]

    def value(levels):
        if pick.random() < 0.2:
            return None
        if not levels:
            return pick.randrange(2**62, 2**63) | 1
        members = {name: value(levels[1:]) for name in pick.sample("abc", 2)}
        return members if levels[0] is dict else list(members.values())

    def integers(it):
        if isinstance(it, dict):
            it = [it[name] for name in sorted(it)]
        if hasattr(it, "__len__"):
            return [number for item in it for number in integers(item)]
        return [] if it is None or it != it else [int(it)]  # noqa: PLR0124

    values = [value(shape) for _ in range(10)]
    db.collection("a.b").insert_many({"_id": n, "v": it} for n, it in enumerate(values))
    assert integers(db.collection("a.b").find().to_pandas()["v"].to_list()) == integers(values)
    assert integers(db.collection("a.b").find().to_polars()["v"].to_list()) == integers(values)
