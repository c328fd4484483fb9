"""Drivers that are given two servers go on when one stops, and change streams outlast PostgreSQL."""

import concurrent.futures
import contextlib

import cluster
import pytest
from bson import Int64
from cassandra.cluster import Cluster, NoHostAvailable
from pymongo import MongoClient, errors, monitoring
from raw_clients import KEYSPACE, eventually

AT_ONCE = {"topology_event_refresh_window": 0, "status_event_refresh_window": 0, "protocol_version": 4}


def kill(server):
    server.process.kill()
    server.process.wait()


def url_of(*ports):
    return "mongodb://" + ",".join(f"127.0.0.1:{port}" for port in ports)


@pytest.fixture
def servers(serve, shared_database):
    with serve(shared_database) as first, serve(shared_database) as second:
        yield first, second


@pytest.fixture
def fronts(servers, relay_to):
    """Addresses of which the servers know nothing, as beyond a mapped port, and at which a test can lose an answer."""
    with contextlib.ExitStack() as stack:
        relays = [stack.enter_context(relay_to(url_of(server.mongo_port) + "/")) for server in servers]
        yield {relay.listener.getsockname()[1]: relay for relay in relays}


class LoseFirstAnswer(monitoring.CommandListener):
    """Once a command has run, its connection ends in place of the answer."""

    def __init__(self, fronts, command):
        self.fronts, self.command, self.ports = fronts, command, []

    def started(self, event):
        if event.command_name == self.command:
            if not self.ports:
                self.fronts[event.connection_id[1]].lose_answer_to = self.command.encode()
            self.ports.append(event.connection_id[1])

    def succeeded(self, event):
        pass

    failed = succeeded


@pytest.mark.parametrize("lost", [0, 1])
def test_pymongo_keeps_the_addresses_that_it_was_given_and_goes_on_with_either(servers, fronts, lost):
    with MongoClient(url_of(*fronts)) as client:
        eventually(lambda: {port for _, port in client.nodes} == set(fronts))
        client.test.orders.insert_one({"_id": 0})
        kill(servers[lost])
        for number in range(1, 11):
            client.test.orders.insert_one({"_id": number})
        assert [order["_id"] for order in client.test.orders.find()] == list(range(11))


@pytest.mark.parametrize("command", ["update", "findAndModify", "commitTransaction"])
def test_a_write_that_is_retried_on_the_other_server_is_applied_once(fronts, command):
    loser = LoseFirstAnswer(fronts, command)
    with MongoClient(url_of(*fronts), event_listeners=[loser]) as client, client.start_session() as session:
        eventually(lambda: len(client.nodes) == 2)
        counters, add_one = client.test.counters, ({"_id": 1}, {"$inc": {"n": 1}})
        counters.insert_one({"_id": 1, "n": 0})
        if command == "update":
            assert counters.update_one(*add_one).modified_count == 1
        elif command == "findAndModify":
            assert counters.find_one_and_update(*add_one)["n"] == 0
        else:
            session.with_transaction(lambda session: counters.update_one(*add_one, session=session))
        assert sorted(loser.ports) == sorted(fronts)
        assert counters.find_one()["n"] == 1


def test_a_snapshot_of_one_server_is_not_taken_for_one_of_the_other(servers):
    def read(client, **concern):
        return client.test.command("find", "orders", readConcern={"level": "snapshot", **concern})["cursor"]

    with MongoClient(url_of(servers[0].mongo_port)) as first, MongoClient(url_of(servers[1].mongo_port)) as second:
        # Each counts its snapshots within the second.
        times = [[read(client)["atClusterTime"] for client in (first, second)] for _ in range(5)]
        assert not {own.inc for own, _ in times} & {other.inc for _, other in times}
        with pytest.raises(errors.OperationFailure, match="no snapshot is kept"):
            read(second, atClusterTime=times[0][0])


def test_change_streams_outlast_an_outage_and_one_that_gives_up_can_be_resumed(serve):
    with (
        cluster.running() as store,
        serve(store.url()) as patient,
        serve(store.url()) as hasty,
        MongoClient(url_of(patient.mongo_port)) as first,
        MongoClient(url_of(hasty.mongo_port)) as second,
    ):
        second.admin.command("setParameter", cursorTimeoutMillis=1)
        watch = {"aggregate": "orders", "pipeline": [{"$changeStream": {}}], "cursor": {}}
        with first.test.orders.watch() as stream, second.start_session() as session:
            cursor = second.test.command(watch, session=session)["cursor"]
            first.test.orders.insert_one({"_id": "before"})
            assert next(stream)["documentKey"]["_id"] == "before"
            store.crash()
            with concurrent.futures.ThreadPoolExecutor() as threads:
                quiet = threads.submit(stream.try_next)
                with pytest.raises(errors.PyMongoError) as failure:
                    second.test.command("getMore", Int64(cursor["id"]), collection="orders", session=session)
                assert quiet.result() is None
            assert failure.value.has_error_label("ResumableChangeStreamError")
            store.start()
            first.test.orders.insert_one({"_id": "after"})
            assert next(stream)["documentKey"]["_id"] == "after"
        with first.test.orders.watch(resume_after=cursor["postBatchResumeToken"]) as resumed:
            assert [next(resumed)["documentKey"]["_id"] for _ in range(2)] == ["before", "after"]


def ports_known_to(driver):
    return {host.endpoint.port for host in driver.metadata.all_hosts()}


def succeeds(session, statement):
    with contextlib.suppress(NoHostAvailable):
        return session.execute(statement) is not None


def test_cassandras_driver_outlives_each_server_that_it_was_given(serve, shared_database, servers):
    with Cluster([("127.0.0.1", server.cql_port) for server in servers], **AT_ONCE) as driver:
        session = driver.connect(wait_for_all_pools=True)
        hosts = driver.metadata.all_hosts()
        assert ports_known_to(driver) == {server.cql_port for server in servers}
        for host in hosts:
            assert session.execute("SELECT host_id FROM system.local", host=host).one().host_id == host.host_id
        assert len({host.host_id for host in hosts}) == 2
        assert session.execute(KEYSPACE).response_future.is_schema_agreed
        session.execute("CREATE TABLE k.t (id int PRIMARY KEY)")
        insert = session.prepare("INSERT INTO k.t (id) VALUES (?)")

        with serve(shared_database) as third:
            eventually(lambda: third.cql_port in ports_known_to(driver))
            for number, server in enumerate(servers):
                kill(server)
                for key in range(10 * number, 10 * number + 10):
                    eventually(lambda key=key: succeeds(session, insert.bind([key])))
            assert session.execute("SELECT count(*) FROM k.t").one().count == 20


def peers_of(trefoil, place):
    statement = "SELECT native_address, native_port, data_center FROM system.peers_v2"
    return trefoil("query", place, "--cql", statement, "--format", "csv").stdout.splitlines()[1:]


def test_peers_are_listed_as_they_advertise_and_never_by_a_copy(serve, trefoil, postgres, shared_database):
    # No client dials this address: only the command reads the table.
    with serve(shared_database, "--cql-advertise", "127.0.0.1:1", "--datacenter", "north"):
        assert peers_of(trefoil, shared_database) == ["127.0.0.1,1,north"]
        copy = cluster.new_schema(postgres)
        trefoil("backup", shared_database, copy)
        assert peers_of(trefoil, copy) == []
        assert trefoil("check", copy).stdout.startswith("ok")
