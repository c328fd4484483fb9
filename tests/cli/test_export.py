"""`trefoil export`, and importing what it wrote."""

import contextlib
import csv
import datetime
import gzip
import io
import json
import random
import subprocess

import bson
import pytest

TEXTS = ["", " a ", "007", "1", "true", "=1+1", "'=1", "-x", '"q"', "[1]", "a,b;c", "a\r\nb", "\\", "é😀", "2024-01-02"]
VALUES = [
    *TEXTS,
    *[None, True, 5, bson.Int64(5), 2**62, 2.0, -0.0, 1e300, float("inf"), bson.Decimal128("1.10"), b"\0\xff"],
    *[datetime.datetime(year, 1, 2, 3, 4, 5, 6000, tzinfo=datetime.UTC) for year in (1900, 2024)],
    *[bson.DatetimeMS(it) for it in (253402300799999, 253402300800000, 2**63 - 1, -(2**63))],
    *[[{"at": bson.DatetimeMS(2**62)}], bson.Code("f", {"at": bson.DatetimeMS(2**62), "n": bson.Int64(1)})],
    *[bson.DBRef("a", 1), {"$set": 1}],
    *[bson.ObjectId(b"abcdefghijkl"), bson.Regex("^a", "i"), bson.Timestamp(1, 2), bson.MinKey(), bson.Code("f")],
    *[{}, [], {"a.b": [bson.Int64(1), {"c": None}]}],
]
DUMP = b"".join(bson.encode({"_id": number, "a.b": value}) for number, value in enumerate(VALUES))
LINES = r"""air f=1e300,i=-9223372036854775808i,u=18446744073709551615u -5
air f=0.1,ok=true 1
air s="" 2
air\ 2,_value=a\,b,table=\=x a\ b=2.0,s="=say \"hi\",
\\" 9223372036854775806
"""
SCHEMA = """CREATE KEYSPACE {0} WITH replication = {{'class': 'SimpleStrategy'}}; USE {0};
CREATE TYPE place (name text, "At" timestamp);
CREATE TABLE t (k int, c text, shared text STATIC, "Big" varint, price decimal, ratio double, bytes blob, day date,
    at timestamp, clock time, span duration, id uuid, host inet, tags set<text>, pair tuple<int, text>,
    places map<text, frozen<list<frozen<place>>>>, PRIMARY KEY (k, c));
CREATE TABLE far (k int PRIMARY KEY, at timestamp, day date, ratios map<text, frozen<list<double>>>);
CREATE TABLE hits (k int PRIMARY KEY, a counter, b counter);"""
ROW = """INSERT INTO t (k, c, "Big", price, ratio, bytes, day, at, clock, span, id, host, tags, pair, places)
    VALUES (1, 'full', 123456789012345678901234567890, 1.10, NaN, 0x00ff, '1900-02-03', '2024-01-02 03:04:05.006',
    '01:02:03.000000004', -1h30m, 123e4567-e89b-12d3-a456-426614174000, '::1', {'it''s', ''}, (null, 'x'),
    {'a': [{name: 'b', "At": 5}]});
INSERT INTO far (k, at, day, ratios) VALUES (1, 253402300800000, '+10000-01-01', {'a': [NaN, -Infinity]});
INSERT INTO far (k, at, day) VALUES (2, 9223372036854775807, 4294967295);
INSERT INTO far (k, at, day) VALUES (3, -9223372036854775807, 0);"""


