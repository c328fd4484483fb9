"""Import and export from Python, which share their code and options with the command line."""

import pytest
from trefoildb import errors

AIR = "Readings of March\n\ntime;room;temp\n2024-03-04 06:00;attic;1,5\n2024-03-04 06:00;hall;20,25\n"


def test_a_file_goes_in_and_out_with_the_commands_options(db, tmp_path):
    (tmp_path / "air.csv").write_text(AIR)
    with pytest.raises(errors.InvalidError, match="--tag-columns room"):
        db.import_file(tmp_path / "air.csv", bucket="b")
    with pytest.warns(UserWarning, match="took line 3 for the header"):
        assert db.import_file(tmp_path / "air.csv", bucket="b", tag_columns=["room"], keep_last=False) == 2
    assert db.export_file(tmp_path / "air.lp", bucket="b") == 2
    assert (tmp_path / "air.lp").read_text().splitlines() == [
        "air,room=attic temp=1.5 1709532000000000000",
        "air,room=hall temp=20.25 1709532000000000000",
    ]


def test_failures_have_their_kinds_and_leave_no_file(db, tmp_path):
    path = tmp_path / "c.json"
    with pytest.raises(errors.NotFoundError):
        db.import_file(path, collection="a.c")
    with pytest.raises(errors.InvalidError, match="--colour"):
        db.export_file(path, collection="a.c", colour="red")
    assert not path.exists()
    path.write_text('{"_id": 1}\n{"_id": 1}\n')
    with pytest.raises(errors.DuplicateKeyError, match="line 2"):
        db.import_file(path, collection="a.c")
    with pytest.raises(FileExistsError):
        db.export_file(path, collection="a.c")
    assert path.read_text().count("\n") == 2
