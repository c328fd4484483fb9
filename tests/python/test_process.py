"""The package as part of a process: its lock, signals, forks, files, ports, command and manual."""

import os
import pathlib
import random
import re
import signal
import socket
import threading
import urllib.request

import pymongo
import pytest
import trefoildb
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from trefoildb import errors

ROOT = pathlib.Path(__file__).resolve().parents[2]
FREE_PORTS = {"mongo_port": 0, "influx_port": 0, "cql_port": 0}
SPIN = {"$reduce": {"input": {"$range": [0, 9999]}, "initialValue": 0, "in": {"$add": ["$$value", "$$this"]}}}
LONG_SPIN = {"$size": {"$map": {"input": {"$range": [0, 99_999]}, "in": SPIN}}}
# Each would take minutes, or wait for ever.
LONG_CALLS = {
    "aggregation": lambda db: db.collection("a.b").aggregate([{"$project": {"n": LONG_SPIN}}]).to_list(),
    "update": lambda db: db.collection("a.b").update_many({}, [{"$set": {"n": LONG_SPIN}}]),
    "flux": lambda db: db.flux(
        """import "array"
        points = from(bucket: "b") |> range(start: 0) |> findColumn(fn: (key) => true, column: "_value")
        inner = (x) => length(arr: array.map(arr: points, fn: (x) => x + 1.0))
        middle = (x) => length(arr: array.map(arr: points, fn: inner))
        array.from(rows: [{n: length(arr: array.map(arr: points, fn: middle))}])"""
    ),
    "feed": lambda db: next(db.changes()),
    "stream": lambda db: next(db.collection("a.b").watch()),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_other_threads_run_during_a_long_call_and_ctrl_c_stops_it(db, name):
    db.collection("a.b").insert_one({"_id": 1})
    db.create_bucket("b").write_lines(f"m v=1 {n}" for n in range(2000))
    # The signal comes from a Python thread, which could not send it if the call kept the GIL.
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            LONG_CALLS[name](db)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert db.collection("a.b").find().to_list() == [{"_id": 1}]


def test_a_file_is_opened_once_and_left_alone_if_foreign(tmp_path):
    path = tmp_path / "db"
    with trefoildb.open(path, durability="relaxed") as db:
        collection = db.collection("a.b")
        collection.insert_one({"_id": 1})
        db.backup(tmp_path / "copy")
        with pytest.raises(errors.AlreadyExistsError):
            db.backup(tmp_path / "copy")
        with pytest.raises(errors.InUseError):
            trefoildb.open(path)
    with pytest.raises(errors.ClosedError):
        collection.find_one(1)
    # Nothing refers to the first of these once it has answered.
    for name in ("db", "db", "copy"):
        assert list(trefoildb.open(tmp_path / name).collection("a.b").find()) == [{"_id": 1}]
    path.write_text("name,age\n" * 1000)
    with pytest.raises(errors.IncompatibleError):
        trefoildb.open(path)
    with pytest.raises(errors.NotFoundError, match="absent"):
        trefoildb.open(tmp_path / "absent", create=False)


def test_a_full_or_closed_database_says_so_for_any_write(tmp_path):
    with trefoildb.open(tmp_path / "db", file_size_limit=1, memory_budget=1 << 20) as db:
        collection = db.collection("a.b")
        writes = [lambda: collection.insert_one({}), lambda: collection.insert_many([{}, {}], ordered=False)]
        with pytest.raises(errors.FullError):
            for _ in range(100):
                collection.insert_one({"noise": random.randbytes(1 << 20)})
        for write in writes:
            with pytest.raises(errors.FullError):
                write()
    for write in writes:
        with pytest.raises(errors.ClosedError):
            write()


def test_every_kind_of_error_has_its_exception():
    source = (ROOT / "bindings/trefoil/src/error.rs").read_text()
    kinds = re.findall(r"^    (\w+),$", source.split("pub enum ErrorKind")[1].split("}")[0], re.MULTILINE)
    made = {type(errors._make(kind, "", None)) for kind in kinds}
    assert made == set(errors.Error.__subclasses__()) - {errors.BulkWriteError} and len(made) == len(kinds)


def test_a_forked_child_cannot_harm_the_file_and_the_end_of_the_program_closes_it(python, tmp_path, trefoil):
    script = """
import os, sys, trefoildb
db = trefoildb.open("db")
db.serve(mongo_port=0, influx_port=0, cql_port=0)
collection = db.collection("a.b")
collection.insert_one({})
if os.fork() == 0:
    try:
        collection.insert_one({})
    except trefoildb.errors.InUseError:
        sys.exit(7)
    sys.exit(1)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
collection.insert_one({})
"""
    python("-c", script)
    assert [it.name for it in tmp_path.iterdir()] == ["db"]
    trefoil("check", tmp_path / "db")
    assert trefoil("query", tmp_path / "db", "--database", "a", "--mongo", "db.b.countDocuments()").stdout == "2\n"


def test_the_three_protocols_serve_the_open_database_until_it_closes(db):
    db.collection("a.b").insert_one({"_id": 1})
    bucket = db.create_bucket("b")
    server = db.serve(**FREE_PORTS, user=("app", "pw"), token="t", org="home")
    with pymongo.MongoClient(server.mongo_url) as stranger, pytest.raises(pymongo.errors.OperationFailure):
        stranger.a.b.find_one()
    with pymongo.MongoClient(server.mongo_url, username="app", password="pw") as client:
        assert client.a.b.find_one() == {"_id": 1}
    url = f"{server.influx_url}/api/v2/write?org=home&bucket=b"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(urllib.request.Request(url, b"m v=2", {"Authorization": "Token t"})).close()
    with Cluster([server.host], server.cql_port, auth_provider=PlainTextAuthProvider("app", "pw")) as cluster:
        cluster.connect().execute("CREATE TABLE k.t (id int PRIMARY KEY)")
    assert next(bucket.influxql("SELECT v FROM m"))["v"] == 2 and db.table("k.t").get(1) is None
    with pytest.raises(errors.InUseError, match=str(server.cql_port)):
        db.serve(**FREE_PORTS | {"cql_port": server.cql_port})
    db.close()
    socket.create_server((server.host, server.mongo_port)).close()


def test_a_server_takes_the_names_that_clients_expect(db):
    with pytest.raises(errors.InvalidError, match="both replica_set and advertise"):
        db.serve(**FREE_PORTS, replica_set="rs0")
    server = db.serve(**FREE_PORTS, replica_set="rs0", advertise="localhost:1", datacenter="north")
    with pymongo.MongoClient(server.mongo_url, directConnection=True) as client:
        hello = client.admin.command("hello")
    assert (hello["setName"], hello["hosts"]) == ("rs0", ["localhost:1"])
    with Cluster([server.host], server.cql_port) as cluster:
        assert cluster.connect().execute("SELECT data_center FROM system.local").one().data_center == "north"


def test_the_package_runs_the_command(python):
    assert python("-m", "trefoildb", "query", ":memory:", "--mongo", "db.a.countDocuments()").stdout == "0\n"
    failed = python("-m", "trefoildb", "query", ":memory:", "--cql", "SELEKT", check=False)
    assert failed.returncode == 1 and failed.stderr.startswith("error: ")


def test_the_examples_in_the_manual_run_with_the_fixtures(python, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "test_manual.py").write_text("\n".join(blocks))
    assert "1 passed" in python("-m", "pytest", "-p", "trefoildb.pytest_plugin", "test_manual.py").stdout


def test_the_stub_describes_the_native_module():
    stub = (ROOT / "bindings/python/trefoildb/_native.pyi").read_text()
    described = set()
    for block in re.split(r"^class ", stub, flags=re.MULTILINE):
        owner = getattr(trefoildb._native, block.split(":")[0], trefoildb._native)
        described |= {(owner, name) for name in re.findall(r"def ([a-z]\w*)", block)}
    classes = [it for it in vars(trefoildb._native).values() if isinstance(it, type)]
    functions = [name for name, it in vars(trefoildb._native).items() if callable(it) and it not in classes]
    methods = {(owner, name) for owner in classes for name in vars(owner) if not name.startswith("_")}
    assert described == methods | {(trefoildb._native, name) for name in functions}


def test_compact_shrinks_an_open_file(tmp_path):
    with trefoildb.open(tmp_path / "db") as db:
        notes = db.collection("test.notes")
        notes.insert_many({"_id": number, "text": os.urandom(500).hex()} for number in range(2000))
        db.compact()
        full = (tmp_path / "db").stat().st_blocks
        notes.delete_many({"_id": {"$gte": 100}})
        db.compact()
        assert (tmp_path / "db").stat().st_blocks < full / 5
        assert notes.count_documents({}) == 100