@pytest.fixture
def export(binary, db):
    def run(*flags):
        result = subprocess.run([binary, "export", db, *flags], capture_output=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("flags", ["json", "json-array", "bson", "csv --raw"])
def test_documents_come_back_byte_for_byte(load, export, flags):
    flags = ["--format", *flags.split()]
    load(DUMP, "--collection", "test.a", name="a.bson")
    load(export("--collection", "test.a", *flags), "--collection", "test.b", *flags)
    assert export("--collection", "test.b", "--format", "bson") == DUMP


@pytest.mark.parametrize("flags", ["line-protocol", "annotated-csv", "annotated-csv --raw"])
def test_points_come_back(load, export, flags):
    flags = ["--format", *flags.split()]
    load(LINES, "--bucket", "a")
    load(export("--bucket", "a", *flags), "--bucket", "b", *flags)
    assert export("--bucket", "b").decode() == LINES


def test_points_come_back_from_plain_csv_given_their_tags(load, export):
    lines = 'air,room=007 n=1i,s="5",temp=20.0 1\nair,room=007 s="" 2\nsea temp=1.5 1\n'
    load(lines, "--bucket", "a")
    load(export("--bucket", "a", "--format", "csv", "--raw"), "--bucket", "b", "--raw", "--tag-columns", "room")
    assert export("--bucket", "b").decode() == lines


def test_a_name_that_line_protocol_cannot_spell_is_refused(trefoil, db, load):
    load('time,room,temp\n2024-01-01,"a\nb",1\n', "--bucket", "a", "--tag-columns", "room")
    assert "annotated-csv" in trefoil("export", db, "--bucket", "a", check=False).stderr


@pytest.mark.parametrize("flags", ["csv", "csv --raw", "json", "json-array"])
def test_rows_come_back(ask, load, export, flags):
    literals = ["'" + text.replace("'", "''") + "'" for text in TEXTS]
    script = "".join(f"INSERT INTO t (k, c, shared) VALUES ({k}, {it}, {it});" for k, it in enumerate(literals)) + ROW
    tables = ["t", "far"]
    if "csv" in flags:
        script += "INSERT INTO t (k, shared) VALUES (-1, 'alone'); UPDATE hits SET a = a + 3 WHERE k = 1"
        tables.append("hits")
    ask("cql", SCHEMA.format("b") + SCHEMA.format("a") + script)
    flags = ["--format", *flags.split()]
    for table in tables:
        load(export("--table", f"a.{table}", *flags), "--table", f"b.{table}", *flags)
        assert ask("cql", f"SELECT * FROM b.{table}") == ask("cql", f"SELECT * FROM a.{table}") != []
        assert export("--table", f"b.{table}", "--raw") == export("--table", f"a.{table}", "--raw")


def random_texts(seed):
    """Rows of three texts or nulls, made of what CSV and spreadsheets give a meaning."""
    pick = random.Random(seed)
    parts = [*"'''=+-@ \t\r\n,;|\"", "ann", "1", "é"]
    text = lambda: None if pick.random() < 0.15 else "".join(pick.choices(parts, k=pick.randrange(4)))
    return [{"=a": "word", "b": "word", "c": "word"}] + [{"=a": text(), "b": text(), "c": text()} for _ in range(400)]


def assert_runs_nothing(exported):
    for row in csv.reader(io.StringIO(exported.decode(), newline="")):
        for cell in row:
            is_number = cell.strip("+-").isdigit()
            assert is_number or not (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(tuple("=+-@"))), row


@pytest.mark.parametrize("seed", range(3))
def test_text_comes_back_from_csv_that_is_safe_in_a_spreadsheet(ask, load, export, seed):
    rows = random_texts(seed)
    documents = [{"_id": n} | {name: it for name, it in row.items() if it is not None} for n, row in enumerate(rows)]
    load(json.dumps(documents), "--collection", "test.a")
    saved = export("--collection", "test.a", "--format", "csv")
    assert_runs_nothing(saved)
    load(saved, "--collection", "test.b", name="a.csv")
    assert ask("mongo", "db.b.find()") == documents

    keyed = [{"k": f"k{n}"} | row for n, row in enumerate(rows)] + [{it: it for it in ("k", "=a", "b", "c")}]
    table = '(k text PRIMARY KEY, "=a" text, b text, c text);'
    ask("cql", SCHEMA.format("k") + f"CREATE TABLE a {table} CREATE TABLE b {table}")
    load(json.dumps(keyed), "--table", "k.a", name="a.json")
    saved = export("--table", "k.a")
    assert_runs_nothing(saved)
    load(saved, "--table", "k.b")
    assert {it["k"]: it for it in ask("cql", "SELECT * FROM k.b")} == {it["k"]: it for it in keyed}

    fields = [{name: it for name, it in row.items() if it is not None} for row in rows]
    field = lambda name, text: name.replace("=", "@") + '="' + text.replace('"', '\\"') + '"'
    lines = "".join(f"m,t=@x {','.join(map(field, it, it.values()))} {n}\n" for n, it in enumerate(fields) if it)
    load(lines, "--bucket", "a", "--precision", "ns")
    for format, flags in ("csv", ["--tag-columns", "t"]), ("annotated-csv", []):
        saved = export("--bucket", "a", "--format", format)
        assert_runs_nothing(saved)
        load(saved, "--bucket", format, *flags, name="a.csv")
        assert export("--bucket", format) == lines.encode()


@pytest.mark.parametrize("saved", ['"_id","a","n"\n1,"",""\n2,"x",2\n', '_id,a,n\n"1","",""\n"2","x","2"\n'])
def test_where_quotes_are_needless_an_empty_pair_is_no_value(ask, load, saved):
    load(saved, "--collection", "test.a", name="a.csv")
    assert ask("mongo", "db.a.find()") == [{"_id": 1}, {"_id": 2, "a": "x", "n": 2}]


@pytest.mark.parametrize(
    "dump",
    [bson.encode({"_id": 1, "a": {"$numberLong": "5"}}), bson.encode({"_id": 1, "p": 1, "q": 2}).replace(b"q", b"p")],
)
def test_a_document_that_json_would_change_is_refused(trefoil, db, load, dump):
    load(dump, "--collection", "test.a", name="a.bson")
    assert "--format bson" in trefoil("export", db, "--collection", "test.a", check=False).stderr


def test_a_query_prints_the_same_cells(trefoil, db, load):
    load(
        '{"_id": 1, "a": "", "b": null, "c": "x;=1", "d": {"$date": {"$numberLong": "253402300800000"}}}',
        "--collection",
        "test.a",
    )
    printed = trefoil("query", db, "--mongo", "db.a.find()", "--format", "csv").stdout
    assert printed.splitlines()[1].startswith('1,"",,"x;=1",') and "253402300800000" in printed


def test_csv_is_safe_in_a_spreadsheet(load, export):
    load('{"_id": -1, "=name": "@SUM(A1)", "at": {"x": "a;=1", "y": " =1"}}', "--collection", "test.a")
    assert export("--collection", "test.a", "--format", "csv") == b"_id,'=name,at.x,at.y\n-1,'@SUM(A1),\"a;=1\",' =1\n"
    load('=m,@t=+x -f="=1",n=-1.5 0', "--bucket", "a")
    for format in "csv", "annotated-csv":
        cells = {
            cell
            for row in csv.reader(io.StringIO(export("--bucket", "a", "--format", format).decode()))
            for cell in row
        }
        assert {"'=m", "'@t", "'+x", "'-f", "'=1", "-1.5"} <= cells


@pytest.mark.parametrize("is_served", [False, True])
def test_gzip_goes_both_ways(serve, db, load, export, is_served):
    rows = b"k,v\n1,a\n"
    with serve(db) if is_served else contextlib.nullcontext():
        load(gzip.compress(rows), "--table", "app.t", "--key", "k", name="t.csv.gz")
        assert gzip.decompress(export("--table", "app.t", "--gzip")) == rows


@pytest.mark.parametrize("place", ["--collection", "--bucket", "--table"])
def test_a_misspelt_name_is_no_empty_export(trefoil, db, load, place):
    load("{}", "--collection", "test.a")
    result = trefoil("export", db, place, "test.b", check=False)
    assert (result.returncode, result.stdout, "test" in result.stderr) == (1, "", True)
