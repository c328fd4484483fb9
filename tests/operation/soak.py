"""Holds many connections of all three protocols open on one file, while data is written and expires.

    tests/.venv/bin/python tests/operation/soak.py target/release/trefoil --seconds 1200

For half of the time, greedy clients run beside them: big sorts, big writes and forgotten cursors.

It fails on any error or wrong answer, though a greedy client may be told to come back when memory is free. A run of
five minutes or more also fails unless:
- memory and the file level off: the peak of the last quarter may pass that of the second by a tenth and 4 MiB;
- memory stays within the default budget and a quarter;
- the p99 of small requests beside the greedy clients is at most three times what it is alone.
"""

import argparse
import array
import concurrent.futures
import datetime
import http.client
import itertools
import json
import multiprocessing
import os
import pathlib
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import bson

THREADS = 8
JUDGED_SECONDS = 300
MIB = 1 << 20
MOST_MEMORY = 320 * MIB
# Greedy clients run in the second half of each period.
PERIOD_SECONDS = 60
TEMPORARILY_UNAVAILABLE = 365


class BusyError(Exception):
    """The server has no memory for the request now."""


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
        if reply.get("code") == TEMPORARILY_UNAVAILABLE:
            raise BusyError(reply)
        assert reply["ok"] and "writeErrors" not in reply, reply
        return reply

    def prepare(self, ttl: int) -> None:
        self.run(createIndexes="c", indexes=[{"key": {"at": 1}, "name": "at", "expireAfterSeconds": ttl}])
        self.run(setParameter=1, cursorTimeoutMillis=1000 * ttl)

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
        if response.status == http.HTTPStatus.SERVICE_UNAVAILABLE:
            raise BusyError(text)
        assert response.status < 300 and '"error"' not in text, text
        return text

    def prepare(self, ttl: int) -> None:
        self.run("/query", "CREATE DATABASE soak; CREATE DATABASE greedy")

    def write_and_read(self, key: int, value: str, ttl: int) -> None:
        now, sensor = time.time_ns(), key % 50
        self.run("/write?db=soak", f'm,sensor={sensor} v="{value}" {now}')
        assert value in self.run("/query?db=soak", f"SELECT v FROM m WHERE sensor = '{sensor}' AND time = {now}")

    def delete_older_than(self, seconds: int) -> None:
        """Retention is at least an hour, so old points are deleted by hand."""
        stop = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=seconds)
        self.run("/api/v2/delete?bucket=soak", json.dumps({"start": "1970-01-01T00:00:00Z", "stop": stop.isoformat()}))


Client = Mongo | Cql | Influx


