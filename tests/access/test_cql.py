"""Roles and permissions over Cassandra's protocol."""

import re

import pytest
from cassandra import InvalidRequest, Unauthorized
from cassandra.cluster import NoHostAvailable

# Each kind of statement, by the right that it needs. `USE` and `DESCRIBE` show only what may be seen.
NEEDS = {
    "read": {"Select": "SELECT * FROM mine.t"},
    "write": {
        "Modify": "INSERT INTO mine.t (k) VALUES (2)",
        "Batch": "BEGIN BATCH DELETE FROM mine.t WHERE k = 2 APPLY BATCH",
        "Truncate": "TRUNCATE mine.t",
    },
    "admin": {
        "AlterKeyspace": "ALTER KEYSPACE mine WITH durable_writes = true",
        "CreateTable": "CREATE TABLE mine.new (k int PRIMARY KEY)",
        "AlterTable": "ALTER TABLE mine.t ADD x int",
        "DropTable": "DROP TABLE mine.new",
        "CreateType": "CREATE TYPE mine.newer (a int)",
        "AlterType": "ALTER TYPE mine.u ADD b int",
        "DropType": "DROP TYPE mine.u",
        "CreateIndex": "CREATE INDEX ON mine.t (v)",
        "DropIndex": "DROP INDEX mine.i",
        "DropKeyspace": "DROP KEYSPACE mine",
    },
    "everything": {
        "CreateKeyspace": "CREATE KEYSPACE mine WITH replication = {'class': 'SimpleStrategy'}",
        "Create": "CREATE ROLE made",
        "Alter": "ALTER ROLE made WITH PASSWORD = 'x'",
        "Permissions": "GRANT SELECT ON KEYSPACE theirs TO made",
        "Membership": "GRANT made TO other",
        "Drop": "DROP ROLE other",
    },
}
ANY_LOGIN = {"Use", "Describe", "ListRoles", "ListUsers", "ListPermissions"}


def refused(session, statement):
    try:
        session.execute(statement)
    except Unauthorized:
        return True
    return False


def test_every_statement_needs_its_right_and_no_more(site, source):
    def variants(path, name):
        return set(re.findall(r"^    (\w+)", source(path).split(f"enum {name} {{")[1].split("\n}")[0], re.MULTILINE))

    ast, roles = "frontends/wide/cql/src/syntax/ast.rs", "frontends/wide/cql/src/syntax/roles.rs"
    kinds = variants(ast, "Statement") | variants(ast, "Action") | variants(roles, "RoleStatement")
    assert kinds - {"Define", "Roles", "Control"} == ANY_LOGIN | {kind for level in NEEDS.values() for kind in level}
    site.cql().execute("CREATE ROLE other WITH SUPERUSER = true")
    ladder = [["--admin", "keyspace:theirs", "--admin", "database:*"], ["--read", "keyspace:mine"]]
    ladder += [
        ["--read", "keyspace:mine", "--write", "keyspace:mine"],
        ["--admin", "keyspace:mine"],
        ["--admin", "all"],
    ]
    sessions = [site.cql(site.user(*rights)) for rights in ladder]
    for step, statements in enumerate(NEEDS.values()):
        for statement in statements.values():
            for session in sessions[: step + 1]:
                with pytest.raises((Unauthorized, InvalidRequest), match="not authorized|role made does not exist"):
                    session.execute(statement)
            sessions[step + 1].execute(statement)


def test_a_prepared_statement_has_the_rights_of_whoever_runs_it(site):
    root, writer = site.cql(), site.cql(site.user("--write", "keyspace:mine"))
    before = site.contents()
    for text in ["SELECT * FROM theirs.t", "DELETE FROM theirs.t WHERE k = 1", "SELECT * FROM mine.t"]:
        assert refused(writer, root.prepare(text).bind([])), text
        with pytest.raises(Unauthorized):
            writer.prepare(text)
    assert refused(writer, "BEGIN BATCH DELETE FROM mine.t WHERE k = 1; DELETE FROM theirs.t WHERE k = 1; APPLY BATCH")
    assert refused(writer, "INSERT INTO mine.t (k) VALUES (1) IF NOT EXISTS")
    assert site.contents() == before


def test_the_schema_shows_only_what_may_be_seen(site):
    site.cql().execute("CREATE TABLE mine.theirs_too (k int PRIMARY KEY)")
    session = site.cql(site.user("--read", "table:mine.t"))
    for text in ["DESCRIBE SCHEMA", "SELECT * FROM system_schema.keyspaces", "SELECT * FROM system_schema.columns"]:
        shown = str(list(session.execute(text)))
        assert "mine" in shown and "theirs" not in shown
    with pytest.raises(InvalidRequest, match="does not exist"):
        session.execute("USE theirs")
    assert not refused(session, "SELECT * FROM mine.t") and refused(session, "SELECT * FROM mine.theirs_too")


def test_roles_are_managed_with_cql_and_bind_open_connections(site):
    root = site.cql()
    root.execute("CREATE ROLE ann WITH PASSWORD = 'first' AND LOGIN = true")
    root.execute("CREATE ROLE IF NOT EXISTS ann")
    root.execute("CREATE ROLE readers WITH PASSWORD = 'unused'")
    root.execute("CREATE USER 'Bob' WITH PASSWORD 'second' NOSUPERUSER")
    ann = site.cql("ann", "first")
    select = root.prepare("SELECT v FROM mine.t").bind([])
    assert refused(ann, select)
    root.execute("GRANT SELECT ON KEYSPACE mine TO readers")
    root.execute("GRANT readers TO ann")
    root.execute("GRANT MODIFY ON mine.t TO ann")
    assert ann.execute(select).one().v == "mine-data"
    listed = [(it.role, it.resource, it.permission) for it in ann.execute("LIST ALL PERMISSIONS OF ann")]
    assert listed == [("ann", "<table mine.t>", "MODIFY"), ("readers", "<keyspace mine>", "SELECT")]
    assert [(it.role, it.login) for it in root.execute("LIST ROLES")] == [
        ("Bob", True),
        ("ann", True),
        ("readers", False),
    ]
    assert [it.role for it in ann.execute("LIST ROLES")] == ["ann", "readers"]
    assert [it.name for it in ann.execute("LIST USERS")] == ["ann"]
    for text in ["LIST ALL OF 'Bob'", "ALTER ROLE ann WITH SUPERUSER = true", "ALTER ROLE readers WITH LOGIN = true"]:
        assert refused(ann, text), text
    for text, cause in [
        ("GRANT ann TO readers", "is a member of"),
        ("GRANT CREATE ON KEYSPACE mine TO ann", "one right"),
        ("GRANT SELECT ON KEYSPACE missing TO ann", "does not exist"),
        ("CREATE ROLE ann", "already exists"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            root.execute(text)

    ann.execute("ALTER ROLE ann WITH PASSWORD = 'changed'")
    assert site.mongo("ann", "changed").list_database_names() == []
    for name, password in [("ann", "first"), ("readers", "unused"), (None, None)]:
        with pytest.raises(NoHostAvailable):
            site.cql(name, password)
    root.execute("DROP ROLE readers")
    root.execute("CREATE ROLE readers WITH SUPERUSER = true")
    assert refused(ann, select)
    root.execute("REVOKE MODIFY ON TABLE mine.t FROM ann")
    assert refused(ann, "TRUNCATE mine.t")
    root.execute("ALTER ROLE ann WITH LOGIN = false")
    assert refused(ann, "SELECT key FROM system.local")
