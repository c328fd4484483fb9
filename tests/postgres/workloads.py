"""Requests that each touch many records or series, for counting their round trips and for timing them.

Each function prepares its data on a server, and gives requests by name. A request checks its own answer.
"""

import contextlib
import itertools
import json
import random
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator

from bson.raw_bson import RawBSONDocument
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import HostFilterPolicy, RoundRobinPolicy
from cassandra.query import BatchStatement, BatchType, tuple_factory
from pymongo import MongoClient, UpdateOne

Requests = dict[str, Callable[[], None]]
# An hour begins here, and the partition that holds it goes on for days.
START = 1_700_002_800
LINES_IN_A_WRITE = 5000


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{str(found)[:200]} is not {str(wanted)[:200]}")


def shuffled(count: int, round_number: int = 0) -> list[int]:
    """Rising keys would share pages anyway. Those of different rounds interleave."""
    return [it * 1000 + round_number for it in random.Random(count).sample(range(count), count)]


@contextlib.contextmanager
def documents(port: int, size: int) -> Iterator[Requests]:
    client: MongoClient = MongoClient("127.0.0.1", port, document_class=RawBSONDocument, directConnection=True)
    with client:
        notes, rounds = client.test[f"notes{size}"], itertools.count()
        notes.create_index("rank")
        notes.create_index("code", unique=True)

        def insert() -> None:
            number = next(rounds)
            ids = enumerate(shuffled(size, number))
            notes.insert_many({"_id": it, "rank": number * size + at, "code": -it, "text": "x" * 100} for at, it in ids)

        def find(query: dict) -> Callable[[], None]:
            return lambda: expect(len(list(notes.find(query, batch_size=size + 1))), size)

        def update_each() -> None:
            changes = [UpdateOne({"_id": it}, {"$inc": {"n": 1}}) for it in shuffled(size)]
            expect(notes.bulk_write(changes).modified_count, size)

        insert()
        first = {"rank": {"$lt": size}}
        yield {
            "bulk insert": insert,
            "indexed find": find(first),
            "find by a list of ids": find({"_id": {"$in": shuffled(size)}}),
            "find by a list of indexed values": find({"rank": {"$in": list(range(size))}}),
            "bulk update by id": update_each,
            "indexed update": lambda: expect(notes.update_many(first, {"$inc": {"n": 1}}).modified_count, size),
        }


def cql_driver(port: int, login: tuple[str, str] | None) -> Cluster:
    """It keeps to the one server."""
    policy = HostFilterPolicy(RoundRobinPolicy(), lambda host: host.endpoint.port == port)
    profile = ExecutionProfile(policy, request_timeout=300, row_factory=tuple_factory)
    return Cluster(
        ["127.0.0.1"],
        port=port,
        protocol_version=4,
        schema_metadata_enabled=False,
        token_metadata_enabled=False,
        auth_provider=login and PlainTextAuthProvider(*login),
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
    )


@contextlib.contextmanager
def cql_session(port: int, login: tuple[str, str] | None = None) -> Iterator:
    with cql_driver(port, login) as driver:
        session = driver.connect()
        session.execute(
            "CREATE KEYSPACE IF NOT EXISTS k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
        )
        yield session


@contextlib.contextmanager
def rows(port: int, size: int) -> Iterator[Requests]:
    with cql_session(port) as session:
        table, rounds = f"k.rows{size}", itertools.count()
        session.execute(f"CREATE TABLE {table} (id int, at int, kind int, tags set<int>, PRIMARY KEY (id, at))")
        session.execute(f"CREATE INDEX ON {table} (kind)")
        insert = session.prepare(f"INSERT INTO {table} (id, at, kind, tags) VALUES (?, 1, ?, {{1}})")

        def batch() -> None:
            number, statement = next(rounds), BatchStatement(BatchType.UNLOGGED)
            for it in shuffled(size, number):
                statement.add(insert, (it, number))
            session.execute(statement)

        def select(condition: str, value: object) -> Callable[[], None]:
            query = session.prepare(f"SELECT tags FROM {table} WHERE {condition}")
            return lambda: expect([set(tags) for (tags,) in session.execute(query, [value])], [{1}] * size)

        batch()
        yield {
            "CQL batch": batch,
            "CQL index read": select("kind = ?", 0),
            "CQL list of partitions": select("id IN ?", shuffled(size)),
        }


class Fleet:
    """Devices that each report two fields, in a database of their own."""

    def __init__(self, port: int, name: str, size: int) -> None:
        self.port, self.name, self.size, self.minutes = port, name, size, 0
        self.query(f"CREATE DATABASE {name}")

    def post(self, path: str, body: str, **parameters: str) -> bytes:
        url = f"http://127.0.0.1:{self.port}{path}?{urllib.parse.urlencode(parameters)}"
        headers = {"Content-Type": "application/vnd.flux"} if path == "/api/v2/query" else {}
        with urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers), timeout=300) as response:
            return response.read()

    def query(self, text: str) -> list:
        (result,) = json.loads(self.post("/query", "", db=self.name, q=text))["results"]
        expect(result.get("error"), None)
        return result.get("series", [])

    def write(self, lines: list[str]) -> None:
        for first in range(0, len(lines), LINES_IN_A_WRITE):
            self.post("/write", "\n".join(lines[first : first + LINES_IN_A_WRITE]), db=self.name, precision="s")

    def report(self, minutes: int) -> None:
        span = range(self.minutes, self.minutes + minutes)
        devices = range(self.size)
        self.write([f"air,device=d{it},site=a t={at},h={it} {START + 60 * at}" for it in devices for at in span])
        self.minutes += minutes

    def hurry_folding(self) -> None:
        """A delete is folded at once, after all that was written before it."""
        self.query("DELETE FROM air WHERE device = 'none'")

    def requests(self) -> Requests:
        def select(call: str, condition: str, value: Callable[[], int]) -> Callable[[], None]:
            text = f"SELECT {call}(t) FROM air {condition} GROUP BY device"
            return lambda: expect([it["values"][0][1] for it in self.query(text)], [value()] * self.size)

        def flux_last() -> None:
            text = f'from(bucket: "{self.name}") |> range(start: 0) |> filter(fn: (r) => r._field == "t") |> last()'
            expect(self.post("/api/v2/query", text).count(f",{self.minutes - 1},t,".encode()), self.size)

        return {
            "last()": select("last", "", lambda: self.minutes - 1),
            "last() before a time": select("last", f"WHERE time < {START + 600}s", lambda: 9),
            "count() by a tag": select("count", "WHERE site = 'a'", lambda: self.minutes),
            "last() in Flux": flux_last,
        }
