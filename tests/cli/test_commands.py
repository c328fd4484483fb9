"""`demo`, `inspect`, the output formats, and files that must be left alone."""

import json
import pathlib
import re
import subprocess

import pytest

CHECKOUT = pathlib.Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def demo(trefoil, tmp_path_factory):
    db = tmp_path_factory.mktemp("demo") / "demo.trefoil"
    return db, trefoil("demo", db).stdout


def test_the_demo_counts_a_commit_a_rollback_and_an_expiry(demo):
    counts = re.findall(r"│ (\d+) +┆ (\d+) +┆ (\d+) +┆ (\d+) +│", demo[1])
    assert [tuple(map(int, row)) for row in counts] == [
        (100, 1, 100 * 24 * 60, 0),
        (100, 1, 100 * 24 * 60 + 1, 1),
        (100, 1, 100 * 24 * 60 + 1, 1),
        (100, 0, 100 * 21 * 60 + 1, 0),
    ]


def test_the_demo_leaves_one_file_and_never_writes_into_another(trefoil, demo):
    assert list(demo[0].parent.iterdir()) == [demo[0]]
    assert "already there" in trefoil("demo", demo[0], check=False).stderr


def test_inspect_lists_each_model_and_decodes_its_keys(trefoil, demo):
    rows = [json.loads(line) for line in trefoil("inspect", demo[0], "--format", "json").stdout.splitlines()]
    sizes = {row["name"]: (row["kind"], row["keys"]) for row in rows if "keys" in row}
    assert sizes["iot.devices"] == ("collection", 100 + 1), "its documents and its counters"
    assert sizes["iot.devices.serial_1"] == ("index", 100)
    assert sizes["iot.alerts"] == ("table", 2)  # The expired alert stays as a tombstone.
    assert any(re.fullmatch(r'#\d+ index \("air", "device", "S-000", \d+\)', row.get("key", "")) for row in rows)

    shown = trefoil("inspect", demo[0], "iot.alerts", "--bytes").stdout
    assert '"S-042", true' in shown
    assert "30 " + b"S-042".hex(" ") + " 00 01 03" in shown
    assert "devices" not in shown


def test_stored_text_drives_neither_a_spreadsheet_nor_a_terminal(trefoil, tmp_path):
    db = tmp_path / "db"
    trefoil("query", db, "--mongo", r'db.notes.insertOne({_id: -1, text: "=1+1", colour: "\u001b[31m"})')
    assert trefoil("query", db, "--mongo", "db.notes.find({}, {colour: 0})", "--format", "csv").stdout == (
        "_id,text\n-1,'=1+1\n"
    )
    for shown in trefoil("query", db, "--mongo", "db.notes.find()"), trefoil("inspect", db):
        assert "[31m" in shown.stdout
        assert "\x1b" not in shown.stdout


@pytest.mark.parametrize("language", ["--mongo", "--cql", "--flux", "--influxql"])
def test_a_bad_statement_fails_on_standard_error(trefoil, language):
    result = trefoil("query", ":memory:", language, "SELEC (", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ")


def test_a_foreign_or_newer_file_is_refused_untouched(trefoil, demo, tmp_path):
    ours = demo[0].read_bytes()
    for content, cause in (b"name,age\n", "not a Trefoil"), (ours[:8] + b"\x63" + ours[9:], "format version 99"):
        file = tmp_path / "file"
        file.write_bytes(content)
        assert cause in trefoil("query", file, "--mongo", "db.a.insertOne({})", check=False).stderr
        assert file.read_bytes() == content
        assert list(tmp_path.iterdir()) == [file]


def test_a_second_process_is_told_that_the_file_is_in_use(trefoil, serve, tmp_path):
    with serve(tmp_path / "db"):
        assert "in use" in trefoil("serve", tmp_path / "db", check=False).stderr


@pytest.mark.parametrize(
    "source", sorted((CHECKOUT / "bindings/trefoil/examples").glob("*.rs")), ids=lambda it: it.stem
)
def test_each_example_runs(source):
    result = subprocess.run([CHECKOUT / "target/debug/examples" / source.stem], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr


def commands_under(trefoil, *words):
    """Each command's words and help."""
    shown = trefoil(*words, "--help").stdout
    yield words, shown
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", shown, re.MULTILINE)
    for name in re.findall(r"^  (?!help)(\S+)", listed[1] if listed else "", re.MULTILINE):
        yield from commands_under(trefoil, *words, name)


def test_every_help_has_an_example(trefoil):
    helps = dict(commands_under(trefoil))
    assert ("user", "add") in helps
    assert [
        words for words, shown in helps.items() if " ".join(["trefoil", *words]) not in shown.partition("\nExample")[2]
    ] == []


def test_bash_completes_flags(trefoil):
    script = trefoil("completions", "bash").stdout
    script += "COMP_WORDS=(trefoil export --gz); COMP_CWORD=2; _trefoil trefoil --gz export; echo $COMPREPLY"
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout == "--gzip\n"


def test_each_model_has_its_own_flag_for_where_names_are_sought(trefoil, db, ask):
    trefoil("import", db, "-", "--table", "geo.towns", "--key", "id", stdin="id,name\n1,a\n")
    assert ask("cql", "SELECT count(*) FROM towns", "--keyspace", "geo") == [1]
    for language, flag in ("--cql", "--database"), ("--influxql", "--database"), ("--mongo", "--keyspace"):
        assert "cannot be used with" in trefoil("query", db, language, "x", flag, "geo", check=False).stderr
