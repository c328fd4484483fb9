"""The web console in Chromium. `TREFOIL_SCREENSHOTS=FOLDER` keeps a picture of each view."""

import base64
import concurrent.futures
import http.client
import json
import os

import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure

MARKUP = "<img src=x onerror=document.title='ran'><script>document.title='ran'</script>"


def photograph(page, name):
    if folder := os.environ.get("TREFOIL_SCREENSHOTS"):
        page.browser.save_screenshot(f"{folder}/{name}.png")


def keys_of_first_record(page):
    page.press("keys", "#results")
    page.wait(lambda: page.all("#record[open]"))
    return page.rows("#record tbody")


def test_a_collection_shows_as_a_table_and_a_tree_and_a_document_shows_its_keys(visit):
    page = visit()
    page.browse("iot.devices")
    assert page.rows("#results")[:2] == [["", "_id", "floor", "tags"], ["keys", "attic", "0", '["air","attic"]']]
    keys = keys_of_first_record(page)
    assert [meaning for *_, meaning in keys[1:]] == ['tags "air" -> _id "attic"', 'tags "attic" -> _id "attic"']
    assert all(b"attic" in bytes.fromhex(stored) for _, stored, *_ in keys)
    photograph(page, "keys")
    page.press("Close")
    page.press("Tree")
    page.all("#results summary")[1].click()
    page.shows("#results details[open]", "floor: 1")


def test_a_bucket_shows_as_a_chart_and_a_point_shows_its_chunk(visit):
    page = visit()
    page.browse("default.readings")
    assert [line.get_attribute("d").count(",") - 1 for line in page.all("#results svg path")] == [192] * 3
    assert "room=cellar" in page.text("#results .legend")
    photograph(page, "console")
    page.press("Table")
    assert [meaning for key, *_, meaning in keys_of_first_record(page) if " chunk " in key] != []
    assert all(it.startswith(page.address) for it in requests(page))


def requests(page):
    return page.browser.execute_script("return performance.getEntriesByType('resource').map(it => it.name)")


def test_a_row_shows_a_key_for_each_element(visit):
    page = visit()
    page.browse("iot.alerts")
    page.run("cql", page.all("#text")[0].get_attribute("value").replace("LIMIT 100", "WHERE device = 'attic'"))
    meanings = [meaning.split(":")[0] for *_, meaning in keys_of_first_record(page)]
    assert meanings[1:] == ['element tags["new"]', 'element tags["urgent"]']


def test_each_language_runs_and_errors_are_shown(visit):
    page = visit()
    page.run("mongo", "db.devices.countDocuments({floor: {$gt: 0}})", database="iot")
    assert page.text("#results .value") == "2"
    page.run("mongo", "db.big.insertOne({_id: NumberLong('9007199254740993')}); db.big.find()")
    assert page.rows("#results")[-1] == ["9007199254740993"]
    page.run("cql", "SELECT note FROM iot.alerts WHERE device = 'cellar'")
    assert page.rows("#results") == [["note"], ["damp"]]
    page.run("flux", 'from(bucket: "readings") |> range(start: 0) |> group() |> count() |> keep(columns: ["_value"])')
    assert page.rows("#results")[1][-1] == "576"
    page.run("influxql", "SELECT mean(temp) FROM air GROUP BY time(6h), room fill(none)", bucket="readings")
    assert len(page.all("#results svg path")) == 3
    page.run("cql", "SELECT * FROM iot.missing")
    assert "missing" in page.text("#results .error")


def test_a_long_answer_is_cut_and_says_so(visit):
    page = visit()
    page.run("flux", 'import "generate" generate.from(count: 10001, fn: (n) => n, start: 2026-01-01, stop: 2026-01-02)')
    assert "cut off" in page.text("#results .error")
    assert "10,000 records" in page.text("#results")


def test_storage_follows_sizes_expiry_and_snapshots(visit):
    page = visit()
    page.press("Storage")

    def listed(name):
        return next((row[2:] for row in page.rows("#sizes") if row[1] == name), [""] * 5)

    def snapshots():
        return int(page.text("#figures > :nth-child(3) strong"))

    # The keys of three documents, and of their counters.
    page.wait(lambda: listed("iot.devices")[1] == "4")
    assert listed("iot.devices.tags_1")[:2] == ["index", "6"]
    assert listed("iot.alerts")[3] == "1" and listed("iot.alerts")[4].startswith("in ")
    with MongoClient(port=page.server.mongo_port) as client, client.start_session() as session:
        client.iot.devices.insert_one({"_id": "shed"})
        with session.start_transaction():
            client.iot.devices.find_one(session=session)
            page.wait(lambda: listed("iot.devices")[1] == "5" and snapshots() > 0)
            photograph(page, "storage")
        page.wait(lambda: snapshots() == 0)


