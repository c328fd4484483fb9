"""Where a driver connects, and what it then offers."""

import contextlib
import socket
import threading

import pytest
from pymongo import MongoClient, monitoring


class Commands(monitoring.CommandListener):
    def __init__(self):
        self.sent = []

    def started(self, event):
        self.sent.append(event)

    def succeeded(self, event):
        pass

    failed = succeeded


def pump(source, sink):
    with contextlib.suppress(OSError), source, sink:
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def tunnel():
    """Gives its own port, and a function that names the port which it leads to."""

    def relay(port):
        with contextlib.suppress(OSError):
            while True:
                near, far = entrance.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (near, far), (far, near):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as entrance:
        yield entrance.getsockname()[1], lambda port: threading.Thread(target=relay, args=[port], daemon=True).start()
        entrance.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("is_replica_set", [False, True])
def test_through_a_tunnel_a_driver_stays_in_it_and_has_every_feature(serve, is_replica_set):
    commands = Commands()
    with tunnel() as (port, lead_to):
        flags = ["--replica-set", "rs0", "--advertise", f"127.0.0.1:{port}"] * is_replica_set
        url = f"mongodb://127.0.0.1:{port}/" + "?replicaSet=rs0" * is_replica_set
        with serve(":memory:", *flags) as server, MongoClient(url, event_listeners=[commands]) as client:
            lead_to(server.mongo_port)
            with client.shop.c.watch() as stream, client.start_session() as session:
                client.shop.c.insert_one({"_id": 1})
                session.with_transaction(lambda it: client.shop.c.insert_one({"_id": 2}, session=it))
                assert [stream.next()["documentKey"]["_id"] for _ in range(2)] == [1, 2]
                assert session.operation_time
            assert client.nodes == {event.connection_id for event in commands.sent} == {("127.0.0.1", port)}
            assert "txnNumber" in next(it.command for it in commands.sent if it.command_name == "insert")
            assert client.admin.command("isdbgrid", check=False)["ok"] == (not is_replica_set)
            status = client.admin.command("replSetGetStatus", check=False)
            assert status.get("set") == ("rs0" if is_replica_set else None)


def test_a_replica_set_needs_an_address_that_can_be_dialled(trefoil):
    for flags, advice in [([], "--advertise"), (["--advertise", "0.0.0.0:27017"], "HOST:PORT")]:
        assert advice in trefoil("serve", ":memory:", "--replica-set", "rs0", *flags, check=False).stderr
