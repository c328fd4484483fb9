"""Tokens, logins and rights over InfluxDB's routes."""

import base64
import re
import time

import pytest
from influxdb_client import InfluxDBClient, Permission, PermissionResource

COPY = 'from(bucket: "{}") |> range(start: 0) |> set(key: "copy", value: "yes") |> to(bucket: "{}")'
EVERY_HOUR = 'option task = {name: "t", every: 1h}\n'
ALL_TIME = {"start": "1970-01-01T00:00:00Z", "stop": "2100-01-01T00:00:00Z"}


@pytest.fixture
def routes(source):
    arms = re.findall(
        r'^ +\(("[A-Z]+"(?: \| "[A-Z]+")*), \[(.*?)\]\) =>', source("bindings/server/influx/src/routes/mod.rs"), re.MULTILINE
    )
    found = [
        (method, parts.replace('"', "").split(", "))
        for methods, parts in arms
        for method in re.findall(r"\w+", methods)
    ]
    assert len(found) >= 36
    return [(method, "/".join(parts) if parts[0] == "" else "/api/v2/" + "/".join(parts)) for method, parts in found]


def make(site, kind, **body):
    reply = site.http("POST", f"/api/v2/{kind}", json=body)
    assert reply.status == 201, reply.text
    return reply.json()


def bucket_id(site, name):
    return site.http("GET", "/api/v2/buckets", name=name).json()["buckets"][0]["id"]


def test_every_route_needs_a_login(site, routes):
    for method, path in routes:
        for token in (None, "wrong"):
            assert site.http(method, path, token=token).status == 401, (method, path)


def test_guessing_tokens_is_slowed_as_guessing_passwords_is(start):
    site, started = start("--token", "right"), time.monotonic()
    for number in range(20):
        assert site.http("GET", "/api/v2/buckets", token=f"guess-{number}").status == 401
    assert site.http("GET", "/api/v2/buckets", token="right").status == 200
    # Ten are free. The right one waits too, so this holds however fast the machine is.
    assert time.monotonic() - started >= 1


def test_no_route_shows_or_changes_anything_without_the_right(site, routes):
    theirs = bucket_id(site, "theirs")
    permissions = [{"action": "read", "resource": {"type": "buckets", "id": theirs}}]
    task = make(site, "tasks", flux=EVERY_HOUR + COPY.format("theirs", "theirs"), description="theirs")["id"]
    run = make(site, f"tasks/{task}/runs")["id"]
    ids = {
        "orgs": site.http("GET", "/api/v2/orgs").json()["orgs"][0]["id"],
        "buckets": theirs,
        "dbrps": make(site, "dbrps", bucketID=theirs, database="theirs1", retention_policy="p")["id"],
        "tasks": task,
        "authorizations": make(site, "authorizations", permissions=permissions, description="theirs")["id"],
    }
    body = {"name": "new", "description": "new", "status": "inactive", "permissions": permissions, "default": False}
    body |= {"bucketID": theirs, "database": "new", "retention_policy": "new"}
    body |= {"flux": 'option task = {name: "new", every: 1h}\n1', "query": COPY.format("theirs", "theirs")}
    bodies = {"write": {"body": "m w=1 2"}, "delete": {"json": ALL_TIME}}

    def call(token, method, path):
        path = re.sub(r"(\w+)/id\b", lambda it: f"{it[1]}/{ids[it[1]]}", path).replace("/runs/run", f"/runs/{run}")
        content = {} if method == "GET" else bodies.get(path.split("/")[-1], {"json": body})
        return site.http(method, path, token=token, bucket="theirs", db="theirs", q="DELETE FROM m", **content)

    tokens = [site.token("--read", "bucket:mine", "--write", "bucket:mine"), site.token("--admin", "database:*")]
    reader = site.token("--read", "org:home")
    before = site.contents(), [site.http("GET", f"/api/v2/{kind}").text for kind in ids]
    # The console answers in its own form, and has the next test.
    for method, path in [route for route in routes if not route[1].startswith("/console/")]:
        for token in tokens:
            reply = call(token, method, path)
            if path == "/query" and reply.status == 200:
                assert "not found" in reply.text
            elif method == "GET" and reply.status == 200:
                assert "theirs" not in reply.text and task not in reply.text, path
            else:
                assert reply.status in (403, 404), (method, path, reply.text)
        if method != "GET":
            reply = call(reader, method, path)
            assert "not authorized" in reply.text and reply.status == (200 if path == "/query" else 403), (method, path)
    assert (site.contents(), [site.http("GET", f"/api/v2/{kind}").text for kind in ids]) == before


