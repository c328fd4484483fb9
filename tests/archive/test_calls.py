"""The archive from Python, and what the commands say to wrong input."""

import datetime
import json
import os
import warnings

import pytest
import trefoildb
from trefoildb import errors

HOUR = datetime.timedelta(hours=1)
START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
PORTS = "--mongo-port", 0, "--influx-port", 0, "--cql-port", 0


def names(db):
    return [lamp["_id"] for lamp in db.collection("shop.lamps").find()]


def archived(file, place, *lamps):
    """Stores one lamp an hour."""
    clock = trefoildb.TestClock(START)
    with trefoildb.open(file, archive=place, archive_keep=1000 * HOUR, clock=clock) as db:
        for lamp in lamps:
            clock.advance(HOUR)
            db.collection("shop.lamps").insert_one({"_id": lamp})


def test_python_archives_restores_follows_and_promotes(place, tmp_path, eventually):
    archived(tmp_path / "db", place, "brass", "glass", "paper")
    archive = trefoildb.Archive(place)
    assert archive.check() == archive.contents() == trefoildb.ArchiveContents([(START, START + 3 * HOUR)], None, [])
    for number, at in enumerate([START + 2.5 * HOUR, "2026-01-01 03:30 Europe/Berlin"]):
        assert archive.restore(tmp_path / f"copy{number}", at=at) == START + 2.5 * HOUR
        with trefoildb.open(tmp_path / f"copy{number}") as copy:
            assert (names(copy), copy.is_standby, copy.archive_lag()) == (["brass", "glass"], False, None)
    with pytest.raises(errors.AlreadyExistsError):
        archive.restore(tmp_path / "copy0")
    with pytest.raises(errors.NotFoundError, match="it holds 2026-01-01T00:00:00Z to 2026-01-01T03:00:00Z"):
        archive.restore(tmp_path / "late", at=START + 4 * HOUR)
    with pytest.raises(errors.InUseError, match="restored copy"):
        trefoildb.open(tmp_path / "copy0", archive=place)

    with trefoildb.open(tmp_path / "standby", follow=place) as standby:
        with trefoildb.open(tmp_path / "db", archive=place) as db:
            db.collection("shop.lamps").insert_one({"_id": "steel"})
            eventually(lambda: "steel" in names(standby))
            assert not db.archive_lag().is_failing
        with pytest.raises(errors.StandbyError):
            standby.collection("shop.lamps").insert_one({"_id": "wood"})
        standby.promote()
        standby.collection("shop.lamps").insert_one({"_id": "wood"})
        assert not standby.is_standby and len(names(standby)) == 5


