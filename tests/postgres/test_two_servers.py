"""What one server is told binds the other."""

import concurrent.futures
import contextlib
import statistics
import subprocess
import time

import cassandra
import cluster
import pytest
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import HostFilterPolicy, RoundRobinPolicy
from pymongo import MongoClient, errors


@pytest.fixture(scope="module")
def url(postgres):
    return cluster.new_schema(postgres)


@pytest.fixture(scope="module")
def servers(serve, url):
    with serve(url) as first, serve(url) as second:
        yield first, second


def mongo(server, **options):
    return MongoClient("127.0.0.1", server.mongo_port, **options)


@contextlib.contextmanager
def cql(server):
    options = {"protocol_version": 4, "schema_metadata_enabled": False, "token_metadata_enabled": False}
    # The driver would find the other server, and use both.
    only_this = HostFilterPolicy(RoundRobinPolicy(), lambda host: host.endpoint.port == server.cql_port)
    options["execution_profiles"] = {EXEC_PROFILE_DEFAULT: ExecutionProfile(load_balancing_policy=only_this)}
    with Cluster(["127.0.0.1"], port=server.cql_port, **options) as driver:
        yield driver.connect().execute


@pytest.fixture(scope="module")
def clients(servers):
    with mongo(servers[0]) as first, mongo(servers[1]) as second:
        yield first, second


def test_increments_through_both_are_all_counted_and_each_is_in_the_feed_once(clients):
    first, second = (client.test.counters for client in clients)
    first.insert_one({"_id": 1, "n": 0})
    with second.watch() as feed, concurrent.futures.ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda it: it.update_one({"_id": 1}, {"$inc": {"n": 1}}), [first, second] * 50))
        assert [next(feed)["updateDescription"]["updatedFields"]["n"] for _ in range(100)] == list(range(1, 101))


def test_an_index_made_through_one_binds_the_other_at_once(clients):
    first, second = (client.test.people for client in clients)
    second.insert_one({"name": "ann"})
    first.create_index("name", unique=True)
    with pytest.raises(errors.DuplicateKeyError):
        second.insert_one({"name": "ann"})
    first.drop()
    assert second.count_documents({}) == 0


def test_of_two_transactions_on_one_document_the_second_to_commit_is_told_to_run_again(clients):
    clients[0].test.seats.insert_one({"_id": 1})
    with clients[0].start_session() as early, clients[1].start_session() as late:
        for session in (early, late):
            session.start_transaction()
            session.client.test.seats.update_one({"_id": 1}, {"$inc": {"sold": 1}}, session=session)
        early.commit_transaction()
        with pytest.raises(errors.OperationFailure) as refusal:
            late.commit_transaction()
    assert refusal.value.has_error_label("TransientTransactionError")


def test_the_later_write_of_a_cell_wins_whichever_server_stamps_it(servers):
    with cql(servers[0]) as first, cql(servers[1]) as second:
        first("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}")
        second("CREATE TABLE k.t (id int PRIMARY KEY, n int)")
        for number, (writer, reader) in enumerate([(first, second), (second, first)] * 10):
            writer(f"UPDATE k.t SET n = {number} WHERE id = 1 IF n != {number}")
            assert reader("SELECT n FROM k.t").one().n == number


def test_points_written_through_either_are_read_through_both_and_folded_by_one(servers, influx, trefoil, url):
    influx(servers[0], "/query", q="CREATE DATABASE metrics")
    for number, server in enumerate(servers):
        lines = "\n".join(f"cpu v={number}i {time}" for time in range(number * 500, number * 500 + 1000))
        influx(server, "/write", lines.encode(), db="metrics")

    def totals():
        answers = [influx(it, "/query", db="metrics", q="SELECT count(v), sum(v) FROM cpu") for it in servers]
        return [answer["results"][0]["series"][0]["values"][0][1:] for answer in answers]

    assert totals() == [[1500, 1000]] * 2
    deadline = time.monotonic() + 60
    while "staged" in (keys := trefoil("inspect", url).stdout):
        assert time.monotonic() < deadline, keys
        time.sleep(0.3)
    assert "chunk" in keys and totals() == [[1500, 1000]] * 2
    assert trefoil("check", url).stdout.startswith("ok")


def test_a_login_and_its_rights_changed_through_one_bind_an_open_connection_to_the_other(serve, shared_database):
    flags = (shared_database, "--user", "root:secret")
    with serve(*flags) as first, serve(*flags) as second, mongo(first, username="root", password="secret") as root:
        root.admin.command("createUser", "ann", pwd="hers", roles=[{"role": "readWrite", "db": "shop"}])
        with mongo(second, username="ann", password="hers") as ann:
            ann.shop.orders.insert_one({})
            root.admin.command("updateUser", "ann", roles=[{"role": "read", "db": "shop"}])
            with pytest.raises(errors.OperationFailure, match="not authorized"):
                ann.shop.orders.insert_one({})
            assert ann.shop.orders.count_documents({}) == 1


