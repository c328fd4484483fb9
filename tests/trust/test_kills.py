"""After `kill -9` of a loaded server, every acknowledged write is there, none is partial, and `check` passes.

`TREFOIL_KILLS` sets how many kills there are.
"""

import collections
import concurrent.futures
import os
import random
import threading
import time

import pytest

KILLS = int(os.environ.get("TREFOIL_KILLS", "4"))
KILLS_PER_FILE = 10
MOST_WRITES = 5000
PADDING = "x" * 700
SCHEMA = [
    "CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy'}",
    "CREATE TABLE ks.t (number bigint, part int, indexed bigint, padding text, PRIMARY KEY ((number, part)))",
    "CREATE INDEX ON ks.t (indexed)",
]


# Each write has two parts, which must survive together.
def write_document(client, number):
    client.mongo.test.single.insert_one({"number": number, "parts": [0, 1], "padding": PADDING})


def write_transaction(client, number):
    with client.mongo.start_session() as session, session.start_transaction():
        for part in (0, 1):
            client.mongo.test.paired.insert_one({"number": number, "parts": [part]}, session=session)


def write_rows(client, number):
    insert = "INSERT INTO ks.t (number, part, indexed, padding) VALUES (%s, %s, %s, %s);"
    client.cql(f"BEGIN BATCH {insert * 2} APPLY BATCH", [it for part in (0, 1) for it in (number, part, number, PADDING)])


def write_points(client, number):
    lines = "\n".join(f'm,part={part} padding="{PADDING}",v={part}i {number}' for part in (0, 1))
    client.http("POST", "/api/v2/write", lines, bucket="b")


def stored(client):
    """For each kind of write, the numbers and parts that are there."""

    def documents(collection):
        found = client.mongo.test[collection].find({}, {"padding": 0})
        return [(document["number"], part) for document in found for part in document["parts"]]

    return {
        write_document: documents("single"),
        write_transaction: documents("paired"),
        write_rows: client.cql("SELECT number, part FROM ks.t"),
        write_points: client.influxql("b", "SELECT v FROM m"),
    }


def assert_kept(client, acknowledged):
    for write, found in stored(client).items():
        parts = collections.defaultdict(list)
        for number, part in found:
            parts[number].append(part)
        assert acknowledged[write] - set(parts) == set(), write.__name__
        assert {number: own for number, own in parts.items() if sorted(own) != [0, 1]} == {}, write.__name__


def load_and_kill(client, first_number, acknowledged, delay):
    is_killed, writes = threading.Event(), [write_document, write_transaction, write_rows, write_points] * 2
    has_begun = [threading.Event() for _ in writes]

    def keep_writing(place):
        try:
            for number in range(first_number + place, first_number + MOST_WRITES * len(writes), len(writes)):
                writes[place](client, number)
                acknowledged[writes[place]].add(number)
                has_begun[place].set()
                if is_killed.is_set():
                    return
        except Exception:
            if not is_killed.is_set():
                raise
        finally:
            has_begun[place].set()

    with concurrent.futures.ThreadPoolExecutor(len(writes)) as pool:
        writers = [pool.submit(keep_writing, place) for place in range(len(writes))]
        for event in has_begun:
            event.wait()
        time.sleep(delay)
        is_killed.set()
        client.server.process.kill()
        for writer in writers:
            writer.result()


@pytest.mark.parametrize("first_kill", range(0, KILLS, KILLS_PER_FILE))
def test_a_kill_loses_nothing_acknowledged(serve, trefoil, clients, tmp_path, first_kill):
    path, chance, acknowledged = tmp_path / "db", random.Random(first_kill), collections.defaultdict(set)
    trefoil("query", path, "--cql", ";".join(SCHEMA))
    indexes = "db.single.createIndex({number: 1}, {unique: true}); db.paired.createIndex({number: 1})"
    trefoil("query", path, "--mongo", indexes)
    for kill in range(first_kill, min(first_kill + KILLS_PER_FILE, KILLS)):
        # With so little memory, kills also land in checkpoints and folding. A relaxed write survives the process too.
        flags = ["--bucket", "b", "--memory", "1", "--durability", ["synced", "relaxed"][kill % 2]]
        with serve(path, *flags) as server, clients(server) as client:
            assert_kept(client, acknowledged)
            load_and_kill(client, kill * 1_000_000, acknowledged, chance.uniform(0, 0.4))
        assert path.with_name("db-log0").exists()
        assert "ok: no fault" in trefoil("check", path).stdout
    with serve(path) as server, clients(server) as client:
        assert_kept(client, acknowledged)
    print(sum(map(len, acknowledged.values())), "acknowledged writes")
