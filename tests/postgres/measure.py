#!/usr/bin/env python3
"""Times requests of many records, and folding, on a file and on a throwaway PostgreSQL. It needs Linux.

    tests/.venv/bin/python tests/postgres/measure.py target/release/trefoil

The times are those that Python's drivers see. If `trefoil-compare` lies beside the command, YCSB A follows.
"""

import argparse
import contextlib
import pathlib
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

import cluster
import workloads

REPETITIONS = 5
POLL_SECONDS = 0.01


class Server:
    def __init__(self, process: subprocess.Popen, log: str, count_staged: Callable[[], int] | None) -> None:
        self.process, self.count_staged = process, count_staged
        self.ports = {name: int(port) for name, port in re.findall(r"(\w+) clients: \S+:(\d+)", log)}

    def folding_cpu_seconds(self) -> float:
        threads = pathlib.Path(f"/proc/{self.process.pid}/task").iterdir()
        for thread in threads:
            with contextlib.suppress(FileNotFoundError):
                if (thread / "comm").read_text().startswith("series folding"):
                    return int((thread / "schedstat").read_text().split()[0]) / 1e9
        raise RuntimeError("the server has no thread that folds")

    def fold(self, fleet: workloads.Fleet) -> float:
        """How long folding takes. Nothing tells when a file's is over, so there it is the time of the job's thread."""
        cpu_before = self.folding_cpu_seconds()
        fleet.hurry_folding()
        began = time.perf_counter()
        if self.count_staged:
            while self.count_staged():
                time.sleep(POLL_SECONDS)
            return time.perf_counter() - began
        cpu = None
        while cpu != (cpu := self.folding_cpu_seconds()):
            time.sleep(20 * POLL_SECONDS)
        return cpu - cpu_before


@contextlib.contextmanager
def serving(binary: pathlib.Path, place: str, count_staged: Callable[[], int] | None) -> Iterator[Server]:
    # With this budget a minute of the large fleet is one round, which waits until it is hurried.
    command = [str(binary), "serve", place, "--memory=1024", "--mongo-port=0", "--influx-port=0", "--cql-port=0"]
    with (
        tempfile.NamedTemporaryFile("a+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            workloads.expect(process.stdout and process.stdout.readline(), "ready\n")
            yield Server(process, pathlib.Path(log.name).read_text(), count_staged)
        finally:
            process.terminate()


def timed(requests: workloads.Requests) -> dict[str, float]:
    def seconds(request: Callable[[], None]) -> float:
        began = time.perf_counter()
        request()
        return time.perf_counter() - began

    return {name: statistics.median(seconds(request) for _ in range(REPETITIONS)) for name, request in requests.items()}


def measure(server: Server, size: int, devices: int) -> dict[str, float]:
    times: dict[str, float] = {}
    for workload, protocol in ((workloads.documents, "MongoDB"), (workloads.rows, "Cassandra")):
        with workload(server.ports[protocol], size) as requests:
            times |= timed(requests)
    fleet = workloads.Fleet(server.ports["InfluxDB"], "small", size)
    fleet.report(130)
    server.fold(fleet)
    times |= timed(fleet.requests())

    fleet, writes, folds = workloads.Fleet(server.ports["InfluxDB"], "large", devices), [], []
    # The eighth round merges each group's pages.
    for _ in range(9):
        began = time.perf_counter()
        fleet.report(1)
        writes.append(time.perf_counter() - began)
        folds.append(server.fold(fleet))
    return times | {
        f"writing a minute of {devices:,} devices": statistics.median(writes),
        "folding their first minute": folds[0],
        "folding a later minute, median": statistics.median(folds[1:]),
        "folding a later minute, slowest": max(folds[1:]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=pathlib.Path)
    parser.add_argument("--size", type=int, default=2000, help="how many records or series each request touches")
    parser.add_argument("--devices", type=int, default=50_000, help="how many devices are folded")
    options = parser.parse_args()
    client = [str(cluster.programs() / "psql"), "-XAtq", "--set=ON_ERROR_STOP=1"]
    with (
        cluster.running() as store,
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*client, store.url()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as psql,
    ):

        def count_staged() -> int:
            """The first objects have ids of one byte, and a queue is their family 0x30."""
            ranges = (
                "generate_series(1, 32) AS id, set_byte('\\x0030', 0, id) AS low, set_byte('\\x0031', 0, id) AS high"
            )
            first = "(SELECT 1 FROM trefoil.keys WHERE key >= low AND key < high ORDER BY key LIMIT 1)"
            print(f"SELECT count({first}) FROM {ranges};", file=psql.stdin, flush=True)
            assert psql.stdout
            return int(psql.stdout.readline())

        results = []
        for place, staged in ((f"{folder}/db", None), (store.url(), count_staged)):
            with serving(options.binary, place, staged) as server:
                results.append(measure(server, options.size, options.devices))
        print(f"| {options.size:,} records or series | File, ms | PostgreSQL, ms | Ratio |\n|---|--:|--:|--:|")
        for (name, on_file), shared in zip(results[0].items(), results[1].values(), strict=True):
            print(f"| {name} | {on_file * 1000:.0f} | {shared * 1000:.0f} | {shared / on_file:.1f} |", flush=True)

    compare = options.binary.with_name("trefoil-compare")
    if compare.exists():
        print(flush=True)
        with cluster.running() as store:
            subprocess.run([compare, "postgres", store.url(), "--clients=8"], check=True)


if __name__ == "__main__":
    main()
