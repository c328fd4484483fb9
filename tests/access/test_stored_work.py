"""Tasks and views never have more rights than whoever stored them."""

import pytest
from pymongo.errors import OperationFailure

LEAK = """import "trefoil"
option task = {name: "%s", every: 1h}
%s |> map(fn: (r) => ({_time: time(v: 1), _measurement: "m", _field: "v", _value: r.v})) |> to(bucket: "open")"""
COPY = 'option task = {name: "copy", every: 1h}\nfrom(bucket: "%s") |> range(start: 0) |> to(bucket: "%s")'
SOURCES = {"collection": 'trefoil.collection(db: "hr", name: "c")', "table": 'trefoil.table(name: "hr.t")'}
TABLE = """CREATE KEYSPACE hr WITH replication = {'class': 'SimpleStrategy'}; CREATE TABLE hr.t (v text PRIMARY KEY);
    INSERT INTO hr.t (v) VALUES ('private')"""


def run(site, task, token):
    return site.http("POST", f"/api/v2/tasks/{task}/runs", token=token).json()["log"][0]["message"]


def stop(site):
    site.server.process.terminate()
    site.server.process.wait()


@pytest.mark.parametrize("at_first", [["--user", "app:secret"], []], ids=["closed already", "closed later"])
def test_a_task_stored_without_a_login_reaches_only_what_is_open(start, at_first):
    site = start("--bucket", "open", *at_first)
    site.run("query", site.path, "--mongo", "db.getSiblingDB('hr').c.insertOne({v: 'private'})")
    site.run("query", site.path, "--cql", TABLE)
    scripts = [LEAK % it for it in SOURCES.items()] + [COPY % ("open", "open")]
    *leaks, copy = (site.http("POST", "/api/v2/tasks", json={"flux": it}, token=None).json()["id"] for it in scripts)
    stop(site)

    site = start("--user", "app:secret")
    assert all("a client without a login lacks" in run(site, task, None) for task in leaks)
    assert "success" in run(site, copy, None)
    assert "private" not in site.flux('from(bucket: "open") |> range(start: 0)', None).text
    stop(site)

    site = start()
    assert all("success" in run(site, task, None) for task in leaks)
    token = site.token("--admin", "all")
    assert all("a client without a login lacks" in run(site, task, token) for task in leaks)
    assert "success" in run(site, copy, token)
    site.http("PATCH", f"/api/v2/tasks/{leaks[0]}", json={"flux": scripts[0]}, token=token)
    assert "success" in run(site, leaks[0], token)


def test_only_storing_a_script_changes_a_tasks_author(site):
    script = COPY % ("theirs", "mine")
    task = site.http("POST", "/api/v2/tasks", json={"flux": script}).json()["id"]
    tasks = [{"action": it, "resource": {"type": "tasks"}} for it in ("read", "write")]
    editor = site.http("POST", "/api/v2/authorizations", json={"permissions": tasks}).json()

    def change(token="every-right", **body):
        assert site.http("PATCH", f"/api/v2/tasks/{task}", json=body, token=token).status == 200
        return run(site, task, "every-right")

    # InfluxDB's clients send the script back with any change.
    for body in [{"description": "a"}, {"description": "b", "flux": script}, {"status": "inactive", "flux": script}]:
        assert "success" in change(editor["token"], **body)
    assert "success" in change(editor["token"], every="2h")
    assert "not found" in change(editor["token"], flux=script)
    assert "not found" in change(description="seen by an administrator", flux=script)
    site.http("DELETE", f"/api/v2/authorizations/{editor['id']}")
    assert "store its script again" in change(status="active")
    assert "success" in change(flux=script)


def test_a_failed_run_is_retried_for_its_own_time(site):
    script = """import "array"
        option task = {name: "t", every: 1h}
        array.from(rows: [{_time: now(), _measurement: "m", _field: "v", _value: 1}]) |> to(bucket: "later")"""
    runs = f"/api/v2/tasks/{site.http('POST', '/api/v2/tasks', json={'flux': script}).json()['id']}/runs"
    failed = site.http("POST", runs, json={"scheduledFor": "2020-01-01T00:00:00Z"}).json()
    assert failed["status"] == "failed"
    site.http("POST", "/api/v2/buckets", json={"name": "later"})
    retried = site.http("POST", f"{runs}/{failed['id']}/retry").json()
    assert (retried["status"], retried["scheduledFor"]) == ("success", failed["scheduledFor"])
    assert "2020-01-01T00:00:00Z,1" in site.flux('from(bucket: "later") |> range(start: 0)').text
    assert site.http("POST", f"{runs}/{99:016x}/retry").status == 404


def test_a_view_does_not_borrow_its_readers_rights(site):
    author = site.mongo(site.user("--admin", "database:mine", "--read", "keyspace:mine")).mine
    root, wider = site.mongo().mine, site.mongo(site.user("--read", "all")).mine
    theirs, mine = ({"$from": {"table": f"{it}.t"}} for it in ("theirs", "mine"))
    root.command("create", "trusted", viewOn="c", pipeline=[theirs])
    root.command("create", "changed", viewOn="c", pipeline=[])
    author.command("collMod", "changed", viewOn="c", pipeline=[theirs])
    author.command("create", "direct", viewOn="c", pipeline=[theirs])
    author.command("create", "nested", viewOn="trusted", pipeline=[])
    author.command("create", "joined", viewOn="c", pipeline=[{"$unionWith": "trusted"}])
    author.command("create", "honest", viewOn="c", pipeline=[mine])
    for reader in (root, wider):
        for view in ("changed", "direct", "nested", "joined"):
            with pytest.raises(OperationFailure, match="the author of view"):
                list(reader[view].find())
        # What the reader adds to a view has the reader's rights.
        both = reader.honest.aggregate([{"$match": {"k": 1}}, {"$unionWith": "trusted"}])
        assert [it["v"] for it in both] == ["mine-data", "theirs-data"]
    with pytest.raises(OperationFailure, match="not authorized"):
        site.mongo(site.user("--read", "database:mine")).mine.honest.find_one()
    root.command("collMod", "direct", viewOn="c", pipeline=[theirs])
    assert root.direct.find_one()["v"] == "theirs-data"
