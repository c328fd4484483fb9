"""Random pipelines of the shapes that an optimizer rewrites, each ending in an order that leaves no ties."""

from expressions import Expressions
from values import FIELDS, Doc


class Pipelines(Expressions):
    def simple_filter(self, paths: list[str]) -> Doc:
        """Conditions that can often be moved, each on its own."""
        conditions = [
            {self.pick(*paths): self.pick(self.scalar(), {self.pick("$ne", "$gt", "$lte"): self.scalar()})},
            {self.pick(*paths): self.condition(1)},
            {"$expr": {self.pick("$eq", "$ne", "$lt"): [self.reference(), self.constant("N")]}},
        ]
        return {"$and": self.some(lambda: self.pick(*conditions), 1, 2)}

    def one_to_one(self, collection: str, is_first: bool) -> Doc:
        """Only the first sets a nested field: mongod keeps the place of a removed one, and a sort would show that."""
        field, other = self.random.sample(FIELDS, 2)
        return self.pick(
            {"$project": {field: self.reference(), other: 1}},
            {"$project": {"a.b": 1, "c": 1}},
            {"$set": {self.pick(field, "a.b") if is_first else field: self.reference()}},
            {"$unset": self.pick(field, "a.b")},
            {"$replaceWith": {"_id": "$_id", field: self.reference(), other: self.reference()}},
            {"$lookup": {"from": collection, "localField": "_id", "foreignField": "_id", "as": field}},
        )

    def many_to_one(self) -> list[Doc]:
        """The key is left out of the result, since which of two equal values stands for a group depends on the order."""
        key = self.pick(self.reference(), {"a": self.reference(), "b": self.reference()})
        group = {"_id": key, "first": {"$min": "$_id"}, "a": {"$sum": 1}, "b": {"$avg": "$_id"}}
        return [
            *self.pick([], [{"$unwind": self.reference()}]),
            {"$group": group},
            {"$match": self.simple_filter(["_id", "_id", "_id.a", "_id.b", "a"])},
            {"$unset": "_id"},
            {"$sort": {"first": 1, "a": 1, "b": 1}},
        ]

    def rewritten_pipeline(self, collection: str) -> list[Doc]:
        stages = [self.one_to_one(collection, place == 0) for place in range(self.pick(0, 1, 2))]
        if self.chance(0.2):
            return stages + self.many_to_one()
        keeps = {"preserveNullAndEmptyArrays": self.chance(0.3)}
        lookup = {"from": collection, "localField": self.pick(*FIELDS), "foreignField": self.pick("_id", "a"), "as": "j"}
        # Each way to make several rows of one, with the field that tells them apart.
        more, tie_breakers = self.pick(
            ([], {}),
            ([], {}),
            ([{"$unwind": {"path": self.reference(), "includeArrayIndex": "at", **keeps}}], {"at": 1}),
            ([{"$lookup": lookup}, {"$unwind": {"path": "$j", **keeps}}], {"j._id": 1}),
            ([{"$unionWith": {"coll": collection, "pipeline": [{"$set": {"at": 1}}]}}], {"at": 1}),
        )
        paths = [*FIELDS, "a.b", "a.c", "b.a", *(["j.a", "j.b", "j._id"] if "j._id" in tie_breakers else [])]
        order = {path: self.pick(1, -1) for path in [*self.some(lambda: self.pick(*FIELDS, "a.b"), 0, 1), "_id"]}
        return [
            *stages,
            *more,
            *self.pick([], *[[{"$match": self.simple_filter(paths)}]] * 3),
            {"$sort": order | tie_breakers},
            *self.pick([], [{"$limit": 3}], [{"$skip": 1}, {"$limit": 4}]),
        ]