def test_no_call_of_the_console_shows_or_changes_anything_without_the_right(site, source):
    point = {"_measurement": "m", "_field": "v", "_time": "1970-01-01T00:00:01Z"}
    statements = {
        "mongo": ["db.c.find()", "db.c.drop()"],
        "cql": ["SELECT * FROM theirs.t", "TRUNCATE theirs.t"],
        "flux": [COPY.format("theirs", "mine"), COPY.format("mine", "theirs")],
        "influxql": ["SELECT * FROM m", "DELETE FROM m"],
    }
    calls = {
        "overview": [{"sizes": "exact"}],
        # These two need another's live request, and the console's own tests have one.
        "requests": [],
        "stop": [],
        "query": [{"language": it, "text": text, "database": "theirs"} for it in statements for text in statements[it]],
        "keys": [
            {"model": "documents", "name": ["theirs", "c"], "record": {"_id": 1}},
            {"model": "series", "name": ["home", "theirs"], "record": point},
            {"model": "wide", "name": ["theirs", "t"], "record": {"k": 1}},
        ],
    }
    assert set(re.findall(r'"(\w+)" =>', source("bindings/server/console/src/lib.rs"))) == set(calls)
    token = site.token("--read", "bucket:mine", "--admin", "database:mine", "--admin", "keyspace:mine")
    before = site.contents()
    assert "theirs" not in site.http("POST", "/console/overview", json=calls["overview"][0], token=token).text
    for body in calls["query"]:
        answer = site.http("POST", "/console/query", json=body, token=token).json()
        assert answer["results"] == [] and answer["error"], body
    for body in calls["keys"]:
        assert site.http("POST", "/console/keys", json=body).json() != []
        assert site.http("POST", "/console/keys", json=body, token=token).status == 400, body
    assert site.contents() == before


def test_every_influxql_change_needs_its_right(site, source):
    query = "BEGIN SELECT count(v) INTO n FROM m GROUP BY time(1h) END"
    changes = {
        "CreateDatabase": "CREATE DATABASE new",
        "CreatePolicy": "CREATE RETENTION POLICY p ON mine DURATION 1d REPLICATION 1",
        "AlterPolicy": "ALTER RETENTION POLICY autogen ON mine DURATION 1d",
        "CreateContinuousQuery": f"CREATE CONTINUOUS QUERY new ON mine {query}",
        "DropContinuousQuery": "DROP CONTINUOUS QUERY old ON mine",
        "Delete": "DELETE FROM m",
        "DropPolicy": "DROP RETENTION POLICY autogen ON mine",
        "DropDatabase": "DROP DATABASE mine",
    }
    variants = source("frontends/series/influxql/src/syntax/mod.rs").split("enum Change {")[1].split("\n}")[0]
    assert set(re.findall(r"^    (\w+)", variants, re.MULTILINE)) == set(changes)
    assert "error" not in site.http("POST", "/query", q=f"CREATE CONTINUOUS QUERY old ON mine {query}").text
    token = site.token("--read", "org:home")
    before = site.contents()
    for statement in [*changes.values(), "SELECT v INTO copy FROM m"]:
        assert "not authorized" in site.http("POST", "/query", token=token, db="mine", q=statement).text, statement
    assert site.contents() == before


def test_queries_reach_only_what_the_token_may(site):
    token = site.token("--read", "bucket:mine", "--write", "bucket:mine")
    before = site.contents()
    by_id = f'from(bucketID: "{bucket_id(site, "theirs")}") |> range(start: 0)'
    schema = 'import "influxdata/influxdb/schema"\nschema.measurements(bucket: "theirs", start: 0)'
    for script in [COPY.format("mine", "theirs"), COPY.format("theirs", "mine"), by_id, schema]:
        assert site.flux(script, token).status == 404, script
    for text in ["SELECT v INTO theirs..m FROM m", "SELECT * FROM (SELECT v FROM theirs..m)", "SHOW SERIES ON theirs"]:
        assert "not found" in site.http("POST", "/query", token=token, db="mine", q=text).text, text
    for listing in [site.flux("buckets()", token), site.http("GET", "/query", token=token, q="SHOW DATABASES")]:
        assert "mine" in listing.text and "theirs" not in listing.text
    assert site.contents() == before
    assert site.flux(COPY.format("mine", "mine"), token).status == 200


