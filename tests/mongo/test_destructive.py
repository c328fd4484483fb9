"""A command that mongod refuses destroys nothing here either. The codes are those of mongod 8.3.7."""

import datetime

import bson
import pytest
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient
from pymongo.errors import OperationFailure

EVERYTHING = {"q": {}, "limit": 0}
EXPIRE_ALL = {"key": {"at": 1}, "name": "at", "expireAfterSeconds": 0}


def with_repeats(*fields):
    body = b"".join(bson.encode({name: value})[4:-1] for name, value in fields)
    return RawBSONDocument((len(body) + 5).to_bytes(4, "little") + body + b"\0")


def aggregate(*stages, **cursor):
    return {"aggregate": "c", "pipeline": list(stages), "cursor": cursor}


REFUSED = [
    *[({"dropDatabase": it}, 14) for it in ("other", True, False, {})],
    *[({"dropDatabase": it}, 5255100) for it in (0, 2)],
    ({"dropIndexes": "c", "index": ["v_1", 1]}, 14),
    ({"delete": "c", "deletes": [with_repeats(("q", {}), ("q", {"v": 1}), ("limit", 0))]}, 40413),
    ({"delete": "c", "deletes": [with_repeats(("q", {}), ("limit", 0), ("limit", 1))]}, 40413),
    ({"delete": "c", "deletes": [EVERYTHING], "startTransaction": True}, 72),
    ({"findAndModify": "c", "remove": True, "arrayFilters": [{"e": 1}]}, 9),
    (aggregate({"$out": {"db": None, "coll": "d"}}), 40414),
    (aggregate({"$out": "d"}, batchSize=-1), 2),
    (aggregate({"$out": "d"}, batchSise=1), 40415),
    (aggregate({"$merge": {"into": "d", "whenMatched": None}}), 51191),
    ({"createIndexes": "c", "indexes": [EXPIRE_ALL | {"partialFilterExpression": None}]}, 14),
    ({"createIndexes": "c", "indexes": [EXPIRE_ALL, {"key": {"at": -1}, "name": "u", "unique": True}]}, 11000),
    ({"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "a\0b"}]}, 67),
    (aggregate({"$count": "a\0b"}), 40159),
]


def contents(db):
    return {name: (list(db[name].find()), db[name].index_information()) for name in db.list_collection_names()}


@pytest.fixture
def before(db):
    db.c.insert_many({"_id": n, "v": n, "at": datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)} for n in range(3))
    db.c.create_index("v")
    db.d.insert_one({"_id": 0})
    return contents(db)


def test_a_refused_command_changes_nothing(db, before):
    for command, code in REFUSED:
        assert db.command(command, check=False).get("code") == code, command
        assert contents(db) == before, command


def test_what_is_reserved_is_neither_dropped_nor_filled(client, db, before):
    assert client.admin.command("dropDatabase", check=False)["code"] == 20
    for action in [lambda: db.c.rename("system.views"), lambda: db.c.aggregate([{"$out": "system.views"}])]:
        with pytest.raises(OperationFailure, match="reserved"):
            action()
    assert contents(db) == before


def test_merge_overwrites_only_the_document_that_its_unique_index_names(db, before):
    any_case = {"locale": "en", "strength": 2}

    def merge(target, row, **options):
        stages = [{"$documents": [row | {"merged": True}]}, {"$merge": {"into": target.name, "on": "k"}}]
        code = db.command("aggregate", pipeline=stages, cursor={}, check=False, **options).get("code")
        return code, "merged" in target.find_one({"_id": 0})

    db.d.create_index("k", unique=True, sparse=True)
    assert merge(db.d, {}) == (51132, False)
    exact = db.create_collection("exact", collation=any_case)
    exact.create_index("k", unique=True, collation={"locale": "simple"})
    db.loose.create_index("k", unique=True, collation=any_case)
    for target in (exact, db.loose):
        target.insert_one({"_id": 0, "k": "X"})
    assert merge(exact, {"k": "x"}) == (None, False)
    assert merge(db.loose, {"k": "x"}) == (51183, False)
    assert merge(db.loose, {"k": "x"}, collation=any_case) == (None, True)


def test_a_word_ends_at_the_first_letter_beyond_ascii(db):
    db.c.insert_many({"_id": it} for it in ["café", "écaf", "caf x", "cafe", "é cafe"])
    assert db.c.distinct("_id", {"_id": {"$regex": r"\bCAF\b", "$options": "i"}}) == ["caf x", "café", "écaf"]
    assert db.c.distinct("_id", {"_id": {"$regex": r"caf\B"}}) == ["cafe", "é cafe"]
    assert db.c.distinct("_id", {"_id": {"$regex": r"(*UCP)\bcaf\b"}}) == ["caf x"]


def test_only_the_sessions_that_are_named_are_killed(serve):
    with serve(":memory:", "--user", "root:pw") as server:

        def connect(name):
            return MongoClient(port=server.mongo_port, username=name, password="pw")

        with connect("root") as root, connect("ann") as ann:
            root.shop.command("createUser", "ann", pwd="pw", roles=["read"])
            root.shop.c.insert_many({} for _ in range(3))
            mine, hers = (it.shop.c.find(batch_size=1) for it in (root, ann))
            next(mine), next(hers)
            assert root.admin.command("killSessions", [{"id": "mistyped"}], check=False)["code"] == 14
            root.admin.command("killAllSessions", [{"user": "ann", "db": "other"}])
            next(hers)
            root.admin.command("killAllSessions", [{"user": "ann", "db": "shop"}])
            assert len(list(mine)) == 2
            with pytest.raises(OperationFailure, match="not found"):
                next(hers)
