"""Seeded points, and InfluxQL statements about them.

The statements keep clear of InfluxDB 1.6's faults and of answers that it leaves to chance. Each such
place is marked `1.6:` here and listed in docs/compatibility/influxdb.md.
"""

import dataclasses
import random

# 2024-03-09T12:00:00Z. The points span the night on which clocks in the United States went forward, and
# the Monday on which InfluxDB starts a new shard.
START, HOUR = 1709985600, 3600
SPAN = 48 * HOUR

SERIES = ["host=a,zone=east", "host=b,zone=east", "host=c,zone=west", "host=d", "zone=west"]
NUMBERS, OTHERS = ["load", "jobs"], ["state", "up"]
WORDS = ["idle", "busy", "down"]
TAG_TESTS = [
    "host = 'a'",
    "host != 'b'",
    "host = ''",
    "zone != ''",
    "zone = 'east'",
    "zone::tag = 'west'",
    "host =~ /a|c/",
    "host !~ /^[bd]$/",
    "zone =~ /.*/",
    "zone =~ /st$/",
    "rack = 'r1'",
    "rack != 'r1'",
]
FIELD_TESTS = [
    "0 < load",
    "load <= 12.5",
    "jobs >= 3",
    "jobs != 5",
    "jobs % 2 = 0",
    "load * 2 < jobs",
    "state = 'idle'",
    "state != 'busy'",
    "state =~ /d/",
    "up = true",
    "up != true",
]


