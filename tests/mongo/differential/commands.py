"""Random commands whose results do not depend on the order in which a server finds documents."""

from typing import Any

from bson import Int64
from pipelines import Pipelines
from values import FIELDS, Doc

COLLECTION = "c"
IDS = 12


class Commands(Pipelines):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        # The key of the newest index, which some commands are made to fit.
        self.key = {"a": 1}
        # Whether documents hold only scalars. An index that has never held an array allows more plans.
        self.flat = False

    def stored(self, number: int) -> Doc:
        if self.flat:
            names = self.random.sample(FIELDS, self.pick(2, 3, 3))
            return {"_id": number, **{name: self.common() for name in names}}
        return {"_id": number, **self.document()}

    def common(self) -> Any:
        """Mostly one of a few values, of any type of number."""
        return self.pick(1, 2, 1.0, Int64(2), None, "a") if self.chance(0.7) else self.scalar()

    def index(self) -> Doc:
        key = {path: self.pick(1, 1, -1) for path in self.some(lambda: self.pick(*FIELDS, "a.b", "a.c"), 1, 2)}
        options = self.pick(
            {}, {}, {}, {"sparse": True}, {"partialFilterExpression": {"c": {"$gt": 0}}}, {"key": {"$**": 1}}
        )
        self.key = key
        return {"createIndexes": COLLECTION, "indexes": [{"key": key, "name": f"i{self.random.random()}", **options}]}

    def modifier(self) -> Doc:
        path = self.path() if self.chance(0.85) else self.pick("a.$[]", "b.$[].a", "c.$[]")
        modifiers = {"$slice": self.pick(0, 2, -2), "$position": self.pick(0, 1, -1)}
        each = {"$each": self.some(self.scalar, 0, 3)}
        operands = {
            "$set": self.value(),
            "$unset": 1,
            "$inc": self.number(),
            "$mul": self.number(),
            "$min": self.value(1),
            "$max": self.value(1),
            "$rename": self.pick(*FIELDS, "a.b", "b.c"),
            "$bit": {self.pick("and", "or", "xor"): 5},
            "$push": self.pick(self.value(1), each | {name: by for name, by in modifiers.items() if self.chance(0.5)}),
            "$addToSet": self.pick(self.value(1), each),
            "$pop": self.pick(1, -1),
            "$pull": self.pick(self.value(1), self.condition(0)),
            "$pullAll": self.some(self.scalar, 0, 3),
        }
        name = self.pick("$set", "$set", *operands)
        return {name: {path: operands[name]}}

    def update(self) -> Any:
        if self.chance(0.1):
            return self.document()
        if self.chance(0.1):
            return [{"$set": {self.pick(*FIELDS): self.expression()}}]
        return self.modifier() | (self.modifier() if self.chance(0.3) else {})

    def projection(self) -> Doc:
        shown = self.pick(0, 1, 1)
        special = self.pick(
            {}, {}, {"c": {"$slice": self.pick(1, -1, [1, 1])}}, {"c": {"$elemMatch": self.condition(0)}}
        )
        return {path: shown for path in self.some(self.path, 1, 2)} | special

    def pipeline(self) -> list[Doc]:
        """Stages that keep the order of a first sort, or end in one."""
        if self.chance(0.5):
            return self.rewritten_pipeline(COLLECTION)
        field, path = self.reference(), self.pick(*FIELDS, "a.b")
        accumulator = self.pick("$sum", "$avg", "$min", "$max", "$first", "$last", "$push")
        window = {accumulator: "$_id", "window": {"documents": self.pick([-1, 1], ["unbounded", "current"], [1, 2])}}
        choices: list[list[Doc]] = [
            [{"$match": self.filter()}],
            [{"$match": {"$expr": {self.pick("$eq", "$gt", "$lte"): [field, self.constant("V")]}}}],
            [{"$set": {path: self.expression(depth=1)}}],
            [{"$project": {name: 1 for name in self.some(self.path, 1, 2)}}],
            [{"$unset": path}],
            [{"$unwind": {"path": field, "includeArrayIndex": "at", "preserveNullAndEmptyArrays": self.chance(0.5)}}],
            [{"$skip": self.pick(1, 3)}, {"$limit": self.pick(1, 5)}],
            [{"$group": {"_id": {"$type": field}, "a": {accumulator: self.reference()}}}, {"$sort": {"_id": 1}}],
            [
                {"$lookup": {"from": COLLECTION, "localField": path, "foreignField": self.pick(*FIELDS), "as": "c"}},
                {"$set": {"c": {"$sortArray": {"input": "$c._id", "sortBy": 1}}}},
            ],
        ]
        stages = [{"$sort": self.sort()}, *self.pick(*choices), *self.pick([], *choices)]
        windowed = [{"$setWindowFields": {"sortBy": {"_id": 1}, "output": {"w": window, "r": {"$rank": {}}}}}]
        return windowed if self.chance(0.05) else stages

    def fitting(self) -> Doc:
        """A read that the newest index may answer alone, in order, or by seeking."""
        first, last = next(iter(self.key)), list(self.key)[-1]
        listed = self.some(self.common, 1, 3)
        query = self.pick(
            {},
            {first: self.common()},
            {first: {"$in": listed}},
            {first: {self.pick("$gte", "$lt", "$ne"): self.common()}},
            {first: self.condition(0)},
            {"$or": [{first: value, last: self.condition(0)} if self.chance(0.3) else {first: value} for value in listed]},
        )
        if self.chance(0.2):
            query = query | self.filter(0)
        sign = self.pick(1, -1)
        sort = {path: sign * self.key[path] for path in list(self.key)[self.pick(0, 1) :]} | {"_id": sign}
        page = self.pick({}, {"limit": 1}, {"limit": 3, "skip": 2})
        shown = {path: 1 for path in self.key} | {"_id": self.pick(0, 1)}
        end = self.pick("$first", "$last")
        # Which of several equal values stands for a group is open, so the groups are told by a document's _id.
        ends = [{"$sort": sort}, {"$group": {"_id": f"${first}", "id": {end: "$_id"}}}, {"$unset": "_id"}]
        stages = self.pick(
            [*ends, {"$sort": {"id": 1}}],
            [{"$group": {"_id": f"${first}"}}, {"$count": "n"}],
            [{"$group": {"_id": 1, "n": {"$sum": 1}}}],
        )
        command: Doc = self.pick(
            {"count": COLLECTION, "query": query, **page},
            {"distinct": COLLECTION, "key": self.pick(first, first, last), "query": query},
            {"find": COLLECTION, "filter": query, "sort": sort, **page},
            {"find": COLLECTION, "filter": query, "sort": sort, "projection": shown, **page},
            {"aggregate": COLLECTION, "pipeline": [{"$match": query}, *stages], "cursor": {}},
        )
        return command

    def command(self) -> Doc:
        if self.chance(0.8 if self.flat else 0.15):
            return self.fitting()
        kind = self.pick(
            *["find"] * 6, *["update"] * 4, *["expression"] * 5, *["aggregate"] * 4, "other", "other"
        )
        if self.flat:
            kind = "find"
        one = {"_id": self.random.randrange(IDS)}
        if kind == "find":
            extras = [
                {"projection": self.projection()},
                {"limit": 3, "skip": 1},
                {"collation": {"locale": "en", "strength": 2}},
            ]
            return {"find": COLLECTION, "filter": self.filter(), "sort": self.sort(), **self.pick({}, {}, {}, *extras)}
        if kind == "update":
            return {"findAndModify": COLLECTION, "query": one, "update": self.update(), "new": True, "upsert": True}
        if kind == "expression":
            stages = [{"$match": one}, {"$project": {"r": self.expression()}}]
            return {"aggregate": COLLECTION, "pipeline": stages, "cursor": {}}
        if kind == "aggregate":
            return {"aggregate": COLLECTION, "pipeline": self.pipeline(), "cursor": {"batchSize": 10_000}}
        # A write to many documents must not be able to fail halfway, so it sets a field that no index has.
        many = {"q": self.filter(), "u": {"$set": {"z": self.scalar()}}, "multi": True}
        command: Doc = self.pick(
            {"count": COLLECTION, "query": self.filter()},
            {"distinct": COLLECTION, "key": "_id", "query": self.filter()},
            {"update": COLLECTION, "updates": [many]},
            {"delete": COLLECTION, "deletes": [{"q": self.filter() | {"_id": {"$lt": 3}}, "limit": 0}]},
            {"insert": COLLECTION, "documents": [self.stored(one["_id"]), self.stored(0)], "ordered": self.chance(0.5)},
        )
        return command
