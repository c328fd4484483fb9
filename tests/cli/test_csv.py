"""Plain CSV into a collection, a bucket or a table that does not exist yet."""

import json

import pytest

CLEAN = """code,town,day,rain,wet,visits
12,"Upper, Lower",2024-02-03,1.5,true,7
007,Åby,2024-02-23,1200,false,
0E0,Åby,2024-02-24,,false,3000000000
"""
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "excel-unicode": CLEAN.replace(",", "\t").replace("\t L", ", L").encode("utf-16"),
    "german": "sep=;\n" + CLEAN.replace(",", ";").replace("; L", ", L").replace("1.5", "1,5").replace("1200", "1.200"),
    "title": "Rain, by town\nPrinted,2024-03-01,,,,\n\n" + CLEAN.replace("7\n", "7\n,,,,,\n\n"),
    "dates": CLEAN.replace("2024-02-03", "2/3/2024").replace("2024-02-23", "2/23/2024").replace("true", "TRUE"),
    "joined": CLEAN.replace("7\n", "7\n" + CLEAN.splitlines(keepends=True)[0]),
}
COLLECTION = "--collection", "test.rain"
TABLE = "--table", "geo.rain", "--key", "town,day"
BUCKET = "--bucket", "sky", "--measurement", "rain", "--tag-columns", "town"
EXPECTED = {
    COLLECTION: [
        '"code":"12","town":"Upper, Lower","day":{"$date":"2024-02-03T00:00:00Z"},"rain":1.5,"wet":true,"visits":7}',
        '"code":"007","town":"Åby","day":{"$date":"2024-02-23T00:00:00Z"},"rain":1200.0,"wet":false}',
        '"code":"0E0","town":"Åby","day":{"$date":"2024-02-24T00:00:00Z"},"wet":false,"visits":{"$numberLong":"3000000000"}}',
    ],
    TABLE: [
        "town,day,code,rain,visits,wet",
        '"Upper, Lower",2024-02-03,"12",1.5,7,true',
        '"Åby",2024-02-23,"007",1200.0,,false',
        '"Åby",2024-02-24,"0E0",,3000000000,false',
    ],
    BUCKET: [
        r'rain,town=Upper\,\ Lower code="12",rain=1.5,visits=7i,wet=true 1706918400000000000',
        'rain,town=Åby code="007",rain=1200.0,wet=false 1708646400000000000',
        'rain,town=Åby code="0E0",visits=3000000000i,wet=false 1708732800000000000',
    ],
}
TARGETS = pytest.mark.parametrize("target", EXPECTED, ids=lambda it: it[0][2:])


@pytest.fixture
def stored(trefoil, db):
    def run(target):
        lines = trefoil("export", db, *target[:2], *["--raw"] * (target == TABLE)).stdout.splitlines()
        return sorted(line.split("},", 1)[1] if target == COLLECTION else line for line in lines)

    return run


@TARGETS
@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(load, stored, target, saved):
    load(saved, *target, name="a.csv")
    assert stored(target) == sorted(EXPECTED[target])


@TARGETS
def test_a_later_file_follows_the_names_of_an_earlier_one(load, stored, target):
    header, first, *others = CLEAN.splitlines(keepends=True)
    load(header + others[0] + first, *target, name="a.csv")
    load(header.upper() + others[1], *target[:4], name="a.csv")
    assert stored(target) == sorted(EXPECTED[target])


def test_the_last_row_can_settle_a_column_of_a_pipe(trefoil, db, ask):
    rows = "".join(f"{number},01/02/2024,{'x' * 500}\n" for number in range(3000))
    trefoil("import", db, "-", *COLLECTION, "--format", "csv", stdin=f"n,day,pad\n{rows}007,13/02/2024,y\n")
    assert ask("mongo", "db.rain.findOne({n: '5'}).day") == [{"$date": "2024-02-01T00:00:00Z"}]


@pytest.mark.parametrize(
    ("saved", "words", "flags", "document"),
    [
        ("a,b\r\n\r\nx,03/04/2024\r\n", "line 3: b", ["--date-order", "mdy"], {"$date": "2024-03-04T00:00:00Z"}),
        ("a,b\nx,25-Dec-99\n", "century", ["--century", "1900"], {"$date": "1999-12-25T00:00:00Z"}),
        ("a,b\nx,1.2.10\n", "century", ["--type", "b=text"], "1.2.10"),
        ('a,b\nx,"1,234"\n', "thousands", ["--decimal-mark", "point"], 1234),
        ("a;b\nx;1.234\n", "thousands", ["--decimal-mark", "comma"], 1234),
        ("c,d;b\nx,y;z\n", "separated by", ["--separator", ";"], "z"),
        ("a,b\nx,1\nTotal,1\n", "line 3: the last row looks like a total", ["--skip-line", "3"], 1),
        ("a,b\nx,1\nSource: the office\n", "line 3: the row has 1", ["--skip-line", "3"], 1),
        ("Mailing list\n\nb\ny\n", "may be a title", ["--header-line", "3"], "y"),
        ("1.5,b\nx,y\n", "looks like data", ["--header-line", "1"], "y"),
        (",b\n0,y\n", "no name", ["--skip-unknown-columns"], "y"),
        ("a,b\nx,€\n".encode("cp1252"), "not UTF-8", ["--encoding", "windows-1252"], "€"),
    ],
    ids=lambda it: it[0] if isinstance(it, list) else "",
)
def test_what_is_ambiguous_stores_nothing_and_names_its_flag(load, ask, saved, words, flags, document):
    result = load(saved, *COLLECTION, name="a.csv", check=False)
    assert (result.returncode, words in result.stderr, flags[0] in result.stderr) == (1, True, True), result.stderr
    load(saved, *COLLECTION, *flags, name="a.csv")
    assert [each["b"] for each in ask("mongo", "db.rain.find()")] == [document]


