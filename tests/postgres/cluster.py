#!/usr/bin/env python3
"""A throwaway PostgreSQL on loopback.

As a script, it runs a command with the server's URL in TREFOIL_TEST_POSTGRES:

    tests/postgres/cluster.py cargo test -p trefoil-engine --features postgres -- --include-ignored
"""

import contextlib
import os
import pathlib
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator

USER = "trefoil"
# PostgreSQL refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


def programs() -> pathlib.Path:
    """Debian keeps them off the path."""
    found = shutil.which("initdb") or max(pathlib.Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        raise RuntimeError("PostgreSQL is not installed; run tests/install-clients")
    return pathlib.Path(found).resolve().parent


class Cluster:
    def __init__(self, folder: pathlib.Path, password: str) -> None:
        self.folder, self.password = folder, password
        self.data = folder / "data"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def url(self, *hosts: str) -> str:
        return f"postgres://{USER}:{self.password}@{','.join(hosts) or f'127.0.0.1:{self.port}'}/postgres"

    def run(self, program: str, *arguments: object) -> str:
        command = [str(programs() / program), *map(str, arguments)]
        done = subprocess.run(command, user=OWNER, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            log = self.folder / "log"
            raise RuntimeError(f"{program}: {done.stderr}{log.read_text()[-2000:] if log.exists() else ''}")
        return done.stdout

    def sql(self, statement: str) -> str:
        return self.run("psql", "--no-psqlrc", "--quiet", "-At", "-c", statement, self.url()).strip()

    def write(self, name: str, text: str) -> pathlib.Path:
        """A file that only the server can read."""
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o600)
        shutil.chown(path, OWNER or os.geteuid())
        return path

    def start(self, *settings: str) -> None:
        own = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200")
        options = " ".join(f"-c {setting}" for setting in own + settings)
        self.run("pg_ctl", "start", "--wait", "-D", self.data, "-l", self.folder / "log", "-o", options)

    def crash(self) -> None:
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "--wait", "-D", self.data, "--mode=immediate")


@contextlib.contextmanager
def vacant(password: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="trefoil-postgres-") as folder:
        shutil.chown(folder, OWNER or os.geteuid())
        cluster = Cluster(pathlib.Path(folder), password)
        try:
            yield cluster
        finally:
            cluster.crash()


@contextlib.contextmanager
def running(*settings: str) -> Iterator[Cluster]:
    with vacant(secrets.token_hex(12)) as cluster:
        login = ("-U", USER, "--auth=password", "--pwfile", cluster.write("password", cluster.password))
        cluster.run("initdb", "-D", cluster.data, "--no-sync", "--no-locale", "--encoding=UTF8", *login)
        cluster.start(*settings)
        yield cluster


@contextlib.contextmanager
def synchronous_standby(primary: Cluster) -> Iterator[Cluster]:
    with vacant(primary.password) as standby:
        copy = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        standby.run("pg_basebackup", "-d", primary.url(), "-D", standby.data, *copy)
        standby.start()
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        yield standby


def new_schema(url: str) -> str:
    return f"{url}?schema=test_{secrets.token_hex(8)}"


if __name__ == "__main__":
    with running() as server:
        status = subprocess.call(sys.argv[1:], env=os.environ | {"TREFOIL_TEST_POSTGRES": server.url()})
    sys.exit(status)
