"""Clients of all three protocols, quick to connect, since these tests start many servers."""

import contextlib
import http.client
import json
import urllib.parse

import pytest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from pymongo import MongoClient
from pymongo.errors import ServerSelectionTimeoutError


class Clients(contextlib.ExitStack):
    def __init__(self, server, user=None, password=None, token=None):
        super().__init__()
        self.server, self.token = server, token
        login = {"username": user, "password": password} if user else {}
        # The driver gives up on a killed server soon, but is patient with a new one.
        mongo = MongoClient("127.0.0.1", server.mongo_port, serverSelectionTimeoutMS=100, **login)
        self.mongo = self.enter_context(mongo)
        for _ in range(600):
            with contextlib.suppress(ServerSelectionTimeoutError):
                mongo.admin.command("ping")
                break
        cluster = Cluster(
            ["127.0.0.1"],
            port=server.cql_port,
            protocol_version=4,
            auth_provider=PlainTextAuthProvider(user, password) if user else None,
            schema_metadata_enabled=False,
            token_metadata_enabled=False,
            connect_timeout=60,
            control_connection_timeout=60,
        )
        self.callback(cluster.shutdown)
        self.cql = cluster.connect().execute

    def http(self, method, path, body=None, **parameters):
        """The answer's JSON, if it has any. A refusal raises `ValueError`."""
        headers = {"Authorization": f"Token {self.token}"} if self.token else {}
        body = json.dumps(body) if isinstance(body, dict) else body and body.encode()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.influx_port, timeout=60)) as client:
            client.request(method, f"{path}?{urllib.parse.urlencode(parameters)}", body, headers)
            response = client.getresponse()
            text = response.read()
        if response.status >= 300:
            raise ValueError(f"{response.status}: {text}")
        return json.loads(text) if text else None

    def influxql(self, database, query):
        """The rows of every series."""
        (result,) = self.http("POST", "/query", db=database, q=query, epoch="ns")["results"]
        assert "error" not in result, result
        return [row for series in result.get("series", []) for row in series.get("values", [])]


@pytest.fixture(scope="session")
def clients():
    """`with clients(server, user, password, token) as client:` gives `.mongo`, `.cql`, `.http` and `.influxql`."""
    return Clients
