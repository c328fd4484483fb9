"""How `query` spells values."""


def test_a_number_that_json_lacks_is_text_also_inside_a_collection(trefoil):
    script = """CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'};
        CREATE TABLE k.t (k double PRIMARY KEY, v list<float>);
        INSERT INTO k.t (k, v) VALUES (-Infinity, [NaN, 1]); SELECT * FROM k.t"""
    answer = trefoil("query", ":memory:", "--format", "json", "--cql", script)
    assert answer.stdout == '{"k":"-Infinity","v":["NaN",1.0]}\n'
