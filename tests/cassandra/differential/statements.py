"""Generates CQL statements. Most are valid, and some are not, since refusals must agree too."""

from __future__ import annotations

from random import Random

from tables import SMALL, WORD, Column, Table

COMPARISONS = ["<", "<=", ">", ">="]


class Generator:
    def __init__(self, random: Random, table: Table) -> None:
        self.random, self.table = random, table
        self.counts = table.others[0].kind == "counter"
        # Write times drift upwards, with enough jitter to arrive out of order and to tie.
        self.clock = 1000.0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, columns: list[Column]) -> list[Column]:
        return self.random.sample(columns, self.random.randint(1, min(3, len(columns))))

    def value(self, column: Column) -> str:
        return "null" if self.chance(0.1) else column.value(self.random)

    def statement(self) -> str:
        self.clock += 0.2
        if self.chance(0.45):
            return self.select()
        if self.chance(0.08) and not self.counts:
            partition = self.partition(many=False)
            # A list's order after two appends in one batch is undefined, and so is left out.
            members = [self.write(partition, in_batch=number > 0) for number in range(self.random.randint(2, 3))]
            return f"BEGIN BATCH {'; '.join(members)}; APPLY BATCH"
        return self.write(self.partition(many=True), in_batch=False)

    def using(self, ttl: bool) -> str:
        parts = [] if self.table.server_timed else [f"TIMESTAMP {int(self.clock) + self.random.randint(-6, 6)}"]
        # TTLs lie far apart, so that a tie between them never depends on the second it was written in.
        if ttl and not self.counts and self.chance(0.1):
            parts.append(f"TTL {100_000 * self.random.randint(1, 3000)}")
        return f" USING {' AND '.join(parts)}" if parts else ""

    def exact(self, column: Column, many: bool) -> str:
        if many and self.chance(0.12):
            values = (column.value(self.random) for _ in range(self.random.choice([0, 1, 2, 2, 3])))
            return f"{column.name} IN ({', '.join(values)})"
        return f"{column.name} = {column.value(self.random)}"

    def partition(self, many: bool) -> list[str]:
        return [self.exact(column, many) for column in self.table.partition]

    def slice(self) -> list[str]:
        depth = self.random.randint(0, len(self.table.clustering))
        relations = [self.exact(column, many=True) for column in self.table.clustering[:depth]]
        rest = self.table.clustering[depth:]
        for operators in (["<", "<="], [">", ">="]) if rest else ():
            if self.chance(0.5):
                columns = rest[: self.random.randint(1, len(rest))]
                names, values = ", ".join(c.name for c in columns), ", ".join(c.value(self.random) for c in columns)
                shape = "({}) {} ({})" if len(columns) > 1 else "{} {} {}"
                relations.append(shape.format(names, self.random.choice(operators), values))
        return relations

    def write(self, partition: list[str], in_batch: bool) -> str:
        table, roll = self.table, self.random.random()
        if table.range_deletes and self.chance(table.range_deletes):
            first = table.clustering[0]
            start = int(first.value(self.random))
            bounds = [f"{first.name} >= {start}", f"{first.name} < {start + self.random.randint(1, 30)}"]
            return f"DELETE FROM {table.name}{self.using(False)} WHERE {' AND '.join(partition + bounds)}"
        columns = self.some([c for c in table.others if not (in_batch and c.kind == "list")])
        names_row = not all(column.static for column in columns) or self.chance(0.05)
        if roll < 0.3 and not self.counts:
            keys = [relation.split(" = ") for relation in partition]
            keys = keys if all(len(key) == 2 for key in keys) else [r.split(" = ") for r in self.partition(many=False)]
            keys += [[c.name, c.value(self.random)] for c in table.clustering if names_row]
            names, values = zip(*keys, *([c.name, self.value(c)] for c in columns), strict=True)
            guard = " IF NOT EXISTS" if table.server_timed and self.chance(0.5) else ""
            return (
                f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({', '.join(values)}){guard}{self.using(True)}"
            )
        where = " AND ".join(partition + [self.exact(column, many=True) for column in table.clustering if names_row])
        # What a deleted counter does next is undefined in Cassandra.
        if roll < 0.8 or self.counts:
            changes = ", ".join(change for column in columns for change in self.assignments(column))
            return f"UPDATE {table.name}{self.using(True)} SET {changes} WHERE {where}{self.condition()}"
        if roll < 0.92:
            places = ", ".join(self.place(column) for column in columns)
            return f"DELETE {places} FROM {table.name}{self.using(False)} WHERE {where}{self.condition()}"
        return f"DELETE FROM {table.name}{self.using(False)} WHERE {' AND '.join(partition + self.slice())}{self.condition()}"

    def place(self, column: Column) -> str:
        part = {
            "list": f"[{self.random.randint(0, 2)}]",
            "set": f"[{column.element(self.random)}]",
            "map": f"[{column.key(self.random)}]",
            "point": self.random.choice([".x", ".y"]),
        }.get(column.kind, "")
        return column.name + part * self.chance(0.6)

    def assignments(self, column: Column) -> list[str]:
        name, value, random = column.name, column.value, self.random
        if column.kind == "counter":
            return [f"{name} = {name} {random.choice('+-')} {random.randint(0, 9)}"]
        if column.kind == "single" or self.chance(0.2):
            return [f"{name} = {self.value(column)}"]
        element = "null" if self.chance(0.15) else column.element(random)
        choices = {
            "point": [f"{name}.x = {random.choice([SMALL(random), 'null'])}", f"{name}.y = {WORD(random)}"],
            "set": [f"{name} = {name} + {value(random)}", f"{name} = {name} - {value(random)}"],
            "map": [
                f"{name} = {name} + {value(random)}",
                f"{name} = {name} - {{{column.key(random)}}}",
                f"{name}[{column.key(random)}] = {element}",
            ],
            "list": [
                f"{name} = {name} + {value(random)}",
                f"{name} = {value(random)} + {name}",
                f"{name} = {name} - {value(random)}",
                f"{name}[{random.randint(0, 2)}] = {element}",
            ],
        }[column.kind]
        return random.sample(choices, 2 if self.chance(0.15) else 1)

    def condition(self) -> str:
        if not self.table.server_timed or self.counts or self.chance(0.4):
            return ""
        if self.chance(0.25):
            return " IF EXISTS"
        return " IF " + " AND ".join(
            self.test(column, is_condition=True) for column in self.some(self.table.others)[:2]
        )

    def test(self, column: Column, is_condition: bool) -> str:
        name, random = column.name, self.random
        if column.kind in ("single", "counter") or (is_condition and self.chance(0.3)):
            if self.chance(0.1):
                return f"{name} IN ({column.value(random)}, {column.value(random)})"
            operator = random.choice(["=", "=", "=", *COMPARISONS, *["!="] * is_condition])
            value = self.value(column) if is_condition else column.value(random)
            # Ordering against null is an error, but only if no other condition fails first, and their order is undefined.
            return f"{name} {'=' if is_condition and value in ('null', '{}', '[]') else operator} {value}"
        contains = f"{name} CONTAINS {column.element(random)}"
        choices = {
            "map": [
                contains,
                f"{name} CONTAINS KEY {column.key(random)}",
                f"{name}[{column.key(random)}] = {WORD(random)}",
            ],
            "list": [contains, *[f"{name}[{random.randint(0, 2)}] = {SMALL(random)}"] * is_condition],
            "point": [f"{name}.x = {SMALL(random)}" if is_condition else f"{name} = {column.value(random)}"],
        }.get(column.kind, [contains])
        return random.choice(choices)

    def selector(self, column: Column) -> str:
        name, random = column.name, self.random
        key = column.element if column.kind == "set" else column.key
        choices = [name, name, f"toJson({name})"]
        if not self.table.server_timed:
            choices += [f"writetime({name})", f"maxwritetime({name})"]
        if column.kind in ("set", "map"):
            choices += [f"{name}[{key(random)}]", f"{name}[{key(random)}..]", f"{name}[..{key(random)}]"]
        if column.kind == "point":
            choices += [f"{name}.x", f"{name}.y"]
        return random.choice(choices)

    def select(self) -> str:
        table, random = self.table, self.random
        relations, tail = [], ""
        has_partition = self.chance(0.4 if table.indexes else 0.75)
        if has_partition:
            relations += self.partition(many=True)
        elif self.chance(0.15):
            columns, values = (
                ", ".join(parts) for parts in zip(*((c.name, c.value(random)) for c in table.partition), strict=True)
            )
            relations.append(f"token({columns}) {random.choice(COMPARISONS)} token({values})")
        if self.chance(0.7 if has_partition else 0.2):
            relations += self.slice()
        is_filtered = self.chance(0.7 if table.indexes else 0.2)
        if is_filtered:
            relations += [self.test(c, is_condition=False) for c in self.some(table.others + table.clustering[-1:])[:2]]

        roll, keys = random.random(), [column.name for column in table.partition + table.clustering]
        if roll < 0.5:
            selectors = "JSON *" if self.chance(0.1) else "*"
        elif roll < 0.8:
            selectors = ", ".join(keys * self.chance(0.7) + [self.selector(c) for c in self.some(table.others)])
        elif roll < 0.87:
            selectors = "DISTINCT " + ", ".join(c.name for c in table.partition + [c for c in table.others if c.static])
        else:
            first = table.others[0].name
            selectors = f"{', '.join(keys)}, count(*), min({first}), max({first}), sum({first}), avg({first})"
            if self.chance(0.7):
                tail += f" GROUP BY {', '.join(keys[: random.randint(len(table.partition), len(keys))])}"
        if table.clustering and self.chance(0.3 if has_partition else 0.02):
            flip = self.chance(0.7)
            order = table.clustering[: random.randint(1, len(table.clustering))]
            tail += " ORDER BY " + ", ".join(
                f"{c.name} {'DESC' if (c.name in table.descending) != flip else 'ASC'}" for c in order
            )
        if self.chance(0.12):
            tail += f" PER PARTITION LIMIT {random.randint(1, 3)}"
        if self.chance(0.2):
            tail += f" LIMIT {random.randint(1, 8)}"
        if self.chance(0.65 if is_filtered or not has_partition else 0.05):
            tail += " ALLOW FILTERING"
        where = f" WHERE {' AND '.join(relations)}" if relations else ""
        return f"SELECT {selectors} FROM {table.name}{where}{tail}"
