"""No statement destroys more than it names, whatever is bound to it."""

import pytest
from cassandra import InvalidRequest
from cassandra.protocol import SyntaxException
from cassandra.query import UNSET_VALUE as UNSET

ROW = "k = 1 AND c = 1 AND d = 1"


@pytest.fixture(scope="module")
def filled(connect, cql_port):
    with connect(cql_port) as session:
        session.execute("CREATE KEYSPACE spared WITH replication = {'class': 'SimpleStrategy'}")
        session.set_keyspace("spared")
        session.execute("CREATE TYPE u (a int, b int)")
        session.execute(
            "CREATE TABLE t (k int, c int, d int, st int STATIC, v int, l list<int>, s set<int>, m map<int, int>, u u,"
            " PRIMARY KEY (k, c, d))"
        )
        for c in (1, 2):
            session.execute(
                f"INSERT INTO t (k, c, d, st, v, l, s, m, u) VALUES (1, {c}, 1, 7, 7, [7], {{7}}, {{7: 7}}, {{a: 7, b: 7}})"
            )
        yield session


def contents(session):
    return [list(session.execute(f"SELECT {columns} FROM t")) for columns in ("*", "ttl(v)")]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        *[
            (text, [value])
            for value in (None, UNSET)
            for text in [
                "DELETE FROM t WHERE k = 1 AND c = ?",
                "DELETE FROM t WHERE k = 1 AND c > ?",
                "DELETE FROM t WHERE k = 1 AND c >= ? AND c < 9",
                "DELETE FROM t WHERE k = 1 AND c IN ?",
                "DELETE FROM t WHERE k = 1 AND c IN (1, ?)",
                "DELETE FROM t WHERE k = 1 AND (c, d) >= ?",
                "DELETE FROM t WHERE k = 1 AND (c, d) >= (1, ?)",
                f"DELETE m[?] FROM t WHERE {ROW}",
                f"DELETE s[?] FROM t WHERE {ROW}",
                f"UPDATE t SET s = {{?}} WHERE {ROW}",
                "INSERT INTO t JSON ?",
            ]
        ],
        *[(f"DELETE l[?] FROM t WHERE {ROW}", [index]) for index in (None, -1)],
        (f"UPDATE t SET u = {{a: 1, b: ?}} WHERE {ROW}", [UNSET]),
        (f"UPDATE t USING TTL ? SET v = 7 WHERE {ROW}", [-1]),
        (f"DELETE FROM t USING TIMESTAMP ? WHERE {ROW}", [None]),
        (f"DELETE FROM t WHERE {ROW} IF v = ?", [UNSET]),
        ("DELETE FROM t WHERE k = 1 AND c > null", []),
        ("DELETE FROM t WHERE k = 1 AND d = 1", []),
        ("DELETE FROM t WHERE k = 1 AND v = 8", []),
        ("DELETE FROM t WHERE k = 1 AND c > 0 AND d = 5", []),
        ("DELETE FROM t WHERE k = 1 AND c != 1", []),
        ("DELETE FROM t WHERE k = 1 AND c IS NOT NULL", []),
        ("DELETE FROM t WHERE k = 1 AND c = 1 IF EXISTS", []),
        ("DELETE FROM t WHERE k = 1 LIMIT 1", []),
        ("DELETE FROM t WHERE k = 1; AND c = 1", []),
        ("DELETE FROM t USING TTL 100 WHERE k = 1", []),
        ("DELETE v FROM t WHERE k = 1", []),
        ("DELETE FROM t", []),
        ("TRUNCATE t WHERE k = 2", []),
        ("TRUNCATE other.t", []),
        ("DROP TABLE other.t", []),
        ('DROP TABLE "T"', []),
        ("DROP INDEX t", []),
        ("DROP MATERIALIZED VIEW t", []),
        ("DROP TYPE u", []),
        ("DROP KEYSPACE spared.t", []),
        ("DROP KEYSPACE other.spared", []),
        ("ALTER TABLE t DROP m[7]", []),
        ("ALTER TABLE t DROP u.a", []),
        ("ALTER TABLE t DROP (v, missing)", []),
    ],
)
def test_a_slip_is_refused(filled, text, values):
    before = contents(filled)
    with pytest.raises((InvalidRequest, SyntaxException)):
        filled.execute(filled.prepare(text), values)
    assert contents(filled) == before


@pytest.mark.parametrize(
    ("text", "values"),
    [
        *[(f"UPDATE t SET {place} = ? WHERE {ROW}", [UNSET]) for place in ["v", "s", "u", "u.a", "l[0]", "m[7]"]],
        *[(f"UPDATE t SET {it} = {it} - ? WHERE {ROW}", [value]) for it in "lsm" for value in (None, UNSET, [])],
        *[(f"UPDATE t USING TTL ? SET v = 7 WHERE {ROW}", [value]) for value in (None, UNSET, 0)],
        (f"DELETE l[?] FROM t WHERE {ROW}", [UNSET]),
        ("INSERT INTO t (k, c, d, st, v, l) VALUES (1, 1, 1, ?, ?, ?)", [UNSET] * 3),
        ("INSERT INTO t JSON ? DEFAULT UNSET", ['{"k": 1, "c": 1, "d": 1}']),
        ("DELETE FROM t WHERE k IN ?", [[]]),
        ("DELETE FROM t WHERE k = 1 AND c IN ?", [[]]),
        ("DELETE FROM t WHERE k = 1 AND c > 2 AND c < 1", []),
        ("DELETE FROM t WHERE k = 1 AND c > 1 AND c < 2", []),
        (f"DELETE FROM t WHERE {ROW} IF v = ?", [None]),
        ("DELETE FROM t USING TIMESTAMP 1 WHERE k = 1", []),
        ("DROP TABLE IF EXISTS other.t", []),
        ("ALTER TABLE t DROP IF EXISTS missing", []),
    ],
)
def test_what_names_nothing_changes_nothing(filled, text, values):
    before = contents(filled)
    filled.execute(filled.prepare(text), values)
    assert contents(filled) == before
