"""Role against action, for each protocol. The tables say what the original allows, and where Trefoil allows less.

MongoDB's answers are those of mongod 8.3.7 with `--auth`. InfluxDB's follow the authorization middleware of 2.7, and
Cassandra's the table of permissions in its manual.
"""

import pytest
from cassandra import InvalidRequest, Unauthorized

UNAUTHORIZED = 13
ANY = "AnyDatabase"
MONGO_ROLES = ["read", "readWrite", "dbAdmin", "userAdmin", "dbOwner", "readWrite dbAdmin", "read userAdmin"]
MONGO_ROLES += [f"{it}{ANY}" for it in ("read", "readWrite", "dbAdmin", "userAdmin")] + [
    "clusterMonitor",
    "hostManager",
]
WRITERS = {"readWrite", "dbOwner", f"readWrite{ANY}"}
READERS = WRITERS | {"read", f"read{ANY}"}
DEFINERS = {"dbAdmin", "dbOwner", f"dbAdmin{ANY}"}
MANAGERS = {"userAdmin", "dbOwner", f"userAdmin{ANY}"}
# The database, the command, and the roles that mongod lets run it. `target` has the role `read` on `mine`.
MONGO_ACTIONS = [
    ("mine", {"find": "c"}, READERS),
    ("theirs", {"find": "c"}, {f"read{ANY}", f"readWrite{ANY}"}),
    ("mine", {"insert": "c", "documents": [{}]}, WRITERS),
    ("mine", {"delete": "c", "deletes": [{"q": {}, "limit": 1}]}, WRITERS),
    ("mine", {"aggregate": "c", "pipeline": [{"$out": "d"}], "cursor": {}}, WRITERS),
    ("mine", {"listCollections": 1}, READERS | DEFINERS),
    ("mine", {"createIndexes": "c", "indexes": [{"key": {"v": 1}, "name": "v"}]}, WRITERS | DEFINERS),
    ("mine", {"collMod": "c", "validationLevel": "off"}, DEFINERS),
    ("mine", {"validate": "c"}, DEFINERS),
    ("mine", {"drop": "c"}, WRITERS | DEFINERS),
    ("mine", {"dropDatabase": 1}, DEFINERS),
    ("mine", {"createUser": "made", "pwd": "x", "roles": ["read"]}, MANAGERS),
    ("theirs", {"createUser": "made", "pwd": "x", "roles": [{"role": "read", "db": "mine"}]}, {f"userAdmin{ANY}"}),
    ("mine", {"updateUser": "target", "pwd": "changed"}, MANAGERS),
    ("mine", {"updateUser": "target", "roles": ["read"]}, {f"userAdmin{ANY}"}),
    ("mine", {"grantRolesToUser": "target", "roles": ["read"]}, MANAGERS),
    ("mine", {"grantRolesToUser": "target", "roles": [{"role": "read", "db": "theirs"}]}, {f"userAdmin{ANY}"}),
    ("mine", {"revokeRolesFromUser": "target", "roles": ["readWrite"]}, MANAGERS),
    ("mine", {"dropUser": "target"}, MANAGERS),
    ("admin", {"dropAllUsersFromDatabase": 1}, {f"userAdmin{ANY}"}),
    ("admin", {"serverStatus": 1}, {"clusterMonitor"}),
    ("admin", {"getParameter": "*"}, {"clusterMonitor"}),
    ("admin", {"getCmdLineOpts": 1}, {"clusterMonitor"}),
    ("admin", {"getLog": "startupWarnings"}, {"clusterMonitor"}),
    ("admin", {"setParameter": 1, "cursorTimeoutMillis": 600_000}, {"hostManager"}),
    ("admin", {"killAllSessions": [{"user": "target", "db": "mine"}]}, {"hostManager"}),
]
# In Trefoil these work on data, or pass on a role, only together with a role that reads or writes it.
HELPERS = {"dbAdmin", "userAdmin", f"dbAdmin{ANY}", f"userAdmin{ANY}"}


def mongo_roles(names):
    return [{"role": it, "db": "admin" if it.endswith((ANY, "Monitor", "Manager")) else "mine"} for it in names.split()]


def test_mongodbs_roles(start):
    site = start("--user", "root:correct horse")
    root = site.mongo()
    # It lets a user administrator be told from one who merely finds no user to drop.
    root.admin.command("createUser", "bystander", pwd="x", roles=[{"role": "root", "db": "admin"}])
    clients = {}
    for number, names in enumerate(MONGO_ROLES):
        root.staff.command("createUser", f"u{number}", pwd=site.password, roles=mongo_roles(names))
        clients[names] = site.mongo(f"u{number}")
    is_changed = True
    for database, command, allowed in MONGO_ACTIONS:
        for names, client in clients.items():
            if is_changed:
                root.mine.c.insert_one({})
                root.mine.command("dropUser", "made", check=False)
                if not root.mine.command("usersInfo", "target")["users"]:
                    root.mine.command("createUser", "target", pwd="x", roles=["read"])
            reply = client[database].command(command, check=False)
            is_changed = reply["ok"] == 1
            assert is_changed or reply["code"] == UNAUTHORIZED, (names, reply)
            in_mongod = bool(allowed & set(names.split()))
            assert is_changed == in_mongod or in_mongod and names in HELPERS, (names, command)
    assert clients["readWrite"].staff.command("updateUser", "u1", pwd="own", check=False)["code"] == UNAUTHORIZED