def test_a_commit_whose_answer_is_lost_is_unknown_and_its_retry_applies_it_once(serve, relay):
    with serve(relay.url) as server, mongo(server) as retrying, mongo(server, retryWrites=False) as plain:
        counters = retrying.test.counters
        counters.insert_one({"_id": 1, "n": 0})

        def count(client, marker, session=None):
            relay.lose_answer_to = marker.encode()
            client.test.counters.update_one({"_id": 1}, {"$inc": {"n": 1}, "$set": {"by": marker}}, session=session)

        with pytest.raises(errors.PyMongoError, match="outcome is unknown"):
            count(plain, "without a retry")
        count(retrying, "with a retry")
        assert relay.lose_answer_to is None
        with retrying.start_session() as session:
            session.with_transaction(lambda session: count(retrying, "in a transaction", session))
        assert relay.lose_answer_to is None and counters.find_one()["n"] == 3

        with cql(server) as execute:
            execute("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}")
            execute("CREATE TABLE k.t (id int PRIMARY KEY, notes list<text>)")
            relay.lose_answer_to = b"in a list"
            with pytest.raises(cassandra.WriteTimeout):
                execute("UPDATE k.t SET notes = notes + ['in a list'] WHERE id = 1")
            assert execute("SELECT notes FROM k.t").one().notes == ["in a list"]


def test_a_driver_with_a_stored_login_and_retryable_writes_takes_few_round_trips(serve, relay):
    def round_trips(operation):
        def count():
            before = relay.round_trips
            operation()
            return relay.round_trips - before

        return statistics.median(count() for _ in range(21))

    with serve(relay.url, "--user", "root:secret") as server:
        with mongo(server, username="root", password="secret") as root:
            root.admin.command("createUser", "ann", pwd="hers", roles=[{"role": "readWrite", "db": "shop"}])
        with mongo(server, username="ann", password="hers") as ann:
            orders = ann.shop.orders
            orders.insert_one({"_id": 1})
            assert round_trips(lambda: orders.find_one({"_id": 1})) <= 1
            assert round_trips(lambda: orders.update_one({"_id": 1}, {"$inc": {"n": 1}})) <= 3


def test_writes_of_many_documents_in_the_order_of_their_ids_share_round_trips(serve, relay):
    with serve(relay.url) as server, mongo(server) as client:
        notes = client.test.notes
        notes.insert_one({"_id": 990})
        for write in (
            lambda: len(notes.insert_many({"_id": number} for number in range(990)).inserted_ids) + 1,
            lambda: notes.update_many({}, {"$set": {"seen": True}}).modified_count,
            lambda: notes.delete_many({"seen": True}).deleted_count,
        ):
            before = relay.round_trips
            assert write() == 991
            assert relay.round_trips - before < 200
        notes.insert_one({"_id": 50})
        with pytest.raises(errors.BulkWriteError) as refusal:
            notes.insert_many({"_id": number} for number in range(100))
        assert refusal.value.details["nInserted"] == 50


def test_a_query_through_an_index_fetches_its_documents_together(serve, relay):
    with serve(relay.url) as server, mongo(server) as client:
        notes = client.test.notes
        notes.create_index("rank")
        notes.insert_many({"_id": number * 37 % 1000, "rank": number} for number in range(1000))
        before = relay.round_trips
        assert [note["_id"] for note in notes.find({"rank": {"$gte": 0}})] == [it * 37 % 1000 for it in range(1000)]
        assert relay.round_trips - before < 50


def test_a_writer_that_outruns_another_servers_folding_waits_and_loses_nothing(serve, shared_database, influx):
    with serve(shared_database, "--memory", "1") as folder, serve(shared_database, "--memory", "1") as writer:
        influx(folder, "/query", q="CREATE DATABASE metrics")
        # Several times what may be staged under this budget.
        for number in range(30):
            influx(writer, "/write", f'log text="{number:x<20000}" {number}'.encode(), db="metrics")
        base, schema = shared_database.split("?schema=")
        staged = f"SELECT count(*) FROM {schema}.keys WHERE get_byte(key, 1) = 48"
        assert int(subprocess.check_output([cluster.programs() / "psql", "-XAtc", staged, base])) < 15
        (result,) = influx(folder, "/query", db="metrics", q="SELECT count(text) FROM log")["results"]
        assert result["series"][0]["values"][0][1] == 30


def test_an_unfinished_out_is_cleared_once_its_server_counts_as_dead(serve, shared_database, sql):
    def eventually(holds):
        deadline = time.monotonic() + 60
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    with serve(shared_database) as survivor, mongo(survivor) as client:
        db = client.test
        db.source.insert_one({"_id": 1})
        db.target.insert_one({"_id": "as before"})
        # The copy cannot be committed until the gate is open.
        sql(
            "CREATE TABLE gate ()",
            """CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                FOR n IN 1..600 LOOP EXIT WHEN EXISTS (SELECT FROM gate); PERFORM pg_sleep(0.1); END LOOP;
                RETURN NEW;
            END $$""",
            """CREATE TRIGGER wait BEFORE INSERT ON keys FOR EACH ROW
                WHEN (position('held back' IN NEW.value) > 0) EXECUTE FUNCTION wait()""",
        )
        eventually(lambda: sql("SELECT count(holder) FROM lease") == "1")
        with serve(shared_database) as doomed, mongo(doomed) as lost, concurrent.futures.ThreadPoolExecutor() as threads:
            out = threads.submit(lost.test.source.aggregate, [{"$set": {"note": "held back"}}, {"$out": "target"}])
            eventually(lambda: len(db.list_collection_names()) == 3)
            doomed.process.kill()
            doomed.process.wait()
            assert isinstance(out.exception(), errors.ConnectionFailure)
        sql("INSERT INTO gate DEFAULT VALUES")

        # A new term runs every job, but a short silence is not death.
        sql("UPDATE lease SET number = number + 1")
        time.sleep(1.5)
        assert len(db.list_collection_names()) == 3
        sql("UPDATE servers SET seen = 0 WHERE id <> (SELECT holder FROM lease)")
        eventually(lambda: sorted(db.list_collection_names()) == ["source", "target"])
        assert list(db.target.find()) == [{"_id": "as before"}]
