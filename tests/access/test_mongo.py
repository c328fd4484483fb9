"""Logins and rights over MongoDB's protocol."""

import concurrent.futures
import uuid

import pytest
from bson import Binary, Int64
from pymongo.errors import OperationFailure

UNAUTHORIZED = 13
WITHOUT_LOGIN = {"hello", "isMaster", "ismaster", "saslStart", "saslContinue", "logout", "connectionStatus", "ping"}
WITHOUT_LOGIN |= {"buildInfo", "buildinfo"}
# These reach only what is the caller's own, or show only what it may see. Each has a test below.
ANY_LOGIN = {"startSession", "endSessions", "killSessions", "refreshSessions", "whatsmyuri", "listCommands", "isdbgrid"}
ANY_LOGIN |= {"getMore", "killCursors", "commitTransaction", "abortTransaction", "listDatabases", "usersInfo"}
ANY_LOGIN |= {"currentOp", "killOp"}
# These need rights on the buckets and tables that they touch, and are tested in tests/across.
ANY_LOGIN |= {"writeLines", "flux", "influxql", "cql", "changeFeed"}
# The right that each other command needs, and its arguments.
NEEDS = {
    "read": {
        **dict.fromkeys(["find", "count", "listIndexes", "collStats", "collstats"], ("c", {})),
        **dict.fromkeys(["listCollections", "dbStats", "dbstats"], (1, {})),
        "aggregate": ("c", {"pipeline": [], "cursor": {}}),
        "distinct": ("c", {"key": "v"}),
        "explain": ({"find": "c"}, {}),
    },
    "write": {
        "insert": ("c", {"documents": [{}]}),
        "update": ("c", {"updates": [{"q": {}, "u": {"v": 1}}]}),
        "delete": ("c", {"deletes": [{"q": {}, "limit": 1}]}),
        **dict.fromkeys(["findAndModify", "findandmodify"], ("c", {"remove": True})),
        "bulkWrite": (1, {"ops": [{"delete": 0, "filter": {}}], "nsInfo": [{"ns": "mine.c"}]}),
        "create": ("new", {}),
        "createIndexes": ("c", {"indexes": [{"key": {"v": 1}, "name": "v"}]}),
        "dropIndexes": ("c", {"index": "*"}),
        "renameCollection": ("mine.new", {"to": "mine.newer"}),
        "drop": ("newer", {}),
    },
    "admin": {
        "validate": ("c", {}),
        "collMod": ("c", {"validator": {"v": 1}}),
        "createUser": ("made", {"pwd": "made", "roles": ["read"]}),
        "updateUser": ("made", {"pwd": "other"}),
        "grantRolesToUser": ("made", {"roles": ["readWrite"]}),
        "revokeRolesFromUser": ("made", {"roles": ["read"]}),
        "dropUser": ("made", {}),
        "dropAllUsersFromDatabase": (1, {}),
        "dropDatabase": (1, {}),
    },
    "everywhere": {
        **dict.fromkeys(["serverStatus", "getCmdLineOpts", "replSetGetConfig", "replSetGetStatus"], (1, {})),
        "getParameter": ("*", {}),
        "getLog": ("startupWarnings", {}),
        "setParameter": (1, {"cursorTimeoutMillis": 600_000}),
        "killAllSessions": ([], {}),
    },
}


def code(database, *arguments, **options):
    return database.command(*arguments, check=False, **options).get("code")


def refused(action):
    with pytest.raises(OperationFailure) as failure:
        action()
    return failure.value.code == UNAUTHORIZED


def test_every_command_needs_a_login(site):
    commands = set(site.mongo().admin.command("listCommands")["commands"])
    assert commands == WITHOUT_LOGIN | ANY_LOGIN | {name for level in NEEDS.values() for name in level}
    stranger = site.mongo(None).mine
    for name in commands - WITHOUT_LOGIN:
        assert "requires authentication" in stranger.command(name, "c", check=False)["errmsg"], name


def test_only_its_own_user_or_an_operator_sees_and_stops_a_request(site):
    def waiting(client, **options):
        return client.admin.command("currentOp", op="getmore", **options)["inprog"]

    rights = [["--read", "database:mine"]] * 2 + [["--read", "database:*"], ["--admin", "database:*"]]
    owner, other, monitor, operator = (site.mongo(site.user(*it)) for it in rights)
    token = site.token("--admin", "bucket:*")
    for stopper in (owner, operator):
        cursor = owner.mine.c.watch(max_await_time_ms=20_000)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            reading = pool.submit(cursor.try_next)
            while not (seen := waiting(monitor)):
                assert not reading.done()
            number = seen[0]["opid"]
            assert [len(waiting(it, **{"$ownOps": True})) for it in (owner, other)] == [1, 0]
            assert refused(lambda: waiting(other))
            assert [it["op"] for it in other.admin.aggregate([{"$currentOp": {}}, {"$limit": 9}])] == ["command"]
            assert refused(lambda: other.admin.aggregate([{"$currentOp": {}}, {"$unionWith": "c"}]))
            assert [code(it.admin, "killOp", op=number) for it in (other, monitor)] == [UNAUTHORIZED] * 2
            assert "getMore" not in site.http("GET", "/query", q="SHOW QUERIES", token=token).text
            assert "error" in site.http("POST", "/query", q=f"KILL QUERY {number}", token=token).text
            assert waiting(monitor)
            stopper.admin.command("killOp", op=number)
            assert reading.exception().code == 11601


