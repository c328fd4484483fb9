"""The `trefoil` command works on a file that a program has open."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
import trefoildb


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def count(trefoil, file):
    return int(trefoil("query", file, "--mongo", "db.lamps.countDocuments()").stdout)


def test_every_command_that_reaches_a_server_reaches_a_program(trefoil, tmp_path):
    with trefoildb.open("db") as db:
        lamps = db.collection("test.lamps")
        lamps.insert_one({"_id": "brass"})
        os.chdir("/")
        file = tmp_path / "db"
        trefoil("import", file, "-", "--format", "json", "--collection", "test.lamps", stdin='{"_id": "glass"}')
        trefoil("shell", file, stdin='db.lamps.insertOne({_id: "paper"})')
        assert count(trefoil, file) == lamps.count_documents({}) == 3
        exported = trefoil("export", file, "--collection", "test.lamps").stdout
        assert [json.loads(line)["_id"] for line in exported.splitlines()] == ["brass", "glass", "paper"]
        assert "test.lamps" in trefoil("inspect", file).stdout
        assert trefoil("check", file).stdout.startswith("ok")
        assert "is now" in trefoil("compact", file).stderr
        trefoil("user", "add", file, "ann", "--read", "all", stdin="a password\n")
        assert "ann" in trefoil("user", "list", file).stdout
        for command in ("backup", "salvage"):
            trefoil(command, file, tmp_path / command)
            assert count(trefoil, tmp_path / command) == 3
    assert sorted(os.listdir(tmp_path)) == ["backup", "db", "salvage"]


def test_a_command_sees_only_what_the_program_has_committed(trefoil):
    with trefoildb.open("db") as db:
        with db.transaction():
            db.collection("test.lamps").insert_one({})
            assert count(trefoil, "db") == 0
        assert count(trefoil, "db") == 1


def test_a_command_promotes_a_programs_standby(trefoil):
    trefoildb.open("db", archive="archive").close()
    with trefoildb.open("standby", follow="archive") as standby:
        trefoil("promote", "standby")
        standby.collection("test.lamps").insert_one({})


def test_the_socket_is_the_owners_alone_whatever_the_umask(tmp_path):
    usual = os.umask(0)
    try:
        with trefoildb.open("db"):
            modes = [(tmp_path / name).stat().st_mode & 0o777 for name in ("db", "db-served", "db-served/socket")]
    finally:
        os.umask(usual)
    assert modes == [0o600, 0o700, 0o600]


@pytest.mark.parametrize("options", [{"commands": False}, {"read_only": True}])
def test_a_program_that_takes_no_commands_has_no_socket(trefoil, options):
    trefoildb.open("db").close()
    with trefoildb.open("db", **options):
        assert not os.path.exists("db-served")
        assert "in use" in trefoil("check", "db", check=False).stderr


def test_closing_ends_a_command_that_is_under_way_and_frees_the_file(binary, trefoil):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    db = trefoildb.open("db")
    with subprocess.Popen([binary, "shell", "db", "--continue"], **pipes) as shell:
        print("begin", "db.lamps.insertOne({})", ".nonsense", sep="\n", file=shell.stdin, flush=True)
        assert shell.stderr.readline().startswith("error")
        db.close()
        assert count(trefoil, "db") == 0
        shell.communicate("commit\n", timeout=60)
    assert shell.returncode == 1 and count(trefoil, "db") == 0


def test_the_socket_of_a_program_that_was_killed_is_in_nobodys_way(trefoil):
    script = "import os, trefoildb; db = trefoildb.open('db'); db.collection('test.lamps').insert_one({}); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)
    assert os.path.exists("db-served/socket") and count(trefoil, "db") == 1
    with trefoildb.open("db"):
        assert count(trefoil, "db") == 1
    assert os.listdir() == ["db"]


def test_a_command_gives_up_on_the_forked_child_of_a_program_that_has_ended(trefoil):
    script = "import os, trefoildb; db = trefoildb.open('db'); os.fork() or os.read(0, 1); os._exit(0)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdin=subprocess.PIPE) as program:
        assert program.wait() == 0
        assert "does not answer" in trefoil("backup", "db", "copy", check=False).stderr


def test_the_programs_variables_are_not_the_commands(binary, monkeypatch):
    own = dict(os.environ)
    monkeypatch.setenv("TREFOIL_MEMORY", "1 GB")
    with trefoildb.open("db"):
        subprocess.run([binary, "check", "db"], env=own, check=True)
        subprocess.run([binary, "user", "list", "db"], env=own, check=True)


def test_a_program_whose_file_was_replaced_leaves_the_next_ones_socket(trefoil):
    first = trefoildb.open("db")
    for name in set(os.listdir()) - {"db-served"}:
        os.unlink(name)
    with trefoildb.open("db"):
        with contextlib.suppress(trefoildb.errors.Error):
            first.close()
        assert count(trefoil, "db") == 0
