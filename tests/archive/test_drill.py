"""What an operator does on a bad day, with the real clients, against a folder and against S3."""

import contextlib
import datetime
import json
import shutil
import urllib.error
import urllib.request

import pytest
from cassandra import Unavailable
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster, NoHostAvailable
from pymongo import MongoClient
from pymongo.errors import DuplicateKeyError, NotPrimaryError, OperationFailure

LOGINS = "--user", "app:secret", "--token", "secret"
TASK = 'option task = {name: "copy", every: 1000h}\nfrom(bucket: "sales") |> range(start: -1h) |> count()'


class Shop:
    """A client of one server, for which a sale is a document, a row and a point."""

    def __init__(self, server, stack):
        self.server = server
        self.client = stack.enter_context(
            MongoClient("127.0.0.1", server.mongo_port, username="app", password="secret")
        )
        self.db = self.client.shop

    def create(self):
        self.db.orders.create_index("number", unique=True)
        self.cql("CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy'}")
        self.cql("CREATE TABLE shop.stock (number int PRIMARY KEY)")

    def cql(self, text, **options):
        return list(self.db.cursor_command("cql", text, **options))

    def sell(self, number):
        def work(session):
            self.db.orders.insert_one({"number": number}, session=session)
            self.cql(f"INSERT INTO shop.stock (number) VALUES ({number})", session=session)
            self.db.command("writeLines", "sales", lines=f"sale number={number}i {number}", session=session)

        with self.client.start_session() as session:
            session.with_transaction(work)

    def sales(self):
        """As each model has them, in one transaction."""
        with self.client.start_session() as session, session.start_transaction():
            points = self.db.cursor_command("influxql", "SELECT number FROM sale", database="sales", session=session)
            models = [
                self.db.orders.find(session=session),
                self.cql("SELECT * FROM shop.stock", session=session),
                points,
            ]
            return [sorted(sale["number"] for sale in model) for model in models]

    def http(self, path, body=None):
        headers = {"Authorization": "Token secret", "Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.server.influx_port}{path}", body, headers)
        with urllib.request.urlopen(request) as answer:
            return answer.read().decode()

    def metric(self, name):
        lines = self.http("/metrics").splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"trefoil_{name} "))

    def is_archived(self):
        return self.metric("archive_unsent_bytes") == self.metric("archive_lag_seconds") == 0


@pytest.fixture
def shop(serve):
    @contextlib.contextmanager
    def running(file, *flags):
        with contextlib.ExitStack() as stack:
            yield Shop(stack.enter_context(serve(file, "--bucket", "sales", *LOGINS, *flags)), stack)

    return running


def in_all_models(numbers):
    return [list(numbers)] * 3


def test_a_mistake_is_undone_and_a_lost_primary_replaced(shop, trefoil, place, tmp_path, eventually):
    (tmp_path / "machine").mkdir()
    with shop(tmp_path / "machine" / "db", "--archive", place) as primary:
        primary.create()
        primary.http("/api/v2/tasks", json.dumps({"org": "default", "flux": TASK}).encode())
        trefoil("token", "add", tmp_path / "machine" / "db", "--description", "the till")
        for number in range(20):
            primary.sell(number)
        eventually(primary.is_archived)

        with shop(tmp_path / "standby", "--follow", place, "--archive", place) as standby:
            assert standby.sales() == in_all_models(range(20))
            for number in range(20, 40):
                primary.sell(number)
                documents, rows, points = standby.sales()
                assert documents == rows == points

            just_before = datetime.datetime.now(datetime.UTC).isoformat()
            primary.db.orders.delete_many({})
            primary.cql("TRUNCATE shop.stock")
            primary.sell(40)
            eventually(primary.is_archived)
            primary.server.process.kill()
            primary.server.process.wait()
            shutil.rmtree(tmp_path / "machine")

            assert "is whole" in trefoil("archive", place, "--check").stderr
            trefoil("restore", place, tmp_path / "before", "--at", just_before)
            trefoil("check", tmp_path / "before")
            assert "the till" in trefoil("token", "list", tmp_path / "before").stdout
            with shop(tmp_path / "before") as restored:
                assert restored.sales() == in_all_models(range(40))
                assert [task["name"] for task in json.loads(restored.http("/api/v2/tasks"))["tasks"]] == ["copy"]
                with pytest.raises(DuplicateKeyError):
                    restored.sell(7)

            assert standby.metric("standby") == 1
            trefoil("promote", tmp_path / "standby")
            assert standby.metric("standby") == 0
            standby.sell(41)
            after = [[40, 41], [40, 41], list(range(42))]
            assert standby.sales() == after

    # The promoted standby has carried the archive on, and has sent everything before it stopped.
    assert len(trefoil("archive", place, "--check").stdout.splitlines()) == 1
    trefoil("restore", place, tmp_path / "latest")
    with shop(tmp_path / "latest") as restored:
        assert restored.sales() == after


