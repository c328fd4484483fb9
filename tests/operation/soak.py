"""Holds many connections of all three protocols open on one file, while data is written and expires.

    tests/.venv/bin/python tests/operation/soak.py target/release/trefoil --seconds 1200

It fails on any error or wrong answer. A run of five minutes or more also fails unless memory and the file level off:
the peak of the last quarter may pass that of the second by a tenth and 4 MiB.
"""

import argparse
import concurrent.futures
import datetime
import http.client
import itertools
import json
import os
import pathlib
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from typing import Any

import bson

THREADS = 8
JUDGED_SECONDS = 300
MIB = 1 << 20


class Wire:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.input = self.socket.makefile("rb")


class Mongo(Wire):
    def run(self, **command: Any) -> dict[str, Any]:
        body = b"\0" * 5 + bson.encode({**command, "$db": "soak"})
        self.socket.sendall(struct.pack("<iiii", 16 + len(body), 1, 0, 2013) + body)
        (length,) = struct.unpack("<i12x", self.input.read(16))
        reply = bson.decode(self.input.read(length - 16)[5:])
        assert reply["ok"] and "writeErrors" not in reply, reply
        return reply

    def prepare(self, ttl: int) -> None:
        self.run(createIndexes="c", indexes=[{"key": {"at": 1}, "name": "at", "expireAfterSeconds": ttl}])

    def write_and_read(self, key: int, value: str, ttl: int) -> None:
        self.run(insert="c", documents=[{"_id": key, "at": datetime.datetime.now(datetime.UTC), "v": value}])
        assert self.run(find="c", filter={"_id": key})["cursor"]["firstBatch"][0]["v"] == value


class Cql(Wire):
    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.ask(0x01, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0")

    def ask(self, opcode: int, body: bytes) -> bytes:
        self.socket.sendall(struct.pack(">BBhBI", 4, 0, 1, opcode, len(body)) + body)
        answer, length = struct.unpack(">4xBI", self.input.read(9))
        reply = self.input.read(length)
        assert answer != 0, reply
        return reply

    def run(self, text: str) -> bytes:
        return self.ask(0x07, struct.pack(">i", len(text)) + text.encode() + b"\0\x01\0")

    def prepare(self, ttl: int) -> None:
        self.run("CREATE KEYSPACE soak WITH replication = {'class': 'SimpleStrategy'}")
        self.run("CREATE TABLE soak.t (k bigint PRIMARY KEY, v text) WITH gc_grace_seconds = 0")

    def write_and_read(self, key: int, value: str, ttl: int) -> None:
        self.run(f"INSERT INTO soak.t (k, v) VALUES ({key}, '{value}') USING TTL {ttl}")
        assert value.encode() in self.run(f"SELECT v FROM soak.t WHERE k = {key}")


class Influx:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self.connection.connect()

    def run(self, path: str, body: str | None = None) -> str:
        headers = {"Content-Type": "application/vnd.influxql"} if path.startswith("/query") else {}
        self.connection.request("GET" if body is None else "POST", path, body, headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        assert response.status < 300 and '"error"' not in text, text
        return text

    def prepare(self, ttl: int) -> None:
        self.run("/query", "CREATE DATABASE soak")

    def write_and_read(self, key: int, value: str, ttl: int) -> None:
        now, sensor = time.time_ns(), key % 50
        self.run("/write?db=soak", f'm,sensor={sensor} v="{value}" {now}')
        assert value in self.run("/query?db=soak", f"SELECT v FROM m WHERE sensor = '{sensor}' AND time = {now}")

    def delete_older_than(self, seconds: int) -> None:
        """Retention is at least an hour, so old points are deleted by hand."""
        stop = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=seconds)
        self.run("/api/v2/delete?bucket=soak", json.dumps({"start": "1970-01-01T00:00:00Z", "stop": stop.isoformat()}))


Client = Mongo | Cql | Influx


def drive(clients: list[Client], first_key: int, end: float, options: argparse.Namespace) -> int:
    """Takes the clients in turn, at this thread's share of the rate. Returns how many turns were taken."""
    turns, due = 0, time.monotonic()
    while time.monotonic() < end or turns < len(clients):
        clients[turns % len(clients)].write_and_read(first_key + turns * THREADS, os.urandom(1000).hex(), options.ttl)
        turns += 1
        due = max(due + THREADS / options.rate, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))
    return turns


