"""How often a request waits for PostgreSQL, counted on the wire."""

import contextlib
import functools
import re
import socket
import struct
import threading
import time
import urllib.parse

import cassandra
import pytest
import workloads
from pymongo import MongoClient, errors

SMALL, LARGE = 100, 1000
# Batches and pages grow by a factor, so ten times the size takes a few more.
MOST_TRIPS, MOST_MORE_TRIPS = 20, 8


class Counter(contextlib.ExitStack):
    """Passes a server's connections on, and counts the statements that it runs, without those that a timer sends."""

    def __init__(self, url):
        super().__init__()
        self.store = urllib.parse.urlsplit(url)
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = url.replace(f":{self.store.port}/", f":{self.listener.getsockname()[1]}/")
        # For each statement, whether it names a key outside the engine's own, which are all that idle jobs read.
        self.statements = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                store = socket.create_connection((self.store.hostname, self.store.port))
                for end in (client, store):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.pass_requests, args=(client, store), daemon=True).start()
                threading.Thread(target=self.pass_answers, args=(store, client), daemon=True).start()

    def pass_answers(self, store, client):
        with store, contextlib.suppress(OSError):
            while data := store.recv(1 << 16):
                client.sendall(data)

    def pass_requests(self, client, store):
        prepared = {}
        with client, client.makefile("rb") as messages, contextlib.suppress(OSError):
            # The first message has no type.
            head = messages.read(4)
            while head:
                body = messages.read(int.from_bytes(head[-4:], "big") - 4)
                if head[:-4] == b"P":
                    name, text, _ = body.split(b"\0", 2)
                    prepared[name] = text.decode()
                elif head[:-4] == b"B":
                    _, name, arguments = body.split(b"\0", 2)
                    self.note(prepared[name], " ".join(prepared.values()), arguments)
                store.sendall(head + body)
                head = messages.read(5)
            store.shutdown(socket.SHUT_RDWR)

    def note(self, text, all_texts, arguments):
        if "commit_group" in text:
            self.statements.append(names_data(parameters(arguments)[14], is_array=True))
        elif "FROM keys" in text:
            # Keys come first in a statement for several snapshots, and otherwise after the snapshot.
            keys = parameters(arguments)[0 if "$1::bytea[]" in text else 2]
            self.statements.append(names_data(keys, is_array="::bytea[]" in text))
        # A heartbeat reads the lanes too, and so does a commit, in its own round trip.
        elif "FROM lanes" in text and not re.search("heartbeat|commit_group", all_texts):
            self.statements.append(False)

    def count(self, request, only_data=True):
        before = len(self.statements)
        request()
        return sum(is_data or not only_data for is_data in self.statements[before:])


def values(data, start):
    while start + 4 <= len(data):
        (length,) = struct.unpack_from("!i", data, start)
        yield data[start + 4 : start + 4 + length]
        start += 4 + max(length, 0)


def parameters(arguments):
    formats = int.from_bytes(arguments[:2], "big")
    return list(values(arguments, 2 + 2 * formats + 2))


def names_data(keys, is_array):
    return any(key[:1] != b"\0" for key in (values(keys, 20) if is_array else [keys]))


@pytest.fixture
def counter(shared_database):
    with Counter(shared_database) as counter:
        yield counter


def check_counts(small, large, most=MOST_TRIPS):
    for name, count in large.items():
        assert 0 < count <= min(most, small[name] + MOST_MORE_TRIPS), (name, small[name], count)


def wait_until_folded(sql):
    deadline = time.monotonic() + 120
    while sql("SELECT count(*) FROM keys WHERE get_byte(key, 1) = 48") != "0":
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(("workload", "port"), [(workloads.documents, "mongo_port"), (workloads.rows, "cql_port")])
def test_ten_times_the_records_take_hardly_more_round_trips(serve, counter, workload, port):
    def counts(size):
        with workload(getattr(server, port), size) as requests:
            return {name: counter.count(request) for name, request in requests.items()}

    with serve(counter.url) as server:
        check_counts(counts(SMALL), counts(LARGE))


