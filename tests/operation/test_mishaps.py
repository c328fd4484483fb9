"""What an operator sees when the served file is taken away, or takes no more data."""

import json
import os
import urllib.error
import urllib.request

import pytest
from pymongo import MongoClient
from pymongo.errors import PyMongoError


def get(server, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{server.influx_port}{path}", timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


@pytest.mark.parametrize("mishap", ["deleted", "replaced"])
def test_a_served_file_that_is_taken_away_stops_the_writes_and_fails_the_exit(serve, trefoil, tmp_path, mishap):
    db = tmp_path / "db"
    with serve(db) as server, MongoClient(port=server.mongo_port, retryWrites=False) as client:
        client.test.c.insert_one({"_id": 1})
        trefoil("backup", db, tmp_path / "backup")
        status, body = get(server, "/health")
        assert (status, json.loads(body)["checks"]) == (200, [])
        assert 'trefoil_failing_objects{work="expiry"} 0' in get(server, "/metrics")[1]

        os.remove(db) if mishap == "deleted" else os.replace(tmp_path / "backup", db)
        with pytest.raises(PyMongoError, match="deleted, moved or replaced"):
            client.test.c.insert_one({"_id": 2})
        assert list(client.test.c.find()) == [{"_id": 1}]
        status, body = get(server, "/health")
        assert (status, json.loads(body)["status"]) == (503, "fail") and str(tmp_path) not in body
        server.process.terminate()
        assert server.process.wait(60) == 1


def test_health_fails_while_new_data_is_refused(serve, tmp_path):
    with (
        serve(tmp_path / "db", "--max-file-size", "2MB") as server,
        MongoClient(port=server.mongo_port, retryWrites=False) as client,
    ):
        with pytest.raises(PyMongoError, match="size limit"):
            for _ in range(200):
                client.test.c.insert_one({"v": os.urandom(100_000)})
        status, body = get(server, "/health")
        assert status == 503 and "out of space" in json.loads(body)["message"]


def test_a_server_does_not_start_over_the_logs_of_a_file_that_was_moved_aside(serve, trefoil, tmp_path):
    db = tmp_path / "db"
    with serve(db) as server, MongoClient(port=server.mongo_port) as client:
        client.test.c.insert_one({})
        server.process.kill()
    db.rename(tmp_path / "aside")
    refusal = trefoil("query", db, "--mongo", "db.c.insertOne({})", check=False)
    assert refusal.returncode == 1 and not db.exists()
    assert "put that database back" in trefoil("shell", db, stdin="", check=False).stderr
    (tmp_path / "aside").rename(db)
    assert trefoil("query", db, "--mongo", "db.c.countDocuments()").stdout.strip() == "1"
