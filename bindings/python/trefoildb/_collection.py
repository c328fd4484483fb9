"""A collection, with pymongo's methods."""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import bson
from pymongo import IndexModel
from pymongo.results import BulkWriteResult, DeleteResult, InsertManyResult, InsertOneResult, UpdateResult

from ._commands import Commands, Document, Keys, Pipeline, encode, fields_of, key_pattern
from ._cursors import ChangeStream, Cursor
from ._results import Nothing, Results, Row
from ._writes import Writes, checked_replacement, checked_update
from .errors import InvalidError, NotFoundError

if TYPE_CHECKING:
    from ._database import Scope

Projection = Document | Iterable[str] | None
STREAM_OPTIONS = ("full_document", "resume_after", "start_after", "start_at_operation_time")


class Collection:
    """Arguments and results are pymongo's. Further keyword arguments are the options of MongoDB's command."""

    def __init__(self, scope: Scope, full_name: str) -> None:
        self.full_name = full_name
        self._database, dot, self.name = full_name.partition(".")
        if not dot:
            raise InvalidError(f"a collection is named database.name, not {full_name!r}")
        self._scope, self._codec = scope, scope._codec

    def __repr__(self) -> str:
        return f"Collection({self.full_name!r})"

    def _commands(self) -> Commands:
        return self._scope._commands(self._database)

    def _run(self, command: str, **fields: Any) -> Any:
        return self._commands().run({command: self.name} | fields_of(fields))

    def _writes(self, options: dict[str, Any]) -> Writes:
        return Writes(self._commands(), self.name, options)

    def find(self, filter: Document | None = None, projection: Projection = None, **options: Any) -> Cursor:
        fields = fields_of({"filter": filter, "projection": projection} | options)
        return Cursor(self._commands(), {"find": self.name} | fields, self)

    def find_one(self, filter: Any = None, projection: Projection = None, **options: Any) -> Row | None:
        """A filter that is not a mapping is an `_id`."""
        if type(filter) is not dict and not isinstance(filter, Mapping):
            filter = {} if filter is None else {"_id": filter}
        if projection is not None or options:
            return next(self.find(filter, projection, **options).limit(1), None)
        codec = self._codec
        found = self._scope._models().documents.find_one(self._database, self.name, encode(filter, codec))
        return None if found is None else bson.decode(found, codec)

    def count_documents(self, filter: Document, **options: Any) -> int:
        return self._run("count", query=filter, **options)["n"]

    def estimated_document_count(self, **options: Any) -> int:
        """It is exact."""
        return self._run("count", **options)["n"]

    def distinct(self, key: str, filter: Document | None = None, **options: Any) -> list[Any]:
        return self._run("distinct", key=key, query=filter, **options)["values"]

    def aggregate(self, pipeline: Pipeline, **options: Any) -> Results:
        cursor = fields_of({"batch_size": options.pop("batchSize", None)})
        source = self._run("aggregate", pipeline=list(pipeline), cursor=cursor, **options)
        if isinstance(source, Mapping):
            raise InvalidError("to explain a pipeline, send the `explain` command with db.command")
        return Results(lambda: source, self)

    def watch(self, pipeline: Pipeline | None = None, **options: Any) -> ChangeStream:
        stage = {"$changeStream": fields_of({name: options.pop(name, None) for name in STREAM_OPTIONS})}
        patience = datetime.timedelta(milliseconds=options.pop("max_await_time_ms", None) or 0)
        cursor = fields_of({"batch_size": options.pop("batch_size", None)})
        source = self._run("aggregate", pipeline=[stage, *(pipeline or ())], cursor=cursor, **options)
        return ChangeStream(source, patience, self)

    def insert_one(self, document: Document, **options: Any) -> InsertOneResult:
        writes = self._writes(options)
        refuse(options)
        writes.add_insert(document)
        writes.run_one()
        return InsertOneResult(document.get("_id"), True)

    def insert_many(self, documents: Iterable[Document], ordered: bool = True, **options: Any) -> InsertManyResult:
        writes, documents = self._writes(options), list(documents)
        refuse(options)
        for document in documents:
            writes.add_insert(document)
        writes.run_all(ordered)
        return InsertManyResult([document.get("_id") for document in documents], True)

    def update_one(
        self, filter: Document, update: Document | Pipeline, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        writes = self._writes(options)
        writes.add_update(filter, update, False, upsert, **options)
        return UpdateResult(writes.run_one(), True)

    def update_many(
        self, filter: Document, update: Document | Pipeline, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        writes = self._writes(options)
        writes.add_update(filter, update, True, upsert, **options)
        return UpdateResult(writes.run_one(), True)

    def replace_one(
        self, filter: Document, replacement: Document, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        writes = self._writes(options)
        writes.add_replace(filter, replacement, upsert, **options)
        return UpdateResult(writes.run_one(), True)

    def delete_one(self, filter: Document, **options: Any) -> DeleteResult:
        return self._delete(filter, 1, options)

    def delete_many(self, filter: Document, **options: Any) -> DeleteResult:
        return self._delete(filter, 0, options)

    def _delete(self, filter: Document, limit: int, options: dict[str, Any]) -> DeleteResult:
        writes = self._writes(options)
        writes.add_delete(filter, limit, **options)
        return DeleteResult(writes.run_one(), True)

    def bulk_write(self, requests: Iterable[Any], ordered: bool = True, **options: Any) -> BulkWriteResult:
        """Takes pymongo's `InsertOne`, `UpdateOne`, `UpdateMany`, `ReplaceOne`, `DeleteOne` and `DeleteMany`."""
        writes = self._writes(options)
        refuse(options)
        for request in requests:
            if not hasattr(request, "_add_to_bulk"):
                raise InvalidError(f"{request!r} is not one of pymongo's write operations")
            request._add_to_bulk(writes)
        return BulkWriteResult(writes.run_all(ordered), True)

    def find_one_and_update(
        self, filter: Document, update: Document | Pipeline, projection: Projection = None, **options: Any
    ) -> Row | None:
        return self._modify(filter, projection, update=checked_update(update), **options)

    def find_one_and_replace(
        self, filter: Document, replacement: Document, projection: Projection = None, **options: Any
    ) -> Row | None:
        return self._modify(filter, projection, update=checked_replacement(replacement), **options)

    def find_one_and_delete(self, filter: Document, projection: Projection = None, **options: Any) -> Row | None:
        return self._modify(filter, projection, remove=True, **options)

    def _modify(self, filter: Document, projection: Projection, **options: Any) -> Row | None:
        # A filter of None would be left out, and so match any document.
        if not isinstance(filter, Mapping):
            raise InvalidError(f"a filter is a mapping, not {type(filter).__name__}")
        new = options.pop("return_document", None)
        return self._run("findAndModify", query=filter, fields=projection, new=new, **options)["value"]

    def create_index(self, keys: Keys, **options: Any) -> str:
        shared = {name: options.pop(name, None) for name in ("session", "comment", "maxTimeMS")}
        return self.create_indexes([IndexModel(key_pattern(keys), **options)], **shared)[0]

    def create_indexes(self, indexes: Iterable[IndexModel], **options: Any) -> list[str]:
        specifications = [index.document for index in indexes]
        self._run("createIndexes", indexes=specifications, **options)
        return [it["name"] for it in specifications]

    def list_indexes(self, **options: Any) -> Results:
        try:
            source = self._run("listIndexes", **options)
        except NotFoundError:
            source = Nothing()
        return Results(lambda: source, self)

    def index_information(self, **options: Any) -> dict[str, Row]:
        indexes = [dict(index) for index in self.list_indexes(**options)]
        return {index.pop("name"): index | {"key": list(index["key"].items())} for index in indexes}

    def drop_index(self, index_or_name: Keys, **options: Any) -> None:
        index = index_or_name if isinstance(index_or_name, str) else key_pattern(index_or_name)
        self._run("dropIndexes", index=index, **options)

    def drop_indexes(self, **options: Any) -> None:
        # The collection need not exist.
        with contextlib.suppress(NotFoundError):
            self.drop_index("*", **options)

    def rename(self, new_name: str, **options: Any) -> None:
        """`new_name` is within the same database."""
        command = {"renameCollection": self.full_name, "to": f"{self._database}.{new_name}"}
        self._scope._commands("admin").run(command | fields_of(options))

    def drop(self, **options: Any) -> None:
        self._run("drop", **options)


def refuse(options: Document) -> None:
    if options:
        raise InvalidError(f"unknown option: {', '.join(options)}")
