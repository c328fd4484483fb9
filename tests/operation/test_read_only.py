"""A file that is opened read-only is shared, and stays exactly as it was."""

import pathlib
import subprocess
import tarfile
import urllib.request

import pytest
import trefoildb
from pymongo import MongoClient
from pymongo.errors import OperationFailure
from trefoildb import errors


def state(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir() if path.is_file()}


@pytest.fixture(params=["closed", "backup", "killed"])
def file(request, serve, trefoil, tmp_path):
    """It holds two lamps, and nothing in its folder may change."""
    with serve(tmp_path / "db") as server, MongoClient("127.0.0.1", server.mongo_port) as client:
        client.test.lamps.insert_many([{"_id": "brass"}, {"_id": "glass"}])
        trefoil("backup", tmp_path / "db", tmp_path / "backup")
        if request.param == "killed":
            server.process.kill()
    before = state(tmp_path)
    yield tmp_path / ("backup" if request.param == "backup" else "db")
    assert state(tmp_path) == before


def test_several_read_it_at_once_and_none_writes(file, serve, trefoil):
    with trefoildb.open(file, read_only=True) as db, serve(file, "--read-only") as server:
        assert db.collection("test.lamps").count_documents({}) == 2
        with pytest.raises(errors.InvalidError, match="opened read-only"):
            db.collection("test.lamps").insert_one({})
        with pytest.raises(errors.InvalidError, match="opened read-only"):
            db.compact()
        with pytest.raises(errors.InUseError):
            trefoildb.open(file)

        with MongoClient("127.0.0.1", server.mongo_port) as client:
            assert client.test.lamps.count_documents({}) == 2
            with pytest.raises(OperationFailure, match="opened read-only"):
                client.test.lamps.delete_many({})
        assert urllib.request.urlopen(f"http://127.0.0.1:{server.influx_port}/health").status == 200

        trefoil("check", file, "--read-only")
        assert "glass" in trefoil("export", file, "--read-only", "--collection", "test.lamps").stdout
        refusal = trefoil("query", file, "--read-only", "--mongo", "db.lamps.drop()", check=False)
        assert "opened read-only" in refusal.stderr
        assert "in use" in trefoil("query", file, "--mongo", "db.lamps.drop()", check=False).stderr


def test_a_writer_keeps_readers_out_and_runs_no_command_for_them(serve, trefoil, tmp_path):
    with serve(tmp_path / "db"):
        refusal = trefoil("query", tmp_path / "db", "--read-only", "--mongo", "db.c.insertOne({})", check=False)
        assert "in use" in refusal.stderr


def test_what_cannot_be_opened_read_only_is_refused(trefoil, tmp_path):
    with tarfile.open(pathlib.Path(__file__).parents[1] / "trust" / "format-1.tar.xz") as sample:
        name = min(sample.getnames(), key=len)
    subprocess.run(["tar", "-xf", sample.name, "-C", tmp_path], check=True)
    before = state(tmp_path)
    for place, words in [(tmp_path / name, "format 1"), (tmp_path / "new", "No such file"), (":memory:", "on a file")]:
        assert words in trefoil("query", place, "--read-only", "--mongo", "db.c.find()", check=False).stderr
    with pytest.raises(errors.InvalidError, match="archive"):
        trefoildb.open(tmp_path / name, read_only=True, archive=tmp_path / "archive")
    assert state(tmp_path) == before
