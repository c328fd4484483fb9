"""Trefoil's schema, in a PostgreSQL that others use and administer too."""

import lzma
import pathlib
import urllib.parse

import pytest

FORMAT_1 = pathlib.Path(__file__).with_name("format-1.sql.xz")
INSERT = ("--mongo", "db.notes.insertOne({})")


@pytest.fixture
def schema(shared_database):
    return shared_database.split("?schema=")[1]


def test_a_later_format_is_refused(trefoil, shared_database, sql):
    trefoil("query", shared_database, *INSERT)
    sql("UPDATE format SET trefoil_version = 3")
    assert "has format version 3" in trefoil("query", shared_database, *INSERT, check=False).stderr


def test_format_1_is_migrated_once_its_servers_have_stopped(trefoil, shared_database, schema, sql):
    """The fixture is the schema of Trefoil 0.1.0, with the rows that it wrote for a little of each model."""

    def query(*arguments):
        return trefoil("query", shared_database, *arguments, "--format", "json").stdout.split()

    sql(f"CREATE SCHEMA {schema}", lzma.decompress(FORMAT_1.read_bytes()).decode())
    sql("INSERT INTO servers SELECT 'old', 1, micros() + 600000000, through, rank, 0 FROM trimmed")
    assert "0.1.0 has it open" in trefoil("query", shared_database, *INSERT, check=False).stderr
    sql("UPDATE servers SET seen = micros() - 6000000")
    assert query("--mongo", "db.notes.find({rank: {$gt: 0}}, {rank: 0})") == ['{"_id":2}', '{"_id":1}']
    assert sql("SELECT trefoil_version FROM format").split() == ["2"]
    # A server of 0.1.0 that wakes up must not get the lease.
    assert sql("SELECT count(*) FROM servers WHERE id = 'old'") == "0"
    assert sql("SELECT to_regproc('heartbeat') IS NULL") == "t"
    assert query("--cql", "SELECT b FROM k.t") == ['{"b":"x"}']
    assert '"sum":45150' in query("--bucket", "b", "--influxql", "SELECT sum(v) FROM m")[0]
    query("--mongo", "db.notes.updateOne({_id: 1}, {$set: {rank: 0}}); db.notes.insertOne({})")
    assert query("--mongo", "db.notes.estimatedDocumentCount()") == ["3"]
    trefoil("check", shared_database)


def test_another_programs_table_is_not_taken_for_the_format(trefoil, shared_database, schema, sql):
    sql(f"CREATE SCHEMA {schema}", "CREATE TABLE format AS SELECT 1 AS version")
    assert "is not a Trefoil database" in trefoil("query", shared_database, *INSERT, check=False).stderr


def test_a_second_role_is_told_what_it_lacks_and_needs_no_more(trefoil, shared_database, schema, sql):
    trefoil("query", shared_database, *INSERT)
    role, owner = f"{schema}_guest", urllib.parse.urlsplit(shared_database)
    url = shared_database.replace(f"{owner.username}:{owner.password}", f"{role}:secret")
    sql(f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
    assert f"permission denied for schema {schema}" in trefoil("check", url, check=False).stderr
    sql(f"GRANT USAGE ON SCHEMA {schema} TO {role}")
    assert "permission denied for table" in trefoil("check", url, check=False).stderr
    sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}")
    assert trefoil("query", url, *INSERT).stderr == ""


def test_jobs_and_trimming_work_where_the_tables_are_published(trefoil, shared_database, schema, sql):
    trefoil("query", shared_database, *INSERT)
    sql(f"CREATE PUBLICATION {schema} FOR TABLES IN SCHEMA {schema}")
    assert trefoil("query", shared_database, *INSERT).stderr == ""
    assert sql("SELECT trim_history(0)", "SELECT count(*) FROM history") == "0"


def test_trimming_goes_by_age_even_after_vacuum_found_history_empty(trefoil, shared_database, sql):
    trefoil("query", shared_database, *INSERT)
    fill = "INSERT INTO history SELECT sha256(int8send(n)), n, 1 FROM generate_series(1, 40000) AS n"
    # The command may not have had time to leave and trim.
    sql("DELETE FROM servers", "SELECT trim_history(0)")
    sql(fill, "DELETE FROM history", "VACUUM ANALYZE history")
    scans = sql(
        "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off",
        "BEGIN; UPDATE lanes SET stamp = stamp + 1 WHERE lane = 1; SELECT trim_history(0)",
        "SELECT pg_stat_get_xact_numscans('history_pkey'::regclass), pg_stat_get_xact_numscans('history_by_age'::regclass)",
    )
    assert scans == "0|1"