def test_a_lookup_fetches_the_matches_of_many_documents_at_once(serve, counter):
    def counts(size):
        orders, customers = client.test[f"orders{size}"], client.test[f"customers{size}"]
        customers.insert_many({"_id": it} for it in workloads.shuffled(size))
        orders.insert_many({"_id": at, "customer": it} for at, it in enumerate(workloads.shuffled(size)))
        lookup = {"from": customers.name, "localField": "customer", "foreignField": "_id", "as": "buyer"}
        joined = []
        count = counter.count(lambda: joined.extend(orders.aggregate([{"$lookup": lookup}], batchSize=size + 1)))
        assert [order["buyer"] for order in joined] == [[{"_id": it}] for it in workloads.shuffled(size)]
        return {"lookup": count}

    with serve(counter.url) as server, MongoClient("127.0.0.1", server.mongo_port, directConnection=True) as client:
        check_counts(counts(SMALL), counts(LARGE))


def test_ten_times_the_series_take_hardly_more_round_trips(serve, counter, sql):
    def counts(size):
        fleet = workloads.Fleet(server.influx_port, f"fleet{size}", size)
        # Enough points in one write that every series goes straight into chunks.
        lines = [
            f"air,device=d{it},site=a t={at} {workloads.START + 60 * at}" for it in range(size) for at in range(260)
        ]

        def fold(lines):
            fleet.post("/write", "\n".join(lines), db=fleet.name, precision="s")
            fleet.hurry_folding()
            wait_until_folded(sql)

        folding = {
            "new series": counter.count(lambda: fold([it for at, it in enumerate(lines) if at % 260 < 130])),
            "into chunks": counter.count(lambda: fold([it for at, it in enumerate(lines) if at % 260 >= 130])),
        }
        fleet.minutes = 260
        queries = {name: counter.count(request) for name, request in fleet.requests().items()}
        for name in ("first page", "second page"):
            at = fleet.minutes
            minute = [f"air,device=d{it},site=a t={at} {workloads.START + 60 * at}" for it in range(size)]
            folding[name] = counter.count(functools.partial(fold, minute))
            fleet.minutes += 1
        queries |= {f"{name}, with pages": counter.count(request) for name, request in fleet.requests().items()}

        def delete():
            fleet.query(f"DELETE FROM air WHERE time < {workloads.START + 600}s")
            wait_until_folded(sql)

        folding["a delete"] = counter.count(delete)
        line = "wide " + ",".join(f"f{it}=1" for it in workloads.shuffled(size))
        fold([line])
        # One try is enough, and the job may fold an earlier one during a later.
        queries["many fields"] = min(counter.count(lambda: fleet.write([line])) for _ in range(3))
        fold([line])
        return queries, folding

    with serve(counter.url) as server:
        small, large = counts(SMALL), counts(LARGE)
    check_counts(small[0], large[0])
    # How many rounds the job makes of a write and the delete depends on when it wakes.
    assert all(count < 100 for count in [*small[1].values(), *large[1].values()]), (small[1], large[1])


def test_a_server_without_the_lease_folds_what_it_has_written(serve, shared_database, trefoil, sql):
    trefoil("query", shared_database, "--mongo", "db.notes.find()")
    # A holder that never falls silent, and does nothing.
    idle = "INSERT INTO servers SELECT 'idle', 1, 2 * micros(), through, rank, 2 FROM trimmed"
    sql(idle, "UPDATE lease SET holder = 'idle'")
    with serve(shared_database) as server:
        fleet = workloads.Fleet(server.influx_port, "fleet", SMALL)
        # Enough points of each series to be folded after a second.
        fleet.report(40)
        wait_until_folded(sql)
        fleet.requests()["last()"]()
        assert sql("SELECT holder = 'idle' FROM lease") == "t"