def measure(pid: int, folder: pathlib.Path) -> tuple[int, int]:
    """Resident memory, and the disk space of the file with its log."""
    pages = int(pathlib.Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), sum(path.stat().st_blocks * 512 for path in folder.glob("db*"))


def soak(pid: int, ports: list[int], folder: pathlib.Path, options: argparse.Namespace) -> list[tuple[int, int]]:
    kinds: list[tuple[type[Client], int]] = list(zip([Mongo, Influx, Cql], ports, strict=True))
    clients = [kind(port) for kind, port in itertools.islice(itertools.cycle(kinds), options.connections)]
    for client in clients[:3]:
        client.prepare(options.ttl)
    keeper, samples, end = Influx(ports[1]), [], time.monotonic() + options.seconds
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        drivers = [pool.submit(drive, clients[share::THREADS], share, end, options) for share in range(THREADS)]
        while concurrent.futures.wait(drivers, 1, concurrent.futures.FIRST_EXCEPTION).not_done:
            samples.append(measure(pid, folder))
            if len(samples) % min(options.ttl, 30) == 0:
                keeper.delete_older_than(options.ttl)
            if failures := [driver.exception() for driver in drivers if driver.done() and driver.exception()]:
                sys.exit(f"failed after {len(samples)} s: {failures[0]!r}")
        turns = sum(driver.result() for driver in drivers)
    metrics = keeper.run("/metrics")
    connections = sum(map(int, re.findall(r"^trefoil_connections\S* (\d+)", metrics, re.MULTILINE)))
    assert connections == options.connections + 1, metrics
    ticks = sum(map(int, pathlib.Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
    print(f"{options.connections} connections, {2 * turns} requests, no errors")
    print(f"the server used {ticks / os.sysconf('SC_CLK_TCK') / options.seconds:.0%} of a core")
    return samples


def levels_off(name: str, samples: list[int]) -> bool:
    quarter = len(samples) // 4
    peaks = [max(samples[number * quarter : (number + 1) * quarter]) for number in range(4)]
    print(f"peak {name} by quarter, in MiB:", ", ".join(f"{peak / MIB:.1f}" for peak in peaks))
    return peaks[3] <= peaks[1] * 1.1 + 4 * MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--seconds", type=int, default=1200)
    parser.add_argument("--connections", type=int, default=500)
    parser.add_argument("--rate", type=float, default=100, help="writes of 2 KB a second, each with a read")
    parser.add_argument("--ttl", type=int, default=30, help="seconds until what is written expires")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        flags = ["--mongo-port", "0", "--influx-port", "0", "--cql-port", "0", "--log-level", "error"]
        with (folder / "log").open("w") as log:
            command = [options.binary, "serve", str(folder / "db"), *flags]
            server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        try:
            assert server.stdout and server.stdout.readline() == b"ready\n"
            ports = [int(port) for port in re.findall(r"clients: \S+:(\d+)", (folder / "log").read_text())]
            samples = soak(server.pid, ports, folder, options)
        finally:
            server.terminate()
            server.communicate()
        messages = (folder / "log").read_text()
    if server.returncode or "ERROR" in messages or "panicked" in messages:
        sys.exit(messages)
    if options.seconds >= JUDGED_SECONDS:
        verdicts = [levels_off(name, [it[column] for it in samples]) for column, name in enumerate(["memory", "file"])]
        sys.exit(0 if all(verdicts) else "memory or the file is still growing")


if __name__ == "__main__":
    main()
