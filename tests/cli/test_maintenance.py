"""`backup`, `compact` and `salvage`, on documents with an index."""

import contextlib
import json
import os
import random
import re
import resource
import socket
import string
import subprocess

import pytest

COUNT = 3000


@pytest.fixture
def db(trefoil, tmp_path):
    path = tmp_path / "db"
    source = tmp_path / "parts.jsonl"
    # Noise keeps the blocks from being compressed, so a test can find a name in the file.
    letters, noise = string.ascii_letters + string.digits + "+-*/=<>()!?", random.Random(0)
    parts = ({"_id": n, "bin": n % 7, "name": f"part-{n:05}." + "".join(noise.choices(letters, k=400))} for n in range(COUNT))
    source.write_text("".join(json.dumps(part) + "\n" for part in parts))
    trefoil("import", path, source, "--collection", "test.parts")
    trefoil("query", path, "--mongo", "db.parts.createIndex({bin: 1})")
    return path


def count(trefoil, db, query="{}"):
    return int(trefoil("query", db, "--mongo", f"db.parts.countDocuments({query})").stdout)


def test_a_served_file_is_backed_up(trefoil, serve, db, tmp_path):
    copy = tmp_path / "copy"
    with serve(db):
        trefoil("backup", db, copy)
        assert "exists" in trefoil("backup", db, copy, check=False).stderr
    assert copy.stat().st_mode & 0o077 == 0
    assert count(trefoil, copy) == COUNT
    trefoil("check", copy)


@pytest.mark.parametrize("command", ["backup", "salvage"])
def test_the_copy_of_a_served_file_goes_where_its_caller_sees(trefoil, serve, binary, db, tmp_path, command):
    folder = tmp_path / "mine"
    folder.mkdir()
    with serve(db) as server:
        # The path leads to the folder only in the caller's process, and the server can write nothing so large.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 16, resource.RLIM_INFINITY))
        subprocess.run([binary, command, db, "/proc/self/cwd/copy"], cwd=folder, check=True, timeout=60)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert count(trefoil, folder / "copy") == COUNT


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_served_file_that_has_lost_its_name_is_backed_up(trefoil, serve, db, tmp_path, is_replaced):
    trefoil("query", tmp_path / "other", "--mongo", "db.parts.insertOne({})")
    with serve(db):
        (tmp_path / "other").replace(db) if is_replaced else db.unlink()
        trefoil("backup", db, tmp_path / "copy")
    assert count(trefoil, tmp_path / "copy") == COUNT


@pytest.mark.parametrize("who_dies", ["backup", "server"])
def test_a_backup_that_is_killed_leaves_nothing(serve, binary, db, tmp_path, monkeypatch, who_dies):
    folder = tmp_path / "copies"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    with serve(db), socket.socket(socket.AF_UNIX) as silent:
        # In the server's place stands one that never answers, so the backup cannot end first.
        os.unlink("db-served/socket")
        silent.bind("db-served/socket")
        silent.listen()
        with subprocess.Popen([binary, "backup", db, folder / "copy"]) as backup:
            # Its first connection only asks whether anybody is there.
            silent.accept()[0].close()
            with silent.accept()[0] as line:
                # It asks for a snapshot, makes its file, and then asks for a page.
                assert len(line.recv(6, socket.MSG_WAITALL)) == 6
                if who_dies == "backup":
                    backup.kill()
    assert backup.returncode != 0 and list(folder.iterdir()) == []


@pytest.mark.parametrize("is_served", [False, True])
def test_compact_returns_the_space_of_deleted_documents(trefoil, serve, db, monkeypatch, is_served):
    trefoil("compact", db)
    full = db.stat().st_size
    with serve(db) if is_served else contextlib.nullcontext():
        trefoil("query", db, "--mongo", "db.parts.deleteMany({bin: {$gt: 0}})")
        monkeypatch.chdir(db.parent)
        trefoil("compact", db.name)
        assert db.stat().st_size < full / 3
        assert count(trefoil, db) == count(trefoil, db, "{bin: 0}") == 429
    trefoil("check", db)


def test_under_any_limit_on_the_files_size_compact_finishes_or_says_what_it_needs(trefoil, binary, db, tmp_path):
    trefoil("compact", db)
    contents, outcomes = db.read_bytes(), set()
    for halves in range(5, 20):
        limit, copy = len(contents) * halves // 2, tmp_path / f"copy-{halves}"
        copy.write_bytes(contents)
        command = ["bash", "-c", f'ulimit -f {limit // 1024} && exec "$@"', "bash", binary, "compact", copy]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert result.returncode == 0 or "must be free to take" in result.stderr, (halves, result.stderr)
        outcomes.add(result.returncode)
        assert count(trefoil, copy) == COUNT
    assert outcomes == {0, 1}


def test_damage_is_an_error_until_salvage_saves_the_rest(trefoil, db, tmp_path):
    damaged = db.read_bytes().replace(b"part-01500.", b"part-01501.")
    db.write_bytes(damaged)
    for command in (
        ["check", db],
        ["query", db, "--mongo", "db.parts.findOne({_id: 1500})"],
        ["backup", db, tmp_path / "no"],
    ):
        result = trefoil(*command, check=False)
        assert result.returncode == 1 and "fails its checksum" in result.stdout + result.stderr
    assert not list(tmp_path.glob("no*"))
    assert count(trefoil, db, "{_id: 10}") == 1

    rescued = tmp_path / "rescued"
    result = trefoil("salvage", db, rescued)
    assert len(re.findall("^lost: the keys between", result.stdout, re.MULTILINE)) == 1
    assert COUNT - 40 < count(trefoil, rescued) < COUNT
    assert count(trefoil, rescued, "{bin: {$gte: 0}}") == count(trefoil, rescued)
    trefoil("check", rescued)


def test_a_served_file_is_salvaged_as_far_as_its_server_can_read(trefoil, serve, db, tmp_path, monkeypatch):
    with serve(db):
        monkeypatch.chdir(tmp_path)
        assert "nothing was lost" in trefoil("salvage", db, "rescued").stderr
    assert count(trefoil, tmp_path / "rescued", "{bin: {$gte: 0}}") == COUNT

    db.write_bytes(db.read_bytes().replace(b"part-01500.", b"part-01501."))
    with serve(db):
        result = trefoil("salvage", db, "no", check=False)
    assert (result.returncode, "stop the server" in result.stderr, list(tmp_path.glob("no*"))) == (1, True, [])


def test_a_file_cut_to_nothing_is_not_taken_for_a_new_one(trefoil, serve, db, tmp_path):
    with serve(db) as server:
        server.process.kill()
    logs = {log: log.read_bytes() for log in tmp_path.glob("db-log?")}
    db.write_bytes(b"")
    assert "cut short" in trefoil("query", db, "--mongo", "db.parts.find()", check=False).stderr
    assert len(logs) == 2
    for log, contents in logs.items():
        assert log.read_bytes() == contents
        log.unlink()
    for command in (["check", db], ["backup", db, tmp_path / "copy"], ["compact", db]):
        assert "cut short" in trefoil(*command, check=False).stderr
    assert count(trefoil, db) == 0