def test_a_point_read_takes_one_round_trip_and_an_update_one_more(serve, counter):
    def fewest(request):
        """The first of a kind reads the catalog, and a job may read between any two."""
        return min(counter.count(request, only_data=False) for _ in range(20))

    with (
        serve(counter.url) as server,
        MongoClient("127.0.0.1", server.mongo_port, retryWrites=False) as client,
        workloads.cql_session(server.cql_port) as session,
    ):
        notes = client.test.notes
        notes.insert_one({"_id": 1, "n": 0})
        assert fewest(lambda: notes.update_one({"_id": 1}, {"$inc": {"n": 1}})) == 2
        assert fewest(lambda: workloads.expect(notes.find_one({"_id": 1}, {"_id": 0}), {"n": 20})) == 1
        for number, key in enumerate(["id", "id, at"]):
            session.execute(f"CREATE TABLE k.t{number} (id int, at int, tags list<int>, PRIMARY KEY ({key}))")
            session.execute(f"INSERT INTO k.t{number} (id, at, tags) VALUES (1, 1, [7])")
            read = session.prepare(f"SELECT tags FROM k.t{number} WHERE id = 1" + " AND at = 1" * number)
            assert fewest(lambda read=read: workloads.expect(session.execute(read).one(), ([7],))) == 1
        write = session.prepare("UPDATE k.t0 SET at = 2 WHERE id = 1")
        assert fewest(lambda: session.execute(write)) == 2


def test_a_right_that_another_server_grants_or_revokes_binds_the_next_point_read(serve, shared_database):
    with (
        serve(shared_database, "--user", "root:secret") as first,
        serve(shared_database, "--user", "root:secret") as second,
        MongoClient("127.0.0.1", first.mongo_port, username="root", password="secret", directConnection=True) as root,
        MongoClient("127.0.0.1", second.mongo_port, username="ann", password="hers", directConnection=True) as ann,
    ):
        root.admin.command("createUser", "ann", pwd="hers", roles=[])
        root.shop.orders.insert_one({"_id": 1, "n": 0})
        roles, orders = [{"role": "readWrite", "db": "shop"}], ann.shop.orders
        requests = [lambda: orders.find_one({"_id": 1}), lambda: orders.update_one({"_id": 1}, {"$inc": {"n": 1}})]
        for request in requests * 5:
            root.admin.command("grantRolesToUser", "ann", roles=roles)
            assert request() and request()
            root.admin.command("revokeRolesFromUser", "ann", roles=roles)
            with pytest.raises(errors.OperationFailure, match="not authorized"):
                request()
        assert root.shop.orders.find_one()["n"] == 10


def test_so_does_a_permission_in_cql(serve, shared_database):
    with (
        serve(shared_database, "--user", "root:secret") as first,
        serve(shared_database, "--user", "root:secret") as second,
        workloads.cql_session(first.cql_port, ("root", "secret")) as root,
    ):
        root.execute("CREATE TABLE k.t (id int PRIMARY KEY, n counter)")
        root.execute("CREATE ROLE ann WITH PASSWORD = 'hers' AND LOGIN = true")
        root.execute("GRANT ALL ON KEYSPACE k TO ann")
        with workloads.cql_driver(second.cql_port, ("ann", "hers")) as driver:
            ann = driver.connect()
            statements = [ann.prepare(f"{it} WHERE id = 1") for it in ("SELECT * FROM k.t", "UPDATE k.t SET n = n + 1")]
            for statement in statements * 5:
                root.execute("GRANT ALL ON KEYSPACE k TO ann")
                for _ in range(2):
                    ann.execute(statement)
                root.execute("REVOKE ALL ON KEYSPACE k FROM ann")
                with pytest.raises(cassandra.Unauthorized):
                    ann.execute(statement)
        assert root.execute("SELECT n FROM k.t").one() == (10,)
