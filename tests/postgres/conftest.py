"""Fixtures for the tests of several servers on one PostgreSQL."""

import contextlib
import json
import math
import socket
import subprocess
import threading
import urllib.parse
import urllib.request

import cluster
import pytest


def influx(server, path, body=b"", **parameters):
    url = f"http://127.0.0.1:{server.influx_port}{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.urlopen(url, body, timeout=30) as response:
        return json.loads(response.read() or "null")


@pytest.fixture(scope="session", name="influx")
def influx_fixture():
    """`influx(server, path, body, **parameters)` posts to the HTTP port."""
    return influx


class Relay(contextlib.ExitStack):
    """Stands between a server and PostgreSQL. It can lose the answer to a commit, or stop passing bytes on."""

    def __init__(self, url):
        super().__init__()
        self.store = urllib.parse.urlsplit(url)
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = url.replace(f":{self.store.port}/", f":{self.listener.getsockname()[1]}/")
        self.round_trips = 0
        self.lose_answer_to = None
        self.bytes_left = math.inf
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                try:
                    store = socket.create_connection((self.store.hostname, self.store.port))
                except ConnectionRefusedError:
                    client.close()
                    continue
                state = {"answered": True, "doomed": False}
                for ends in ((client, store, self.note_request), (store, client, self.note_answer)):
                    threading.Thread(target=self.pass_on, args=(*ends, state), daemon=True).start()

    def note_request(self, data, state):
        self.round_trips += state["answered"]
        state["answered"] = False
        if self.lose_answer_to and self.lose_answer_to in data:
            self.lose_answer_to, state["doomed"] = None, True
        return True

    def note_answer(self, _, state):
        state["answered"] = True
        return not state["doomed"]

    def pass_on(self, source, target, note, state):
        with source, contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and note(data, state):
                self.bytes_left -= len(data)
                if self.bytes_left >= 0:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="session")
def relay_to():
    """`with relay_to(url) as relay:` stands in front of any server on loopback."""
    return Relay


@pytest.fixture
def relay(shared_database):
    with Relay(shared_database) as relay:
        yield relay


@pytest.fixture
def sql(shared_database):
    """`sql(*statements)` runs them in one session, in the schema of `shared_database`."""
    base, schema = shared_database.split("?schema=")

    def run(*statements):
        commands = [f"--command={it}" for it in (f"SET search_path = {schema}", *statements)]
        psql = [cluster.programs() / "psql", "-XAtq", "--set=ON_ERROR_STOP=1", *commands, base]
        return subprocess.check_output(psql, text=True, timeout=60).strip()

    return run
