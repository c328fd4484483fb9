"""Running a server: its settings, its log and metrics, its local socket, and stopping it."""

import concurrent.futures
import itertools
import json
import os
import pathlib
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest
from pymongo import MongoClient
from pymongo.errors import ConnectionFailure


def call(server, path, body=None):
    with urllib.request.urlopen(f"http://127.0.0.1:{server.influx_port}{path}", body, timeout=60) as response:
        return response.read().decode()


def test_every_flag_can_come_from_the_environment(trefoil, serve, monkeypatch):
    monkeypatch.setenv("TREFOIL_TOKEN", "hush")
    text = trefoil("serve", "--help").stdout
    flags = set(re.findall(r"^ +--([\w-]+)", text, re.MULTILINE))
    assert len(flags) > 15 and "hush" not in text
    assert {f"TREFOIL_{flag.upper().replace('-', '_')}" for flag in flags} == set(re.findall(r"\[env: (\w+)", text))
    with serve(":memory:") as server, pytest.raises(urllib.error.HTTPError, match="401"):
        call(server, "/metrics")


def test_sigterm_keeps_exactly_the_acknowledged_writes_and_leaves_one_file(serve, trefoil, tmp_path):
    def write(thread):
        for count in itertools.count():
            try:
                client.test.c.insert_one({"_id": f"{thread}-{count}"})
            except ConnectionFailure:
                return count

    with serve(tmp_path / "db") as server, concurrent.futures.ThreadPoolExecutor(8) as pool:
        with MongoClient(port=server.mongo_port, retryWrites=False, serverSelectionTimeoutMS=3000) as client:
            counts = pool.map(write, range(8))
            while client.test.c.count_documents({}) < 100:
                time.sleep(0.02)
            server.process.terminate()
            acknowledged = sum(counts)
        assert server.process.wait(60) == 0
        assert "closed cleanly" in server.log.read_text()
    assert os.listdir(tmp_path) == ["db"]
    assert int(trefoil("query", tmp_path / "db", "--mongo", "db.c.countDocuments()").stdout) == acknowledged


def test_the_log_and_the_metrics_show_requests(serve):
    with serve(":memory:", "--log-format", "json", "--slow-query-ms", "0", "--bucket", "b") as server:
        with MongoClient(port=server.mongo_port) as client:
            client.shop.orders.find_one({"total": 7})
            call(server, "/write?db=b", b"m v=1")
            with pytest.raises(urllib.error.HTTPError):
                call(server, "/write?db=b", b"nonsense")
            lines = [line.rsplit(" ", 1) for line in call(server, "/metrics").splitlines() if line[0] != "#"]
        entries = [json.loads(line) for line in server.log.read_text().splitlines()]
    metrics = {name: float(value) for name, value in lines}
    assert metrics['trefoil_request_seconds_count{protocol="influx"}'] == 2
    assert metrics['trefoil_failed_requests_total{protocol="influx"}'] == 1
    assert metrics['trefoil_connections{protocol="mongo"}'] >= 1
    assert metrics["trefoil_commits_total"] >= 1 and metrics["trefoil_read_only"] == 0
    [slow] = [entry for entry in entries if "orders" in entry.get("query", "")]
    assert (slow["message"], slow["protocol"], slow["user"]) == ("slow query", "mongo", "anonymous")
    assert slow["query"].startswith('shop { find: "orders", filter: { total: 7 }')


@pytest.mark.parametrize("folder", ["short", "deep" * 40])
def test_commands_reach_a_served_file(serve, trefoil, tmp_path, monkeypatch, folder):
    path = tmp_path / folder / "db"
    path.parent.mkdir()
    with serve(path) as killed:
        killed.process.kill()
    with serve(path) as server, MongoClient(port=server.mongo_port) as client:
        monkeypatch.chdir(tmp_path)
        pathlib.Path("in.jsonl").write_text(
            "".join(f'{{"_id": {number}, "v": "{"x" * 99}"}}\n' for number in range(2000))
        )
        assert trefoil("import", path, "in.jsonl", "--collection", "test.c").stderr == "stored 2000 documents\n"
        assert client.test.c.count_documents({}) == 2000
        assert len(trefoil("query", path, "--mongo", "db.c.find()", "--format", "json").stdout.splitlines()) == 2000
        assert "test.c" in trefoil("inspect", path).stdout
        assert "no fault" in trefoil("check", path).stdout
        failed = trefoil("query", path, "--cql", "SELEC", check=False)
        assert failed.returncode == 1 and failed.stderr.startswith("error: line 1:0")
        assert "wrote copy" in trefoil("backup", f"{folder}/db", "copy").stderr
    assert trefoil("query", "copy", "--mongo", "db.c.countDocuments()").stdout == "2000\n"


def test_a_crash_during_out_leaves_nothing_behind(serve, trefoil, tmp_path):
    def wait_for(server, is_staging):
        with MongoClient(port=server.mongo_port) as client:
            deadline = time.monotonic() + 60
            while any(name.startswith("tmp.") for name in client.test.list_collection_names()) != is_staging:
                assert time.monotonic() < deadline
                time.sleep(0.02)

    many = [{"$set": {"n": {"$range": [0, 3000]}}}, {"$unwind": "$n"}, {"$unset": "_id"}]
    with (
        serve(tmp_path / "db") as server,
        concurrent.futures.ThreadPoolExecutor() as pool,
        MongoClient(port=server.mongo_port, serverSelectionTimeoutMS=3000) as client,
    ):
        client.test.c.insert_one({})
        running = pool.submit(client.test.c.aggregate, [*many, *many, {"$out": "copy"}])
        wait_for(server, is_staging=True)
        server.process.kill()
        assert isinstance(running.exception(), ConnectionFailure)
    assert "tmp.agg_out" in trefoil("inspect", tmp_path / "db").stdout
    with serve(tmp_path / "db") as server:
        wait_for(server, is_staging=False)
    assert "tmp.agg_out" not in trefoil("inspect", tmp_path / "db").stdout


def test_a_short_soak(binary):
    command = [sys.executable, pathlib.Path(__file__).with_name("soak.py"), binary, "--seconds", "5", "--ttl", "4"]
    command += ["--greed", "1"]
    assert "500 connections" in subprocess.check_output(command, text=True, timeout=170)
