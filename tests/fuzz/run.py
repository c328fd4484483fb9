"""Builds the fuzzer, and runs each target until it has had its processor time. A later run goes on from there."""

import argparse
import concurrent.futures
import dataclasses
import hashlib
import json
import os
import re
import resource
import signal
import subprocess
import sys
import time

import seeds

WORK = seeds.ROOT / "target" / "fuzz"
LONGEST_INPUT = 2048


@dataclasses.dataclass
class Totals:
    wall_seconds: float = 0
    cpu_seconds: float = 0
    executions: int = 0


def build(profile: str) -> None:
    command = ["cargo", "build", "--profile", profile, "--bin", "fuzz", "--features", "trefoil-fuzz/libfuzzer"]
    # With both packages named, the crash simulation shares this build's libraries.
    packages = ["--package", "trefoil-fuzz", "--package", "trefoil-trust"]
    wrapper = {"RUSTC_WORKSPACE_WRAPPER": str(seeds.ROOT / "tests" / "fuzz" / "instrument")}
    subprocess.run(command + packages, cwd=seeds.ROOT, env=os.environ | wrapper, check=True)


def prepare(target: str) -> None:
    for name in ["corpus", "found"]:
        (WORK / target / name).mkdir(parents=True, exist_ok=True)
    for seed in seeds.SEEDS[target]():
        data = (seed.encode() if isinstance(seed, str) else seed)[:LONGEST_INPUT]
        (WORK / target / "corpus" / hashlib.sha1(data).hexdigest()).write_bytes(data)
    quoted = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in seeds.words(target))
    (WORK / target / "words").write_text("".join(f'"{word}"\n' for word in quoted))


def fuzz(target: str, cpu_seconds: int, profile: str) -> Totals:
    """libFuzzer stops at a hang, a stack overflow or too much memory, so it runs in rounds."""
    folder, program = WORK / target, seeds.ROOT / "target" / {"dev": "debug"}.get(profile, profile) / "fuzz"
    record, log = folder / "totals.json", folder / "log"
    totals = Totals(**json.loads(record.read_text())) if record.exists() else Totals()
    while totals.cpu_seconds < cpu_seconds:
        flags = f"-max_len={LONGEST_INPUT} -timeout=120 -rss_limit_mb=1500 -dict=words"
        reports = "-print_final_stats=1 -report_slow_units=120 -artifact_prefix=found/"
        command = [str(program), *flags.split(), *reports.split(), "corpus"]
        started, logged = time.monotonic(), log.stat().st_size if log.exists() else 0
        with log.open("ab") as output:
            environment = os.environ | {"TREFOIL_FUZZ_FOLDER": str(folder)}
            process = subprocess.Popen(command, cwd=folder, env=environment, stderr=output)
            # libFuzzer's own limit is on the clock, and a busy machine would get less done in it.
            seconds = int(cpu_seconds - totals.cpu_seconds) + 2
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, resource.RLIM_INFINITY))
            resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
            _, status, usage = os.wait4(process.pid, 0)
        counts = re.findall(rb"^(?:#|stat::number_of_executed_units: )(\d+)", log.read_bytes()[logged:], re.MULTILINE)
        # A short last round may end while it is still reading the corpus.
        is_out_of_time = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGXCPU
        if not counts and not is_out_of_time:
            sys.exit(f"{target} did not start (status {status}); see {log}")
        totals.wall_seconds += time.monotonic() - started
        totals.cpu_seconds += usage.ru_utime + usage.ru_stime
        totals.executions += int(counts[-1]) if counts else 0
        record.write_text(json.dumps(dataclasses.asdict(totals)))
        if os.WIFSIGNALED(status) and not is_out_of_time:
            (folder / "found" / f"signal-{os.WTERMSIG(status)}").write_text(f"see {log}\n")
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(seeds.SEEDS)}; by default all")
    parser.add_argument("--seconds", type=int, default=600, help="processor time for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many targets run at once")
    parser.add_argument("--no-build", action="store_true", help="use the fuzzer that was last built")
    parser.add_argument("--profile", default="checked", help="dev builds sooner, and runs several times slower")
    arguments = parser.parse_args()
    targets = arguments.targets or list(seeds.SEEDS)
    if not arguments.no_build:
        build(arguments.profile)
    for target in targets:
        prepare(target)
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        runs = pool.map(lambda target: fuzz(target, arguments.seconds, arguments.profile), targets)
        for target, totals in zip(targets, runs):
            spent = f"{totals.wall_seconds:.0f} s, of which {totals.cpu_seconds:.0f} s on a processor"
            print(f"{target}: {totals.executions} inputs in {spent}", flush=True)
    found = [path for target in targets for path in (WORK / target / "found").iterdir()]
    print(*found or ["nothing found"], sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
