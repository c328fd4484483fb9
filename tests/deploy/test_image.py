"""The sample Dockerfile's build context, as Docker's own client works it out. No Docker is needed."""

import pathlib
import re
import shutil
import subprocess

import pytest
from docker.utils.build import exclude_paths

ROOT = pathlib.Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    lines = (ROOT / "deploy" / "Dockerfile.dockerignore").read_text().splitlines()
    folder = tmp_path_factory.mktemp("context")
    for name in exclude_paths(str(ROOT), [it for it in lines if it and not it.startswith("#")], "deploy/Dockerfile"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, folder / name)
    return folder


def test_cargo_resolves_the_locked_workspace_in_it(context):
    command = ["cargo", "tree", "--locked", "--offline", "--edges", "no-dev", "--depth", "0"]
    result = subprocess.run(command, cwd=context, capture_output=True, text=True, timeout=300, check=False)
    assert result.stdout.startswith("trefoil-cli "), result.stderr


def test_it_has_every_file_that_the_command_was_built_from(context, binary):
    _, *inputs = re.split(r"(?<!\\) ", binary.with_suffix(".d").read_text().strip())
    paths = [pathlib.Path(it.replace("\\ ", " ")).resolve() for it in inputs]
    sources = [it.relative_to(ROOT) for it in paths if it.is_relative_to(ROOT) and "target" not in it.parts]
    assert pathlib.Path("engine/src/backend/postgres/schema.sql") in sources
    assert [it for it in sources if not (context / it).exists()] == []


def test_it_has_nothing_that_was_built_or_installed(context):
    assert not {part for it in context.rglob("*") for part in it.parts} & {".git", "target", ".venv", "node_modules"}