def test_a_token_that_only_writes_reads_nothing(site):
    token = site.token("--write", "bucket:mine")
    assert site.http("POST", "/api/v2/write", "m w=1 2", token=token, bucket="mine").status == 204
    assert site.flux('from(bucket: "mine") |> range(start: 0)', token).status == 403
    for text in ["SELECT * FROM m", "SHOW MEASUREMENTS", "SHOW FIELD KEYS", "SHOW SERIES CARDINALITY"]:
        assert "not authorized" in site.http("GET", "/query", token=token, db="mine", q=text).text, text


def test_a_task_runs_with_the_present_rights_of_its_author(site):
    mine = [{"action": it, "resource": {"type": "buckets", "id": bucket_id(site, "mine")}} for it in ("read", "write")]
    author = make(site, "authorizations", permissions=[*mine, {"action": "write", "resource": {"type": "tasks"}}])

    def store(name, every, source):
        script = f'option task = {{name: "{name}", every: {every}}}\n' + COPY.format(source, "mine")
        return site.http("POST", "/api/v2/tasks", json={"flux": script}, token=author["token"]).json()["id"]

    scheduled, honest = store("scheduled", "1s", "theirs"), store("honest", "1h", "mine")
    # Neither an edit nor a run by someone with every right lends it those.
    assert site.http("PATCH", f"/api/v2/tasks/{scheduled}", json={"description": "seen"}).status == 200
    assert "not found" in make(site, f"tasks/{scheduled}/runs")["log"][0]["message"]
    deadline = time.monotonic() + 30
    while len(runs := site.http("GET", f"/api/v2/tasks/{scheduled}/runs").json()["runs"]) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert {run["status"] for run in runs} == {"failed"}
    assert make(site, f"tasks/{honest}/runs")["status"] == "success"
    assert site.http("DELETE", f"/api/v2/authorizations/{author['id']}").status == 204
    assert "removed or disabled" in make(site, f"tasks/{honest}/runs")["log"][0]["message"]


def test_tokens_are_managed_with_influxdbs_client(site):
    with InfluxDBClient(f"http://127.0.0.1:{site.server.influx_port}", "every-right", org="home") as client:
        api, bucket = client.authorizations_api(), client.buckets_api().find_bucket_by_name("mine")
        resource = PermissionResource(type="buckets", id=bucket.id, org_id=bucket.org_id)
        made = api.create_authorization(org_id=bucket.org_id, permissions=[Permission("write", resource)])

        def write(bucket="mine"):
            return site.http("POST", "/api/v2/write", "m w=1", token=made.token, bucket=bucket).status

        assert [write(), write("theirs")] == [204, 404]
        [listed] = api.find_authorizations_by_org_id(bucket.org_id)
        assert (listed.id, listed.token, listed.permissions) == (made.id, None, made.permissions)
        bucket.name = "renamed"
        client.buckets_api().update_bucket(bucket)
        for status, answer in [("inactive", 401), ("active", 204)]:
            made.status = status
            api.update_authorization(made)
            assert write("renamed") == answer
        api.delete_authorization(made)
        assert write("renamed") == 401


def test_an_organizations_token_stays_inside_it(site):
    org = make(site, "orgs", name="other")["id"]
    own = [{"action": it, "resource": {"type": "buckets", "orgID": org}} for it in ("read", "write")]
    admin = [{"action": "write", "resource": {"type": it, "orgID": org}} for it in ("authorizations", "users")]
    token = make(site, "authorizations", orgID=org, permissions=[*own, *admin])["token"]
    assert site.http("POST", "/api/v2/buckets", json={"name": "mine"}, token=token).json()["orgID"] == org
    assert "mine-data" not in site.http("GET", "/query", token=token, db="mine", q="SELECT * FROM m").text
    assert site.http("GET", "/query", token=token, org="home", db="mine", q="SELECT * FROM m").status == 404
    everywhere = [{"action": "read", "resource": {"type": "buckets"}}]
    for permissions, status in [(own, 201), (everywhere, 403)]:
        assert (
            site.http("POST", "/api/v2/authorizations", json={"permissions": permissions}, token=token).status == status
        )


def test_version_1_takes_a_users_password(site):
    name = site.user("--write", "bucket:mine")

    def write(password):
        basic = {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}
        ways = [{"u": name, "p": password}, {"headers": basic}]
        return {site.http("POST", "/write", "m w=1", token=None, db="mine", **way).status for way in ways}

    assert [write(site.password), write("wrong")] == [{204}, {401}]
    site.run("user", "password", site.path, name, stdin="changed\n")
    assert [write(site.password), write("changed")] == [{401}, {204}]
