"""Send the same generated commands to Trefoil and to mongod, and report where they answer differently."""

import argparse
import collections
import contextlib
import json
import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from bson import encode, json_util
from bson.codec_options import CodecOptions, DatetimeConversion
from commands import COLLECTION, IDS, Commands
from pymongo import MongoClient
from values import Doc

DATABASE = "trefoil_differential"
ROUND = 100
CODEC: CodecOptions[Doc] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_MS)
CONTENTS = {"find": COLLECTION, "sort": {"_id": 1}}
NUMBER = r'\{"\$number\w+": "([^"]+)"\}'


def canonical(value: Any) -> str:
    """Text that is equal only for values of the same BSON types and field order."""
    return json_util.dumps(value, json_options=json_util.CANONICAL_JSON_OPTIONS)


def same(ours: Any, theirs: Any) -> bool:
    """Comparing bytes is quick, but tells apart NaNs that no client would."""
    return encode({"": ours}) == encode({"": theirs}) or canonical(ours) == canonical(theirs)


def by_number(value: Any) -> str:
    """Text that is equal for equal numbers too."""
    # Adding zero takes the sign from -0.
    return re.sub(NUMBER, lambda number: f"{(Decimal(number[1]) + 0).normalize()}", canonical(value))


def with_stages_apart(command: Doc) -> Doc:
    """Keeps mongod from moving a pipeline's stages past one another."""
    if "pipeline" not in command:
        return command
    fence: Doc = {"$_internalInhibitOptimization": {}}
    fenced = [each for stage in command["pipeline"] for each in (stage, fence)]
    return command | {"pipeline": fenced}


def for_one(command: Doc, option: str, doc: Doc) -> Doc:
    """The command, with the filter in `option` narrowed to one document."""
    return command | {option: {"$and": [command.get(option, {}), {"_id": doc["_id"]}]}}


def without_positions(part: Any) -> Any:
    """The command, less the sort keys that name an array position."""
    if isinstance(part, list):
        return [without_positions(item) for item in part]
    if not isinstance(part, dict):
        return part
    return {
        name: {path: sign for path, sign in value.items() if not re.search(r"\.\d", path)}
        if name in ("sort", "$sort")
        else without_positions(value)
        for name, value in part.items()
    }


def documented_kind(command: str, ours: str, theirs: str) -> str:
    def by_value(answer: str) -> str:
        return re.sub(NUMBER, lambda number: str(float(number[1])), answer)

    if '"pipeline"' in command and json.loads(ours) == json.loads(theirs):
        return "field order in a pipeline"
    if re.search(r"\$setUnion|\$setIntersection", command) and by_value(ours) == by_value(theirs):
        return "which of two equal numbers a set keeps"
    if "$round" in command and re.search(r'Long": "-?214748\d{4}"', ours):
        return "mongod's $round wraps around"
    return "different"


class Server:
    def __init__(self, port: int, codec: CodecOptions[Doc] = CODEC) -> None:
        client: MongoClient[Doc] = MongoClient("127.0.0.1", port, directConnection=True)
        self.database = client[DATABASE]
        self.codec = codec

    def ask(self, command: Doc) -> Doc:
        """The parts of the reply that a client acts on."""
        writes = next(iter(command)) in ("insert", "update", "delete", "findAndModify")
        concern = {"writeConcern": {"w": 1}} if writes else {}
        reply = self.database.command(command | concern, check=False, codec_options=self.codec)
        if not reply["ok"]:
            return {"error": reply["code"]}
        answer: Doc = {name: reply[name] for name in ("n", "nModified", "value", "lastErrorObject") if name in reply}
        if "values" in reply:
            answer["values"] = sorted(reply["values"], key=by_number)
        if "cursor" in reply:
            answer["docs"] = reply["cursor"]["firstBatch"]
        if "writeErrors" in reply:
            answer["writeErrors"] = [[error["index"], error["code"]] for error in reply["writeErrors"]]
        return answer

    def stages(self, command: Doc) -> set[str]:
        """The names in the command's plan, which show what the run has reached."""
        explain = {"explain": command, "verbosity": "queryPlanner"}
        report = self.database.command(explain, check=False, codec_options=self.codec)
        return set(re.findall(r"'stage': '(\w+)'", str(report.get("queryPlanner", {}).get("winningPlan"))))

    @contextlib.contextmanager
    def unoptimized(self) -> Iterator[None]:
        """Has mongod run commands as they are written, without indexes, on its classic engine."""

        def switch(engine: str, mode: str, hidden: bool) -> None:
            admin = self.database.client.admin
            admin.command("setParameter", internalQueryFrameworkControl=engine)
            for point in ("disablePipelineOptimization", "disableMatchExpressionOptimization"):
                admin.command("configureFailPoint", point, mode=mode)
            for name in set(self.database[COLLECTION].index_information()) - {"_id_"}:
                self.database.command("collMod", COLLECTION, index={"name": name, "hidden": hidden})

        switch("forceClassicEngine", "alwaysOn", True)
        try:
            yield
        finally:
            switch("trySbeRestricted", "off", False)

    def reset(self, documents: list[Doc]) -> None:
        self.ask({"delete": COLLECTION, "deletes": [{"q": {}, "limit": 0}]})
        if documents:
            self.ask({"insert": COLLECTION, "documents": documents, "ordered": False})


