"""Running out of space: the file's own limit, and the system's."""

import os
import resource
import time
import urllib.error
import urllib.request

import pytest
from cassandra.cluster import Cluster, NoHostAvailable
from pymongo import MongoClient
from pymongo.errors import OperationFailure

OUT_OF_DISK_SPACE = 14031
LIMITED = ["--max-file-size", "2MB", "--durability", "relaxed", "--bucket", "b"]


def post(server, path, body):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{server.influx_port}{path}", body.encode(), timeout=60) as reply:
            return reply.status
    except urllib.error.HTTPError as refusal:
        return refusal.code


def fill(collection, size, batch):
    with pytest.raises(OperationFailure) as refusal:
        for first in range(0, 20_000_000 // size, batch):
            collection.insert_many({"_id": first + number, "v": os.urandom(size)} for number in range(batch))
    assert refusal.value.code == OUT_OF_DISK_SPACE
    return str(refusal.value)


def wait_for_room(server):
    deadline = time.monotonic() + 30
    while post(server, "/write?db=b", "m v=1") == 507:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_scattered_deletes_make_room_in_a_full_file(serve, trefoil, tmp_path):
    assert "with a unit" in trefoil("serve", tmp_path / "db", "--max-file-size", "100", check=False).stderr
    with serve(tmp_path / "db", *LIMITED) as server, MongoClient(port=server.mongo_port, retryWrites=False) as client:
        assert "size limit" in fill(client.test.c, size=200, batch=100)
        assert post(server, "/write?db=b", "m v=1") == 507
        for remainder in range(3):
            assert client.test.c.delete_many({"_id": {"$mod": [4, remainder]}}).deleted_count > 1000
        wait_for_room(server)
        client.test.c.insert_one({})


def test_each_model_deletes_from_a_full_file(serve, tmp_path):
    with (
        serve(tmp_path / "db", *LIMITED) as server,
        MongoClient(port=server.mongo_port) as client,
        Cluster(["127.0.0.1"], port=server.cql_port, protocol_version=4) as cluster,
    ):
        cql = cluster.connect()
        cql.execute("CREATE KEYSPACE s WITH replication = {'class': 'SimpleStrategy'}")
        cql.execute("CREATE TABLE s.t (k int PRIMARY KEY, tags set<text>)")
        cql.execute("INSERT INTO s.t (k) VALUES (1)")
        assert post(server, "/write?db=b", "m v=1 1") == 204
        fill(client.test.c, size=100_000, batch=1)
        with pytest.raises(NoHostAvailable, match="size limit"):
            cql.execute("INSERT INTO s.t (k) VALUES (2)")

        cql.execute("ALTER TABLE s.t DROP tags")
        cql.execute("DELETE FROM s.t WHERE k = 1")
        assert not list(cql.execute("SELECT * FROM s.t"))
        span = '{"start": "1970-01-01T00:00:00Z", "stop": "1971-01-01T00:00:00Z"}'
        assert post(server, "/api/v2/delete?bucket=b", span) == 204
        assert client.test.c.delete_one({}).deleted_count == 1
        client.test.c.drop()
        wait_for_room(server)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux changes another process's limits")
def test_the_systems_limit_refuses_writes_until_it_is_lifted(serve, trefoil, tmp_path):
    with serve(tmp_path / "db", "--bucket", "b") as server, MongoClient(port=server.mongo_port) as client:
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, before[1]))
        assert "too large" in fill(client.test.c, size=100_000, batch=1)
        assert post(server, "/write?db=b", "\n".join(f'm v="{os.urandom(20_000).hex()}" {n}' for n in range(9))) == 507
        stored = client.test.c.count_documents({})
        assert stored > 5
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        client.test.c.insert_one({"v": os.urandom(100_000)})
        server.process.kill()
    assert int(trefoil("query", tmp_path / "db", "--mongo", "db.c.countDocuments()").stdout) == stored + 1
