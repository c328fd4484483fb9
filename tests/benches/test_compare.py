"""A smoke run of the comparison: every workload runs on Trefoil, and its answers are checked. No time is judged."""

import json
import os
import subprocess
import sys


def test_a_smoke_run_measures_every_contest_and_can_be_compared(binary, tmp_path, monkeypatch):
    # The contest in Python needs an interpreter that has pymongo.
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)

    def compare(*arguments):
        result = subprocess.run(
            [binary.with_name("trefoil-compare"), *arguments], capture_output=True, text=True, check=False, timeout=900
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    compare("--profile", "smoke", "--peer", "sqlite", "--durability", "synced", "--output", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    measured = {row["contest"].removesuffix(", synced") for row in results["rows"]}
    assert measured == set(results["settings"]["contests"])
    assert (tmp_path / "embedded-rows-synced-sqlite.svg").read_text().startswith("<svg")
    assert "| 1.00 |" in compare("compare", tmp_path / "results.json", tmp_path / "results.json")


def test_on_postgresql_a_point_read_takes_one_round_trip_and_an_update_two(binary, postgres):
    command = [binary.with_name("trefoil-compare"), "postgres", postgres, "--size", "200", "--clients", "2"]
    output = subprocess.check_output([*command, "--seconds", "0.02", "--rounds", "1"], text=True, timeout=900)
    counts, rates = ([line.split(" | ") for line in table.splitlines()[2:]] for table in output.split("\n\n"))
    assert len(counts) == len(rates) == 5 and counts[0] == ["| plain SQL", "1", "1 |"]
    assert all(int(read) <= 1 and int(update.strip(" |")) <= 2 for _, read, update in counts), output
