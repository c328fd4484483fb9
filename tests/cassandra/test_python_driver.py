"""cassandra-driver, unmodified."""

import datetime
import decimal
import time
import uuid

import pytest
from cassandra import AuthenticationFailed, ConsistencyLevel, InvalidRequest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import NoHostAvailable
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.cqlengine import columns, connection, management
from cassandra.cqlengine.models import Model
from cassandra.cqlengine.query import BatchQuery, LWTException
from cassandra.cqlengine.usertype import UserType
from cassandra.query import SimpleStatement
from cassandra.util import Duration


def test_the_driver_steps_down_to_version_4_with_lz4(session):
    assert session.cluster.protocol_version == 4
    assert session.cluster.control_connection._connection.compressor is not None
    session.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    session.execute("INSERT INTO t (k, v) VALUES (1, %s)", ["it's " * 100_000])
    assert session.execute("SELECT v FROM t").one().v == "it's " * 100_000


def test_python_values_round_trip_as_literals_and_as_bound_values(session):
    values = {
        "uuid": uuid.uuid4(),
        "timestamp": datetime.datetime(2024, 2, 29, 1, 2, 3, 4000),
        "varint": -(10**40),
        "blob": b"\x00\xff",
        "inet": "2001:db8::1",
        "duration": Duration(1, 2, 3),
        "decimal": decimal.Decimal("1.5"),
        "map<text, frozen<list<int>>>": {"a": [1, 2]},
        "vector<float, 2>": [0.5, 1.5],
    }
    names = [f"c{number}" for number in range(len(values))]
    session.execute(f"CREATE TABLE t (k int PRIMARY KEY, {', '.join(map(' '.join, zip(names, values, strict=True)))})")
    insert = f"INSERT INTO t (k, {', '.join(names)}) VALUES (?{', ?' * len(names)})"
    session.execute(session.prepare(insert), [1, *values.values()])
    session.execute(insert.replace("?", "%s"), [2, *values.values()])
    assert [list(row) for row in session.execute(f"SELECT {', '.join(names)} FROM t")] == [list(values.values())] * 2


def test_every_consistency_level_is_met(session):
    for level in (ConsistencyLevel.ONE, ConsistencyLevel.QUORUM, ConsistencyLevel.ALL, ConsistencyLevel.LOCAL_SERIAL):
        assert (
            session.execute(SimpleStatement("SELECT key FROM system.local", consistency_level=level)).one().key
            == "local"
        )


def test_one_of_many_concurrent_conditional_writes_wins(session):
    session.execute("CREATE TABLE t (k int PRIMARY KEY, owner int)")
    claim = session.prepare("INSERT INTO t (k, owner) VALUES (?, ?) IF NOT EXISTS")
    attempts = [(k, owner) for k in range(20) for owner in range(20)]
    results = execute_concurrent_with_args(session, claim, attempts, concurrency=200)
    winners = [attempt for attempt, (_, rows) in zip(attempts, results, strict=True) if rows.was_applied]
    assert sorted(winners) == sorted(map(tuple, session.execute("SELECT k, owner FROM t")))
    assert len(winners) == 20


def test_a_paging_state_works_on_another_connection(session, connect, cql_port):
    session.execute("CREATE TABLE t (k int, c int, PRIMARY KEY (k, c))")
    execute_concurrent_with_args(session, "INSERT INTO t (k, c) VALUES (1, %s)", [(c,) for c in range(10)])
    query = SimpleStatement(f"SELECT c FROM {session.keyspace}.t", fetch_size=4)
    state = session.execute(query).paging_state
    with connect(cql_port) as other:
        assert [row.c for row in other.execute(query, paging_state=state)] == list(range(4, 10))
        with pytest.raises(InvalidRequest, match="paging state"):
            other.execute(query, paging_state=state[:-1])


def test_other_clients_hear_of_schema_changes(session, connect, cql_port):
    with connect(cql_port) as other:
        session.execute("CREATE TABLE heard (k int PRIMARY KEY)")
        deadline = time.monotonic() + 20
        while "heard" not in other.cluster.metadata.keyspaces[session.keyspace].tables:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_prepared_statements_survive_schema_changes_and_a_restart(serve, connect, tmp_path):
    with serve(tmp_path / "db") as server, connect(server.cql_port) as session:
        session.execute("CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy'}")
        session.execute("CREATE TYPE app.u (a int)")
        session.execute("CREATE TABLE app.t (k int PRIMARY KEY, u app.u)")
        insert, select = map(
            session.prepare, ["INSERT INTO app.t (k, u) VALUES (?, ?)", "SELECT * FROM app.t WHERE k = ?"]
        )
        session.execute("ALTER TYPE app.u ADD b int")
        session.execute("ALTER TABLE app.t ADD v int")
        session.execute(insert, [1, (5,)])
    with serve(tmp_path / "db") as server, connect(server.cql_port) as session:
        # The statement's id comes from the first server, and the driver checks that preparing again gives the same.
        session.cluster.add_prepared(select.query_id, select)
        assert session.execute(select, [1]).one() == (1, (5, None), None)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT k FROM app.t WHERE k = ?",
        "INSERT INTO app.t (k) VALUES (?)",
        "BEGIN BATCH DELETE FROM app.t WHERE k = ? APPLY BATCH",
    ],
)
def test_a_statement_prepared_before_use_survives_a_restart(serve, connect, tmp_path, text):
    with serve(tmp_path / "db") as server, connect(server.cql_port) as session:
        session.execute("CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy'}")
        session.execute("CREATE TABLE app.t (k int PRIMARY KEY)")
        prepared = session.prepare(text)
    with serve(tmp_path / "db") as server, connect(server.cql_port) as session:
        session.set_keyspace("app")
        session.cluster.add_prepared(prepared.query_id, prepared)
        assert list(session.execute(prepared, [1])) == []


