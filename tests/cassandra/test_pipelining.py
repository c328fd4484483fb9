"""Writes that wait on one connection commit together, and each still has its own outcome."""

from cassandra import InvalidRequest


def test_a_failing_write_leaves_nothing_and_spares_the_others(session):
    session.execute("CREATE TABLE t (k int PRIMARY KEY, v int, items list<int>)")
    good = session.prepare("UPDATE t SET v = 1 WHERE k = ?")
    bad = session.prepare("UPDATE t SET v = 1, items[3] = 0 WHERE k = ?")
    futures = [session.execute_async(bad if k % 5 == 0 else good, (k,)) for k in range(300)]
    failed = []
    for k, future in enumerate(futures):
        try:
            future.result()
        except InvalidRequest:
            failed.append(k)
    assert failed == list(range(0, 300, 5))
    assert sorted(row.k for row in session.execute("SELECT k FROM t")) == [k for k in range(300) if k % 5]


def test_conditions_and_counters_see_the_writes_before_them(session):
    session.execute("CREATE TABLE claims (k int PRIMARY KEY, owner int)")
    session.execute("CREATE TABLE hits (k int PRIMARY KEY, n counter)")
    claim = session.prepare("INSERT INTO claims (k, owner) VALUES (?, ?) IF NOT EXISTS")
    hit = session.prepare("UPDATE hits SET n = n + 1 WHERE k = 0")
    futures = [(session.execute_async(claim, (n // 10, n)), session.execute_async(hit)) for n in range(200)]
    winners = [n for n, (claimed, _) in enumerate(futures) if claimed.result().was_applied]
    for _, counted in futures:
        counted.result()
    assert [n // 10 for n in winners] == list(range(20))
    assert sorted(row.owner for row in session.execute("SELECT owner FROM claims")) == winners
    assert session.execute("SELECT n FROM hits").one().n == 200
