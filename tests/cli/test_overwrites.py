"""Rows of one file that would overwrite each other."""

import random
import re

import pytest

AIR = "time,count,device,temp\n2026-01-01,1,a,20.5\n2026-01-02,1,a,21.5\n01 Jan 2026,2,b,30.5\n"
TABLE = """CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'};
CREATE TABLE k.t (id int, at timestamp, site text STATIC, temp double, PRIMARY KEY (id, at));
CREATE TABLE k.hits (id int PRIMARY KEY, n counter)"""


@pytest.fixture
def points(trefoil, db):
    return lambda: trefoil("export", db, "--bucket", "b").stdout.splitlines()


def test_a_forgotten_tag_is_named_with_nothing_stored(load, points):
    result = load(AIR, "--bucket", "b", name="air.csv", check=False)
    assert result.returncode == 1 and points() == []
    assert "line 4: it has the time and tags of line 2" in result.stderr
    assert "--tag-columns device if" in result.stderr
    load(AIR, "--bucket", "b", "--tag-columns", "device", name="air.csv")
    assert len(points()) == 3


def test_the_advice_keeps_the_tags_that_were_given(load):
    saved = "time,site,Unit Name,temp\n2026-01-01,x,a,1.5\n2026-01-01,y,a,1.5\n2026-01-01,x,b,2.5\n"
    result = load(saved, "--bucket", "b", "--tag-columns", "site", name="air.csv", check=False)
    assert "line 4" in result.stderr and "--tag-columns 'site,Unit Name'" in result.stderr


def test_keep_last_lets_the_later_row_win(load, points):
    saved = "time,temp\n1970-01-01,1.5\n1970-01-01,2.5\n"
    assert "--keep-last" in load(saved, "--bucket", "b", name="air.csv", check=False).stderr
    load(saved, "--bucket", "b", "--keep-last", name="air.csv")
    assert points() == ["air temp=2.5 0"]


@pytest.mark.parametrize("seed", range(8))
def test_an_import_that_succeeds_holds_every_value_of_its_file(load, points, seed):
    pick = random.Random(seed)
    rows = [(pick.randrange(4), pick.choice("xy"), *pick.choice([(1, ""), ("", 1), (1, 1), (2, "")])) for _ in range(7)]
    wanted = {(time, tag, name, value) for time, tag, *values in rows for name, value in zip("ab", values) if value}
    saved = "time,tag,a,b\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    result = load(saved, "--bucket", "b", "--precision", "ns", "--tag-columns", "tag", name="m.csv", check=False)
    fits = len({it[:3] for it in wanted}) == len(wanted)
    stored = {
        (int(line.split()[2]), line[6], name, int(value))
        for line in points()
        for name, value in re.findall(r"(\w)=(\d)i", line)
    }
    assert (result.returncode == 0, stored) == (fits, wanted if fits else set())


def test_a_key_that_is_too_short_leaves_no_table_in_the_way(load, ask):
    result = load(AIR, "--table", "k.air", "--key", "time", check=False)
    assert result.returncode == 1 and "--key time,device if" in result.stderr
    load(AIR, "--table", "k.air", "--key", "time,device")
    assert ask("cql", "SELECT count(*) FROM k.air") == [3]


@pytest.mark.parametrize(
    ("name", "saved", "complaint"),
    [
        ("t.csv", "id,at,temp\n1,2026-01-01 01:00+01:00,1\n01,2026-01-01 00:00,2\n", "key of line 2"),
        ("t.csv", "id,at,temp\n1,2026-01-01,1\n1,2026-01-01,\n", "overwrite its temp"),
        ("t.csv", "id,at,site\n1,2026-01-01,x\n1,2026-01-02,y\n", "partition of line 2"),
        ("t.json", '{"id": 1, "at": 0, "temp": 1}\n{"at": "1970-01-01", "ID": 1, "temp": 2}', "key of line 1"),
    ],
    ids=["spelling", "null", "static", "json"],
)
def test_rows_for_a_table_that_exists_are_checked_too(load, ask, name, saved, complaint):
    ask("cql", TABLE)
    assert complaint in load(saved, "--table", "k.t", name=name, check=False).stderr
    assert ask("cql", "SELECT * FROM k.t") == []
    load(saved, "--table", "k.t", "--keep-last", name=name)
    assert ask("cql", "SELECT * FROM k.t") != []


def test_repeats_that_lose_nothing_pass(load, ask):
    ask("cql", TABLE)
    load("id,at,temp\n1,2026-01-01,1.5\n1,2026-01-01,1.50\n", "--table", "k.t")
    load("id,n\n1,2\n1,3\n", "--table", "k.hits")
    assert ask("cql", "SELECT temp FROM k.t; SELECT n FROM k.hits") == [{"temp": 1.5}, {"n": 5}]
