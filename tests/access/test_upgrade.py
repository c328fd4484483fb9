"""What the accounts and tasks that 900b1d0 stored keep.

`accounts-900b1d0.tar.xz` holds what `write_archive` made with that release's binary as `TREFOIL_BINARY`.
"""

import json
import os
import pathlib
import tarfile

import pytest

ARCHIVE = pathlib.Path(__file__).with_name("accounts-900b1d0.tar.xz")
# Each account by how it was made, with its rights as they are listed now.
ROLES = {
    "read": "read database:shop",
    "readWrite": "read,write database:shop",
    "dbAdmin": "definitions database:shop",
    "userAdmin": "accounts database:shop",
    "dbOwner": "read,write,admin database:shop",
    "readAnyDatabase": "read-data database:*",
    "readWriteAnyDatabase": "write,read-data database:*",
    "dbAdminAnyDatabase": "definitions database:*",
    "userAdminAnyDatabase": "accounts database:*",
    "root": "read,write,admin all",
}
FLAGS = {
    "--admin all": "read,write,admin all",
    "--admin database:shop": "read,write,admin database:shop",
    "--read database:*": "read database:*",
    "--admin org:home": "read,write,admin org:home",
    "--write bucket:open": "write bucket:open of org:home",
    "--admin keyspace:geo": "read,write,admin keyspace:geo",
}
PERMISSIONS = {
    "read buckets": "read-data org:home",
    "write buckets": "write-data org:home",
    "write orgs": "organizations org:home",
    "write orgs, write buckets": "write-data,definitions,organizations org:home",
    "read tasks, write tasks": "read-tasks,write-tasks org:home",
    "read buckets, write buckets, write tasks": "write,read-data org:home",
}
LEAK = """import "trefoil"
option task = {name: "%s", every: 5000w}
trefoil.collection(db: "shop", name: "c")
    |> map(fn: (r) => ({_time: time(v: 1), _measurement: "m", _field: "v", _value: r.v})) |> to(bucket: "open")"""


def write_archive(start, folder):
    site = start("--user", "app:correct horse", "--org", "home", "--bucket", "open")
    site.mongo("app").shop.c.insert_one({"v": "private"})
    site.http("POST", "/api/v2/tasks", json={"flux": LEAK % "stranger's"}, token=None)
    site.run("backup", site.path, folder / "open")
    root = site.token("--admin", "all")
    for role in ROLES:
        held = {"role": role, "db": "admin" if role == "root" or "Any" in role else "shop"}
        site.mongo("app").shop.command("createUser", role, pwd=site.password, roles=[held])
    for flags in FLAGS:
        site.run("user", "add", site.path, *flags.split(), "--", flags, stdin=site.password)
        site.token(*flags.split(), f"--description={flags}")
    org = site.http("GET", "/api/v2/orgs", token=root).json()["orgs"][0]["id"]
    secrets = {"root": root}
    for held in PERMISSIONS:
        pairs = (it.split() for it in held.split(", "))
        permissions = [{"action": action, "resource": {"type": kind, "orgID": org}} for action, kind in pairs]
        body = {"permissions": permissions, "description": held}
        secrets[held] = site.http("POST", "/api/v2/authorizations", json=body, token=root).json()["token"]
    site.http("POST", "/api/v2/tasks", json={"flux": LEAK % "root's"}, token=root)
    site.http("POST", "/api/v2/tasks", json={"flux": LEAK % "token's"}, token=secrets[held])
    site.run("backup", site.path, folder / "closed")
    (folder / "secrets").write_text(json.dumps(secrets))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in ("open", "closed", "secrets"):
            archive.add(folder / name, name)


@pytest.fixture
def upgraded(start, tmp_path):
    if "TREFOIL_REWRITE_ACCOUNTS" in os.environ:
        write_archive(start, tmp_path)
        pytest.skip("rewrote the archive")

    def started(name, *flags):
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(tmp_path, filter="data")
        (tmp_path / name).rename(tmp_path / "db")
        return start(*flags), json.loads((tmp_path / "secrets").read_text())

    return started


def outcomes(site, token):
    tasks = site.http("GET", "/api/v2/tasks", token=token).json()["tasks"]
    return {it["name"]: site.http("POST", it["links"]["runs"], token=token).json()["status"] for it in tasks}


def test_an_account_keeps_what_its_role_or_permission_gives_in_the_original(upgraded):
    site, secrets = upgraded("closed")

    def listed(kind, key):
        lines = site.run(kind, "list", site.path, "--format", "json").stdout.splitlines()
        return {it[key]: it["rights"] for it in map(json.loads, lines) if it[key]}

    assert listed("user", "name") == ROLES | FLAGS
    assert listed("token", "description") == FLAGS | PERMISSIONS
    # Storing an account again does not upgrade it twice.
    site.run("user", "password", site.path, "dbAdmin", stdin=site.password)
    assert listed("user", "name") == ROLES | FLAGS

    for name, code in [("dbAdmin", 13), ("dbOwner", None)]:
        assert site.mongo(name).shop.command("dropUser", "read", check=False).get("code") == code
    assert site.mongo("userAdmin").shop.command("dropDatabase", check=False)["code"] == 13
    bucket = site.http("GET", "/api/v2/buckets", token=secrets["root"]).json()["buckets"][0]["links"]["self"]
    for held, status in [("write orgs", 404), ("write buckets", 403), ("write orgs, write buckets", 200)]:
        assert site.http("PATCH", bucket, json={"description": "d"}, token=secrets[held]).status == status
        assert site.http("POST", "/api/v2/authorizations", json={}, token=secrets[held]).status == 403
    assert outcomes(site, secrets["root"]) == {"stranger's": "success", "root's": "success", "token's": "failed"}


def test_a_task_that_a_stranger_may_have_stored_stays_out_of_the_closed_models(upgraded):
    site, _ = upgraded("open", "--user", "app:secret")
    assert outcomes(site, None) == {"stranger's": "failed"}
    # Closing the series too must not give the task its rights back.
    assert outcomes(site, site.token("--admin", "all")) == {"stranger's": "failed"}
