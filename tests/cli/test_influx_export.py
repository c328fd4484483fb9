"""What `influx_inspect export` writes for InfluxDB 1, and points that are past a bucket's retention."""

import gzip

import pytest

POLICIES = {
    ("home", "one_year"): "air temp=25.0 0\n",
    ("home", "autogen"): 'air note="two\n# CONTEXT-DATABASE:lines",temp=1.0 0\n',
    ("my shop", "week"): "air temp=7i 0\n",
    ("_internal", "monitor"): "runtime Alloc=1i 0\n",
}
# The year 2100, which no retention has passed.
FUTURE = 4102444800


def exported(*databases, with_ddl=True):
    policies = {key: lines for key, lines in POLICIES.items() if key[0] in databases}
    ddl = "# INFLUXDB EXPORT: 1677-09-21T00:12:43Z - 2262-04-11T23:47:16Z\n# DDL\n"
    ddl += "".join(f'CREATE DATABASE "{database}" WITH NAME {policy}\n' for database, policy in policies) + "# DML\n"
    return ddl * with_ddl + "".join(
        f"# CONTEXT-DATABASE:{database}\n# CONTEXT-RETENTION-POLICY:{policy}\n# writing tsm data\n{lines}"
        for (database, policy), lines in policies.items()
    )


@pytest.fixture
def bucket(trefoil, db):
    """A bucket's points, or None if there is no such bucket."""

    def read(name):
        result = trefoil("export", db, "--bucket", name, check=False)
        return None if result.returncode else result.stdout

    return read


@pytest.mark.parametrize(
    "saved",
    [exported("home"), exported("home", with_ddl=False), gzip.compress(exported("home", "_internal").encode())],
    ids=["whole", "without-ddl", "compressed"],
)
def test_each_policy_gets_a_bucket(load, ask, bucket, saved):
    assert "goes into bucket house/one_year" in load(saved, "--bucket", "house").stderr
    assert (bucket("house"), bucket("house/one_year")) == (POLICIES["home", "autogen"], POLICIES["home", "one_year"])
    assert ask("influxql", "SELECT temp FROM house.one_year.air")[0]["temp"] == 25


def test_a_whole_server_keeps_its_names(load, bucket):
    notes = load(exported("home", "my shop", "_internal"), "--buckets").stderr
    assert "passed over 1 point of _internal" in notes and "my shop has no default policy" in notes
    assert "stored 3 points" in notes
    assert [bucket(it) for it in ("home/one_year", "home", "my shop/week")] == list(POLICIES.values())[:3]
    assert bucket("my shop") is bucket("_internal/monitor") is None


@pytest.mark.parametrize("with_ddl", [True, False])
@pytest.mark.parametrize(("databases", "name"), [(["home", "my shop"], "all"), (["home"], "home/one_year")])
def test_two_policies_never_share_a_bucket(load, bucket, databases, name, with_ddl):
    result = load(exported(*databases, with_ddl=with_ddl), "--bucket", name, check=False)
    assert result.returncode == 1 and "would be merged" in result.stderr and "--buckets" in result.stderr
    assert ("nothing was stored" in result.stderr) == with_ddl
    assert bucket(name.split("/")[0] + "/one_year") == (None if with_ddl else POLICIES["home", "one_year"])


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        ("air temp=1 0\n", "give --bucket"),
        (exported("home").replace("\n", "\r"), "carriage return"),
        ("# DDL\nCREATE DATABASE home WITH DURATION 1d\n# DML\n", "line 2: an import does not run"),
    ],
)
def test_what_cannot_be_followed_is_refused(load, saved, complaint):
    assert complaint in load(saved, "--buckets", check=False).stderr


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("air.lp", "", "air temp=1.5 {}\n"),
        ("air.csv", "time,temp\n", "{},1.5\n"),
        ("air.csv", "#datatype measurement,double,dateTime:number\nm,temp,time\n", "air,1.5,{}\n"),
    ],
    ids=["line-protocol", "csv", "annotated-csv"],
)
def test_points_past_retention_are_passed_over_and_counted(load, ask, bucket, name, header, row):
    ask("influxql", "CREATE DATABASE home WITH DURATION 1d")
    times = [*range(2100), FUTURE, 5000, FUTURE + 1]
    notes = load(header + "".join(map(row.format, times)), "--bucket", "home", "--precision", "s", name=name).stderr
    assert "passed over 2101 expired points" in notes and "stored 2 points" in notes
    assert len(bucket("home").splitlines()) == 2


def test_an_expired_point_hides_neither_a_bad_one_nor_a_wrong_unit(load, ask):
    ask("influxql", "CREATE DATABASE home WITH DURATION 1d")
    lines = f"air temp=1 0\nair temp=1 {FUTURE}\nair temp=1i {FUTURE}\n"
    notes = load(lines, "--bucket", "home", "--precision", "s", check=False).stderr
    assert "line 3: field type conflict" in notes and "stored the 1 point before it" in notes
    result = load(f"air temp=1 {FUTURE}\n", "--bucket", "home", check=False)
    assert result.returncode == 1 and "precision s" in result.stderr
