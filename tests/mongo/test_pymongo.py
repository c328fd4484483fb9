"""pymongo and GridFS, unmodified."""

import concurrent.futures
import io
import random
import time

import gridfs
import pytest
from bson import Int64
from pymongo import CursorType, DeleteOne, InsertOne, MongoClient, UpdateMany, WriteConcern, errors
from pymongo.server_api import ServerApi


def test_a_duplicate_names_its_key_and_value(db):
    db.users.create_index("email", unique=True)
    db.users.insert_one({"email": "a@example.org"})
    with pytest.raises(errors.DuplicateKeyError) as raised:
        db.users.insert_one({"email": "a@example.org"})
    assert raised.value.details["keyPattern"] == {"email": 1}
    assert raised.value.details["keyValue"] == {"email": "a@example.org"}


def test_a_failed_unique_build_leaves_none_of_its_indexes(db):
    db.c.insert_many([{"n": 1}, {"n": 1}])
    with pytest.raises(errors.DuplicateKeyError, match="n: 1"):
        db.command("createIndexes", "c", indexes=[{"key": {"m": 1}}, {"key": {"n": 1}, "unique": True}])
    assert list(db.c.index_information()) == ["_id_"]


def test_a_cursor_keeps_its_snapshot_across_batches(db):
    db.c.insert_many({"_id": number} for number in range(500))
    cursor = db.c.find().batch_size(50)
    next(cursor)
    db.c.delete_many({})
    assert [doc["_id"] for doc in cursor] == list(range(1, 500))


def test_an_idle_cursor_in_a_session_does_not_time_out(serve):
    with serve(":memory:") as server, MongoClient(port=server.mongo_port) as client:
        client.admin.command("setParameter", cursorTimeoutMillis=1)
        client.db.c.insert_many([{}, {}, {}])
        cursor = client.db.c.find().batch_size(1)
        next(cursor)
        time.sleep(0.05)
        assert len(list(cursor)) == 2


def test_max_time_ms_stops_a_long_query(db):
    db.c.insert_one({})
    blow_up = [{"$set": {"n": {"$range": [0, 10_000]}}}, {"$unwind": "$n"}] * 3
    with pytest.raises(errors.ExecutionTimeout):
        db.c.aggregate([*blow_up, {"$count": "n"}], maxTimeMS=50)


@pytest.mark.parametrize("multi", [False, True])
def test_max_time_ms_ends_the_wait_for_a_transaction(client, db, multi):
    db.c.insert_one({"_id": 1, "n": 0})
    with client.start_session() as session, session.start_transaction():
        db.c.update_one({}, {"$inc": {"n": 1}}, session=session)
        with pytest.raises(errors.ExecutionTimeout):
            db.command("update", "c", updates=[{"q": {}, "u": {"$inc": {"n": 10}}, "multi": multi}], maxTimeMS=500)
    assert db.c.find_one() == {"_id": 1, "n": 1}


def test_a_tailable_cursor_sees_later_inserts(db):
    log = db.create_collection("log", capped=True, size=10_000, max=3)
    log.insert_many({"_id": number} for number in (9, 8, 7, 6))
    cursor = log.find(cursor_type=CursorType.TAILABLE)
    assert [doc["_id"] for doc in cursor] == [8, 7, 6]
    log.insert_one({"_id": 1})
    assert [doc["_id"] for doc in cursor] == [1]
    assert log.find(cursor_type=CursorType.TAILABLE)[1] == {"_id": 6}


def test_concurrent_transfers_keep_the_total(client, db):
    db.accounts.insert_many({"_id": number, "balance": 100} for number in range(3))

    def transfer(number):
        def move(session):
            db.accounts.update_one({"_id": number % 3}, {"$inc": {"balance": -number}}, session=session)
            db.accounts.update_one({"_id": (number + 1) % 3}, {"$inc": {"balance": number}}, session=session)
            db.ledger.insert_one({"_id": number}, session=session)

        with client.start_session() as session:
            session.with_transaction(move)

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(transfer, range(60)))
    assert sum(account["balance"] for account in db.accounts.find()) == 300
    assert db.ledger.count_documents({}) == 60


def test_concurrent_upserts_of_one_counter_all_count(db):
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: db.c.update_one({"_id": 1}, {"$inc": {"n": 1}}, upsert=True), range(200)))
    assert db.c.find_one() == {"_id": 1, "n": 200}