class Comparison:
    def __init__(self, trefoil: Server, mongod: Server) -> None:
        self.servers = [trefoil, mongod]
        self.tally: collections.Counter[str] = collections.Counter()
        self.differences: list[Doc] = []
        self.stages: collections.Counter[str] = collections.Counter()

    def compare(self, command: Doc, setup: list[Doc], contents: list[Doc]) -> Doc | None:
        """The answer, if both servers give it."""
        ours, theirs = (server.ask(command) for server in self.servers)
        if next(iter(command)) in ("find", "count", "distinct", "aggregate"):
            self.stages.update(self.servers[0].stages(command))
        if same(ours, theirs):
            self.tally["same error" if "error" in ours else "same result"] += 1
            return ours
        kind = self.explain(command, contents, ours, theirs)
        self.tally[kind] += 1
        self.differences.append(
            {"kind": kind, "setup": setup, "data": contents, "command": command, "trefoil": ours, "mongod": theirs}
        )
        return None

    def explain(self, command: Doc, contents: list[Doc], ours: Doc, theirs: Doc) -> str:
        """The documented kind of a difference, or else "different"."""
        if "error" in ours and "error" in theirs:
            return "other error code"
        mongod = self.servers[1]
        mongod.reset(contents)
        with mongod.unoptimized():
            plain = mongod.ask(with_stages_apart(command))
        if same(ours, plain) or "error" in ours and "error" in plain:
            return "mongod's optimizer changes its own answer"
        if "distinct" in command and by_number(ours) == by_number(plain):
            with mongod.unoptimized():
                answers = [mongod.ask(for_one(command, "query", doc)) for doc in contents]
            stored = {canonical(value) for answer in answers for value in answer["values"]}
            if stored.issuperset(map(canonical, ours["values"])):
                return "which of two equal numbers a set keeps"
        simpler = without_positions(command)
        if not same(simpler, command) and same(*(server.ask(simpler) for server in self.servers)):
            return "sorting by array positions"
        if "projection" in command and "docs" in ours and "docs" in theirs:
            whole = {name: part for name, part in command.items() if name != "projection"}
            unpaged = {name: part for name, part in command.items() if name not in ("skip", "limit")}
            with mongod.unoptimized():
                each = [mongod.ask(for_one(unpaged, "filter", doc)) for doc in mongod.ask(whole).get("docs", [])]
            if "sort" in command and same(ours["docs"], [doc for one in each for doc in one.get("docs", [])]):
                return "mongod projects before it sorts"
        return documented_kind(canonical(command), canonical(ours), canonical(theirs))

    def reset(self, documents: list[Doc]) -> list[Doc]:
        for server in self.servers:
            server.reset(documents)
        return self.contents()

    def contents(self) -> list[Doc]:
        """The stored documents, which must be the same on both servers."""
        ours, theirs = (server.ask(CONTENTS)["docs"] for server in self.servers)
        if not same(ours, theirs):
            self.tally["contents differ"] += 1
            self.differences.append({"kind": "contents differ", "trefoil": ours, "mongod": theirs})
            self.servers[0].reset(theirs)
        return list(theirs)

    def round(self, generator: Commands, indexes: list[Doc]) -> None:
        """A fresh set of documents and ROUND commands on it."""
        contents = self.reset([generator.stored(number) for number in range(IDS)])
        for _ in range(ROUND):
            command = generator.command()
            answer = self.compare(command, indexes, contents)
            if answer is None:
                contents = self.reset(contents)
            elif "value" in answer:
                contents = [doc for doc in contents if doc["_id"] != answer["value"]["_id"]] + [answer["value"]]
            elif next(iter(command)) in ("insert", "update", "delete"):
                contents = self.contents()
        self.contents()

    def run(self, generator: Commands, operations: int) -> None:
        indexes: list[Doc] = []
        for number in range(operations // ROUND):
            # Making indexes is slow on mongod, so one set serves several rounds.
            if number % 10 == 0:
                generator.flat = generator.chance(0.25)
                indexes = generator.some(generator.index, int(generator.flat), 3)
                for server in self.servers:
                    for command in [{"drop": COLLECTION}, {"create": COLLECTION}, *indexes]:
                        server.ask(command)
            self.round(generator, indexes)
        for server in self.servers:
            server.ask({"dropDatabase": 1})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trefoil-port", type=int, required=True)
    parser.add_argument("--mongod-port", type=int, required=True)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--report", type=Path, help="write each difference to this file, one a line")
    arguments = parser.parse_args()
    # mongod's error messages may quote half of a character.
    lenient = CODEC.with_options(unicode_decode_error_handler="replace")
    comparison = Comparison(Server(arguments.trefoil_port), Server(arguments.mongod_port, lenient))
    comparison.run(Commands(arguments.seed), arguments.operations)
    if arguments.report:
        arguments.report.write_text("".join(canonical(each) + "\n" for each in comparison.differences))
    print(json.dumps(comparison.tally))
    print("reads with each stage:", json.dumps(comparison.stages), file=sys.stderr)
    return 1 if comparison.tally["different"] or comparison.tally["contents differ"] else 0


if __name__ == "__main__":
    sys.exit(main())
