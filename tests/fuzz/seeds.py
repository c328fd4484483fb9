"""Inputs for the fuzzer to start from, made from the conformance cases, the tests and the parsers' own words."""

import gzip
import hashlib
import json
import pathlib
import re
import struct
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import bson
from bson import json_util

ROOT = pathlib.Path(__file__).resolve().parents[2]
KEYSPACE = "ks"
FROM = 'from(bucket: "b") |> range(start: 0, stop: 2025-01-01) '
EXTREMES = ["0", "-1", "2147483647", "-2147483648", "9223372036854775807", "-9223372036854775808", "1e308", "NaN", "é"]
TASK = 'option task = {name: "t", every: 1h, offset: 1m}\n' + FROM + '|> to(bucket: "b")'
ID = "0000000000000002"
MANAGEMENT = {
    "orgs": {"name": "o", "description": "d"},
    "buckets": {"name": "c", "retentionRules": [{"everySeconds": 3600, "shardGroupDurationSeconds": 7200}]},
    "dbrps": {"bucketID": ID, "database": "d", "retention_policy": "p", "default": True},
    "tasks": {"flux": TASK, "status": "active", "cron": "*/5 1-3 * * MON"},
}
EXTERN = {
    "type": "OptionStatement",
    "assignment": {
        "type": "VariableAssignment",
        "id": {"type": "Identifier", "name": "x"},
        "init": {"type": "DurationLiteral", "values": [{"magnitude": 5, "unit": "m"}]},
    },
}
Json = dict[str, Any]


def cases(pattern: str, parse: Callable[[bytes], Json] = json.loads) -> Iterator[Json]:
    for path in sorted(ROOT.glob(f"tests/{pattern}/*.jsonl")):
        yield from map(parse, path.read_bytes().splitlines())


def series_steps(kind: str) -> Iterator[Json]:
    for case in cases("conformance/series/*", lambda line: json.loads(line.replace(b"$DB", b"b"))):
        yield from (step for step in case["steps"] if kind in step)


def literals(pattern: str) -> Iterator[str]:
    """The string literals in Rust files."""
    for path in sorted(ROOT.glob(pattern)):
        for raw, plain in re.findall(r'r#"(.*?)"#|(?<!\')"((?:[^"\\]|\\.)*)"', path.read_text(), re.DOTALL):
            yield raw or plain.replace('\\"', '"').replace("\\n", "\n")


def mongo_commands() -> Iterator[list[Json]]:
    for case in [*cases("conformance/document/cases"), *cases("mongo/cases")]:
        data = case.get("data", {})
        inserts = [{"insert": name, "documents": rows[:4]} for name, rows in data.items() if isinstance(rows, list)]
        yield inserts + [step["command"] for step in case["steps"] if "command" in step][:5]


def mongo_wire() -> Iterator[bytes]:
    def message(operation: int, body: bytes) -> bytes:
        return struct.pack("<5I", 20 + len(body), 1, 0, operation, 0) + body

    def command(fields: Json) -> bytes:
        sequence = b""
        if "insert" in fields and all(isinstance(row, dict) for row in fields.get("documents", [0])):
            rows = b"documents\0" + b"".join(map(bson.encode, fields.pop("documents")))
            sequence = b"\1" + struct.pack("<I", 4 + len(rows)) + rows
        return message(2013, b"\0" + bson.encode(fields) + sequence)

    options = json_util.JSONOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_MS)
    yield message(2004, b"admin.$cmd\0" + bytes(8) + bson.encode({"$query": {"isMaster": 1}}))
    for commands in mongo_commands():
        yield b"".join(command(json_util.loads(json.dumps(each), json_options=options)) for each in commands)


def shell() -> Iterator[str]:
    def spell(command: Json) -> str:
        text = re.sub(r'\{"\$number(?:Int|Double)":"(.*?)"\}', r"\1", json.dumps(command, separators=(",", ":")))
        text = re.sub(r'\{"\$number(Long|Decimal)":(".*?")\}', r"Number\1(\2)", text)
        text = re.sub(r'\{"\$date":(.*?)\}', r"new Date(\1)", text)
        return "db.runCommand(" + re.sub(r'"([$\w]+)":', r"\1:", text) + ")"

    yield from ("\n\n".join(map(spell, commands)) for commands in mongo_commands())
    yield from (text for text in literals("frontends/**/*.rs") if text.lstrip().startswith("db."))


def cql_steps() -> Iterator[list[Json]]:
    def parse(line: bytes) -> Json:
        return json.loads(line.replace(b"~ks", KEYSPACE.encode()).replace(b"~", b""))

    for case in cases("conformance/wide/cases", parse):
        steps = [step for step in case["steps"] if "cql" in step or "batch" in step]
        yield from (steps[:3] + steps[start : start + 5] for start in range(3, len(steps) + 3, 5))


def cql() -> Iterator[str]:
    return ("\n\n".join(step.get("cql", "") for step in steps) for steps in cql_steps())


