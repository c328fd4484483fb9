"""Frames written by hand: what drivers seldom send, and what they never should."""

import random
import socket
import struct

import pytest

ERROR, STARTUP, READY, OPTIONS, QUERY, RESULT = 0x00, 0x01, 0x02, 0x05, 0x07, 0x08
PREPARE, EXECUTE, BATCH = 0x09, 0x0A, 0x0D
PROTOCOL_ERROR, UNPREPARED = struct.pack(">i", 0x000A), struct.pack(">i", 0x2500)


def string(text):
    return struct.pack(">H", len(text)) + text.encode()


def frame(opcode, body=b"", stream=1, version=4, flags=0, length=None):
    return struct.pack(">BBhBI", version, flags, stream, opcode, len(body) if length is None else length) + body


def query(text, flags=0, rest=b""):
    return struct.pack(">i", len(text)) + text.encode() + struct.pack(">HB", 1, flags) + rest


class Client:
    def __init__(self, port, **options):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.input = self.socket.makefile("rb")
        options["CQL_VERSION"] = "3.0.0"
        self.startup = frame(STARTUP, struct.pack(">H", len(options)) + b"".join(map(string, sum(options.items(), ()))))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def reply(self):
        _, _, stream, opcode, length = struct.unpack(">BBhBI", self.input.read(9))
        return stream, opcode, self.input.read(length)

    def ask(self, request):
        self.socket.sendall(request)
        return self.reply()[1:]

    def start(self):
        assert self.ask(self.startup)[0] == READY
        return self


@pytest.mark.parametrize(
    "malformed",
    [
        frame(QUERY, length=2**32 - 1),
        frame(QUERY, struct.pack(">i", 2**31 - 1) + b"SELECT"),
        frame(QUERY, struct.pack(">i", -5)),
        frame(QUERY, query("SELECT 1", flags=0x01, rest=struct.pack(">Hi", 65535, 2**31 - 1))),
        frame(QUERY, struct.pack(">i", 2) + b"\xc3\x28\x00\x01\x00"),
        frame(QUERY, struct.pack(">I", 2**25) + b"\x00", flags=0x01),
        frame(QUERY, struct.pack(">I", 100) + b"\xff" * 20, flags=0x01),
        frame(0x7F),
        frame(OPTIONS, version=5),
    ],
)
def test_a_malformed_frame_ends_only_its_own_connection(cql_port, malformed):
    with Client(cql_port).start() as bystander, Client(cql_port, COMPRESSION="lz4").start() as client:
        opcode, body = client.ask(malformed)
        assert (opcode, body[:4]) == (ERROR, PROTOCOL_ERROR)
        assert client.input.read(1) == b""
        assert bystander.ask(frame(QUERY, query("SELECT key FROM system.local")))[0] == RESULT


def test_a_newer_version_is_refused_on_stream_zero(cql_port):
    with Client(cql_port) as client:
        client.socket.sendall(frame(OPTIONS, version=5, stream=64))
        stream, opcode, body = client.reply()
    assert (stream, opcode, body[:4]) == (0, ERROR, PROTOCOL_ERROR)
    assert b"unsupported protocol version" in body


def test_damaged_requests_always_get_a_reply(cql_port):
    seeded = random.Random(5)
    values = struct.pack(">Hi", 1, 5) + b"local" + struct.pack(">ii", 10, 3) + b"abc"
    sound = query("SELECT JSON key, [rack, 'a'], 1 + 2.5 FROM system.local WHERE key IN (?) LIMIT 5", 0x0D, values)
    for _ in range(300):
        body = bytearray(sound)
        for _ in range(seeded.randint(1, 3)):
            body[seeded.randrange(len(body))] = seeded.choice([0, 255, *b"()[]{},.?'-9"])
        with Client(cql_port).start() as client:
            assert client.ask(frame(QUERY, bytes(body)))[0] in (ERROR, RESULT)


def test_nothing_runs_before_login(serve):
    with serve(":memory:", "--user", "app:secret") as server:
        for starts in (False, True):
            with Client(server.cql_port) as client:
                assert not starts or client.ask(client.startup)[0] == 0x03
                opcode, body = client.ask(frame(QUERY, query("SELECT key FROM system.local")))
                assert (opcode, body[:4]) == (ERROR, PROTOCOL_ERROR)


def test_each_stream_gets_its_own_answer(cql_port):
    def request(stream):
        where = "WHERE key = 'local'" if stream % 2 else ""
        return frame(QUERY, query(f"SELECT (int) {stream} FROM system.local {where}"), stream=stream)

    with Client(cql_port).start() as client:
        client.socket.sendall(b"".join(map(request, range(300))))
        replies = [client.reply() for _ in range(300)]
    assert sorted((stream, body[-4:]) for stream, _, body in replies) == [(n, struct.pack(">i", n)) for n in range(300)]


def test_values_may_be_named(cql_port):
    values = (
        struct.pack(">H", 2)
        + string("most")
        + struct.pack(">ii", 4, 1)
        + string("which")
        + struct.pack(">i", 5)
        + b"local"
    )
    with Client(cql_port).start() as client:
        opcode, body = client.ask(
            frame(QUERY, query("SELECT rack FROM system.local WHERE key = :which LIMIT :most", 0x41, values))
        )
    assert (opcode, body[-5:]) == (RESULT, b"rack1")