def test_stored_text_stays_text(visit, trefoil, database):
    name = MARKUP + '").drop();//'
    trefoil("import", database, "-", "--collection", f"iot.{name}", stdin=json.dumps({"_id": MARKUP, MARKUP: [MARKUP]}))
    tag = MARKUP.replace(" ", r"\ ").replace("=", r"\=")
    trefoil("import", database, "-", "--bucket", '${x}"<b>', stdin=f"m,t={tag} v=1 1")
    page = visit()
    page.browse(f"iot.{name}")
    assert page.rows("#results") == [["", "_id", MARKUP], ["keys", MARKUP, json.dumps([MARKUP])]]
    assert MARKUP in keys_of_first_record(page)[0][-1]
    page.press("Close")
    page.browse('default.${x}"<b>')
    assert MARKUP in page.text("#results .legend")
    page.press("Storage")
    page.shows("#sizes", name)
    assert page.all("main img, aside img, dialog img, body script, b") == []
    assert page.browser.title == "Trefoil"


def test_logins_and_rights_hold(visit, trefoil, database):
    trefoil("user", "add", database, "viewer", "--read", "database:iot", stdin="pässword")
    token = trefoil("token", "add", database, "--read", "bucket:readings").stdout.strip()
    page = visit()
    page.log_in("viewer", "wrong")
    page.shows("#login", "not right")
    assert page.text("#objects") == ""
    page.log_in("viewer", "pässword")
    page.wait(lambda: not page.all("#login[open]"))
    assert [it.text for it in page.all("#objects button")] == ["iot.devices"]
    page.run("mongo", "db.devices.deleteMany({})", database="iot")
    assert "not authorized" in page.text("#results .error")
    page.press("Log in", "header")
    page.log_in("", token)
    page.wait(lambda: not page.all("#login[open]"))
    assert [it.text for it in page.all("#objects button")] == ["default.readings"]


def test_a_live_request_is_shown_as_text_and_stopped_by_those_who_may(visit, trefoil, database):
    for user in ("ann", "bob"):
        trefoil("user", "add", database, user, "--read", "database:iot", stdin="word")
    endless = [*[{"$set": {"n": {"$range": [0, 1000]}}}, {"$unwind": "$n"}] * 4, {"$count": "n"}]
    page = visit()

    def call_as_bob(name, **arguments):
        connection = http.client.HTTPConnection("127.0.0.1", page.server.influx_port, timeout=60)
        login = base64.b64encode(b"bob:word").decode()
        connection.request("POST", f"/console/{name}", json.dumps(arguments), {"Authorization": f"Basic {login}"})
        response = connection.getresponse()
        return response.status, json.load(response)

    page.log_in("ann", "word")
    page.wait(lambda: not page.all("#login[open]"))
    with (
        concurrent.futures.ThreadPoolExecutor(1) as pool,
        MongoClient(port=page.server.mongo_port, username="ann", password="word", timeoutMS=60_000) as client,
    ):
        query = pool.submit(client.iot.command, "aggregate", "devices", comment=MARKUP, pipeline=endless, cursor={})
        page.press("Requests")
        page.shows("#live", MARKUP)
        number, protocol, user, *_ = next(row for row in page.rows("#live") if MARKUP in row[-1])
        assert (protocol, user, page.all("main img, main script")) == ("mongo", "ann", [])
        photograph(page, "requests")
        assert call_as_bob("requests") == (200, [])
        assert call_as_bob("stop", number=int(number))[0] == 403
        page.browser.execute_script("document.getElementById(arguments[0]).click()", f"stop-{number}")
        with pytest.raises(OperationFailure, match="stopped"):
            query.result()
    page.shows("#live", "No request is running")


def test_without_a_login_only_the_consoles_own_page_may_call(serve):
    with serve(":memory:") as server:
        own = f"127.0.0.1:{server.influx_port}"
        rebound = f"pages.example:{server.influx_port}"
        for origin, host, status in [(own, own, 200), ("pages.example", own, 403), (rebound, rebound, 403)]:
            connection = http.client.HTTPConnection("127.0.0.1", server.influx_port, timeout=60)
            connection.request("POST", "/console/overview", "{}", {"Origin": f"http://{origin}", "Host": host})
            assert connection.getresponse().status == status


def test_the_server_says_where_the_console_is_and_it_browses_all_of_time(visit, trefoil, database):
    trefoil("import", database, "-", "--bucket", "ages", "--precision", "s", stdin="air t=1 -99\nair t=2 8000000000")
    page = visit()
    assert f"Web console: {page.address}\n" in page.server.log.read_text()
    page.browse("default.ages")
    page.shows("#results", "2 records")