def lines(chance: random.Random) -> str:
    """`cpu` and `gpu` never have two series at one time; the series of `net` report together."""
    out = []
    for measurement in ["cpu", "gpu", "net"]:
        for number, tags in enumerate(SERIES):
            shift = 0 if measurement == "net" else 7 * number + 1
            for step in sorted(chance.sample(range(SPAN // 1200), chance.randint(5, 90))):
                fields = {
                    # Multiples of a power of two add up exactly, in any order.
                    "load": chance.randint(-20_000, 40_000) / 1024,
                    "jobs": f"{chance.randint(-3, 12)}i",
                    "state": f'"{chance.choice(WORDS)}"',
                    "up": chance.choice(["true", "false"]),
                }
                kept = chance.sample(sorted(fields), chance.choice([1, 3, 4, 4]))
                values = ",".join(f"{name}={fields[name]}" for name in kept)
                out.append(f"{measurement},{tags} {values} {START + step * 1200 + shift}\n")
    # A reading a minute, so that chunks list the sums of their hours.
    for number, tags in enumerate(SERIES[:3]):
        for step in range(SPAN // 120):
            values = f"load={chance.randint(-2000, 4000) / 4},jobs={chance.randint(0, 900)}i"
            out.append(f"dense,{tags} {values} {START + step * 60 + number}\n")
    chance.shuffle(out)
    return "".join(out)


@dataclasses.dataclass
class Generator:
    chance: random.Random

    def pick(self, *choices: str) -> str:
        return self.chance.choice(choices)

    def sometimes(self, share: float, text: str) -> str:
        return text if self.chance.random() < share else ""

    def statement(self) -> str:
        kinds = [self.raw, self.aggregate, self.selector, self.transformation, self.nested, self.listing]
        kinds += [self.dense, self.first_series]
        return " ".join(self.chance.choices(kinds, [3, 6, 3, 3, 3, 2, 2, 1])[0]().split())

    def condition(self, tests: list[str], depth: int = 2) -> str:
        if depth == 0 or self.chance.random() < 0.6:
            return self.pick(*tests)
        return f"({self.condition(tests, depth - 1)} {self.pick('AND', 'OR')} {self.condition(tests, depth - 1)})"

    def where(self, *, bounded: bool, tests: list[str] = TAG_TESTS + FIELD_TESTS, on_the_hour: bool = False) -> str:
        start = START + self.chance.randint(-6, 70) * 1200 + self.chance.choice([0, 0, 1, 500])
        stop = start + self.chance.randint(1, 100) * 1200
        since = f">= {start - start % HOUR}s" if on_the_hour else f"{self.pick('>', '>=')} {start}s"
        parts = [
            self.sometimes(1 if bounded else 0.5, f"time {since}"),
            self.sometimes(1 if bounded else 0.5, f"time {self.pick('<', '<=')} {stop * 1000}ms"),
            self.sometimes(0.5, self.condition(tests)),
        ]
        return f"WHERE {' AND '.join(filter(None, parts))}" if any(parts) else ""

    def tags(self, *, one_series: bool = False) -> str:
        return self.pick("*", "host, zone") if one_series else self.pick("", "", "host", "zone", "*", "/^h/", "rack")

    def fill(self, tags: str, *, numbers: bool = True) -> str:
        # 1.6: fill(previous) leaks from one series into the next.
        fills = ["null", "none", "linear", *([] if tags else ["previous"]), *(["0", "-2.5"] if numbers else [])]
        return self.sometimes(0.6, f"fill({self.pick(*fills)})")

    def windows(self) -> tuple[str, str]:
        """The arguments of `time()`, and a `tz` clause."""
        if self.chance.random() < 0.2:
            # 1.6: across a clock change, an offset or a width that does not divide the day goes wrong.
            return self.pick("20m", "1h", "3h", "1d"), f"tz('{self.pick('America/New_York', 'Asia/Kolkata')}')"
        return self.pick("20m", "50m", "1h", "3h", "1d") + self.sometimes(0.3, self.pick(", 7m", ", -25m", ", 4h")), ""

    def ending(self) -> str:
        limit = self.sometimes(0.3, f"LIMIT {self.chance.choice([1, 2, 3, 5, 9])} {self.sometimes(0.4, 'OFFSET 2')}")
        return f"{self.sometimes(0.2, 'ORDER BY time DESC')} {limit}"

    def arithmetic(self, left: str, right: str) -> str:
        # 1.6: abs() of an integer is wrong.
        shape = self.pick(
            "L + R", "L * 2 - 1", "L / R", "(L + 1.5) * R", "L % 4", "-L", "round(L)", "pow(L, 2)", "sin(L)"
        )
        return shape.replace("L", left).replace("R", right)

    def call(self) -> str:
        if self.chance.random() < 0.2:
            return f"{self.pick('count', 'first', 'last')}({self.pick(*OTHERS)})"
        return self.numeric_call()

    def numeric_call(self) -> str:
        # 1.6: a percentile picks among equal values by an unstable sort, and `jobs` has many.
        names = ["count", "sum", "mean", "min", "max", "first", "last", "median", "spread", "stddev"]
        shape = self.pick(*(f"{name}(F)" for name in names), "percentile(load, 75)", "count(distinct(F))")
        return shape.replace("F", self.pick(*NUMBERS))

    def query(self, fields: str, source: str, tags: str, *, windowed: bool) -> str:
        grouping, zone = tags and f"GROUP BY {tags}", ""
        if windowed:
            windows, zone = self.windows()
            # 1.6: fill() puts its number in columns of tags, strings and booleans.
            has_others = any(name in fields for name in ["host", "zone", "(*)", *OTHERS])
            grouping = f"GROUP BY time({windows}){tags and ', '}{tags} {self.fill(tags, numbers=not has_others)}"
        # 1.6: top() and bottom() ignore DESC, and apply LIMIT to the points that they choose from.
        # 1.6: DESC adds a stray window at a clock change, and dates an integral at the end of the range.
        is_plain = fields.startswith(("top", "bottom", "integral")) or "New_York" in zone
        ending = "" if is_plain else self.ending()
        return f"SELECT {fields} FROM {source} {self.where(bounded=windowed)} {grouping} {ending} {zone}"

    def source(self, *, ties: bool = False) -> tuple[str, str]:
        """What to read and the tags to group by. 1.6: points of one time and group come in any order."""
        source = self.pick("cpu", "cpu", "net", "cpu, gpu", "/^.pu$/")
        return source, self.tags(one_series=source == "net" and not ties)

    def raw(self) -> str:
        names = self.chance.sample([*NUMBERS, *OTHERS, "host", "absent"], self.chance.randint(1, 4))
        computed = self.arithmetic(self.pick(*NUMBERS), self.pick(*NUMBERS))
        fields = self.pick("*", "*::field", "/^(l|z)/", ", ".join(names), computed, f"{computed} AS it, state")
        return self.query(fields, *self.source(), windowed=False)

    def aggregate(self) -> str:
        fields = self.pick(
            self.call(),
            self.call(),
            f"{self.call()}, {self.call()}",
            self.arithmetic(self.numeric_call(), self.numeric_call()),
            f"{self.pick('mean', 'count', 'last', 'sum')}({self.pick('*', '/o/')})",
            # 1.6: the mode of other types breaks a tie by an unstable sort.
            "mode(up)",
        )
        ties = "percentile" not in fields
        return self.query(fields, *self.source(ties=ties), windowed=self.chance.random() < 0.7)

    def selector(self) -> str:
        shapes = ["min(F)", "max(F)", "first(F)", "last(F)", "top(F, 3)", "bottom(F, 2)", "top(F, host, 2)"]
        # 1.6: a window with too few points for a percentile below 50 ends the answer.
        call = self.pick(*shapes, "percentile(load, 60)").replace("F", self.pick(*NUMBERS))
        fields = call + self.sometimes(0.6, self.pick(", zone", ", state", ", up, host"))
        return self.query(fields, *self.source(), windowed=self.chance.random() < 0.4)

    def transformation(self) -> str:
        shape = self.pick(
            "derivative(F)",
            "derivative(F, 1h)",
            "non_negative_derivative(F, 1m)",
            "difference(F)",
            "non_negative_difference(F)",
            "cumulative_sum(F)",
            "moving_average(F, 3)",
            "elapsed(F, 1s)",
            "exponential_moving_average(F, 3)",
        )
        windowed = self.chance.random() < 0.6
        if self.chance.random() < 0.1:
            # 1.6: integral() gives its series in any order, and cuts integers wrongly at a window's edge.
            return self.query(
                f"integral({'load' if windowed else self.pick(*NUMBERS)}, 1m)", "cpu", "", windowed=windowed
            )
        fields = shape.replace("F", self.numeric_call() if windowed else self.pick(*NUMBERS))
        return self.query(fields, *self.source(), windowed=windowed)

    def nested(self) -> str:
        inner_tags, windowed = self.pick("", "host", "*"), self.chance.random() < 0.5
        fields = self.pick("max(v)", "sum(v)", "mean(v), count(v)", "median(v)", *([] if windowed else ["v", "v * 2"]))
        # 1.6: points of one time and group come in any order.
        tags = inner_tags if fields.startswith("v") else self.pick("", inner_tags)
        if self.chance.random() < 0.6:
            value = self.numeric_call().replace("stddev", "mean")
            # 1.6: an inner fill goes wrong unless the outer query groups by the same tags.
            grouping = f"GROUP BY time(1h){inner_tags and ', '}{inner_tags} {self.fill(tags) * (tags == inner_tags)}"
        else:
            value, grouping = self.pick(*NUMBERS, "load - jobs"), inner_tags and f"GROUP BY {inner_tags}"
        inner = f"SELECT {value} AS v FROM cpu {self.where(bounded=not windowed)} {grouping}"
        grouping = (
            f"GROUP BY time(3h){tags and ', '}{tags} {self.fill(tags)}" if windowed else tags and f"GROUP BY {tags}"
        )
        # 1.6: an inner window that begins before the outer range empties the answer or shifts its windows.
        where = self.where(bounded=windowed, tests=["v > 2", "v <= 5"], on_the_hour=True)
        return f"SELECT {fields} FROM ({inner}) {where} {grouping}"

    def dense(self) -> str:
        fields, tags = f"{self.pick('mean', 'sum', 'count')}({self.pick(*NUMBERS, '*')})", self.tags()
        where = self.where(bounded=True, tests=TAG_TESTS)
        if self.chance.random() < 0.5:
            where = f"WHERE time >= {START}s AND time < {START + SPAN}s"
        return f"SELECT {fields} FROM dense {where} GROUP BY time({self.pick('1h', '1h', '3h')}){tags and ', '}{tags}"

    def first_series(self) -> str:
        # 1.6: SLIMIT counts series in each shard, so the range lies within one and every series has points in it.
        fields, tags = self.pick("load", "count(jobs)"), self.pick("*", "host", "zone")
        page = f"LIMIT 1 SLIMIT {self.chance.randint(1, 2)} {self.sometimes(0.4, 'SOFFSET 1')}"
        return f"SELECT {fields} FROM dense WHERE time >= {START}s AND time < {START + HOUR}s GROUP BY {tags} {page}"

    def listing(self) -> str:
        source = self.sometimes(0.6, f"FROM {self.pick('cpu', '/pu/', 'cpu, net')}")
        where = self.sometimes(0.6, f"WHERE {self.condition(TAG_TESTS)}")
        keys = self.pick("= host", "IN (host, zone)", "=~ /z/", "!= host")
        return self.pick(
            f"SHOW SERIES {source} {where}",
            f"SHOW TAG KEYS {source} {where}",
            f"SHOW TAG VALUES {source} WITH KEY {keys} {where}",
            f"SHOW FIELD KEYS {source}",
            f"SHOW SERIES FROM cpu {where} LIMIT {self.chance.randint(1, 3)}",
            f"SHOW TAG VALUES {source} WITH KEY {keys} {where} LIMIT {self.chance.randint(1, 3)}",
            f"SHOW MEASUREMENTS LIMIT {self.chance.randint(1, 3)} OFFSET 1",
        )
