"""Measures what an archive in a folder costs, how far a standby lags, and how long a restore takes. It needs Linux."""

import argparse
import contextlib
import os
import pathlib
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient
from pymongo.database import Database

BATCH, CLIENTS = 1000, 2
Batches = list[list[RawBSONDocument]]


def orders(count: int) -> Batches:
    """Encoded beforehand, so that the server sets the pace."""
    chance = random.Random(0)

    def order() -> RawBSONDocument:
        lines = [{"sku": f"sku-{chance.randrange(5000)}", "count": chance.randrange(1, 9)} for _ in range(3)]
        fields = {"customer": chance.randrange(100_000), "total": chance.randrange(10**5), "status": "paid"}
        return RawBSONDocument(bson.encode({"_id": chance.randbytes(12), **fields, "lines": lines}))

    return [[order() for _ in range(BATCH)] for _ in range(count // BATCH)]


@contextlib.contextmanager
def served(binary: str, *arguments: object) -> Iterator[Database]:
    ports = ["--mongo-port", "0", "--influx-port", "0", "--cql-port", "0"]
    with tempfile.TemporaryFile("a+") as log:
        command = [binary, "serve", *map(str, arguments), *ports]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as server:
            try:
                assert server.stdout and server.stdout.readline() == b"ready\n"
                port = re.findall(rb"MongoDB clients: \S+:(\d+)", os.pread(log.fileno(), 1 << 16, 0))[0]
                client: MongoClient = MongoClient("127.0.0.1", int(port))
                with client:
                    yield client.shop
            finally:
                server.terminate()


def load(db: Database, batches: Batches, seconds_per_batch: float = 0) -> float:
    db.orders.create_index("customer")
    db.orders.create_index([("status", 1), ("total", 1)])
    began = time.monotonic()

    def insert(number: int) -> None:
        time.sleep(max(0, began + number * seconds_per_batch - time.monotonic()))
        db.orders.insert_many(batches[number])

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(insert, range(len(batches))))
    return time.monotonic() - began


def lags(primary: Database, standby: Database, done: threading.Event) -> list[float]:
    """From each acknowledgement of a marker until the standby shows it."""
    found: list[float] = []
    while not done.wait(random.random() / 2):
        primary.markers.insert_one({"_id": len(found)})
        began = time.monotonic()
        while not standby.markers.find_one({"_id": len(found)}) and time.monotonic() - began < 60:
            time.sleep(0.01)
        found.append(time.monotonic() - began)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    binary, batches = options.binary, orders(options.orders)
    taken: dict[str, list[float]] = {"load": [], "load with an archive": [], "restore": []}
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as name:
            folder = pathlib.Path(name)
            with served(binary, folder / "plain") as db:
                taken["load"].append(load(db, batches))
            with served(binary, folder / "db", "--archive", folder / "archive") as db:
                taken["load with an archive"].append(load(db, batches))
            began = time.monotonic()
            subprocess.run([binary, "restore", folder / "archive", folder / "copy"], check=True, capture_output=True)
            taken["restore"].append(time.monotonic() - began)
            with served(binary, folder / "copy") as db:
                assert db.orders.count_documents({}) == len(batches) * BATCH
    for work, seconds in taken.items():
        print(f"{work}: {statistics.median(seconds):.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}")

    half_rate = 2 * statistics.median(taken["load"]) / len(batches)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, done = pathlib.Path(name), threading.Event()
        primary = stack.enter_context(served(binary, folder / "db", "--archive", folder / "archive"))
        while not (folder / "archive" / "bases").exists():
            time.sleep(0.1)
        standby = stack.enter_context(served(binary, folder / "standby", "--follow", folder / "archive"))
        watching = stack.enter_context(ThreadPoolExecutor(1)).submit(lags, primary, standby, done)
        stack.callback(done.set)
        load(primary, batches, half_rate)
        done.set()
        found = watching.result()
    print(f"lag at half the rate: {statistics.median(found):.2f} s, at most {max(found):.2f}, of {len(found)} markers")


if __name__ == "__main__":
    main()
