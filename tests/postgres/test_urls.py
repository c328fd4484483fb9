"""The command line on a URL: moving up and down, TLS, and what is refused."""

import os
import subprocess
import time
import urllib.parse

import cluster
import pytest
import trefoildb


def test_a_backup_that_is_killed_is_finished_by_the_same_command(trefoil, binary, shared_database, relay, tmp_path):
    lines, file, back = tmp_path / "notes.jsonl", tmp_path / "file", tmp_path / "back"
    lines.write_text("".join(f'{{"_id": {number}, "text": "{"x" * 5000}"}}\n' for number in range(5000)))
    trefoil("import", file, lines, "--collection", "test.notes")
    base, schema = shared_database.split("?schema=")

    def has_begun():
        command = [cluster.programs() / "psql", "-XAt", "-c", f"SELECT count(*) > 1 FROM {schema}.keys", base]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout == "t\n"

    def kill_once(condition, *arguments):
        # Too few for the whole copy, so it cannot end first.
        relay.bytes_left = 22e6
        with subprocess.Popen([binary, "backup", *arguments]) as process:
            while not condition() and process.poll() is None:
                time.sleep(0.005)
            process.kill()

    kill_once(has_begun, file, relay.url)
    assert "has not finished" in trefoil("check", shared_database, check=False).stderr
    trefoil("query", file, "--mongo", "db.notes.deleteOne({_id: 0})")
    trefoil("backup", file, shared_database)
    assert "already exists" in trefoil("backup", file, shared_database, check=False).stderr

    kill_once(lambda: sum(it.stat().st_size for it in tmp_path.glob("back.partial*")) > 8e6, relay.url, back)
    assert not back.exists()
    trefoil("backup", shared_database, back)
    assert not list(tmp_path.glob("back.*"))

    # One that is never run again goes with a later backup into its folder.
    kill_once(lambda: sum(it.stat().st_size for it in tmp_path.glob("old.partial*")) > 8e6, relay.url, tmp_path / "old")
    trefoil("backup", file, tmp_path / "whole.partial")
    (tmp_path / "other.partial").write_text("not Trefoil's")
    assert (tmp_path / "old.partial").exists()
    for path in tmp_path.glob("*.partial*"):
        os.utime(path, (0, 0))
    trefoil("backup", file, tmp_path / "new")
    assert sorted(it.name for it in tmp_path.glob("*.partial*")) == ["other.partial", "whole.partial"]
    for database in (shared_database, back):
        assert trefoil("query", database, "--mongo", "db.notes.countDocuments()").stdout == "4999\n"
        assert trefoil("check", database).stdout.startswith("ok")


def test_a_served_file_moves_up_with_its_callers_login(trefoil, serve, shared_database, tmp_path, monkeypatch):
    file, store = tmp_path / "file", urllib.parse.urlsplit(shared_database)
    trefoil("query", file, "--mongo", "db.notes.insertOne({})")
    with serve(file):
        login = {"HOST": store.hostname, "PORT": store.port, "USER": store.username, "PASSWORD": store.password}
        for name, value in (login | {"DATABASE": "postgres"}).items():
            monkeypatch.setenv(f"PG{name}", str(value))
        trefoil("backup", file, f"postgres://?{store.query}")
    assert trefoil("query", shared_database, "--mongo", "db.notes.countDocuments()").stdout == "1\n"


def test_tls_trusts_only_the_named_authority(trefoil, shared_database, tmp_path, monkeypatch):
    def certificate(name):
        subject = ["-subj", "/CN=store", "-addext", "subjectAltName=IP:127.0.0.1"]
        subject += ["-addext", "basicConstraints=critical,CA:FALSE"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", tmp_path / f"{name}.key"]
        subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", tmp_path / name], check=True)
        return tmp_path / name

    own, other = certificate("own"), certificate("other")
    with cluster.running() as store:
        pem = store.write("tls.pem", own.read_text() + (tmp_path / "own.key").read_text())
        rules = store.write("rules", "hostssl all all 127.0.0.1/32 scram-sha-256\n")
        store.crash()
        store.start("ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}", f"hba_file={rules}")

        def attempt(parameters):
            return trefoil("query", f"{store.url()}?{parameters}", "--mongo", "db.a.countDocuments()", check=False)

        assert attempt(f"sslmode=verify-full&sslrootcert={own}").stdout == "0\n"
        assert "certificate" in attempt(f"sslrootcert={other}").stderr
        assert "no encryption" in attempt("sslmode=disable").stderr

        monkeypatch.setenv("PGSSLMODE", "require")
        monkeypatch.setenv("PGSSLROOTCERT", str(own))
        assert attempt("").stdout == "0\n"
        assert "does not support TLS" in trefoil("check", shared_database, check=False).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["check", "postgres://trefoil:wrong-secret@HOST/postgres"], "password authentication failed"),
        (["check", "URL"], "does not exist"),
        (["check", "postgres://trefoil:wrong@secret@HOST/postgres"], "%40"),
        (["check", "postgress://trefoil:secret@HOST/postgres"], "a file or a postgres:// URL"),
        (["check", " URL"], "a file or a postgres:// URL"),
        (["check", "jdbc:URL"], "a file or a postgres:// URL"),
        (["check", "URL?password=secret"], "joined by &"),
        (["check", "postgres://trefoil@HOST/postgres&password=secret"], "follow one ?"),
        (["check", "URL&sslmode=prefer"], "sslmode is"),
        (["check", "URL&colour=red"], "colour"),
        (["check", "URL;"], "a schema's name"),
        (["check", "URL&schema=pg_temp"], "PostgreSQL's own"),
        (["check", "postgres:/trefoil:secret@HOST/postgres"], "a file or a postgres:// URL"),
        (["check", "host=HOST password=secret"], "a file or a postgres:// URL"),
        (["import", ":memory:", "URL", "--collection", "test.a", "--format", "json"], "No such file"),
        (["compact", "URL"], "only on a file"),
        (["salvage", "URL", "never-made"], "only on a file"),
        (["demo", "URL"], "only on a file"),
        (["serve", "URL", "--max-file-size", "1GB"], "only on a file"),
    ],
)
def test_a_refusal_names_its_cause_and_never_the_password(trefoil, shared_database, arguments, complaint):
    parts = urllib.parse.urlsplit(shared_database)
    arguments = [it.replace("URL", shared_database).replace("HOST", f"{parts.hostname}:{parts.port}") for it in arguments]
    result = trefoil(*arguments, check=False)
    assert result.returncode == 1 and complaint in result.stderr, result.stderr
    assert "secret" not in result.stderr and parts.password not in result.stderr


@pytest.mark.parametrize("arguments", ["URL", "user URL list", "check db URL", "check db --memory=URL"])
def test_a_url_in_the_wrong_place_is_shown_without_its_password(trefoil, arguments):
    result = trefoil(*arguments.replace("URL", "postgres://ann:secret@127.0.0.1/fleet").split(), check=False)
    assert result.returncode == 2 and "postgres://127.0.0.1/fleet" in result.stderr and "secret" not in result.stderr


def test_python_and_the_command_share_a_database(trefoil, shared_database):
    with trefoildb.open(shared_database) as db:
        notes = db.collection("test.notes")
        notes.insert_one({"_id": 1})
        trefoil("query", shared_database, "--mongo", "db.notes.insertOne({_id: 2})")
        assert notes.count_documents({}) == 2
