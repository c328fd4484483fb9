"""A request ends at its time limit, or when it is stopped, though PostgreSQL does not answer."""

import concurrent.futures
import contextlib
import subprocess
import urllib.error

import cassandra
import cluster
import pytest
import workloads
from pymongo import MongoClient, errors


@pytest.fixture
def stalled(shared_database):
    """`with stalled(table, mode):` holds a lock that the server's statements wait for."""
    base, schema = shared_database.split("?schema=")

    @contextlib.contextmanager
    def hold(table, mode="ACCESS EXCLUSIVE"):
        command = [cluster.programs() / "psql", "-XAtq", base]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as psql:
            print(f"BEGIN; LOCK TABLE {schema}.{table} IN {mode} MODE; SELECT 'held';", file=psql.stdin, flush=True)
            assert psql.stdout.readline() == "held\n"
            yield

    return hold


@contextlib.contextmanager
def notes_on(server, **login):
    # A request that ignored its limit would end with the socket's, as another error.
    options = {"socketTimeoutMS": 60_000, "retryReads": False, "retryWrites": False, "directConnection": True}
    with MongoClient("127.0.0.1", server.mongo_port, **options, **login) as client:
        client.test.notes.insert_one({"_id": 1})
        yield client.test.notes


# The lanes are read for a snapshot and for the sender's rights, and the keys after that.
@pytest.mark.parametrize("table", ["lanes", "keys"])
def test_max_time_ms_ends_a_stalled_command(serve, shared_database, stalled, table):
    commands = [
        {"find": "notes", "filter": {"_id": 1}},
        {"find": "notes"},
        {"aggregate": "notes", "pipeline": [], "cursor": {}},
        {"count": "notes"},
        {"listCollections": 1},
        {"insert": "notes", "documents": [{"_id": 2}, {"_id": 3}]},
        {"update": "notes", "updates": [{"q": {"_id": 1}, "u": {"n": 1}}]},
        {"delete": "notes", "deletes": [{"q": {}, "limit": 0}]},
    ]
    with serve(shared_database) as server, notes_on(server) as notes:
        with stalled(table):
            for command in commands:
                with pytest.raises(errors.ExecutionTimeout):
                    notes.database.command(command | {"maxTimeMS": 50})
        assert list(notes.find()) == [{"_id": 1}]


def test_a_stalled_commit_ends_as_unknown_and_one_that_waits_behind_it_is_never_sent(serve, shared_database, stalled):
    with serve(shared_database) as server, notes_on(server) as notes:
        # Reads go on. On a slow machine a limit may pass before the commit is sent.
        with stalled("keys", "SHARE"):
            for limit in (100, 1000, 10_000):
                with pytest.raises(errors.ExecutionTimeout) as first:
                    notes.database.command("insert", "notes", documents=[{"_id": 2}], maxTimeMS=limit)
                if "outcome is unknown" in str(first.value):
                    break
            with pytest.raises(errors.ExecutionTimeout) as second:
                notes.database.command("insert", "notes", documents=[{"_id": 3}], maxTimeMS=100)
            assert "outcome is unknown" not in str(second.value)
        notes.insert_one({"_id": 4})
        # The first may have waited behind a job's commit, and not been sent either.
        sent = [2] * ("outcome is unknown" in str(first.value))
        assert notes.distinct("_id") == [1, *sent, 4]


def test_an_operator_stops_a_stalled_query(serve, shared_database, stalled):
    # The rights of the server's own user are not stored, so the operator needs no answer from PostgreSQL.
    with (
        serve(shared_database, "--user", "root:secret") as server,
        notes_on(server, username="root", password="secret") as notes,
        concurrent.futures.ThreadPoolExecutor() as threads,
    ):
        admin = notes.database.client.admin
        # `currentOp` needs a snapshot, so the query's id is sought among those that follow this one.
        last = max(it["opid"] for it in admin.command("currentOp")["inprog"])
        with stalled("lanes"):
            query = threads.submit(notes.find_one)
            # Each try takes an id itself, so none is tried before it has been given out.
            for opid in range(last + 1, last + 1200):
                admin.command("killOp", op=opid)
                if concurrent.futures.wait([query], timeout=0.05).done:
                    break
            with pytest.raises(errors.OperationFailure, match="stopped by an operator"):
                query.result()


@pytest.mark.parametrize("table", ["lanes", "keys"])
def test_the_limits_of_the_other_ports_end_a_stalled_query(serve, shared_database, stalled, influx, trefoil, table):
    trefoil("query", shared_database, "--influxql", "CREATE DATABASE fleet")
    with (
        serve(shared_database, "--cql-timeout", "2", "--influx-timeout", "2") as server,
        workloads.cql_session(server.cql_port) as session,
    ):
        session.execute("CREATE TABLE k.t (id int PRIMARY KEY)")
        queries = [session.prepare("SELECT * FROM k.t WHERE id = 1"), "SELECT * FROM k.t"]
        with stalled(table), concurrent.futures.ThreadPoolExecutor() as threads:
            series = threads.submit(influx, server, "/query", db="fleet", q="SELECT * FROM air")
            for rows in [session.execute_async(query) for query in queries]:
                with pytest.raises(cassandra.ReadTimeout):
                    rows.result()
            try:
                answer = str(series.result())
            except urllib.error.HTTPError as refusal:
                answer = refusal.read().decode()
            assert "time limit" in answer