def test_a_write_and_a_commit_sent_again_after_a_crash_apply_once(serve, tmp_path):
    increment = {"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}, "upsert": True}]}
    inside = {"txnNumber": Int64(2), "autocommit": False}
    session_id = None
    for restarted in (False, True):
        with serve(tmp_path / "data.trefoil") as server, MongoClient(port=server.mongo_port) as client:
            session = client.start_session()
            session_id = session_id or session.session_id["id"]
            session.session_id["id"] = session_id
            reply = client.db.command(increment | {"txnNumber": Int64(1)}, session=session)
            assert reply["upserted"] == [{"index": 0, "_id": 1}]
            if not restarted:
                client.db.command(increment | inside | {"startTransaction": True}, session=session)
            client.admin.command({"commitTransaction": 1} | inside, session=session)
            assert client.db.c.find_one() == {"_id": 1, "n": 2}
            client.close()
            server.process.kill()


def test_client_bulk_write_spans_collections(client, db):
    first, second = f"{db.name}.a", f"{db.name}.b"
    writes = [
        InsertOne({"_id": 1}, namespace=first),
        InsertOne({"_id": 1}, namespace=first),
        UpdateMany({"_id": 5}, {"$set": {"n": 1}}, upsert=True, namespace=second),
        DeleteOne({}, namespace=first),
    ]
    with pytest.raises(errors.ClientBulkWriteException) as raised:
        client.bulk_write(writes, ordered=False, verbose_results=True)
    assert [(error["idx"], error["code"]) for error in raised.value.write_errors] == [(1, 11000)]
    result = raised.value.partial_result
    assert (result.inserted_count, result.update_results[2].upserted_id, result.deleted_count) == (1, 5, 1)


def test_a_concern_for_more_copies_is_reported_and_the_write_stays(db):
    with pytest.raises(errors.WriteConcernError) as raised:
        db.c.with_options(write_concern=WriteConcern(w=2)).insert_one({"_id": 1})
    assert raised.value.code == 100
    assert db.c.count_documents({}) == 1


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ({"find": "c", "filter": {"$where": "true"}}, "$where"),
        ({"find": "c", "filter": {"at": {"$near": [0, 0]}}}, "$near"),
        ({"createIndexes": "c", "indexes": [{"key": {"at": "2dsphere"}}]}, "2dsphere"),
        ({"mapReduce": "c"}, "mapReduce"),
        ({"shardCollection": "db.c"}, "shardCollection"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(db, command, named):
    reply = db.command(command, check=False)
    assert reply["codeName"] == "CommandNotSupported"
    assert named in reply["errmsg"]


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-1"])
def test_only_the_right_login_gets_in(serve, mechanism):
    with serve(":memory:", "--user", "id:p:w") as server:

        def count(**login):
            with MongoClient(port=server.mongo_port, **login) as client:
                return client.db.c.count_documents({})

        assert count(username="id", password="p:w", authMechanism=mechanism) == 0
        for name, password in [("id", "wrong"), ("other", "p:w")]:
            with pytest.raises(errors.OperationFailure, match="Authentication failed"):
                count(username=name, password=password, authMechanism=mechanism)
        with pytest.raises(errors.OperationFailure, match="requires authentication"):
            count()


def test_gridfs_stores_a_file_larger_than_a_document(db):
    content = random.Random(1).randbytes(20_000_000)
    bucket = gridfs.GridFSBucket(db)
    file_id = bucket.upload_from_stream("big", io.BytesIO(content))
    bucket.rename(file_id, "bigger")
    assert bucket.open_download_stream_by_name("bigger").read() == content
    bucket.delete(file_id)
    assert db.fs.chunks.count_documents({}) == 0


def test_a_snapshot_session_reads_one_moment(client, db):
    db.c.insert_one({"_id": 1})
    with client.start_session(snapshot=True) as session:
        assert db.c.distinct("_id", session=session) == [1]
        db.c.insert_one({"_id": 2})
        assert list(db.c.find(session=session)) == [{"_id": 1}]
        with pytest.raises(errors.OperationFailure, match="snapshot"):
            db.c.aggregate([{"$out": "d"}], session=session)


def test_a_strict_client_may_use_only_the_stable_api(mongo_url, db):
    with MongoClient(mongo_url, server_api=ServerApi("1", strict=True)) as strict:
        assert strict[db.name].c.find_one() is None
        with pytest.raises(errors.OperationFailure, match="distinct is not in API Version 1"):
            strict[db.name].c.distinct("n")


def test_an_exhaust_cursor_streams_every_batch(db):
    db.c.insert_many({"_id": number} for number in range(25))
    cursor = db.c.find(cursor_type=CursorType.EXHAUST, batch_size=4)
    assert [doc["_id"] for doc in cursor] == list(range(25))


def test_the_local_sessions_include_the_callers(client):
    with client.start_session() as session:
        listed = client.admin.aggregate([{"$listLocalSessions": {}}], session=session)
        assert session.session_id["id"] in [row["_id"]["id"] for row in listed]


def test_a_causal_session_is_told_later_and_later_times(client, db):
    with client.start_session(causal_consistency=True) as session:
        db.c.insert_one({"_id": 1}, session=session)
        written_at = session.operation_time
        assert db.c.find_one(session=session) == {"_id": 1}
        assert session.cluster_time["clusterTime"] == session.operation_time > written_at
