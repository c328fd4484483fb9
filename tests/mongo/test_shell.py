"""`import --collection` and `query --mongo`."""

import json

import pytest


@pytest.fixture
def query(trefoil, tmp_path):
    lines = [{"_id": number, "mag": number / 2, "at": {"$date": "2024-01-02T00:00:00Z"}} for number in range(10)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    trefoil("import", tmp_path / "data", tmp_path / "in.jsonl", "--collection", "test.quakes")
    return lambda text, **options: trefoil("query", tmp_path / "data", "--format", "json", "--mongo", text, **options)


def test_imported_documents_keep_their_types(query):
    assert query('db.quakes.countDocuments({mag: {$gte: 3}, at: ISODate("2024-01-02")})').stdout == "4\n"
    assert query("db.quakes.find({}, {mag: 1}).sort({mag: -1}).limit(1)").stdout == '{"_id":9,"mag":4.5}\n'


def test_the_old_write_methods_work(query):
    script = """
        db.c.insert([{_id: 1, n: 1}, {_id: 2, n: 1}, {_id: 3, n: 1}])
        db.c.update({n: 1}, {$inc: {n: 1}}, {multi: true})
        db.c.update({_id: 4}, {n: 9}, true)
        db.c.remove({n: 2}, {justOne: true})
        db.c.bulkWrite([{deleteOne: {filter: {_id: 3}}}])
        db.c.renameCollection("d")
    """
    query(script)
    assert query("db.d.find()").stdout == '{"_id":2,"n":2}\n{"_id":4,"n":9}\n'


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("db.quakes.update({}, {$selOnInsert: {n: 1}})", "Did you mean $setOnInsert?"),
        ("db.quakes.remove({$isolated: 1})", "use a transaction"),
        ("db.quakes.find({mag: {$gtee: 1}})", "Did you mean $gte?"),
        ("db.quakes.insertMany([{_id: 10}, {_id: 1}])", "insertedCount: 1"),
        ("db.quakes.insertMany({_id: 10}, {_id: 11}, {_id: 12})", "one array"),
        ("db.quakes.insertOne({_id: 10}, {orderd: false})", "Did you mean ordered?"),
        ("db.quakes.update({}, {$set: {n: 1}}, {upsert: true}, {multi: true})", "all options in one object"),
        ("db.quakes.updateOne({}, {$set: {n: 1}}, false, true)", "at most 3 arguments"),
        ('db.quakes.findOneAndUpdate({}, {$set: {n: 1}}, {returnDocument: "new"})', "returnDocument"),
        ('db.quakes.find().hint("absent").count()', "hint"),
    ],
)
def test_a_mistake_fails_with_advice(query, text, advice):
    result = query(text, check=False)
    assert result.returncode != 0
    assert advice in result.stderr


def test_no_argument_makes_a_method_destroy_more_than_it_names(query):
    query("db.other.insertOne({_id: 1}); db.quakes.createIndex({mag: 1})")
    everything = "db.quakes.find(); db.quakes.getIndexes(); db.other.find()"
    before = query(everything).stdout
    for text, advice in [
        ('db.dropDatabase("other")', "takes no argument"),
        ('db.quakes.drop("mag_1")', "must be an object"),
        ('db.quakes.dropIndex("*")', "dropIndexes()"),
        ('db.quakes.renameCollection("other", {dropTarget: false})', "expected a boolean"),
        ("db.quakes.deleteOne({}, {limit: 0})", "no option 'limit'"),
        ("db.quakes.updateOne({}, {$set: {n: 1}}, {multi: true})", "no option 'multi'"),
        ("db.quakes.bulkWrite([{deleteOne: {filter: {}, multi: true}}])", "no option 'multi'"),
        ("db.quakes.updateMany(null, {$set: {n: 1}})", "needs a filter"),
        ("db.quakes.findOneAndDelete()", "needs a filter"),
    ]:
        assert advice in query(text, check=False).stderr, text
    assert query(everything).stdout == before
