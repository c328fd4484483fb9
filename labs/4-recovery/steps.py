"""Kills a shell, spoils the end of its log, and compares two recoveries of it: yours and Trefoil's."""

import pathlib
import re
import runpy
import shutil
import tempfile

from kit import Shell, Steps

WORK = """db.notes.insertMany([{_id: 1, text: "note-one"}, {_id: 2, text: "note-two"}, {_id: 3, text: "note-three"}])
db.notes.updateOne({_id: 1}, {$set: {text: "note-changed"}})
db.notes.deleteOne({_id: 2})
begin
db.notes.insertOne({_id: 4, text: "note-debit"})
db.notes.insertOne({_id: 5, text: "note-credit"})
commit"""
LAST = b"note-credit"
RECEIPT_OFFSET, RECEIPT_BYTES = 512, 24


def crash(folder: pathlib.Path) -> pathlib.Path:
    """Returns the log that holds the work."""
    folder.mkdir()
    with Shell(str(folder / "db")) as shell:
        shell.run(WORK)
        shell.process.kill()
    return next(log for log in folder.glob("db-log*") if LAST in log.read_bytes())


def recovered_by_trefoil(log: pathlib.Path, content: bytes, folder: pathlib.Path) -> list[str]:
    shutil.copytree(log.parent, folder)
    (folder / log.name).write_bytes(content)
    # A crash that tears the last frame comes before its receipt. With one, this would be damage.
    with (folder / "db").open("r+b") as main_file:
        main_file.seek(RECEIPT_OFFSET)
        main_file.write(bytes(RECEIPT_BYTES))
    with Shell(str(folder / "db")) as shell:
        shell.run("# What opening prints is no result.")
        return sorted(note["text"] for note in shell.rows("db.notes.find()"))


def steps(folder: pathlib.Path) -> Steps:
    recover = runpy.run_path(str(folder / "recover.py"))["recover"]
    with tempfile.TemporaryDirectory() as name:
        scratch = pathlib.Path(name)
        log = crash(scratch / "crashed")
        whole = log.read_bytes()
        lost = whole.index(LAST)
        torn = whole[:lost] + bytes(4) + whole[lost + 4 :]
        for title, content in {"a whole log": whole, "a cut log": whole[:lost], "a torn log": torn}.items():
            expected = recovered_by_trefoil(log, content, scratch / title)
            values = b" ".join(recover(content).values()).decode("latin-1")
            found = sorted(re.findall(r"note-[a-z]+", values))
            yield title, None if found == expected else f"you recover {found}, and Trefoil {expected}"