def test_a_mongodb_user_is_reached_only_in_its_own_database(site):
    root = site.mongo()
    root.mine.command("createUser", "ann", pwd="x", roles=["read"])
    site.cql().execute("CREATE ROLE readers")
    site.user("--read", "bucket:mine")
    before = site.contents()
    for database in (root.theirs, root.admin):
        for name, options in [
            ("dropUser", {}),
            ("updateUser", {"pwd": "y"}),
            ("grantRolesToUser", {"roles": ["readWrite"]}),
            ("revokeRolesFromUser", {"roles": [{"role": "read", "db": "mine"}]}),
        ]:
            assert database.command(name, "ann", check=False, **options)["codeName"] == "UserNotFound"
        assert database.command("usersInfo", "ann")["users"] == []
        assert database.command("dropAllUsersFromDatabase")["n"] == 0
    assert root.mine.command("dropAllUsersFromDatabase", "theirs", check=False)["ok"] == 0
    assert site.contents() == before
    assert len(root.admin.command("usersInfo", {"user": "ann", "db": "mine"})["users"]) == 1
    assert root.mine.command("dropAllUsersFromDatabase")["n"] == 1


def test_influxdbs_permissions(site):
    org = site.http("GET", "/api/v2/orgs").json()["orgs"][0]["id"]
    kinds = {"buckets": {"orgID": org}, "tasks": {"orgID": org}, "authorizations": {"orgID": org}, "orgs": {"id": org}}

    def permission(text):
        action, kind = text.split()
        return {"action": action, "resource": {"type": kind, **kinds.get(kind, {})}}

    def made(kind, **body):
        return site.http("POST", f"/api/v2/{kind}", json={"orgID": org, **body}).json()

    def script(name):
        return f'option task = {{name: "{name}", every: 1h}}\n1'

    def actions(name):
        """Each request, on things of its own, with the permissions that InfluxDB asks for."""
        bucket, task = made("buckets", name=name)["id"], made("tasks", flux=script(name))["id"]
        token = made("authorizations", permissions=[permission("read buckets")])["id"]
        on_tokens = "write authorizations, write users"
        return [
            ("POST", "query", {"query": f'from(bucket: "{name}") |> range(start: 0)'}, "read buckets"),
            ("POST", "delete", {"start": "2000-01-01T00:00:00Z", "stop": "2001-01-01T00:00:00Z"}, "write buckets"),
            ("POST", "buckets", {"orgID": org, "name": f"{name}-new"}, "write buckets"),
            ("POST", "dbrps", {"bucketID": bucket, "database": name, "retention_policy": "p"}, "write buckets"),
            ("PATCH", f"buckets/{bucket}", {"description": "new"}, "write buckets"),
            ("DELETE", f"buckets/{bucket}", None, "write buckets"),
            ("GET", f"tasks/{task}", None, "read tasks"),
            ("GET", f"tasks/{task}/logs", None, "read tasks"),
            ("POST", "tasks", {"orgID": org, "flux": script(f"{name}-new")}, "write tasks"),
            ("POST", f"tasks/{task}/runs", {}, "write tasks"),
            ("PATCH", f"tasks/{task}", {"status": "inactive"}, "write tasks"),
            ("DELETE", f"tasks/{task}", None, "write tasks"),
            ("POST", "authorizations", {"permissions": [permission("read buckets")]}, f"{on_tokens}, read buckets"),
            ("POST", "authorizations", {"permissions": [permission("write orgs")]}, f"{on_tokens}, write orgs"),
            # InfluxDB does not ask for the permissions of the token that is changed.
            ("PATCH", f"authorizations/{token}", {"status": "inactive"}, f"{on_tokens}, read buckets"),
            ("DELETE", f"authorizations/{token}", None, f"{on_tokens}, read buckets"),
            ("PATCH", f"orgs/{org}", {"description": "new"}, "write orgs"),
            ("POST", "orgs", {"name": name}, "write on every organization"),
        ]

    holders = [f"{action} {kind}" for action in ("read", "write") for kind in kinds]
    holders += ["write orgs, read buckets", "write authorizations, read buckets"]
    holders += ["write authorizations, write users, read buckets", "read buckets, write buckets, write orgs"]
    for number, held in enumerate(holders):
        token = made("authorizations", permissions=[*map(permission, held.split(", "))])["token"]
        for method, path, body, needed in actions(f"n{number}"):
            reply = site.http(method, f"/api/v2/{path}", json=body, token=token, bucket=f"n{number}")
            is_allowed = set(needed.split(", ")) <= set(held.split(", "))
            assert reply.status in ((200, 201, 204) if is_allowed else (403, 404)), (held, method, path, reply.text)
        # InfluxDB lets `write` on `orgs` alone do this, and so drop every bucket.
        assert site.http("DELETE", f"/api/v2/orgs/{org}", token=token).status in (403, 404)


