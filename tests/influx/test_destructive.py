"""No request destroys more than it names. The answers follow the source of InfluxDB 2.9."""

import uuid

import pytest

DAY = 86_400
RANGE = {"start": "1970-01-01T00:00:00Z", "stop": "1971-01-01T00:00:00Z"}


def find(influx, name):
    return influx.call("GET", "/api/v2/buckets", name=name).json()["buckets"][0]


def retention(influx, name):
    return find(influx, name)["retentionRules"][0]["everySeconds"]


def run(influx, statement, **parameters):
    """The statement's error, if it has one."""
    answer = influx.call("POST", "/query", q=statement, **parameters).json()
    return answer.get("error") or answer["results"][0].get("error")


def map_to(influx, bucket, database, policy):
    body = {"bucketID": find(influx, bucket)["id"], "database": database, "retention_policy": policy}
    return f"/api/v2/dbrps/{influx.call('POST', '/api/v2/dbrps', json=body).json()['id']}"


@pytest.fixture
def database(influx):
    """It has a point in the default policy, and one in the policy `kept`."""
    name = f"db_{uuid.uuid4().hex}"
    run(influx, f"CREATE DATABASE {name}; CREATE RETENTION POLICY kept ON {name} DURATION INF REPLICATION 1")
    influx.write(name, "m,k=a v=1 1")
    influx.write(f"{name}/kept", "m,k=a v=2 1")
    yield name
    run(influx, f"DROP DATABASE {name}")


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ({"predicate": 'device=""'}, 204),
        ({"predicate": '_measurement="m" AND k=""'}, 204),
        ({"predicate": '_measurement=""'}, 204),
        ({"predicate": '_field=""'}, 204),
        ({"predicate": "k='a'"}, 400),
        ({"predicate": "'k'=\"a\""}, 400),
        ({"predicate": "k=''"}, 400),
        ({"predicate": "k="}, 400),
        ({"predicate": " "}, 400),
        ({"predicate": "()"}, 400),
        ({"start": "0001-01-01T00:00:00Z"}, 400),
        ({"stop": "9999-01-01T00:00:00Z"}, 400),
        ({"stop": "1971-01-01"}, 400),
        ({"start": ""}, 400),
    ],
)
def test_an_unset_variable_in_a_delete_removes_nothing(influx, bucket, members, status):
    influx.write(bucket, "m v=1 1\nm,k=a v=2 1")
    assert influx.call("POST", "/api/v2/delete", json=RANGE | members, bucket=bucket).status == status
    assert influx.values(bucket) == ["1", "2"]


def test_a_delete_takes_the_bucket_that_influxdb_would(influx, bucket, database):
    influx.write(bucket, "m v=3 1")
    assert influx.call("POST", "/api/v2/delete", json=RANGE, bucket=bucket, org="").status == 400
    identity = find(influx, database)["id"]
    assert influx.call("POST", "/api/v2/delete", json=RANGE, bucket=bucket, bucketID=identity).status == 204
    assert (influx.values(bucket), influx.values(database)) == (["3"], [])


@pytest.mark.parametrize(
    ("statement", "parameters", "left"),
    [
        ("DELETE FROM m", {}, ["2"]),
        ("DELETE WHERE time < now()", {}, ["2"]),
        ("DELETE FROM /./ WHERE k = 'a'", {}, ["2"]),
        ("DELETE FROM kept.m", {}, ["1"]),
        ("DELETE FROM m", {"rp": "kept"}, ["1"]),
        ('DELETE FROM ""', {}, ["1", "2"]),
        ("DROP MEASUREMENT m", {}, []),
        ("DROP SERIES WHERE k = 'a'", {}, []),
    ],
)
def test_only_drop_reaches_every_policy(influx, database, statement, parameters, left):
    assert run(influx, statement, db=database, **parameters) is None
    assert influx.values(database) + influx.values(f"{database}/kept") == left


@pytest.mark.parametrize(
    "statement",
    ["DROP DATABASE {}", "DROP RETENTION POLICY alias ON {}", "ALTER RETENTION POLICY alias ON {} DURATION 1h"],
)
def test_a_mapped_name_gives_no_claim_on_its_bucket(influx, bucket, database, statement):
    influx.write(bucket, "m v=3 1")
    mapping = map_to(influx, bucket, database, "alias")
    assert f"is mapped to the bucket {bucket}" in run(influx, statement.format(database))
    assert (influx.values(bucket), influx.values(database)) == (["3"], ["1"])
    assert run(influx, f"ALTER RETENTION POLICY alias ON {database} DEFAULT") is None
    assert influx.call("DELETE", mapping).status == 204
    assert influx.values(bucket) == ["3"]


def test_a_second_name_for_a_policy_does_not_drop_it(influx, database):
    map_to(influx, f"{database}/kept", database, "alias")
    assert "is mapped to" in run(influx, f"DROP RETENTION POLICY alias ON {database}")
    assert influx.call("DELETE", f"/api/v2/dbrps/{find(influx, database)['id']}").status == 404
    assert influx.values(database) + influx.values(f"{database}/kept") == ["1", "2"]
    assert run(influx, f"DROP DATABASE {database}") is None


@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PATCH", {"default": False})])
def test_another_mapping_takes_over_as_the_default(influx, database, method, body):
    alias = f"{database}_alias"
    first = map_to(influx, database, alias, "first")
    map_to(influx, f"{database}/kept", alias, "second")
    influx.call(method, first, json=body)
    assert run(influx, "DELETE FROM m", db=alias) is None
    assert influx.values(database) + influx.values(f"{database}/kept") == ["1"]


def test_two_durations_for_a_policy_are_refused(influx, database):
    assert run(influx, f"ALTER RETENTION POLICY kept ON {database} DURATION 99d DURATION 1h")
    assert retention(influx, f"{database}/kept") == 0


@pytest.mark.parametrize(
    ("body", "status", "kept"),
    [
        ({"retentionRules": []}, 200, DAY),
        ({"retentionRules": None, "description": "new"}, 200, DAY),
        ({"retentionRules": [{"type": "expire"}]}, 200, DAY),
        ({"retentionRules": [{"shardGroupDurationSeconds": 7200}]}, 200, DAY),
        ({"retentionRules": [{"everySeconds": -1}]}, 422, DAY),
        ({"retentionRules": [{"everySeconds": 3600, "shardGroupDurationSeconds": -1}]}, 422, DAY),
        ({"retentionRules": [{"everySeconds": 0}]}, 200, 0),
    ],
)
def test_a_patch_changes_only_the_retention_that_it_gives(influx, bucket, body, status, kept):
    path = f"/api/v2/buckets/{find(influx, bucket)['id']}"
    influx.call("PATCH", path, json={"retentionRules": [{"everySeconds": DAY}]})
    assert influx.call("PATCH", path, json=body).status == status
    assert retention(influx, bucket) == kept