def test_a_request_is_listed_under_its_own_login_whatever_its_rights(site):
    names = ["root", site.user("--admin", "all"), site.user("--admin", "all"), site.user("--read", "database:mine")]
    clients = [site.mongo(name) for name in names]
    with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
        readings = [pool.submit(it.mine.c.watch(max_await_time_ms=20_000).try_next) for it in clients]
        while len(clients[0].admin.command("currentOp", op="getmore")["inprog"]) < len(names):
            assert not any(it.done() for it in readings)
        own = [it.admin.command("currentOp", op="getmore", **{"$ownOps": True})["inprog"] for it in clients]
        clients[0].mine.c.insert_one({})
    assert [[op["effectiveUsers"][0]["user"] for op in ops] for ops in own] == [[name] for name in names]


def test_every_command_needs_its_right_and_no_more(site):
    ladder = [["--write", "database:theirs", "--read", "keyspace:*", "--write", "bucket:*"]]
    ladder += [[f"--{right}", "database:mine"] for right in ("read", "write", "admin")] + [["--admin", "database:*"]]
    clients = [site.mongo(site.user(*rights)).mine for rights in ladder]
    for step, commands in enumerate(NEEDS.values()):
        for name, (value, options) in commands.items():
            assert [code(it, name, value, **options) for it in clients[: step + 1]] == [UNAUTHORIZED] * (step + 1), name
            # Only a replica set answers those about one.
            reply = clients[step + 1].command(name, value, check=not name.startswith("replSet"), **options)
            assert reply.get("writeErrors") is None and reply.get("code") != UNAUTHORIZED, name


def test_no_indirect_path_leads_to_another_database(site):
    client = site.mongo(site.user("--admin", "database:mine"))
    site.mongo().theirs.command("create", "view", viewOn="c")
    before, other = site.contents(), {"db": "theirs", "coll": "c"}
    graph = {"startWith": "$_id", "connectFromField": "_id", "connectToField": "_id", "as": "x"}
    for stage in [{"$out": other}, {"$merge": {"into": other}}]:
        for first in [{"$match": {}}, {"$match": {"none": 1}}]:
            assert code(client.mine, "aggregate", "c", pipeline=[first, stage], cursor={}) == UNAUTHORIZED
    for source in [other, "theirs.c"]:
        for stage in [
            {"$lookup": {"from": source, "pipeline": [], "as": "x"}},
            {"$unionWith": {"coll": source}},
            {"$graphLookup": {"from": source, **graph}},
        ]:
            reply = client.mine.command("aggregate", "c", pipeline=[stage], cursor={}, check=False)
            assert "theirs-data" not in str(reply)
    assert code(client.theirs, "find", "view") == code(client.theirs, "find", "missing") == UNAUTHORIZED
    assert code(client.theirs, "explain", {"delete": "c", "deletes": [{"q": {}, "limit": 0}]}) == UNAUTHORIZED
    for old, new in [("theirs.c", "mine.taken"), ("mine.c", "theirs.c")]:
        assert code(client.admin, "renameCollection", old, to=new, dropTarget=True) == UNAUTHORIZED
    operations = [{"delete": 0, "filter": {}}, {"delete": 1, "filter": {}}]
    assert (
        code(client.admin, "bulkWrite", ops=operations, nsInfo=[{"ns": "mine.c"}, {"ns": "theirs.c"}]) == UNAUTHORIZED
    )
    with client.start_session() as session, session.start_transaction():
        assert refused(lambda: client.theirs.c.find_one(session=session))
        session.abort_transaction()
    with client.start_session(snapshot=True) as session:
        assert refused(lambda: client.theirs.c.find_one(session=session))
    assert client.list_database_names() == ["mine"]
    assert site.contents() == before


def test_a_reader_cannot_write_through_a_pipeline_and_a_writer_can(site):
    reader, writer = (site.mongo(site.user(flag, "database:mine")).mine for flag in ("--read", "--write"))
    for stage in [{"$out": "copy"}, {"$merge": "merged"}]:
        assert refused(lambda stage=stage: reader.c.aggregate([stage]))
        writer.c.aggregate([stage])
    writer.command("create", "view", viewOn="copy", pipeline=[{"$unionWith": "merged"}])
    assert reader.view.count_documents({}) == 6
    assert refused(lambda: writer.c.insert_one({}, bypass_document_validation=True))


