"""Places for an archive: a folder, and a bucket on loopback.

The bucket is moto's. `TREFOIL_TEST_S3` names another server's endpoint, which must accept the same credentials.
"""

import logging
import os
import secrets
import time

import boto3
import pytest
from moto.server import ThreadedMotoServer

KEY, SECRET = "dummy-key-id", "dummy-secret-key"


@pytest.fixture(scope="session")
def s3_endpoint():
    if endpoint := os.environ.get("TREFOIL_TEST_S3"):
        yield endpoint
        return
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def bucket(s3_endpoint, no_real_account, monkeypatch):
    """The URL of an empty one, which the variables of this process lead to."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    login = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    name = f"test-{secrets.token_hex(4)}"
    boto3.client("s3", endpoint_url=s3_endpoint, **login).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "archive")
    return f"{request.getfixturevalue('bucket')}/shops/north"


@pytest.fixture(scope="session")
def eventually():
    """`eventually(condition)` waits until that holds, and fails if it never does."""

    def wait(condition):
        for _ in range(1200):
            if condition():
                return
            time.sleep(0.05)
        pytest.fail("it never happened")

    return wait