def test_commands_and_programs_on_the_closed_file_make_no_gap(trefoil, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trefoildb.open("db", archive="archive").close()
    trefoil("check", "db")
    trefoil("backup", "db", "backup")
    trefoil("query", "db", "--database", "shop", "--mongo", "db.lamps.insertOne({_id: 'brass'})")
    with trefoildb.open("db") as db:
        db.collection("shop.lamps").insert_one({"_id": "glass"})
        assert db.archive_lag() is None
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("db-unsent/**/*"))
    trefoildb.open("db", archive="archive").close()
    assert len(trefoildb.Archive("archive").check().periods) == len(os.listdir("archive/bases")) == 1
    trefoil("restore", "archive", "copy", "--memory", 16)
    with trefoildb.open("copy") as copy:
        assert names(copy) == ["brass", "glass"]

    # Without the folder the file is like any other.
    os.rmdir("db-unsent")
    trefoil("check", "db")
    assert sorted(os.listdir()) == ["archive", "backup", "copy", "db"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can use another's file")
def test_what_root_leaves_for_the_archive_belongs_to_the_files_owner(trefoil, tmp_path):
    trefoildb.open(tmp_path / "db", archive=tmp_path / "archive").close()
    os.chown(tmp_path / "db", 4321, 4321)
    trefoil("check", tmp_path / "db")
    assert {path.stat().st_uid for path in tmp_path.glob("db-unsent/**/*")} == {4321}


def with_ttl_index(db):
    db.collection("shop.carts").create_index("at", expireAfterSeconds=3600)
    db.collection("shop.carts").insert_one({"at": START})
    return lambda db: db.collection("shop.carts").count_documents({})


def with_ttl_row(db):
    db.cql("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}; CREATE TABLE k.t (k int PRIMARY KEY)")
    db.cql("INSERT INTO k.t (k) VALUES (1) USING TTL 3600")
    return lambda db: len(list(db.cql("SELECT * FROM k.t")))


def with_retention(db):
    db.create_bucket("air", retention=HOUR).write_lines(f"air t=1 {int(START.timestamp()) * 10**9}")
    return lambda db: len(list(db.flux('from(bucket: "air") |> range(start: 0, stop: 2100-01-01)')))


@pytest.mark.parametrize("fill", [with_ttl_index, with_ttl_row, with_retention])
def test_a_restore_says_when_data_has_expired_since_and_how_to_read_it(fill, trefoil, tmp_path):
    with trefoildb.open(tmp_path / "db", archive=tmp_path / "archive", clock=trefoildb.TestClock(START)) as db:
        count = fill(db)
    assert "--clock 2026-01-01T00:00:00Z" in trefoil("restore", tmp_path / "archive", tmp_path / "other").stderr
    with pytest.warns(UserWarning, match="expired since"):
        moment = trefoildb.Archive(tmp_path / "archive").restore(tmp_path / "copy")
    with trefoildb.open(tmp_path / "copy", clock=trefoildb.TestClock(moment)) as copy:
        assert count(copy) == 1
    with trefoildb.open(tmp_path / "copy") as copy:
        assert count(copy) == 0


def test_a_restore_says_nothing_of_data_that_has_yet_to_expire(tmp_path):
    with trefoildb.open(tmp_path / "db", archive=tmp_path / "archive") as db:
        db.create_bucket("air", retention=HOUR).write_lines("air t=1")
        with_ttl_row(db)
    with warnings.catch_warnings(action="error"):
        trefoildb.Archive(tmp_path / "archive").restore(tmp_path / "copy")


def test_the_commands_name_a_damaged_segment(trefoil, tmp_path):
    archived(tmp_path / "db", tmp_path / "archive", "brass")
    last = max((tmp_path / "archive" / "log").rglob("0*/0*"))
    last.write_bytes(last.read_bytes()[:-1])
    name = str(last.relative_to(tmp_path / "archive"))
    checked = trefoil("archive", tmp_path / "archive", "--check", check=False)
    assert checked.returncode == 1 and name in checked.stdout
    restored = trefoil("restore", tmp_path / "archive", tmp_path / "copy", check=False)
    assert restored.returncode == 1 and name in restored.stderr and not (tmp_path / "copy").exists()


def test_a_time_is_taken_as_people_type_it(trefoil, tmp_path):
    archived(tmp_path / "db", tmp_path / "archive", "brass", "glass")
    hours = (datetime.datetime.now(datetime.UTC) - START - 1.5 * HOUR) / HOUR
    for number, at in enumerate(["2026-01-01T01:30:00Z", "2026-01-01 02:30+01:00", f"{int(hours * 60)}m ago"]):
        trefoil("restore", tmp_path / "archive", tmp_path / str(number), "--at", at)
        found = trefoil("query", tmp_path / str(number), "--database=shop", "--mongo=db.lamps.find()", "--format=json")
        assert json.loads(found.stdout) == {"_id": "brass"}


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["restore", "archive", "copy", "--at", "2026-01-01 01:30"], "with its zone"),
        (["restore", "archive", "copy", "--at", "1m ago"], "it holds 2026-01-01T00:00:00Z to 2026-01-01T01:00:00Z"),
        (["restore", "archive", "db"], "exists"),
        (["restore", "archive", "postgres://127.0.0.1:1/db"], "only on a file"),
        (["restore", "nowhere", "copy"], "cannot reach the archive nowhere"),
        (["restore", ".", "copy"], "holds no archive"),
        (["archive", "ftp://127.0.0.1/a"], "a folder or an s3:// URL"),
        (["archive", "s3://bucket"], "set AWS_ACCESS_KEY_ID"),
        (["archive", "s3://ann:hush@bucket/a"], "credentials go in"),
        (["serve", ":memory:", *PORTS, "--archive", "other"], "only on a file"),
        (["serve", "postgres://127.0.0.1:1/db", *PORTS, "--archive", "other"], "only on a file"),
        (["serve", "db", *PORTS, "--archive", "no/such/folder"], "cannot reach the archive"),
        (["serve", "db", *PORTS, "--archive", "archive", "--archive-keep", "30"], "length of time"),
        (["serve", "db", *PORTS, "--archive", "archive", "--archive-keep", "1s"], "at least 10 minutes"),
        (["serve", "db", *PORTS, "--archive-keep", "30d"], "--archive"),
        (["serve", "db", *PORTS, "--follow", "archive"], "is no standby"),
        (["serve", "copy", *PORTS, "--follow", "nowhere"], "cannot reach the archive"),
        (["promote", "db"], "is not a standby"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(arguments, words, trefoil, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archived("db", "archive", "brass")
    refusal = trefoil(*arguments, check=False)
    assert refusal.returncode != 0 and words in refusal.stderr and "hush" not in refusal.stderr
    assert set(os.listdir()) - {"db-unsent"} == {"archive", "db"}


def test_a_bucket_that_is_missing_or_away_is_named_without_the_credentials(bucket, trefoil, tmp_path, monkeypatch):
    missing = trefoil("serve", tmp_path / "db", *PORTS, "--archive", f"{bucket}-not/a", check=False).stderr
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    away = trefoil("archive", bucket, check=False).stderr
    for message in [missing, away]:
        assert f"cannot reach the archive {bucket}" in message and "dummy" not in message