def test_cursors_and_sessions_are_their_own_users(site):
    ann, bob = (site.mongo(site.user("--write", "database:mine")) for _ in range(2))
    session_id = {"id": Binary(uuid.uuid4().bytes, 4)}
    with ann.start_session() as hers, bob.start_session() as his:
        # Bob has learnt the id of Ann's session.
        for session in (hers, his):
            assert session.session_id
            session._server_session.session_id = session_id
        cursor = Int64(ann.mine.command("find", "c", batchSize=1, session=hers)["cursor"]["id"])
        assert code(bob.mine, "getMore", cursor, collection="c", session=his) == UNAUTHORIZED
        assert bob.mine.command("killCursors", "c", cursors=[cursor], session=his)["cursorsKilled"] == []
        hers.start_transaction()
        ann.mine.c.insert_one({"_id": "draft"}, session=hers)
        his.start_transaction()
        assert bob.mine.c.find_one("draft", session=his) is None
        his.abort_transaction()
        for name, sessions in [("killSessions", []), ("killSessions", [session_id]), ("endSessions", [session_id])]:
            bob.admin.command(name, sessions)
        hers.commit_transaction()
        assert len(ann.mine.command("getMore", cursor, collection="c", session=hers)["cursor"]["nextBatch"]) == 2
    assert bob.mine.c.find_one("draft")


def test_a_change_of_rights_binds_open_connections_cursors_and_transactions(site):
    name = site.user("--write", "database:mine")
    client = site.mongo(name)
    cursor = client.mine.c.find(batch_size=1)
    next(cursor)
    with client.start_session() as session:
        session.start_transaction()
        client.mine.c.insert_one({"_id": "late"}, session=session)
        site.run("user", "revoke", site.path, name, "--write", "database:mine")
        assert refused(session.commit_transaction)
    assert refused(lambda: next(cursor))
    assert refused(lambda: client.mine.c.insert_one({}))
    assert client.mine.c.count_documents({}) == 3
    site.run("user", "remove", site.path, name)
    site.run("user", "add", site.path, name, "--admin", "all", stdin="somebody else")
    assert refused(client.mine.c.find_one)


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-1"])
def test_users_are_managed_with_mongodbs_commands(site, mechanism):
    root = site.mongo().mine

    def roles():
        return [f"{it['role']}@{it['db']}" for it in root.command("usersInfo", "ann")["users"][0]["roles"]]

    root.command("createUser", "ann", pwd="first", roles=["read"])
    assert code(root, "createUser", "ann", pwd="again", roles=[]) == 51003
    assert code(root, "grantRolesToUser", "ann", roles=["clusterAdmin"]) == 31
    assert code(root, "dropUser", "nobody") == 11
    for source in ("mine", "admin", "anything"):
        ann = site.mongo("ann", "first", authSource=source, authMechanism=mechanism)
        assert ann.mine.c.count_documents({}) == 3
    root.command("grantRolesToUser", "ann", roles=["readWrite", {"role": "read", "db": "theirs"}])
    assert roles() == ["read@mine", "readWrite@mine", "read@theirs"]
    ann.mine.c.insert_one({})
    root.command("revokeRolesFromUser", "ann", roles=["readWrite"])
    assert refused(lambda: ann.mine.c.insert_one({}))
    assert ann.mine.c.count_documents({}) == 4
    status = ann.admin.command("connectionStatus")["authInfo"]
    assert status["authenticatedUsers"] == [{"user": "ann", "db": "mine"}]

    root.command("updateUser", "ann", pwd="second")
    assert code(ann.mine, "updateUser", "ann", pwd="third", roles=["dbOwner"]) == UNAUTHORIZED
    with pytest.raises(OperationFailure, match="Authentication failed"):
        site.mongo("ann", "first", authMechanism=mechanism).mine.c.find_one()
    assert site.cql("ann", "second").execute("SELECT key FROM system.local").one()
    root.command("updateUser", "ann", roles=[{"role": "readAnyDatabase", "db": "admin"}])
    assert roles() == ["readAnyDatabase@admin"]


def test_an_administrator_passes_on_only_its_own_rights(site):
    name, outsider = site.user("--admin", "database:mine"), site.user("--read", "database:mine", "--read", "keyspace:*")
    admin = site.mongo(name).mine
    for role in [{"role": "read", "db": "theirs"}, {"role": "root", "db": "admin"}]:
        assert code(admin, "createUser", "ann", pwd="x", roles=["read", role]) == UNAUTHORIZED
        assert code(admin, "grantRolesToUser", name, roles=[role]) == UNAUTHORIZED
    users = site.mongo(site.user("--admin", "database:*")).admin
    assert code(users, "updateUser", outsider, pwd="taken") == code(users, "dropUser", outsider) == UNAUTHORIZED
    admin.command("createUser", "ann", pwd="x", roles=["read"])
    for client, seen in [(admin, ["ann", name]), (site.mongo("ann", "x").mine, ["ann"])]:
        assert [it["user"] for it in client.command("usersInfo", {"forAllDBs": True})["users"]] == seen