def test_one_text_prepared_in_two_keyspaces_is_two_statements(session):
    keyspaces, statements = [session.keyspace, f"{session.keyspace}_b"], []
    session.execute(f"CREATE KEYSPACE {keyspaces[1]} WITH replication = {{'class': 'SimpleStrategy'}}")
    for keyspace in keyspaces:
        session.set_keyspace(keyspace)
        session.execute("CREATE TABLE t (k text PRIMARY KEY)")
        session.execute("INSERT INTO t (k) VALUES (%s)", [keyspace])
        statements.append(session.prepare("SELECT k FROM t"))
    assert [session.execute(statement).one().k for statement in statements] == keyspaces


def test_login(serve, connect):
    with serve(":memory:", "--user", "app:secret") as server:
        with connect(server.cql_port, auth_provider=PlainTextAuthProvider("app", "secret")) as session:
            assert session.execute("SELECT key FROM system.local").one().key == "local"
        for provider in (None, PlainTextAuthProvider("app", "secre"), PlainTextAuthProvider("other", "secret")):
            with pytest.raises(NoHostAvailable) as refusal, connect(server.cql_port, auth_provider=provider):
                pass
            assert [type(error) for error in refusal.value.errors.values()] == [AuthenticationFailed]


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("BEGIN", "embedded session"),
        (
            "CREATE FUNCTION f (a int) CALLED ON NULL INPUT RETURNS int LANGUAGE java AS 'return a;'",
            "user-defined functions",
        ),
        ("CREATE AGGREGATE a (int) SFUNC f STYPE int", "user-defined aggregates"),
        ("CREATE TRIGGER g ON t USING 'Audit'", "triggers"),
        ("CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE k IS NOT NULL PRIMARY KEY (k)", "materialized views"),
        ("SELECT * FROM t ORDER BY v ANN OF [1, 2] LIMIT 1", "vector search"),
        ("CREATE INDEX ON t (v) USING 'sai'", "vector search"),
        ("GRANT ALL ON ALL ROLES TO reader", "permissions on roles"),
    ],
)
def test_missing_features_are_refused_by_name(session, statement, named):
    session.execute("CREATE TABLE t (k int PRIMARY KEY, v vector<float, 2>)")
    with pytest.raises(InvalidRequest, match=named):
        session.execute(statement)


def test_the_object_mapper(session, cql_port, monkeypatch):
    class Place(UserType):
        city = columns.Text()

    class Alert(Model):
        device = columns.Text(partition_key=True)
        number = columns.Integer(primary_key=True, clustering_order="DESC")
        owner = columns.Text(static=True)
        level = columns.Integer(index=True)
        tags = columns.Set(columns.Text)
        steps = columns.List(columns.Text)
        notes = columns.Map(columns.Text, columns.Integer)
        place = columns.UserDefinedType(Place)

    class Hits(Model):
        page = columns.Text(primary_key=True)
        total = columns.Counter()

    monkeypatch.setenv("CQLENG_ALLOW_SCHEMA_MANAGEMENT", "1")
    connection.setup(["127.0.0.1"], session.keyspace, port=cql_port)
    try:
        for model in (Alert, Hits, Alert):
            management.sync_table(model)
        with BatchQuery() as batch:
            for number in range(3):
                Alert.batch(batch).create(
                    device="d", number=number, level=number % 2, steps=["b"], place=Place(city="Bern")
                )
        alert = Alert.get(device="d", number=1)
        alert.tags.add("hot")
        alert.steps = ["a", "b", "c"]
        alert.notes["seen"] = 2
        alert.owner = "ops"
        alert.save()
        found = Alert.objects(level=1).get()
        assert (found.tags, found.steps, found.notes, found.place.city) == (
            {"hot"},
            ["a", "b", "c"],
            {"seen": 2},
            "Bern",
        )
        assert [(a.number, a.owner) for a in Alert.objects(device="d", number__lt=2)] == [(1, "ops"), (0, "ops")]
        with pytest.raises(LWTException):
            Alert.if_not_exists().create(device="d", number=1)
        found.delete()
        assert Alert.objects(device="d").count() == 2
        for _ in range(2):
            Hits.objects(page="home").update(total=3)
        assert Hits.get(page="home").total == 6
    finally:
        connection.unregister_connection("default")