def cql_frames() -> Iterator[bytes]:
    def sized(data: bytes) -> bytes:
        return struct.pack(">i", len(data)) + data

    def value(item: object) -> bytes:
        if isinstance(item, int):
            return sized(struct.pack(">i" if abs(item) < 1 << 31 else ">Q", item % (1 << 31)))
        if isinstance(item, list):
            return sized(struct.pack(">i", len(item)) + b"".join(map(value, item)))
        if isinstance(item, float):
            return sized(struct.pack(">d", item))
        return sized(item.encode()) if isinstance(item, str) else struct.pack(">i", -1 if item is None else -2)

    def values(step: Json) -> bytes:
        return struct.pack(">H", len(step.get("values", []))) + b"".join(map(value, step.get("values", [])))

    def frame(opcode: int, body: bytes) -> bytes:
        return b"\4\0\0\1" + bytes([opcode]) + sized(body)

    def frames(step: Json) -> bytes:
        if "batch" in step:
            members = [b"\0" + sized(member["cql"].encode()) + values(member) for member in step["batch"]]
            return frame(0x0D, struct.pack(">BH", 0, len(members)) + b"".join(members) + b"\0\1\0")
        text, paging = step["cql"].encode(), struct.pack(">i", 2) + sized(b"")
        call = b"\0\1\x0d" + values(step) + paging
        if "values" not in step:
            return frame(0x07, sized(text) + call)
        statement_id = hashlib.md5(KEYSPACE.encode() + b"\0" + text).digest()
        return frame(0x09, sized(text)) + frame(0x0A, b"\0\x10" + statement_id + call)

    yield frame(0x01, b"\0\1\0\x0bCQL_VERSION\0\x053.0.0") + frame(0x0B, b"\0\1\0\x0dSCHEMA_CHANGE")
    yield from (b"".join(map(frames, steps)) for steps in cql_steps())


def flux() -> Iterator[str]:
    yield from (step["flux"] for step in series_steps("flux"))
    for text in literals("frontends/series/flux/src/tests/*.rs"):
        if "(" in text:
            yield text if re.match(r"\s*(import|from|option|\w+ =)", text) else FROM + "|> " + text.lstrip("|> ")
    yield from (f"{FROM}|> {word}()" for word in words("flux") if word.isidentifier())


def http() -> Iterator[bytes | str]:
    for step in list(series_steps("query"))[::8]:
        form = urllib.parse.urlencode({"db": "b", "q": step["query"]} | step.get("params", {}))
        yield f"GET /query?{form}\naccept: application/csv"
        yield f"POST /query?chunked=true&chunk_size=2\ncontent-type: application/x-www-form-urlencoded\n\n{form}"
    for step in list(series_steps("flux"))[::4]:
        dialect = {"annotations": ["group"], "delimiter": ";"}
        extras = {"dialect": dialect, "now": "2024-03-04T00:00:00Z", "extern": {"body": [EXTERN]}, "params": {"a": 1}}
        yield "POST /api/v2/query\n\n" + json.dumps({"query": step["flux"]} | extras | step.get("body", {}))
    yield from ("POST /api/v2/delete?bucket=b\n\n" + json.dumps(step["delete"]) for step in series_steps("delete"))
    yield b"POST /api/v2/write?bucket=b&precision=s\ncontent-encoding: gzip\n\n" + gzip.compress(b"m v=1 1", mtime=0)
    yield "POST /write?db=b&rp=autogen&precision=h\nauthorization: Basic dTpw\n\nm v=1 1"
    for kind, body in MANAGEMENT.items():
        yield f"GET /api/v2/{kind}?limit=1&offset=0&after={ID}&descending=true&org=default"
        for method, path in [("POST", kind), ("PATCH", f"{kind}/{ID}"), ("DELETE", f"{kind}/{ID}")]:
            yield f"{method} /api/v2/{path}\nauthorization: Token t\n\n{json.dumps(body)}"


SEEDS: dict[str, Callable[[], Iterable[bytes | str]]] = {
    "mongo_wire": mongo_wire,
    "cql_frames": cql_frames,
    "http": http,
    "shell": shell,
    "cql": cql,
    "flux": flux,
    "influxql": lambda: (step["query"] for step in series_steps("query")),
    "line_protocol": lambda: (step["write"] for step in series_steps("write")),
    "keys": list,
    "chunks": list,
    "log": list,
    "run": list,
    "loan": list,
    "archive": list,
}
SOURCES = {
    "http": "bindings/server/influx",
    "shell": "frontends/document/*",
    "cql": "frontends/wide/cql",
    "flux": "frontends/series/flux",
    "influxql": "frontends/series/influxql",
}


def words(target: str) -> list[str]:
    """The keywords and function names in a parser's source, and numbers at the edges of their types."""
    found = literals(f"{SOURCES[target]}/src/**/*.rs") if target in SOURCES else iter([])
    return sorted({word for word in found if re.fullmatch(r"[$\w./-]{2,40}", word)} | set(EXTREMES))
