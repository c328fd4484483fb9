"""`serve --datacenter`."""

from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import DCAwareRoundRobinPolicy, TokenAwarePolicy


def test_a_driver_that_names_its_data_center_finds_it(serve):
    profile = ExecutionProfile(load_balancing_policy=TokenAwarePolicy(DCAwareRoundRobinPolicy("eu-west")))
    options = {"execution_profiles": {EXEC_PROFILE_DEFAULT: profile}, "protocol_version": 4}
    with (
        serve(":memory:", "--datacenter", "eu-west") as server,
        Cluster(["127.0.0.1"], port=server.cql_port, **options) as cluster,
    ):
        session = cluster.connect()
        assert session.execute("SELECT data_center FROM system.local").one() == ("eu-west",)
        session.execute("CREATE KEYSPACE k WITH replication = {'class': 'NetworkTopologyStrategy'}")
        assert [host.datacenter for host in cluster.metadata.get_replicas("k", b"key")] == ["eu-west"]
