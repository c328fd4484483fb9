"""A host that is frozen, and a synchronous standby that is away."""

import concurrent.futures
import socket
import time
import urllib.parse

import cluster
import pytest
from pymongo import MongoClient, errors

WAITING_FOR_STANDBY = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


def wait_for_a_stalled_commit(primary, write):
    deadline = time.monotonic() + 60
    while primary.sql(WAITING_FOR_STANDBY) == "0":
        assert not write.done(), "it was answered before any standby had it"
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_host_that_takes_the_connection_and_says_nothing_is_passed_over(trefoil, shared_database):
    healthy = urllib.parse.urlsplit(shared_database).netloc.split("@")[1]
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = shared_database.replace(healthy, f"127.0.0.1:{frozen.getsockname()[1]},{healthy}")
        assert trefoil("query", url, "--mongo", "db.a.countDocuments()").stdout == "0\n"


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_retry_is_not_acknowledged_until_the_standby_has_the_first_try(serve, in_transaction):
    def count(session):
        session.client.test.counters.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=session)

    with cluster.running() as primary, cluster.synchronous_standby(primary) as standby:
        url = primary.url(f"127.0.0.1:{primary.port}", f"127.0.0.1:{standby.port}")
        with serve(url) as server, MongoClient("127.0.0.1", server.mongo_port) as client:
            client.test.counters.insert_one({"_id": 1, "n": 0})
            with client.start_session() as session, concurrent.futures.ThreadPoolExecutor() as threads:
                standby.crash()
                write = threads.submit(session.with_transaction, count) if in_transaction else threads.submit(count, session)
                wait_for_a_stalled_commit(primary, write)
                # After a restart, PostgreSQL shows the commit that was waiting.
                primary.crash()
                primary.start()
                wait_for_a_stalled_commit(primary, write)
                standby.start()
                write.result()
            primary.crash()
            standby.run("pg_ctl", "promote", "--wait", "-D", standby.data)
            assert client.test.counters.find_one()["n"] == 1


def test_a_commit_whose_wait_for_the_standby_is_cancelled_is_not_acknowledged(serve):
    cancel = WAITING_FOR_STANDBY.replace("count(*)", "pg_cancel_backend(pid)")
    with (
        # With this, PostgreSQL would not even warn.
        cluster.running("client_min_messages=error") as primary,
        cluster.synchronous_standby(primary) as standby,
        serve(primary.url()) as server,
        MongoClient("127.0.0.1", server.mongo_port, retryWrites=False, w="majority") as client,
        concurrent.futures.ThreadPoolExecutor() as threads,
    ):
        client.test.notes.insert_one({})
        standby.crash()
        write = threads.submit(client.test.notes.insert_one, {})
        wait_for_a_stalled_commit(primary, write)
        # A background job's commit may be ahead of it.
        while not write.done():
            primary.sql(cancel)
        with pytest.raises(errors.PyMongoError, match="standby was cancelled"):
            write.result()
        standby.start()
        assert client.test.notes.insert_one({}).acknowledged


def test_a_server_stops_though_a_commit_waits_for_a_standby(serve):
    with (
        cluster.running() as primary,
        cluster.synchronous_standby(primary) as standby,
        serve(primary.url()) as server,
        MongoClient("127.0.0.1", server.mongo_port, retryWrites=False) as client,
        concurrent.futures.ThreadPoolExecutor() as threads,
    ):
        client.test.notes.insert_one({})
        standby.crash()
        write = threads.submit(client.test.notes.insert_one, {})
        wait_for_a_stalled_commit(primary, write)
        server.process.terminate()
        server.process.wait(60)
        assert write.exception() and "slow to answer" in server.log.read_text()
