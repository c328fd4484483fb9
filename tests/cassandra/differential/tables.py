"""The tables that generated statements work on, and small domains of values that make writes collide."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

Domain = Callable[[Random], str]

# Longer than a key part may be, so that the engine shortens it.
LONG = "x" * 260


def one_of(*literals: object) -> Domain:
    return lambda random: str(random.choice(literals))


def several(brackets: str, *parts: Domain) -> Domain:
    def literal(random: Random) -> str:
        items = [[part(random) for part in parts] for _ in range(random.choice([0, 1, 1, 2, 2, 3]))]
        # Cassandra picks at random among a map literal's repeated keys.
        items = list({item[0]: item for item in items}.values()) if len(parts) > 1 else items
        return brackets[0] + ", ".join(": ".join(item) for item in items) + brackets[1]

    return literal


SMALL = one_of(-1, 0, 1, 2, 3)
WORD = one_of("''", "'a'", "'b'", "'B'", "'é'", "'ab'")
LONG_WORD = one_of("'a'", "'x'", "'y'", *(f"'{LONG}{end}'" for end in ("", "a", "b", "c", "d")))
POINT = one_of("{x: 1}", "{x: 1, y: 'a'}", "{y: 'b'}", "{x: 2, y: null}", "{x: -1, y: ''}")
PAIR = one_of("(1, 'a')", "(1, 'b')", "(null, 'a')", "(0, '')", "(2, null)")
FRACTION = one_of("-1.5", "0", "0.25", "2", "100.5")
TIMEUUID = one_of(
    "50554d6e-29bb-11e5-b345-feff819cdc9f",
    "50554d6e-29bb-11e5-0045-feff819cdc9f",
    "00000001-29bc-11e5-8000-000000000000",
    "ffffffff-29ba-11e5-7f7f-7f7f7f7f7f7f",
)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    value: Domain
    # For a collection that is not frozen: its elements, and a map's keys.
    element: Domain = SMALL
    key: Domain = SMALL
    static: bool = False

    @property
    def kind(self) -> str:
        """`list`, `set`, `map`, `point` or `counter`; otherwise `single`."""
        head = self.type.split("<")[0]
        return head if head in ("list", "set", "map", "point", "counter") else "single"


@dataclass(frozen=True)
class Table:
    name: str
    partition: list[Column]
    clustering: list[Column]
    others: list[Column]
    descending: set[str] = field(default_factory=set)
    indexes: list[str] = field(default_factory=list)
    # Conditions and counters take the server's time, so their tables get no chosen timestamps.
    server_timed: bool = False
    # The share of writes that are deletes of a short range, beyond those that every table gets.
    range_deletes: float = 0

    def definitions(self) -> list[str]:
        columns = self.partition + self.clustering + self.others
        body = ", ".join(f"{c.name} {c.type}{' STATIC' * c.static}" for c in columns)
        key = ", ".join([f"({', '.join(c.name for c in self.partition)})", *(c.name for c in self.clustering)])
        order = ", ".join(f"{c.name} {'DESC' if c.name in self.descending else 'ASC'}" for c in self.clustering)
        options = f" WITH CLUSTERING ORDER BY ({order})" if order else ""
        table = f"CREATE TABLE {self.name} ({body}, PRIMARY KEY ({key})){options}"
        return [table, *(f"CREATE INDEX ON {self.name} {index}" for index in self.indexes)]


K, A, B = (Column(name, "int", SMALL) for name in "kab")
V = Column("v", "int", SMALL)
T = Column("t", "text", WORD)
L = Column("l", "list<int>", several("[]", SMALL))
S = Column("s", "set<text>", several("{}", WORD), element=WORD)
M = Column("m", "map<int, text>", several("{}", SMALL, WORD), element=WORD)
U = Column("u", "point", POINT)
F = Column("f", "frozen<set<int>>", several("{}", SMALL))
SV = Column("sv", "int", SMALL, static=True)
SM = Column("sm", "map<int, text>", several("{}", SMALL, WORD), element=WORD, static=True)
SL = Column("sl", "list<int>", several("[]", SMALL), static=True)

TYPES = ["CREATE TYPE point (x int, y text)"]
TABLES = [
    Table("plain", [K], [], [V, T, L, S, M, U, F]),
    Table("wide", [K], [A, B], [V, T, L, S, M, U, SV, SM, SL]),
    Table("mixed", [K, Column("j", "text", one_of("'a'", "''"))], [A, B], [V, S, SV], descending={"a"}),
    Table(
        "long",
        [Column("k", "text", one_of("'a'", f"'{LONG}'"))],
        [Column("a", "text", LONG_WORD), Column("b", "text", LONG_WORD)],
        [V, Column("s", "set<text>", several("{}", LONG_WORD), element=LONG_WORD)],
        descending={"b"},
        indexes=["(v)"],
    ),
    Table(
        "typed",
        [Column("k", "frozen<tuple<int, text>>", PAIR)],
        [Column("a", "decimal", FRACTION), Column("b", "timeuuid", TIMEUUID), Column("c", "frozen<point>", POINT)],
        [V, Column("s", "set<frozen<point>>", several("{}", POINT), element=POINT)],
        descending={"b", "c"},
    ),
    Table("classic", [K], [A], [V, T, L, S, M, SV], indexes=["(v)", "(s)", "(l)", "(KEYS(m))", "(ENTRIES(m))", "(sv)"]),
    Table(
        "attached", [K], [A], [V, T, S, M], indexes=[f"{on} USING 'sai'" for on in ("(v)", "(t)", "(s)", "(m)", "(a)")]
    ),
    Table(
        "ranged",
        [Column("k", "int", one_of(1))],
        [Column("a", "int", one_of(*range(-40, 300, 9))), B],
        [V, SV],
        descending={"b"},
        range_deletes=0.4,
    ),
    Table("guarded", [K], [A], [V, T, L, S, M, U, SV], server_timed=True),
    Table(
        "counted",
        [K],
        [A],
        [Column(name, "counter", SMALL, static=name == "sn") for name in ("n", "sn")],
        server_timed=True,
    ),
]
