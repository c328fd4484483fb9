"""Crates depend one way: ways in, session, languages, models, engine."""

import json
import pathlib
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
CORE = {"engine", "frontends/common"}
MQL = {"frontends/document/mql"}
MODELS = {"frontends/document/model", "frontends/series/model", "frontends/wide/model"}
LANGUAGES = {"frontends/document/mql", "frontends/series/flux", "frontends/series/influxql", "frontends/wide/cql"}
SESSION = CORE | {"frontends/session"}
NET = SESSION | {"bindings/server/net"}
PORTS = {f"bindings/server/{name}" for name in ["mongo", "influx", "cassandra"]}
BENEATH = {
    "engine": set(),
    "frontends/common": {"engine"},
    "frontends/document/model": CORE,
    "frontends/document/mql": CORE | {"frontends/document/model"},
    "frontends/series/model": CORE,
    "frontends/series/tasks": CORE | {"frontends/series/model"},
    "frontends/series/flux": CORE | {"frontends/series/model", "frontends/series/tasks"},
    "frontends/series/influxql": CORE | {"frontends/series/model", "frontends/series/tasks"},
    "frontends/wide/model": CORE,
    "frontends/wide/cql": CORE | {"frontends/wide/model"},
    "frontends/session": CORE | MODELS | LANGUAGES | {"frontends/series/tasks"},
    "bindings/archive": {"engine"},
    "bindings/files": SESSION,
    "bindings/commands": SESSION | {"bindings/archive", "bindings/files"},
    "bindings/server/net": SESSION,
    "bindings/server/console": NET,
    "bindings/server/mongo": NET | MQL,
    "bindings/server/influx": NET | {"bindings/server/console"},
    "bindings/server/cassandra": NET,
    "bindings/trefoil": NET | PORTS | MODELS | MQL | {"bindings/archive", "bindings/commands", "bindings/files"},
    "bindings/cli": SESSION | {"bindings/trefoil", "bindings/archive", "bindings/commands"},
    "bindings/python": SESSION | MQL | {"bindings/trefoil", "bindings/cli"},
}


def folder(path):
    return str(pathlib.Path(path).relative_to(ROOT))


def dependencies():
    """Those of each crate of the product, by its folder."""
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1", "--offline"]
    found = {
        folder(pathlib.Path(package["manifest_path"]).parent): [it for it in package["dependencies"] if not it["kind"]]
        for package in json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    }
    return {crate: needed for crate, needed in found.items() if not crate.startswith(("benches", "tests", "labs"))}


def test_each_crate_depends_only_on_those_beneath_it():
    found = dependencies()
    assert set(found) == set(BENEATH)
    for crate, needed in found.items():
        assert {folder(it["path"]) for it in needed if "path" in it} <= BENEATH[crate], crate
        libraries = {it["name"]: it for it in needed}
        assert ("redb" in libraries) == (crate == "engine"), crate
        # Beneath the server only PostgreSQL and S3, which are features, have an async runtime.
        if "tokio" in libraries and not crate.startswith("bindings/server"):
            assert crate in ("engine", "bindings/archive") and libraries["tokio"]["optional"], crate


def test_the_page_on_layers_links_every_crate():
    page = (ROOT / "docs/architecture/layers.md").read_text()
    assert [crate for crate in dependencies() if f"(../../{crate}/src/lib.rs)" not in page] == []


@pytest.mark.parametrize(
    "features, present, absent",
    [
        ("documents", "trefoil-mql", "trefoil-flux trefoil-series trefoil-cql trefoil-net tokio"),
        ("series", "trefoil-flux", "trefoil-document trefoil-cql trefoil-net tokio"),
        ("wide", "trefoil-cql", "trefoil-document trefoil-flux trefoil-net tokio"),
        ("wide,commands", "trefoil-commands", "trefoil-document trefoil-flux trefoil-net rustyline tokio"),
        ("documents,serve", "trefoil-mongo", "trefoil-flux trefoil-cql tokio"),
    ],
)
def test_a_program_builds_only_the_features_that_it_asks_for(features, present, absent):
    command = ["cargo", "tree", "--offline", "--package", "trefoil", "--edges", "no-dev", "--prefix", "none"]
    tree = subprocess.check_output(
        [*command, "--no-default-features", "--features", features], cwd=pathlib.Path(__file__).parent, text=True
    )
    built = {line.split()[0] for line in tree.splitlines()}
    assert present in built
    assert built & set(absent.split()) == set()