CQL_PERMISSIONS = ["SELECT", "MODIFY", "CREATE, ALTER, DROP", "AUTHORIZE", "SELECT, AUTHORIZE", "ALL"]
# Each statement with the permissions on the keyspace that Cassandra asks for. Those on roles are never on a keyspace.
CQL_ACTIONS = [
    ("SELECT * FROM mine.t", {"SELECT"}),
    ("INSERT INTO mine.t (k) VALUES (2)", {"MODIFY"}),
    ("UPDATE mine.t SET w = 1 WHERE k = 2 IF EXISTS", {"SELECT", "MODIFY"}),
    ("TRUNCATE mine.t", {"MODIFY"}),
    ("CREATE TABLE IF NOT EXISTS mine.t (k int PRIMARY KEY)", {"CREATE"}),
    ("ALTER TABLE mine.t ADD IF NOT EXISTS x int", {"ALTER"}),
    ("DROP INDEX IF EXISTS mine.i", {"ALTER"}),
    ("GRANT SELECT ON mine.t TO target", {"SELECT", "AUTHORIZE"}),
    ("REVOKE SELECT ON mine.t FROM target", {"SELECT", "AUTHORIZE"}),
    ("GRANT SELECT ON ALL KEYSPACES TO target", {"on all keyspaces"}),
    ("CREATE ROLE made", {"on roles"}),
    ("ALTER ROLE target WITH PASSWORD = 'taken'", {"on roles"}),
    ("GRANT target TO other", {"on roles"}),
    ("LIST ALL PERMISSIONS OF target", {"on roles"}),
    ("DROP ROLE target", {"on roles"}),
]


def is_allowed(session, statement):
    try:
        session.execute(statement)
    except Unauthorized:
        return False
    return True


def test_cassandras_permissions(site):
    root = site.cql()
    for name in ("target", "other"):
        root.execute(f"CREATE ROLE {name}")
        root.execute(f"GRANT SELECT ON KEYSPACE mine TO {name}")
    session = site.cql(name := site.user())
    for granted in CQL_PERMISSIONS:
        root.execute(f"REVOKE ALL ON KEYSPACE mine FROM {name}")
        root.execute(f"GRANT {granted} ON KEYSPACE mine TO {name}")
        held = set(granted.replace("ALL", "SELECT, MODIFY, CREATE, ALTER, DROP, AUTHORIZE").split(", "))
        for statement, needed in CQL_ACTIONS:
            assert is_allowed(session, statement) == (needed <= held), (granted, statement)
    with pytest.raises(InvalidRequest, match="on the keyspace too"):
        root.execute(f"GRANT ALL ON ALL TABLES IN KEYSPACE mine TO {name}")


def test_a_right_ends_with_its_keyspace_or_table(site):
    root, session = site.cql(), site.cql(name := site.user("--read", "table:mine.t", "--read", "database:mine"))
    for resource in ("KEYSPACE theirs", "theirs.t"):
        root.execute(f"GRANT SELECT ON {resource} TO {name}")
    root.execute(f"GRANT MODIFY ON ALL KEYSPACES TO {name}")

    def resources():
        return {it.resource for it in root.execute(f"LIST ALL PERMISSIONS OF {name}")}

    root.execute("TRUNCATE mine.t")
    site.run("query", site.path, "--cql", "BEGIN; DROP TABLE mine.t; ROLLBACK")
    assert resources() == {"<all keyspaces>", "<table mine.t>", "<keyspace theirs>", "<table theirs.t>"}
    root.execute("DROP TABLE mine.t")
    site.run("query", site.path, "--cql", "DROP KEYSPACE theirs")
    assert resources() == {"<all keyspaces>"}
    root.execute("CREATE KEYSPACE theirs WITH replication = {'class': 'SimpleStrategy'}")
    for table in ("mine.t", "theirs.t"):
        root.execute(f"CREATE TABLE {table} (k int PRIMARY KEY)")
        assert not is_allowed(session, f"SELECT * FROM {table}")
    # MongoDB's roles go by name.
    site.mongo().drop_database("mine")
    site.mongo().mine.c.insert_one({})
    assert site.mongo(name).mine.c.count_documents({}) == 1