def sort_and_forget(ports: list[int], size: int) -> Callable[[], object]:
    """Sorts four times `size` bytes, reads one batch, and leaves the cursor open."""
    client, rows = Mongo(ports[0]), {"n": {"$range": [0, 4 * size // 1000]}}
    text = {"text": {"$concat": [{"$toString": "$n"}, "x" * 1000]}}
    stages = [{"$documents": [rows]}, {"$unwind": "$n"}, {"$set": text}, {"$sort": {"text": -1}}]
    return lambda: client.run(aggregate=1, pipeline=stages, cursor={})


def scan_and_forget(ports: list[int], size: int) -> Callable[[], object]:
    client = Mongo(ports[0])
    return lambda: client.run(find="c", batchSize=1)


def write_points(ports: list[int], size: int) -> Callable[[], object]:
    """Each write replaces the last, so that the file need not grow."""
    lines = "".join(f"m,sensor={n % 100} a={n}.5,b={n}i {1_700_000_000 + n}\n" for n in range(size // 45))
    return lambda: Influx(ports[1]).run("/write?db=greedy&precision=s", lines)


def write_documents(ports: list[int], size: int) -> Callable[[], object]:
    client = Mongo(ports[0])
    values = [os.urandom(8000) for _ in range(size // 16_000)]
    return lambda: client.run(
        update="greedy",
        updates=[{"q": {"_id": n}, "u": {"v": it, "at": time.time()}, "upsert": True} for n, it in enumerate(values)],
    )


GREEDY = [sort_and_forget, scan_and_forget, write_points, write_documents]


class Schedule:
    """When the greedy clients run. They are processes, so that their own work delays no small request."""

    def __init__(self, seconds: int) -> None:
        self.start, self.period = time.monotonic(), min(PERIOD_SECONDS, seconds)
        self.end = self.start + seconds
        self.under_way, self.answered, self.refused = (multiprocessing.Value("i") for _ in range(3))

    def is_greedy(self) -> bool:
        return (time.monotonic() - self.start) % self.period >= self.period / 2

    def repeat(self, kind: Callable[[list[int], int], Callable[[], object]], ports: list[int], size: int) -> None:
        def add(counter: Any, amount: int = 1) -> None:
            with counter.get_lock():
                counter.value += amount

        request = kind(ports, size)
        while time.monotonic() < self.end:
            if self.is_greedy():
                add(self.under_way)
                try:
                    request()
                    add(self.answered)
                except BusyError:
                    add(self.refused)
                add(self.under_way, -1)
            time.sleep(0.5)


def drive(clients: list[Client], first_key: int, schedule: Schedule, options: argparse.Namespace) -> list[Any]:
    """Takes the clients in turn, at this thread's share of the rate. Returns the seconds of each turn: of those that
    were alone, and of those beside a greedy request."""
    turns, due, seconds = 0, time.monotonic(), [array.array("d"), array.array("d")]
    while time.monotonic() < schedule.end or turns < len(clients):
        value, began, was_beside = os.urandom(1000).hex(), time.monotonic(), schedule.under_way.value > 0
        clients[turns % len(clients)].write_and_read(first_key + turns * THREADS, value, options.ttl)
        seconds[was_beside or schedule.under_way.value > 0].append(time.monotonic() - began)
        turns += 1
        due = max(due + THREADS / options.rate, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))
    return seconds


def measure(pid: int, folder: pathlib.Path) -> tuple[int, int]:
    """Resident memory, and the disk space of the file with its log."""
    pages = int(pathlib.Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), sum(path.stat().st_blocks * 512 for path in folder.glob("db*"))


def soak(pid: int, ports: list[int], folder: pathlib.Path, options: argparse.Namespace) -> list[str]:
    """Returns the targets that were missed."""
    kinds: list[tuple[type[Client], int]] = list(zip([Mongo, Influx, Cql], ports, strict=True))
    clients = [kind(port) for kind, port in itertools.islice(itertools.cycle(kinds), options.connections)]
    for client in clients[:3]:
        client.prepare(options.ttl)
    keeper, samples, schedule = Influx(ports[1]), [], Schedule(options.seconds)
    kinds_of_greed = GREEDY if options.greed else []
    greedy = [
        multiprocessing.Process(target=schedule.repeat, args=(kind, ports, int(options.greed * MIB)), daemon=True)
        for kind in kinds_of_greed
    ]
    for process in greedy:
        process.start()
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        drivers = [pool.submit(drive, clients[share::THREADS], share, schedule, options) for share in range(THREADS)]
        while concurrent.futures.wait(drivers, 1, concurrent.futures.FIRST_EXCEPTION).not_done:
            samples.append(measure(pid, folder))
            if len(samples) % min(options.ttl, 30) == 0:
                keeper.delete_older_than(options.ttl)
            if failures := [driver.exception() for driver in drivers if driver.done() and driver.exception()]:
                sys.exit(f"failed after {len(samples)} s: {failures[0]!r}")
        alone, beside = (sorted(itertools.chain(*(it.result()[part] for it in drivers))) for part in range(2))
    metrics = keeper.run("/metrics")
    connections = sum(map(int, re.findall(r"^trefoil_connections\S* (\d+)", metrics, re.MULTILINE)))
    assert 0 <= connections - options.connections - 1 <= len(greedy) + 1, metrics
    for process in greedy:
        process.join()
        assert process.exitcode == 0, "a greedy client failed"
    ticks = sum(map(int, pathlib.Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
    print(f"{options.connections} connections, {2 * (len(alone) + len(beside))} requests, no errors")
    print(f"greedy requests: {schedule.answered.value} answered, {schedule.refused.value} told to come back")
    print(f"the server used {ticks / os.sysconf('SC_CLK_TCK') / options.seconds:.0%} of a core")
    peak = int(re.findall(r"VmHWM:\s+(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[0]) << 10
    print(f"peak memory: {peak / MIB:.1f} MiB")
    p99s = [seconds[len(seconds) * 99 // 100] for seconds in (alone, beside) if seconds]
    print("p99 of a write and its read, alone and beside greedy clients:", ", ".join(f"{it:.4f} s" for it in p99s))
    if options.seconds < JUDGED_SECONDS:
        return []
    verdicts = {
        "memory is still growing": levels_off("memory", [it[0] for it in samples]),
        "the file is still growing": levels_off("file", [it[1] for it in samples]),
        "memory passed the budget and a quarter": peak <= MOST_MEMORY,
        "greedy clients slow the others too much": p99s[-1] <= 3 * p99s[0],
    }
    return [fault for fault, is_met in verdicts.items() if not is_met]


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
    parser.add_argument("--greed", type=float, default=16, help="MiB in a greedy write; 0 for no greedy clients")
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
            missed = soak(server.pid, ports, folder, options)
        finally:
            server.terminate()
            server.communicate()
        messages = (folder / "log").read_text()
    if server.returncode or "ERROR" in messages or "panicked" in messages:
        sys.exit(messages)
    sys.exit("; ".join(missed) or 0)


if __name__ == "__main__":
    main()
