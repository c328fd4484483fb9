"""What an open server refuses, TLS, and where secrets must not be."""

import contextlib
import http.client
import socket
import ssl
import stat
import subprocess

import pytest
from cassandra.cluster import Cluster
from cassandra.concurrent import execute_concurrent_with_args
from pymongo.errors import OperationFailure


def test_beyond_loopback_is_refused_without_logins(trefoil, tmp_path):
    trefoil("query", tmp_path / "old", "--mongo", "db.c.find()")
    # The address is reserved for documentation, so not even a broken check could bind to it.
    for flags in [[], ["--token", "x"], ["--user", "a:b"]]:
        for name in ("old", "new"):
            refusal = trefoil("serve", tmp_path / name, "--bind", "192.0.2.1", *flags, check=False)
            assert "--allow-anonymous" in refusal.stderr
    assert not (tmp_path / "new").exists()


def test_the_first_stored_login_closes_every_protocol_until_all_are_cleared(start):
    site = start("--bucket", "b")
    mongo = site.mongo(None)

    def is_open():
        statuses = {site.http("POST", "/write", "m v=1", token=None, db="b").status == 204}
        statuses.add(mongo.a.command("find", "c", check=False)["ok"] == 1)
        [agreed] = statuses
        return agreed

    assert is_open()
    mongo.a.command("createUser", "ann", pwd="first", roles=["read"])
    assert not is_open()
    site.run("user", "remove", site.path, "ann")
    assert not is_open()
    site.run("user", "clear", site.path)
    assert is_open()


def test_version_1_looks_at_no_password_while_it_needs_no_login(start):
    site = start("--user", "root:root", "--bucket", "b", "--slow-query-ms", "0", "--log-format", "json")
    assert site.http("POST", "/write", "m v=1", token=None, db="b", u="root", p="root").status == 204
    assert '"user":"anonymous"' in site.server.log.read_text()


def test_a_protocol_left_open_is_no_way_into_a_closed_one(start):
    mongo = start("--token", "secret").mongo(None)
    mongo.a.c.insert_one({})
    with pytest.raises(OperationFailure, match="not authorized"):
        mongo.admin.command("createUser", "ann", pwd="first", roles=["root"])


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Referer": "https://example.org/"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example.org:8086"},
        {"Host": "localhost.example.org"},
    ],
    ids=str,
)
def test_a_web_page_cannot_use_an_open_server(start, headers):
    site = start("--bucket", "b")
    assert site.http("POST", "/write", "m v=1", token=None, headers=headers, db="b").status == 403
    assert site.http("GET", "/query", token=None, headers=headers, q="DROP DATABASE b").status == 403
    for host in ["localhost:8086", "[::1]:8086", "127.0.0.1"]:
        assert site.http("POST", "/write", "m v=1", token=None, headers={"Host": host}, db="b").status == 204


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "HEAD", "OPTIONS"])
def test_an_http_request_ends_a_connection_to_the_other_ports_before_its_body(start, method):
    server = start().server
    for port in (server.mongo_port, server.cql_port):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
            client.sendall(f"{method} / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n".encode())
            with contextlib.suppress(ConnectionResetError), client.makefile("rb") as answer:
                assert not answer.read().startswith(b"HTTP")


def test_every_port_speaks_only_tls(start, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost"
    names = ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*request.split(), *names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    site = start("--tls-cert", cert, "--tls-key", key, "--bucket", "b")
    server, trust, large = site.server, ssl.create_default_context(cafile=cert), "x" * 300_000

    mongo = site.mongo(None, host="localhost", tlsCAFile=str(cert), tls=True)
    mongo.a.c.insert_one({"v": large})
    assert mongo.a.c.find_one()["v"] == large

    with contextlib.closing(http.client.HTTPSConnection("localhost", server.influx_port, context=trust)) as client:
        client.request("POST", "/write?db=b", "m v=1")
        assert client.getresponse().status == 204

    # This driver looks the name up, and would check the certificate for the address.
    trust.check_hostname = False
    with Cluster(["127.0.0.1"], port=server.cql_port, ssl_context=trust, protocol_version=4) as cluster:
        session = cluster.connect()
        session.execute("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}")
        session.execute("CREATE TABLE k.t (k int PRIMARY KEY, v text)")
        rows = [(number, large[: number * 1000]) for number in range(100)]
        execute_concurrent_with_args(session, session.prepare("INSERT INTO k.t (k, v) VALUES (?, ?)"), rows)
        assert sorted(map(tuple, session.execute("SELECT k, v FROM k.t"))) == rows

    for port in (server.mongo_port, server.influx_port, server.cql_port):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as client, client.makefile("rb") as answer:
            client.sendall(b"GET /ping HTTP/1.1\r\n\r\n")
            assert answer.read(1) == b"\x15", "a TLS alert"
    assert "no unencrypted private key" in site.run("serve", ":memory:", "--tls-cert", cert, check=False).stderr


def test_secrets_are_in_neither_the_log_nor_the_file(start, tmp_path):
    site = start("--user", "root:hush-1", "--token", "hush-2", "--slow-query-ms", "0", "--log-level", "debug")
    root, cql = site.mongo("root", "hush-1"), site.cql("root", "hush-1")
    root.a.command("createUser", "ann", pwd="hush-3", roles=["read"])
    cql.execute("CREATE ROLE bob WITH PASSWORD = 'hush-4' AND LOGIN = true")
    cql.execute(cql.prepare("ALTER ROLE bob /* it's */ WITH PASSWORD = $$hush-5$$"))
    site.run("user", "add", site.path, "cy", stdin="hush-6")
    token = site.token("--read", "bucket:*")
    site.flux('from(bucket: "b", token: "hush-7")', token)
    site.http("GET", "/query", token=None, u="ann", p="hush-3", q="CREATE USER x WITH PASSWORD 'hush-8'")
    site.http("GET", "/query", token=None, u="hush-9", p="hush-9", q="SHOW DATABASES")
    with pytest.raises(OperationFailure):
        site.mongo("ann", "hush-10").a.c.find_one()
    site.run("backup", site.path, tmp_path / "copy")

    log = site.server.log.read_text()
    assert all(
        part in log for part in ["createUser", "CREATE ROLE bob", "from(bucket", "CREATE USER x", "a login failed"]
    )
    files = list(tmp_path.rglob("*"))
    assert {path.name for path in files} >= {"db", "db-served", "socket", "copy"}
    for path in [site.server.log, *files]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
        content = path.read_bytes() if path.is_file() else b""
        assert b"hush" not in content and token.encode() not in content, path


def test_logins_are_managed_on_a_closed_file_and_outlive_the_server(start, trefoil, tmp_path, monkeypatch):
    path = tmp_path / "db"
    trefoil("import", path, "-", "--bucket", "air", stdin="m v=1")
    monkeypatch.setenv("TREFOIL_PASSWORD", "from the environment")
    trefoil("user", "add", path, "ann", "--write", "database:shop", "--read", "bucket:air")
    rights = "read,write database:shop; read bucket:air of org:default"
    assert rights in trefoil("user", "list", path).stdout
    for arguments, cause in [
        (["add", path, "ann"], "already exists"),
        (["grant", path, "ann", "--read", "shop"], "is not a place"),
        (["grant", path, "ann", "--read", "bucket:missing"], "not found"),
        (["revoke", path, "ann", "--read", "database:other"], rights),
        (["remove", path, "bob"], "user bob does not exist"),
    ]:
        assert cause in trefoil("user", *arguments, check=False).stderr
    start().mongo("ann", "from the environment").shop.c.insert_one({})