def test_a_word_among_numbers_gets_a_warning(load, ask):
    saved = "_id,rain\n1,2.5\n2,N/A\n"
    assert "line 3: rain: N/A makes the column text" in load(saved, "--collection", "test.a", name="a.csv").stderr
    load(saved, *COLLECTION, "--null", "N/A")
    assert ask("mongo", "db.rain.find()") == [{"_id": 1, "rain": 2.5}, {"_id": 2}]


@pytest.mark.parametrize("title", ["Rain, by town\n", "Station,North\n\n", "# rain,by,town\n"])
def test_a_title_as_wide_as_the_header_is_passed_over(load, ask, title):
    assert "for the header" in load(f"{title}_id,rain\na,1\n", *COLLECTION, name="a.csv").stderr
    assert ask("mongo", "db.rain.find()") == [{"_id": "a", "rain": 1}]


def test_a_gap_after_every_row_makes_no_title(load, ask):
    load("_id,rain\r\r\na,NA\r\r\nb,1\r\r\n", *COLLECTION, "--null", "NA")
    assert ask("mongo", "db.rain.find()") == [{"_id": "a"}, {"_id": "b", "rain": 1}]


@TARGETS
def test_units_and_a_total_are_refused_until_a_flag_settles_them(load, stored, target):
    saved = CLEAN.replace("visits\n", "visits\n,,UTC,mm,,\n") + "Total,,,1201.5,,3000000007\n"
    flags = []
    for line in "2", "6":
        assert (
            f"--skip-line {line} or --keep-line {line}"
            in load(saved, *target, *flags, name="a.csv", check=False).stderr
        )
        flags += ["--skip-line", line]
    load(saved, *target, *flags, name="a.csv")
    assert stored(target) == sorted(EXPECTED[target])


def test_a_row_that_only_looks_like_units_or_a_total_can_be_kept(load, ask):
    load("_id,rain\nEsso,unknown\nShell,1\nTotal,2\n", *COLLECTION, "--keep-line", "2", "--keep-line", "4")
    assert [each["rain"] for each in ask("mongo", "db.rain.find()")] == ["unknown", "1", "2"]


def test_a_title_above_one_column_is_never_taken_in_silence(load, ask):
    assert "--header-line 2" in load("Readings\n_id\n1\n2\n", *COLLECTION, name="a.csv", check=False).stderr
    load("Readings\n_id\n1\n2\n", *COLLECTION, "--skip-line", "1")
    assert ask("mongo", "db.rain.find()") == [{"_id": 1}, {"_id": 2}]
    assert 'took "Guests" for the name' in load("Guests\nname\nsum\n", "--collection", "test.b", name="a.csv").stderr


def test_dotted_names_make_embedded_documents(load, ask):
    load("_id,at.x,No. of it,at.y.z\n1,2,3,4\n", *COLLECTION, name="a.csv")
    assert json.dumps(ask("mongo", "db.rain.find()")) == '[{"_id": 1, "at": {"x": 2, "y": {"z": 4}}, "No. of it": 3}]'


def test_a_new_table_needs_a_key_that_does_not_repeat(load):
    assert "--key" in load(CLEAN, "--table", "geo.rain", check=False).stderr
    assert "would overwrite" in load(CLEAN, "--table", "geo.rain", "--key", "Town", check=False).stderr


def test_times_that_are_numbers_need_their_unit(trefoil, db, load):
    saved = "at,temp\n1700000000.25,20.5\n"
    assert "--time-column" in load(saved, "--bucket", "b", name="air.csv", check=False).stderr
    assert "--precision" in load(saved, "--bucket", "b", "--time-column", "at", name="air.csv", check=False).stderr
    load(saved, "--bucket", "b", "--time-column", "at", "--precision", "s", name="air.csv")
    assert trefoil("export", db, "--bucket", "b").stdout == "air temp=20.5 1700000000250000000\n"


def test_the_id_is_found_in_any_letter_case_in_a_new_collection_too(load, ask):
    load("_ID,b\n1,x\n", *COLLECTION, name="a.csv")
    assert ask("mongo", "db.rain.find()") == [{"_id": 1, "b": "x"}]