def test_a_standby_answers_every_protocol_and_refuses_writes_in_its_words(shop, trefoil, tmp_path, eventually):
    place = tmp_path / "archive"
    with shop(tmp_path / "db", "--archive", place) as primary:
        primary.create()
        primary.sell(1)
        eventually(primary.is_archived)
        with shop(tmp_path / "standby", "--follow", place) as standby:
            with pytest.raises(OperationFailure, match="change feed"):
                standby.db.orders.watch()
            primary.db.orders.watch().close()
            primary.sell(2)
            eventually(lambda: standby.sales() == in_all_models([1, 2]))
            with standby.db.orders.watch() as stream:
                primary.sell(3)
                assert next(stream)["fullDocument"]["number"] == 3

            with pytest.raises(NotPrimaryError, match="standby"):
                standby.db.orders.insert_one({"number": 4})
            with pytest.raises(NotPrimaryError, match="standby"):
                standby.db.orders.delete_many({})
            assert "[[" in standby.http("/query?db=sales&q=SELECT+*+FROM+sale")
            with pytest.raises(urllib.error.HTTPError) as refused:
                standby.http("/api/v2/write?org=default&bucket=sales", b"sale number=4i 4")
            assert refused.value.code == 503 and b"standby" in refused.value.read()
            login = PlainTextAuthProvider("app", "secret")
            with Cluster(["127.0.0.1"], port=standby.server.cql_port, auth_provider=login) as cluster:
                session = cluster.connect()
                assert session.execute("SELECT count(*) FROM shop.stock").one().count == 3
                with pytest.raises((Unavailable, NoHostAvailable), match="standby"):
                    session.execute("INSERT INTO shop.stock (number) VALUES (4)")

            health = json.loads(standby.http("/health"))
            assert (health["status"], health["standby"], health["checks"]) == ("pass", True, [])
            trefoil("check", tmp_path / "standby")
            assert standby.sales() == in_all_models([1, 2, 3])
            standby.server.process.kill()

        primary.sell(4)
        with shop(tmp_path / "standby", "--follow", place) as standby:
            eventually(lambda: standby.sales() == in_all_models([1, 2, 3, 4]))
    refusal = trefoil("query", tmp_path / "standby", "--mongo", "db.c.insertOne({})", check=False)
    assert "is a standby" in refusal.stderr
    assert "following no archive" in trefoil("promote", tmp_path / "standby").stderr
    trefoil("query", tmp_path / "standby", "--mongo", "db.c.insertOne({})")
    assert "is not a standby" in trefoil("promote", tmp_path / "standby", check=False).stderr


def test_an_old_primary_stops_taking_writes_and_cannot_come_back(shop, trefoil, place, tmp_path, eventually):
    with shop(tmp_path / "db", "--archive", place) as old:
        old.create()
        eventually(old.is_archived)
        with shop(tmp_path / "standby", "--follow", place, "--archive", place) as new:
            trefoil("promote", tmp_path / "standby")
            # It finds out when it next sends, which the storing of its time may have made it do already.
            try:
                old.sell(1)
            except OperationFailure as refusal:
                assert "promoted" in str(refusal)
            eventually(lambda: old.metric("read_only") == 1)
            with pytest.raises(OperationFailure, match="promoted"):
                old.sell(2)
            new.sell(3)
    ports = "--mongo-port", 0, "--influx-port", 0, "--cql-port", 0
    assert "has been promoted" in trefoil("serve", tmp_path / "db", *ports, "--archive", place, check=False).stderr
    trefoil("restore", place, tmp_path / "latest")
    assert "restored copy" in trefoil("serve", tmp_path / "latest", *ports, "--archive", place, check=False).stderr
    with shop(tmp_path / "latest") as restored:
        assert restored.sales() == in_all_models([3])
    assert not list(tmp_path.glob("*-unsent/*"))


def test_writes_go_on_while_the_archive_is_away_and_the_lag_shows(shop, trefoil, tmp_path, eventually):
    place = tmp_path / "archive"
    with shop(tmp_path / "db", "--archive", place, "--memory", "1") as primary:
        primary.create()
        eventually(primary.is_archived)
        place.rename(tmp_path / "unplugged")
        for number in range(30):
            primary.sell(number)
            primary.db.ballast.insert_one({"bytes": bytes(10_000)})
        eventually(lambda: primary.metric("archive_failing") == 1)
        health = json.loads(primary.http("/health"))
        assert health["status"] == "pass" and health["archiveLagSeconds"] > 0
        assert [check["name"] for check in health["checks"]] == ["archive"]
        assert primary.metric("archive_unsent_bytes") > 300_000
        assert json.loads(primary.http("/console/overview", b"{}"))["archive"]["isFailing"]
        eventually(lambda: "archiving is failing" in primary.server.log.read_text())
        eventually(lambda: list(tmp_path.glob("db-unsent/commits/*")))
        primary.server.process.kill()
        primary.server.process.wait()
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("db-unsent/**/*"))

    with shop(tmp_path / "db", "--archive", place) as primary:
        assert not place.exists()
        primary.sell(30)
        (tmp_path / "unplugged").rename(place)
        eventually(lambda: primary.is_archived() and primary.metric("archive_failing") == 0)
        assert primary.metric("archive_gaps_total") == 0
    assert len(trefoil("archive", place, "--check").stdout.splitlines()) == 1
    assert all(path.stat().st_mode & 0o077 == 0 for path in [place, *place.rglob("*")])
    assert not list((tmp_path / "db-unsent").iterdir())
    trefoil("restore", place, tmp_path / "latest")
    with shop(tmp_path / "latest") as restored:
        assert restored.sales() == in_all_models(range(31))