# Most drivers hide the answer "unprepared". For gocql it is the only sign that the types it holds are out of date.
ONE = struct.pack(">Hii", 1, 4, 1)
SCHEMA = ["CREATE TYPE u (a int)", "CREATE TABLE t (k int PRIMARY KEY, m int, u u)"]
RECREATE = ["DROP TABLE t", "CREATE TABLE t (k int PRIMARY KEY, m float, u u)"]


class Driver(Client):
    def run(self, *texts):
        for text in texts:
            opcode, body = self.ask(frame(QUERY, query(text)))
            assert opcode == RESULT, body
        return self

    def prepare(self, text):
        """The id, with its length."""
        opcode, body = self.ask(frame(PREPARE, struct.pack(">i", len(text)) + text.encode()))
        assert opcode == RESULT, body
        return body[4:22]

    def is_served(self, statement, in_batch=False):
        """Whether it runs with the value 1, as opposed to having to be prepared again."""
        if in_batch:
            request = frame(BATCH, struct.pack(">BHB", 0, 1, 1) + statement + ONE + struct.pack(">HB", 1, 0))
        else:
            request = frame(EXECUTE, statement + struct.pack(">HB", 1, 0x03) + ONE)
        opcode, body = self.ask(request)
        assert opcode == RESULT or (opcode, body[:4], body[-18:]) == (ERROR, UNPREPARED, statement), body
        return opcode == RESULT


@pytest.fixture
def drivers(session, cql_port):
    with Driver(cql_port).start() as first, Driver(cql_port).start() as second:
        yield first.run(f"USE {session.keyspace}", *SCHEMA), second.run(f"USE {session.keyspace}")


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("SELECT * FROM t WHERE k = ?", ["ALTER TABLE t ADD api_key text"]),
        ("SELECT * FROM t WHERE k = ?", ["ALTER TABLE t DROP m"]),
        ("SELECT * FROM t LIMIT ?", ["ALTER TABLE t RENAME k TO j"]),
        ("SELECT u FROM t WHERE k = ?", ["ALTER TYPE u ADD b int"]),
        ("SELECT u FROM t WHERE k = ?", ["ALTER TYPE u RENAME a TO b"]),
        ("SELECT m FROM t WHERE k = ?", RECREATE),
        ("UPDATE t SET m = ? WHERE k = 1", RECREATE),
        ("INSERT INTO t (k, m) VALUES (1, ?)", RECREATE),
    ],
)
@pytest.mark.parametrize("other_prepares_first", [False, True])
def test_every_client_must_prepare_again(drivers, text, changes, other_prepares_first):
    client, other = drivers
    statement, in_batch = client.prepare(text), text.startswith("INSERT")
    assert client.is_served(statement, in_batch)
    other.run(*changes)
    if other_prepares_first:
        assert other.is_served(other.prepare(text), in_batch)
    assert not client.is_served(statement, in_batch)
    assert client.prepare(text) == statement
    assert client.is_served(statement, in_batch)


def test_a_change_that_leaves_the_types_alone_disturbs_nobody(drivers):
    client, other = drivers
    statement = client.prepare("SELECT m FROM t WHERE k = ?")
    other.run("ALTER TABLE t ADD extra int", "TRUNCATE t")
    other.prepare("SELECT m FROM t WHERE k = ?")
    assert client.is_served(statement)


def test_a_statement_on_a_table_that_never_changed_runs_on_any_connection(serve):
    with (
        serve(":memory:") as server,
        Driver(server.cql_port).start() as client,
        Driver(server.cql_port).start() as other,
    ):
        client.run("CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy'}", "USE app", *SCHEMA)
        client.run("CREATE TABLE gone (k int PRIMARY KEY)", "DROP TABLE gone")
        client.run("ALTER TABLE t WITH comment = 'c'", "CREATE INDEX ON t (m)", "TRUNCATE t")
        select = client.prepare("SELECT * FROM app.t WHERE k = ?")
        assert other.is_served(select)
        assert other.is_served(client.prepare("INSERT INTO app.t (k) VALUES (?)"), in_batch=True)
        client.run("ALTER TABLE t ADD api_key text").prepare("SELECT * FROM app.t WHERE k = ?")
        assert not other.is_served(select)


@pytest.mark.parametrize("changes", [["ALTER TABLE t ADD api_key text"], ["ALTER TYPE u ADD b int"], RECREATE])
def test_what_an_earlier_server_announced_is_not_trusted(serve, tmp_path, changes):
    text = "SELECT * FROM app.t WHERE k = ?"
    with serve(tmp_path / "db") as server, Driver(server.cql_port).start() as client:
        client.run("CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy'}", "USE app", *SCHEMA)
        statement = client.prepare(text)
        client.run(*changes)
    with (
        serve(tmp_path / "db") as server,
        Driver(server.cql_port).start() as client,
        Driver(server.cql_port).start() as other,
    ):
        assert other.prepare(text) == statement
        assert not client.is_served(statement)
        assert client.is_served(client.prepare(text))


def test_a_connection_in_another_keyspace_is_not_asked_for_what_it_cannot_prepare(drivers):
    client, other = drivers
    statement = client.prepare("SELECT m FROM t WHERE k = ?")
    assert other.run("USE system").is_served(statement)
