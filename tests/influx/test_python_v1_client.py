"""The Python client for version 1, unmodified."""

import pytest
from influxdb import InfluxDBClient
from influxdb.exceptions import InfluxDBClientError


@pytest.fixture
def client(influx):
    client = InfluxDBClient("127.0.0.1", influx.port, "anyone", influx.token, "legacy_client")
    client.create_database("legacy_client")
    yield client
    client.drop_database("legacy_client")
    client.close()


def reading(host, minute, load):
    return {
        "measurement": "cpu",
        "tags": {"host": host},
        "time": f"2024-03-04T00:0{minute}:00Z",
        "fields": {"load": load},
    }


def test_points_are_written_and_queried(client):
    assert client.write_points([reading("a", 0, 1.5), reading("a", 1, 2.5), reading("b", 0, 9.0)], time_precision="s")
    result = client.query("SELECT mean(load) FROM cpu WHERE host = $host", bind_params={"host": "a"})
    assert [point["mean"] for point in result.get_points()] == [2.0]
    assert client.get_list_measurements() == [{"name": "cpu"}]
    client.delete_series(measurement="cpu", tags={"host": "a"})
    assert client.get_list_series() == ["cpu,host=b"]


def test_a_client_that_compresses_can_query(influx, client):
    with InfluxDBClient("127.0.0.1", influx.port, "anyone", influx.token, "legacy_client", gzip=True) as packing:
        assert packing.write_points([reading("a", 0, 1.5)])
        assert [point["load"] for point in packing.query("SELECT load FROM cpu").get_points()] == [1.5]


def test_a_retention_policy_refuses_old_points(client):
    client.create_retention_policy("day", "1d", "1", default=True)
    assert [(policy["name"], policy["default"]) for policy in client.get_list_retention_policies()] == [
        ("autogen", False),
        ("day", True),
    ]
    with pytest.raises(InfluxDBClientError, match="points beyond retention policy"):
        client.write_points([reading("a", 0, 1.0)])
    assert client.write_points([reading("a", 0, 1.0)], retention_policy="autogen")
