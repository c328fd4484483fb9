"""Trefoil behind PgBouncer, which must give each connection a session of its own."""

import contextlib
import shutil
import socket
import subprocess
import time
import urllib.parse

import cluster
import pytest
import trefoildb


class Pooler:
    def __init__(self, url, port):
        self.url = url.replace(f":{urllib.parse.urlsplit(url).port}/", f":{port}/")

    def sql(self, statement, database="postgres"):
        command = [cluster.programs() / "psql", "-XAtq", "-c", statement, f"{self.url.rsplit('/', 1)[0]}/{database}"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


@contextlib.contextmanager
def pgbouncer(url, *settings):
    store = urllib.parse.urlsplit(url)
    with cluster.vacant(store.password) as place:
        users = place.write("users", f'"{store.username}" "{store.password}"\n')
        lines = ["[databases]", f"* = host={store.hostname} port={store.port}", "[pgbouncer]", *settings]
        lines += ["listen_addr = 127.0.0.1", f"listen_port = {place.port}", "unix_socket_dir ="]
        lines += ["auth_type = plain", f"auth_file = {users}", f"admin_users = {store.username}"]
        command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", place.write("ini", "\n".join(lines) + "\n")]
        with subprocess.Popen(command, user=cluster.OWNER) as process:
            try:
                while process.poll() is None and not is_listening(place.port):
                    time.sleep(0.02)
                yield Pooler(url, place.port)
            finally:
                process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("round_robin", [0, 1])
@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_a_pooler_that_shares_sessions_is_refused_and_left_as_it_was(trefoil, postgres, mode, round_robin):
    with pgbouncer(postgres, f"pool_mode = {mode}", f"server_round_robin = {round_robin}") as pooler:
        # Leaves several sessions in the pool.
        holding = [cluster.programs() / "psql", "-XAtq", "-c", "SELECT pg_sleep(0.2)", pooler.url]
        for process in [subprocess.Popen(holding) for _ in range(2)]:
            process.wait()
        result = trefoil("query", cluster.new_schema(pooler.url), "--mongo", "db.a.insertOne({})", check=False)
        assert result.returncode == 1 and "pool_mode to session" in result.stderr
        assert {pooler.sql("SHOW search_path").stdout for _ in range(3)} == {'"$user", public\n'}


def test_databases_stay_apart_in_session_mode_and_when_the_mode_is_changed_under_them(postgres):
    urls = [cluster.new_schema(postgres) for _ in range(2)]
    written = [set(), set()]
    with pgbouncer(postgres, "pool_mode = session") as pooler, contextlib.ExitStack() as stack:
        databases = [stack.enter_context(trefoildb.open(url.replace(postgres, pooler.url))) for url in urls]
        refusals = []
        for number in range(40):
            if number == 10:
                assert not refusals
                assert pooler.sql("SET pool_mode = 'transaction'", "pgbouncer").returncode == 0
            own = number % 2
            try:
                databases[own].collection("test.a").insert_one({"_id": number})
                written[own].add(number)
                assert {it["_id"] for it in databases[own].collection("test.a").find()} == written[own]
            except trefoildb.Error as error:
                refusals.append(str(error))
        assert any("pool_mode to session" in it for it in refusals)
    for url, own in zip(urls, written, strict=True):
        with trefoildb.open(url) as db:
            assert {it["_id"] for it in db.collection("test.a").find()} == own
